// The Alerts view: the latest events, the zones that raise them, and the rules that send them on.

import { get } from "./api.js";
import { ageOf } from "./device_card.js";
import { typeFilter } from "./device_types.js";
import { button, fill, h, item, tabs } from "./dom.js";
import { showHistoryOf } from "./history.js";
import { ground } from "./map/ground.js";
import { rules } from "./rules.js";
import { fetched, state } from "./state.js";
import { moment } from "./words.js";
import { zoneEditor } from "./zones.js";

const PAGE = 30;
const MAX_LISTED = 990;
const REFRESH_MS = 1000;
/** @type {Record<EventKind, Tone>} */
const TONES = {
  moved: "idle",
  zone_entered: "device",
  zone_left: "warn",
  battery_low: "warn",
  away: "bad",
  back: "good",
  gateway_down: "bad",
  gateway_up: "good",
};
/** @type {Record<string, string[]>} */
const FILTERS = {
  "All but moves": Object.keys(TONES).filter((kind) => kind !== "moved"),
  Zones: ["zone_entered", "zone_left"],
  Batteries: ["battery_low"],
  "Away and back": ["away", "back"],
  Gateways: ["gateway_down", "gateway_up"],
  Moves: ["moved"],
};

/** @returns {View} */
function eventList() {
  const filter = h(
    "select",
    { "aria-label": "Kind of event", onchange: update },
    Object.keys(FILTERS).map((name) => h("option", name)),
  );
  const [list, none] = [h(".list"), h("p.soft", "Nothing of this kind has happened yet.")];
  const type = typeFilter(update);
  let limit = PAGE;
  const more = button("Show older", () => {
    limit += PAGE;
    update();
  });
  const events = fetched(
    () => get("events", { kind: FILTERS[filter.value], type: type.select.value, limit }),
    null,
  );

  function update() {
    type.update();
    events.follow(
      `${filter.value} ${type.select.value} ${limit} ${Math.floor(performance.now() / REFRESH_MS)}`,
    );
    // The server gives them as they were raised, and some kinds take longer to confirm than others.
    const newestFirst = (events.value ?? []).toSorted(
      (a, b) => Date.parse(b.time) - Date.parse(a.time) || b.id - a.id,
    );
    const rows = newestFirst.map((event) => ({
      tone: TONES[event.kind],
      title: event.text,
      detail: moment(event.time),
      aside: ageOf(event.time),
    }));
    /** @param {SiteEvent} event */
    const onclick = ({ device, time }) => (device ? () => showHistoryOf(device, time) : undefined);
    fill(list, newestFirst, () => rows.map((row, i) => item({ ...row, onclick: onclick(newestFirst[i]) })));
    // The ages change on their own, and a row must outlive that to take a tap.
    for (const [i, row] of rows.entries()) list.children[i].lastElementChild?.replaceChildren(row.aside);
    none.hidden = events.value?.length !== 0;
    more.hidden = rows.length < limit || limit >= MAX_LISTED;
  }

  return {
    panel: h(
      "section.stack",
      { "aria-label": "Events" },
      h(".row.even", filter, type.select),
      list,
      none,
      more,
    ),
    update,
  };
}

/** @returns {View} */
export function alerts() {
  /** @type {Record<string, () => View>} */
  const PARTS = { Events: eventList, Zones: zoneEditor, Rules: rules };
  const [choices, body] = [h(".row.even"), h(".stack")];
  /** @type {View & {name: string}} */
  let open;

  /** @param {string} name */
  function choose(name) {
    ground.reset();
    open = { name, ...PARTS[name]() };
    body.replaceChildren(open.panel);
    document.body.dataset.part = name.toLowerCase();
  }

  function update() {
    fill(choices, open.name, () => tabs(Object.keys(PARTS), open.name, switchTo));
    ground.drawSite({ faint: true });
    open.update();
  }

  /** @param {string} name */
  function switchTo(name) {
    choose(name);
    state.onchange();
  }

  choose("Events");
  return { panel: h(".stack", choices, body), update };
}
