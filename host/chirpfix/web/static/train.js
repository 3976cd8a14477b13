// The Train view: the model's scores beside those of the one before, and which beacons carry it.

import { button, fill, h, item } from "./dom.js";
import { ground } from "./ground.js";
import { change, state } from "./state.js";
import { count, metres, moment, percent } from "./words.js";

const MAX_LISTED = 100;

export function staleNote(action) {
  return state.pulse.model?.older_than_labels && h("p.note", "The model is older than its labels. ", action);
}

export function train() {
  const [head, scores, beacons] = [h(".stack"), h(".stack"), h(".stack")];

  function update() {
    const { training, model, previous_model: previous } = state.pulse;
    ground.drawSite();
    fill(head, [training, model], () => [
      !training.running && staleNote(),
      h(
        ".card",
        h("h2", training.running ? "Training…" : model ? "Train again" : "No model yet"),
        h("p", training.running ? "You can leave this page meanwhile." : "Learns from every labelled message. The new model goes live at once, and the last one is kept."),
        training.running ? h("progress", training.done ? { value: training.done } : {}) : button("Train", () => change("POST", "model/train"), "primary"),
        training.error && h("p.error", { role: "alert" }, training.error),
        training.notes.map((note) => h("small", note)),
      ),
    ]);
    fill(scores, [model, previous, training.running], () => model && comparison(model, previous, training.running));
    const flashed = state.site.devices.filter((device) => device.flashed);
    fill(beacons, [flashed, model?.id], () => model && flashed.length > 0 && carriers(flashed, model));
  }

  return { panel: h(".stack", head, scores, beacons), update };
}

/** Rows by caption: the value, its text, and whether more (1) or less (-1) is better. */
function figures({ scores, messages, places }) {
  const rows = new Map();
  const levels = scores.levels ?? [];
  for (const { level, accuracy } of levels) {
    const names = levels.length > 2 ? ["point", "room"] : ["place"];
    rows.set(`Right ${names[levels.length - level] ?? (level === 1 ? "area" : `level ${level}`)}`, [accuracy, percent(accuracy), 1]);
  }
  for (const [name, caption] of [["median_m", "Median error"], ["mean_m", "Mean error"], ["p90_m", "9 in 10 within"]]) {
    if (name in scores) rows.set(caption, [scores[name], metres(scores[name]), -1]);
  }
  return rows.set("Places", [places, String(places), 0]).set("Messages", [messages, messages.toLocaleString("en"), 0]);
}

function comparison(model, previous, busy) {
  const models = previous ? [model, previous] : [model];
  const columns = models.map(figures);
  const rows = [...new Set(columns.flatMap((column) => [...column.keys()]))].map((caption) => {
    const cells = columns.map((column) => column.get(caption) ?? [NaN, "–", 0]);
    const better = ([value, text, sign]) => cells.some((other) => other[1] !== text && sign * (value - other[0]) > 0);
    return h("tr", h("th", caption), cells.map((cell) => h(better(cell) ? "td.better" : "td", cell[1])));
  });
  const captions = ["In use", "Previous"];
  const about = (each, i) => `${captions[i]}: ${each.trained ? `trained ${moment(each.trained)}, ` : ""}tested on ${each.held_out}.`;
  const confused = Object.keys(model.confused).length;
  return h(
    ".card",
    h("h2", "On messages that it had not seen"),
    h("table", h("tr", h("th"), models.map((_, i) => h("th", captions[i]))), rows),
    models.map((each, i) => h("small", about(each, i))),
    confused > 0 && h("p.note", `It confuses ${count(confused, "place")} with others. `, h("a", { href: "#survey" }, "See which")),
    h("a.button", { href: "#live" }, "Next: watch it live"),
    previous && !busy && button("Go back to the previous model", () => change("POST", "model/back")),
  );
}

function carriers(devices, model) {
  const behind = devices.filter((device) => device.model !== model.id);
  const rows = behind.slice(0, MAX_LISTED).map((device) => item({ tone: "warn", title: device.name, aside: device.model ? "an older model" : "no model" }));
  return [
    h("h3", `${devices.length - behind.length} of ${count(devices.length, "beacon")} with this model`),
    behind.length > 0 && [h(".list", rows), h("small", "This page locates them with the model in use. For their own screens, run “chirpfix flash” on each.")],
  ];
}
