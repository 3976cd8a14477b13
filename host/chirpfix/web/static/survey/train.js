// The Train view: the model's scores beside those of the one before, and which beacons carry it.

import { button, fill, h } from "../dom.js";
import { ground } from "../map/ground.js";
import { hasPoints } from "../rooms.js";
import { change, state } from "../state.js";
import { count, metres, moment, percent } from "../words.js";
import { beaconUpdates } from "./updates.js";

/** @param {Content} [action] */
export function staleNote(action) {
  return (
    state.may("admin") &&
    state.pulse.model?.older_than_labels &&
    h("p.note", "The model is older than its labels. ", action)
  );
}

/**
 * @param {TrainingRun} training
 * @param {boolean} isOld Whether the site has changed since, which may have mended the error.
 */
function outcomeOf({ error, result, notes }, isOld) {
  const lines = [result && h("p", result), notes.map((note) => h("small", note))];
  if (!error) return lines;
  if (!isOld) return [h("p.error", { role: "alert" }, error), lines];
  return h(
    "details",
    h("summary", "A training failed before the site's last change"),
    h(".stack", h("small", error), lines),
  );
}

/** @returns {View} */
export function train() {
  const [head, scores, beacons] = [h(".stack"), h(".stack"), beaconUpdates()];

  function update() {
    const { training, model, previous_model: previous, retraining } = state.pulse;
    const superseded = Date.parse(model?.trained ?? "") / 1000 > training.started; // by a later “chirpfix train”
    const isOld = Boolean(training.edits) && String(training.edits) !== String(state.pulse.edits);
    ground.drawSite();
    fill(head, [training, model, retraining, isOld], () => [
      !training.running && staleNote(),
      h(
        ".card",
        h("h2", training.running ? "Training…" : model ? "Train again" : "No model yet"),
        h(
          "p",
          training.running
            ? "You can leave this page meanwhile."
            : "Learns from every labelled message. The new model goes live at once, and the last one is kept.",
        ),
        training.running
          ? h("progress", training.done ? { value: training.done } : {})
          : button("Train", () => change("POST", "model/train"), "primary"),
        !superseded && outcomeOf(training, isOld),
        retraining &&
          h(
            "small",
            `It also retrains itself every ${count(retraining.every_days, "day")}, and uses the new model only if it is better.`,
          ),
      ),
    ]);
    fill(
      scores,
      [model, previous, training.running],
      () => model && comparison(model, previous, training.running),
    );
    beacons.update();
  }

  return { panel: h(".stack", head, scores, beacons.panel), update };
}

/** @typedef {[value: number, text: string, sign: number]} Figure More is better with the sign 1, and less with -1. */

/**
 * The rows of the table, by caption.
 * @param {ModelSummary} model
 */
function figures({ scores, messages, places }) {
  /** @type {Map<string, Figure>} */
  const rows = new Map();
  const levels = scores.levels ?? [];
  for (const { level, accuracy } of levels) {
    const names = hasPoints() ? ["point", "room"] : ["place"];
    rows.set(`Right ${names[levels.length - level] ?? (level === 1 ? "area" : `level ${level}`)}`, [
      accuracy,
      percent(accuracy),
      1,
    ]);
  }
  const errors = {
    "Median error": scores.median_m,
    "Mean error": scores.mean_m,
    "9 in 10 within": scores.p90_m,
    "Tracked, mean error": scores.tracked?.mean_m,
    "On unseen ground, mean error": scores.unseen_ground?.mean_m,
  };
  for (const [caption, error] of Object.entries(errors)) {
    if (error != null) rows.set(caption, [error, metres(error), -1]);
  }
  for (const [name, caption] of [
    ["constant", "A constant guess"],
    ["gateway_centroid", "The gateways' centroid"],
  ]) {
    const error = scores.baselines?.[name]?.mean_m;
    if (error != null) rows.set(`${caption}, mean error`, [error, metres(error), 0]);
  }
  return rows
    .set("Places", [places, String(places), 0])
    .set("Messages", [messages, messages.toLocaleString("en"), 0]);
}

/**
 * @param {ModelSummary} model
 * @param {ModelSummary | null} previous
 * @param {boolean} busy
 */
function comparison(model, previous, busy) {
  const models = previous ? [model, previous] : [model];
  const columns = models.map(figures);
  // Fewer places are easier to tell apart, and a single one is always right.
  const comparable = model.place_set === previous?.place_set && model.places !== 1;
  const rows = [...new Set(columns.flatMap((column) => [...column.keys()]))].map((caption) => {
    /** @type {Figure[]} */
    const cells = columns.map((column) => column.get(caption) ?? [NaN, "–", 0]);
    /** @param {Figure} figure */
    const better = ([value, text, sign]) =>
      comparable && cells.some((other) => other[1] !== text && sign * (value - other[0]) > 0);
    return h(
      "tr",
      h("th", caption),
      cells.map((cell) => h(better(cell) ? "td.better" : "td", cell[1])),
    );
  });
  const captions = ["In use", "Previous"];
  /**
   * @param {ModelSummary} each
   * @param {number} i
   */
  const about = (each, i) =>
    `${captions[i]}: ${each.trained ? `trained ${moment(each.trained)}, ` : ""}${each.held_out ? `tested on ${each.held_out}` : "only the coordinates of the gateways"}.`;
  // On a fast network, the second tap of a double tap already meets the button that would undo the first.
  /** @param {MouseEvent} event */
  const goBack = (event) =>
    event.detail < 2 && change("POST", "model/back", undefined, { to: previous?.id ?? "" });
  const confused = Object.keys(model.confused).length;
  return h(
    ".card",
    h("h2", "On messages that it had not seen"),
    h(
      "table",
      h(
        "tr",
        h("th"),
        models.map((_, i) => h("th", captions[i])),
      ),
      rows,
    ),
    models.map((each, i) => h("small", about(each, i))),
    model.unbeaten &&
      h(
        "p.note",
        `On these messages, the model is no better than ${model.unbeaten}. Survey more ground, or add gateways.`,
      ),
    model.score_text &&
      h("details", h("summary", "All scores of the model in use"), h("pre.score-lines", model.score_text)),
    confused > 0 &&
      h(
        "p.note",
        `It confuses ${count(confused, "place")} with others. `,
        h("a", { href: "#survey" }, "See which"),
      ),
    h("a.button", { href: "#live" }, "Next: watch it live"),
    previous && !busy && button("Go back to the previous model", goBack),
  );
}
