// The Visits view: undoing, relabelling and trimming visits.

import { get } from "../api.js";
import { ask, button, field, fill, h, item, options } from "../dom.js";
import { ground } from "../map/ground.js";
import { change, fetched, state } from "../state.js";
import { byName, clock, count, moment } from "../words.js";
import { staleNote } from "./train.js";

const PAGE = 50;
const MAX_LISTED = 10_000;

/** @returns {View} */
export function visits() {
  let limit = PAGE;
  const search = h("input", {
    type: "search",
    placeholder: "Find a place or beacon",
    "aria-label": "Find a visit",
    oninput: update,
  });
  const found = fetched(() => get("visits", { search: search.value, limit }), null);
  const [note, list] = [h(".stack"), h(".stack")];

  function more() {
    limit = Math.min(4 * limit, MAX_LISTED);
    update();
  }

  function update() {
    found.follow(`${state.version} ${limit} ${search.value}`);
    ground.drawSite();
    fill(note, state.pulse.model, () => staleNote(h("a", { href: "#train" }, "Train again")));
    fill(list, found.value, () => {
      if (!found.value) return null;
      const { visits: listed, total } = found.value;
      if (!total)
        return h("p.soft", "No visits. Each one that you make will be here, to undo, relabel or trim.");
      return [
        h(".list", listed.map(row)),
        total > listed.length && button(`Show more of ${count(total, "visit")}`, more),
      ];
    });
  }

  return { panel: h(".stack", note, search, list), update };
}

/** @param {Visit} visit */
function describe({ device, start }) {
  return [device, start === null ? "imported without a device or time" : moment(start / 1000)]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Visit} visit */
function row(visit) {
  const trimmed = visit.start !== visit.first || visit.end !== visit.last;
  const relabelled = visit.first_place !== visit.place;
  return item({
    title: visit.place,
    detail: [describe(visit), trimmed && "trimmed", relabelled && `was ${visit.first_place}`]
      .filter(Boolean)
      .join(" · "),
    aside: visit.undone ? "undone" : count(visit.messages, "message"),
    kind: visit.undone ? "undone" : "",
    onclick: () => edit(visit),
  });
}

/** @param {Visit} visit */
async function edit(visit) {
  const { id, device, first, last, first_place, version } = visit;
  const numbers = new Map(state.site.places.map((each) => [each.path, each.number]));
  const signals = first === null ? [] : await get("visits/signals", { id, device, first, last });
  const place = h("select", options([...new Set([visit.place, ...numbers.keys()])].sort(byName)));
  place.value = visit.place;
  const trim = trimmer(visit, signals);
  /** @param {object} changes */
  const send = (changes) => change("PUT", "visits", { id, device, first, first_place, version, ...changes });
  const save = () => send({ place: numbers.get(place.value), ...trim.changes(), undone: false });
  /** @type {Record<string, () => unknown>} */
  const actions = visit.undone
    ? { "Restore visit": save }
    : { Save: save, "Undo visit": () => send({ undone: true }) };
  const formerPlace = first_place !== visit.place && h("small", `First labelled ${first_place}.`);
  ask(describe(visit), [field("Place", place), formerPlace, trim.content], actions);
}

/**
 * A chart of each gateway's signal with a slider for each end. A step shows where the beacon was moved.
 * @param {Visit} visit
 * @param {Signal[]} signals
 */
function trimmer(visit, signals) {
  if (visit.first === null || signals.length < 2) return { changes: () => ({}) };
  const times = signals.map(([time]) => time);
  /**
   * @param {number} value
   * @param {() => void} oninput
   */
  const slider = (value, oninput) =>
    h("input", { type: "range", max: times.length - 1, value: Math.max(value, 0), oninput });
  const from = slider(
    times.findIndex((time) => time >= visit.start),
    () => onslide(to),
  );
  const to = slider(
    times.findLastIndex((time) => time <= visit.end),
    () => onslide(from),
  );
  const initial = { from: from.value, to: to.value };
  const [chart, kept] = [h("canvas.signals", { width: 800, height: 200 }), h("small")];

  /** @param {HTMLInputElement} other */
  function onslide(other) {
    if (from.valueAsNumber > to.valueAsNumber) other.value = (other === to ? from : to).value;
    draw();
  }

  /** Only the ends that were moved, so that messages which have come since are not trimmed off. */
  function changes() {
    /** @type {{start?: Micros | null, end?: Micros | null}} */
    const moved = {};
    if (from.value !== initial.from)
      moved.start = from.valueAsNumber ? times[from.valueAsNumber] : visit.first;
    if (to.value !== initial.to)
      moved.end = to.valueAsNumber < times.length - 1 ? times[to.valueAsNumber] : visit.last;
    return moved;
  }

  function draw() {
    drawSignals(chart, signals, from.valueAsNumber, to.valueAsNumber);
    const span = `${clock(times[from.valueAsNumber] / 1000)} to ${clock(times[to.valueAsNumber] / 1000)}`;
    kept.textContent = `Keeps ${to.valueAsNumber - from.valueAsNumber + 1} of ${times.length}, ${span}. Each line is a gateway's signal: a step shows where the beacon was moved.`;
  }

  draw();
  return { content: [chart, kept, field("First message", from), field("Last message", to)], changes };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Signal[]} signals
 * @param {number} from
 * @param {number} to
 */
function drawSignals(canvas, signals, from, to) {
  const { width, height } = canvas;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const lines = new Map();
  let [low, high] = [0, -200];
  signals.forEach(([, heard], i) => {
    for (const [gateway, rssi] of Object.entries(heard)) {
      if (!lines.has(gateway)) lines.set(gateway, []);
      lines.get(gateway).push([i, rssi]);
      [low, high] = [Math.min(low, rssi - 3), Math.max(high, rssi + 3)];
    }
  });
  /** @param {number} i */
  const x = (i) => ((i + 0.5) * width) / signals.length;
  pen.clearRect(0, 0, width, height);
  pen.lineWidth = 3;
  for (const [gateway, points] of lines) {
    pen.strokeStyle = `hsl(${gateway * 137} 55% 42%)`;
    pen.beginPath();
    for (const [i, rssi] of points) pen.lineTo(x(i), ((high - rssi) * height) / (high - low));
    pen.stroke();
  }
  pen.fillStyle = "#c9d2d4d9";
  pen.fillRect(0, 0, x(from - 0.5), height);
  pen.fillRect(x(to + 0.5), 0, width, height);
}
