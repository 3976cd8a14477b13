// The Mend view: undoing, relabelling and trimming visits.

import { get } from "./api.js";
import { ask, button, field, fill, h, item, options } from "./dom.js";
import { ground } from "./ground.js";
import { change, fetched, state } from "./state.js";
import { staleNote } from "./train.js";
import { byName, clock, count, moment } from "./words.js";

const PAGE = 50;
const MAX_LISTED = 10_000;

export function mend() {
  let limit = PAGE;
  const search = h("input", { type: "search", placeholder: "Find a place or beacon", "aria-label": "Find a visit", oninput: update });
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
      const { visits, total } = found.value;
      if (!total) return h("p.soft", "No visits. Each one that you make will be here, to undo, relabel or trim.");
      return [h(".list", visits.map(row)), total > visits.length && button(`Show more of ${count(total, "visit")}`, more)];
    });
  }

  return { panel: h(".stack", note, search, list), update };
}

function row(visit) {
  const trimmed = visit.start > visit.first || visit.end < visit.last;
  return item({
    title: visit.place,
    detail: `${visit.device} · ${moment(visit.start / 1000)}${trimmed ? " · trimmed" : ""}`,
    aside: visit.undone ? "undone" : count(visit.messages, "message"),
    kind: visit.undone ? "undone" : "",
    onclick: () => edit(visit),
  });
}

async function edit(visit) {
  const { id, device, first, last } = visit;
  const signals = await get("visits/signals", { device, first, last });
  const paths = new Set([visit.place, ...state.site.places.map((each) => each.path)]);
  const place = h("select", options([...paths].sort(byName)));
  place.value = visit.place;
  const trim = trimmer(visit, signals);
  const save = (changes) => change("PUT", "visits", { id, device, first, place: place.value, ...trim.ends(), undone: false, ...changes });
  const undo = () => save({ place: visit.place, start: visit.start, end: visit.end, undone: true });
  const actions = visit.undone ? { "Restore visit": save } : { Save: save, "Undo visit": undo };
  ask(`${device}, ${moment(first / 1000)}`, [field("Place", place), trim.content], actions);
}

/** Two sliders under each gateway's signal, in which a beacon that was moved shows as a step. */
function trimmer(visit, signals) {
  const ends = { start: visit.start, end: visit.end };
  if (signals.length < 2) return { ends: () => ends };
  const times = signals.map(([time]) => time);
  const slider = (value, oninput) => h("input", { type: "range", max: times.length - 1, value: Math.max(value, 0), oninput });
  const from = slider(times.findIndex((time) => time >= visit.start), () => moved(to));
  const to = slider(times.findLastIndex((time) => time <= visit.end), () => moved(from));
  const [chart, kept] = [h("canvas.signals", { width: 800, height: 200 }), h("small")];

  function moved(other) {
    if (from.valueAsNumber > to.valueAsNumber) other.value = (other === to ? from : to).value;
    ends.start = from.valueAsNumber ? times[from.value] : visit.first;
    ends.end = to.valueAsNumber < times.length - 1 ? times[to.value] : visit.last;
    draw();
  }

  function draw() {
    drawSignals(chart, signals, from.valueAsNumber, to.valueAsNumber);
    const span = `${clock(times[from.value] / 1000)} to ${clock(times[to.value] / 1000)}`;
    kept.textContent = `Keeps ${to.value - from.value + 1} of ${times.length}, ${span}. Each line is a gateway's signal: a step shows where the beacon was moved.`;
  }

  draw();
  return { content: [chart, kept, field("First message", from), field("Last message", to)], ends: () => ends };
}

function drawSignals(canvas, signals, from, to) {
  const { width, height } = canvas;
  const pen = canvas.getContext("2d");
  const lines = new Map();
  let [low, high] = [0, -200];
  signals.forEach(([, heard], i) => {
    for (const [gateway, rssi] of Object.entries(heard)) {
      if (!lines.has(gateway)) lines.set(gateway, []);
      lines.get(gateway).push([i, rssi]);
      [low, high] = [Math.min(low, rssi - 3), Math.max(high, rssi + 3)];
    }
  });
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
