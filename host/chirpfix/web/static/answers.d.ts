// What the server's API gives, as far as the page reads it. Only the type check loads this file.

/** An ISO 8601 time. */
type IsoTime = string;
/** Microseconds since 1970. */
type Micros = number;

/** Degrees outdoors, or metres on a plan. A thing may have both, or neither. */
interface Spot {
  latitude?: number | null;
  longitude?: number | null;
  x?: number | null;
  y?: number | null;
  plan?: number | null;
  /** A place's own path, or that of the place where a thing is. Either may tell the floor. */
  path?: string;
  place?: string | null;
}

interface Place extends Spot {
  number: number;
  path: string;
}

interface Gateway extends Spot {
  name: string;
}

interface Plan {
  number: number;
  name: string;
  x: number;
  y: number;
  width_m: number | null;
  aspect: number;
  digest: string;
}

interface Site {
  name: string;
  plans: Plan[];
  removed_plans: Record<string, string>;
  floors_without_plan: string[];
  places: Place[];
  /** The path of the room of each place, removed ones too. */
  rooms: Record<string, string>;
  gateways: Gateway[];
  /** Null on a large site: see `registeredDevices`. */
  devices: { number: number; name: string; flashed: boolean }[] | null;
  types: string[];
  screens: string[];
  limits: { image_bytes: number; target: number };
  default_target: number;
}

type Role = "read" | "survey" | "admin";

interface Access {
  role: Role;
  home_assistant: boolean;
}

interface Errors {
  median_m?: number;
  mean_m?: number;
  p90_m?: number;
}

interface Scores extends Errors {
  levels?: { level: number; accuracy: number }[];
  tracked?: Errors;
  unseen_ground?: Errors;
  baselines?: Record<string, Errors>;
}

interface ModelSummary {
  id: string;
  messages: number;
  places: number;
  place_set: number;
  held_out: string;
  scores: Scores;
  score_text: string;
  unbeaten: string | null;
  trained: IsoTime | null;
  older_than_labels: boolean | null;
  confused: Record<string, string[]>;
}

type Edits = [registry: number, labels: number];

interface TrainingRun {
  running: boolean;
  started: number;
  done: number;
  error: string | null;
  result: string | null;
  notes: string[];
  edits: Edits | null;
}

/** A device's latest visit from the page. `device` and `place` are numbers. */
interface LiveVisit {
  device: number;
  place: number;
  target: number;
  sent: number;
  messages: number;
  gateways: [name: string, heard: number][];
  seconds_left: number;
  paced: boolean;
  outcome: "complete" | "stopped" | "silent" | "no_burst" | "interrupted" | null;
}

interface Pulse {
  now: number;
  faults: Record<string, string>;
  visits: LiveVisit[];
  training: TrainingRun;
  edits: Edits;
  model: ModelSummary | null;
  previous_model: ModelSummary | null;
  listening: boolean;
  has_register: boolean;
  retraining: { every_days: number } | null;
}

type Verdict = "misplaced" | "moved" | "ok" | "unknown" | "unheard";

interface AuditRow
  extends Partial<
    Record<`${"registered" | "found"}_${"latitude" | "longitude" | "x" | "y"}`, number | null>
  > {
  device: string;
  distance_m: number | null;
  radius_m: number | null;
  messages: number;
  verdict: Verdict;
  moved: string | null;
}

interface Audit {
  verdicts: Record<string, number>;
  devices: AuditRow[];
}

type Need = "unvisited" | "one_visit" | "few_messages" | "confused" | "few_gateways";

interface PlaceProgress {
  place: string;
  messages: number;
  visits: number;
  devices: string[];
  gateways: number;
  confused_with: string[];
  needs: Need[];
}

interface VisitLabel {
  id: number;
  device: string | null;
  place: string;
  first_place: string;
  undone: boolean;
  messages: number;
  version: string;
}

interface TimedVisit extends VisitLabel {
  start: Micros;
  end: Micros;
  first: Micros;
  last: Micros;
}

type Visit = TimedVisit | (VisitLabel & { start: null; end: null; first: null; last: null });

/** A message's time, and its RSSI by gateway number. */
type Signal = [time: Micros, heard: Record<string, number>];

interface Position extends Spot {
  status: "located" | "unknown" | "unheard" | "no_model";
  place: string | null;
  confidence: number | null;
  radius_m: number | null;
  source: "survey" | "tdoa" | "gateways" | "gps" | null;
  time: IsoTime;
}

interface Device extends Position {
  device: string;
  id: string;
  type: string | null;
  presence: "present" | "stale" | "away" | "removed";
  last_heard: IsoTime;
  battery_percent: number | null;
  battery_low: boolean;
  zones: string[];
  last_known: Position | null;
}

interface Stay extends Spot {
  device: string;
  start: IsoTime;
  end: IsoTime | null;
  place: string | null;
  former_name: string | null;
}

interface GatewayHealth {
  name: string;
  down: boolean;
  drift: string | null;
  last_heard: IsoTime | null;
}

interface Health {
  gateways: GatewayHealth[];
  warnings: Record<string, string>;
  refused_devices: { id: string; name: string | null; reason: string; last_time: IsoTime }[];
}

type EventKind =
  "moved" | "zone_entered" | "zone_left" | "battery_low" | "away" | "back" | "gateway_down" | "gateway_up";

interface SiteEvent {
  id: number;
  kind: EventKind;
  time: IsoTime;
  text: string;
  device: string | null;
  device_id: string | null;
}

interface Zone {
  number: number;
  name: string;
  place: string | null;
  geojson: import("geojson").Polygon | import("geojson").MultiPolygon | null;
  geographic: boolean;
  plan: number | null;
}

interface Rule {
  number: number;
  name: string;
  receiver: string | null;
  kinds: EventKind[];
  device: string | null;
  device_id: string | null;
  zone: number | null;
  zone_name: string | null;
  type: string | null;
  fault: string | null;
  warning: string | null;
}

interface BeaconState {
  name: string;
  state: "failed" | "installing" | "sending" | "waiting" | "needs flashing" | "outdated" | "up to date";
  model: string | null;
  note: string | null;
  needs_push: boolean;
  received_bytes: number;
  total_bytes: number;
  pending_settings: Record<string, unknown>;
}

interface Relocation {
  running: boolean;
  done: number;
  total: number;
  error: string | null;
}

/** Only a zone and a room have a `name`. */
interface UsageRow {
  type: string | null;
  kind: "zone" | "room" | "elsewhere" | "unheard";
  name: string | null;
}

interface HoursRow extends UsageRow {
  device?: string;
  hours: number;
}

interface CountRow extends UsageRow {
  devices: number;
}

interface IdleRow extends Spot {
  device: string;
  type: string | null;
  room: string | null;
  since: IsoTime;
  hours: number;
}

/** What GET gives, by the path after `api/`. */
interface Routes {
  access: Access;
  audit: Audit;
  events: SiteEvent[];
  health: Health;
  pulse: Pulse;
  relocation: Relocation;
  room: { path: string; room: string };
  rules: Rule[];
  site: Site;
  stays: Stay[];
  "survey/progress": PlaceProgress[];
  updates: BeaconState[];
  usage: HoursRow[];
  "usage/idle": IdleRow[];
  "usage/now": CountRow[];
  visits: { total: number; visits: Visit[] };
  "visits/signals": Signal[];
  zones: Zone[];
  [path: `devices/${string}/history`]: Position[];
  [path: `devices/${string}/stays`]: Stay[];
}
