// A visit that is under way, or has just ended.

import { button, fill, h } from "../dom.js";
import { change } from "../state.js";
import { count, minutes } from "../words.js";

/** @param {number} target */
export function burstSteps(target) {
  return h(
    "ol",
    h(
      "li",
      "Tap the beacon's button (PRG or BOOT; on a T-Beam the middle one) until it shows ",
      h("b", "Survey"),
      ".",
    ),
    h(
      "li",
      h("b", "Hold"),
      " the button. It should say ",
      h("b", "No label"),
      "; if not, tap until it does.",
    ),
    h("li", h("b", "Hold"), ` again. It should offer SF7 and ${target} uplinks or more.`),
    h("li", h("b", "Hold"), " on Start, and leave the beacon there."),
  );
}

/** @param {NamedVisit} visit */
export function outcomeOf({ outcome, place, messages, target }) {
  const heard = `${place}: ${count(messages, "message")}.`;
  return (
    outcome &&
    {
      complete: `Done. ${heard} If the beacon is still sending, hold its button to stop it.`,
      stopped: `Stopped. ${heard}`,
      silent: `The beacon fell silent before ${target}, so the visit ended. ${heard}`,
      interrupted: `The server was restarted during this visit, so it ended early. ${heard}`,
      no_burst: `No burst was heard at ${place}, so nothing was labelled. Has the beacon joined, and is a gateway in range?`,
    }[outcome]
  );
}

/** The card of a running visit. Its button stays the same element while the figures change. */
export function visitCard() {
  const body = h(".stack");
  /** @type {NamedVisit | undefined} */
  let shown;
  const card = h(
    ".card",
    body,
    button("Stop now", () => change("POST", "survey/stop", { device: shown?.device }), "danger"),
  );
  /**
   * @param {string | number} value
   * @param {string} caption
   */
  const figure = (value, caption) => h("div", h("b", value), h("small", caption));

  /** @param {NamedVisit} [visit] */
  function show(visit) {
    shown = visit;
    card.hidden = !visit;
    if (!visit) return;
    fill(body, visit, () => [
      h("h2", `${visit.device} at ${visit.place}`),
      h("progress", { max: visit.target, value: visit.sent }),
      h(
        ".row.even.figures",
        figure(`${visit.messages}/${visit.target}`, "messages"),
        figure(visit.gateways.length, "gateways"),
        figure(minutes(visit.seconds_left), visit.messages || visit.paced ? "left" : "to start it"),
      ),
      visit.messages > 0 &&
        h(
          "small",
          visit.gateways
            .slice(0, 12)
            .map(([name, heard]) => `${name}\u00a0×${heard}`)
            .join(" · "),
        ),
      visit.paced
        ? h("b", "Leave the tracker there until the visit ends.")
        : visit.messages < 2 && [h("b", "Now start the beacon's burst"), burstSteps(visit.target)],
    ]);
  }

  return { card, show };
}
