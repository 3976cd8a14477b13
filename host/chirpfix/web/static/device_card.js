// A device in words: its row in the list, and the card of the chosen one.

import { request } from "./api.js";
import { ask, button, field, fill, h, options } from "./dom.js";
import { showHistoryOf } from "./history.js";
import { lastKnown } from "./map/devices.js";
import { room } from "./rooms.js";
import { change, state } from "./state.js";
import { ago, metres, percent } from "./words.js";

const NOT_LOCATED = {
  unknown: "Unknown: unlike any surveyed place",
  unheard: "Out of reach of the model's gateways or anchors",
  no_model: "Heard, but there was no model",
};
const SOURCES = { survey: "", tdoa: "by arrival times", gateways: "from the gateways alone", gps: "by GPS" };

/** @param {IsoTime} time */
export const ageOf = (time) => ago(state.now() - Date.parse(time) / 1000);

/** @param {Device} device */
function position(device) {
  const { status, place, confidence, radius_m: radius, source, last_known: last } = device;
  if (status !== "located")
    return [
      NOT_LOCATED[status],
      last && `last ${last.place ? `in ${room(last.place)}` : "located"} ${ageOf(last.time)}`,
    ];
  return [
    place !== room(place ?? "") && place,
    place && `${percent(confidence ?? 0)} sure`,
    radius && `within ${metres(radius)}`,
    source && SOURCES[source],
  ];
}

/**
 * A device's row in the list.
 * @param {Device} device
 * @returns {Item}
 */
export function describe(device) {
  const place = lastKnown(device)?.place;
  const battery =
    device.battery_percent != null &&
    `battery ${device.battery_percent}%${device.battery_low ? ", low" : ""}`;
  const present = device.presence === "present";
  return {
    tone: device.battery_low ? "warn" : present && device.status === "located" ? "device" : "idle",
    title: place ? `${device.device} · ${room(place)}` : device.device,
    detail: [device.type, ...position(device), !present && device.presence, battery]
      .filter(Boolean)
      .join(" · "),
    aside: ageOf(device.last_heard),
  };
}

/**
 * @param {Device} device
 * @param {() => IsoTime} lastHeard
 */
function actions({ id, device: name, type }, lastHeard) {
  const path = `devices/${encodeURIComponent(id)}`;

  function rename() {
    const input = h("input", { value: name, required: true, maxLength: 200, autocomplete: "off" });
    const advice = h(
      "small",
      "Do this too when it moves to another thing. Its earlier stays go on showing the old name.",
    );
    ask(`Rename ${name}`, [field("Name", input), advice], {
      Save: () => change("PATCH", path, { name: input.value }),
    });
  }

  function chooseType() {
    const input = h("input", { value: type ?? "", list: "types", maxLength: 200, autocomplete: "off" });
    const advice = h("small", "Such as Pump or Bed. Lists, rules and reports can be limited to a type.");
    const known = h("datalist", { id: "types" }, options(state.site.types));
    ask(`What is ${name}?`, [field("Type", input), known, advice], {
      Save: () => change("PATCH", path, { type: input.value }),
    });
  }

  function homeAssistant() {
    /** @param {boolean} shown */
    const choose = (shown) => () => request("PATCH", path, { home_assistant: shown });
    ask(`${name} in Home Assistant`, null, { "Show it there": choose(true), "Hide it there": choose(false) });
  }

  return [
    h(
      ".row.even",
      button("History", () => showHistoryOf(name, lastHeard())),
      state.may("admin") && [button("Rename", rename), button("Set type", chooseType)],
    ),
    state.may("admin") && state.access.home_assistant && button("Home Assistant…", homeAssistant),
  ];
}

/** The card of the chosen device. Its buttons stay the same elements while its facts change. */
export function deviceCard() {
  const [facts, buttons] = [h(".stack.facts"), h(".stack")];
  const panel = h(".card.device-card", facts, buttons);
  let lastHeard = "";

  /** @param {Device} [device] */
  function show(device) {
    panel.hidden = !device;
    if (!device) return;
    lastHeard = device.last_heard;
    const { id, device: name, zones } = device;
    const { title, detail, aside: age } = describe(device);
    const lines = [
      detail,
      [
        `Heard ${age}`,
        zones.length > 0 && `in ${zones.join(", ")}`,
        id.toLowerCase() !== name.toLowerCase() && id,
      ]
        .filter(Boolean)
        .join(" · "),
    ];
    fill(facts, [title, lines], () => [h("h2", title), lines.map((line) => h("small", line))]);
    fill(buttons, [id, name, device.type], () => actions(device, () => lastHeard));
  }

  return { panel, show };
}
