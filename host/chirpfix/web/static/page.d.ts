// The types that the page's modules share. Only the type check loads this file.

/** No view is opened until `site`, `pulse` and `access` have been loaded. */
interface State {
  site: Site;
  pulse: Pulse;
  access: Access;
  /** Changes whenever the registers, the labels or the model do. */
  version: string;
  /** Why the last request for the state failed. */
  fault: Error | null;
  readonly unanswered: boolean;
  /** Whether this browser's token has that role, or a higher one. */
  may(role: Role): boolean;
  onchange(): void;
  now(): number;
}

/** A view of the page, or a part of one. `update` shows the state in `panel`. */
interface View {
  panel: HTMLElement;
  update(): void;
  close?(): void;
}

type Query = Record<string, string | number | boolean | null | string[]>;
type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

/** The name of a colour in layout.css. */
type Tone = "good" | "warn" | "bad" | "idle" | "device" | "accent" | "ink";

/** North and east on the map that is shown, in degrees or in metres. */
type Point = [north: number, east: number];

/** A spot, with the metres around it that are to be seen too. */
interface Area extends Spot {
  margin_m?: number | null;
}

/** What an element can hold. False values are left out. */
type Content = Node | string | number | boolean | null | undefined | Content[];

/** The element that a selector such as `button.primary` makes. */
type ElementOf<Selector> = Selector extends `${infer Tag}.${string}`
  ? ElementOf<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;

type Properties<E> = {
  [Name in Exclude<keyof E, "list">]?: E[Name] extends string ? string | number : E[Name];
} & { list?: string; [aria: `aria-${string}`]: string | boolean | undefined };

/** A row of a list. */
interface Item {
  title: string;
  tone?: Tone;
  detail?: Content;
  aside?: Content;
  kind?: string;
  onclick?: () => void;
}

/** A live visit with names in place of numbers. `number` is that of its place. */
interface NamedVisit extends Omit<LiveVisit, "device" | "place"> {
  device: string;
  place: string;
  number: number;
}
