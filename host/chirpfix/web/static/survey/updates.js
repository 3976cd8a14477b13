// The model that each beacon runs, and sending the site's model and places to them over the air.

import { get, request } from "../api.js";
import { asError, button, fill, h, item } from "../dom.js";
import { fetched, state } from "../state.js";
import { count, percent } from "../words.js";

const MAX_LISTED = 100;
// The states in the order of the list, each with the colour of its dot.
/** @type {Record<BeaconState["state"], Tone>} */
const TONES = {
  failed: "bad",
  installing: "device",
  sending: "device",
  waiting: "device",
  "needs flashing": "warn",
  outdated: "warn",
  "up to date": "good",
};
const ORDER = Object.keys(TONES);

/** @returns {View} */
export function beaconUpdates() {
  const [head, list, error] = [h(".stack"), h(".stack"), h("p.error", { role: "alert" })];
  const beacons = fetched(() => get("updates"), []);
  let failedAt = "";

  /** @param {"push" | "cancel"} action */
  async function post(action) {
    error.textContent = "";
    try {
      beacons.value = await request("POST", `updates/${action}`, {});
    } catch (fault) {
      error.textContent = asError(fault).message;
      failedAt = state.version;
    }
    update();
  }

  function update() {
    if (failedAt !== state.version) error.textContent = ""; // the change may have mended it
    const all = beacons.value;
    const sending = all.some((beacon) => beacon.total_bytes > 0);
    const behind = all.some((beacon) => beacon.needs_push);
    const current = all.filter((beacon) => beacon.state === "up to date").length;
    // Progress is no edit of the site, so it is asked for every second.
    beacons.follow(JSON.stringify([state.version, sending && Math.floor(Date.now() / 1000)]));
    fill(
      head,
      [all.length, current, sending, behind],
      () =>
        all.length > 0 && [
          h("h3", `${current} of ${count(all.length, "beacon")} up to date`),
          current < all.length &&
            h(
              "small",
              "This page locates every beacon with the model in use. For its own screen, a beacon needs the model and places too.",
            ),
          behind && button("Send over the air", () => post("push"), "primary"),
          sending && button("Stop sending", () => post("cancel")),
        ],
    );
    const listed = all
      .toSorted((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state))
      .slice(0, MAX_LISTED);
    fill(list, [listed, all.length], () => [
      h(".list", listed.map(row)),
      all.length > listed.length &&
        h("small", `“chirpfix beacon updates” lists all ${all.length.toLocaleString("en")}.`),
    ]);
  }

  return { panel: h(".stack.updates", head, error, list), update };
}

/** @param {BeaconState} beacon */
function row(beacon) {
  const share = beacon.received_bytes / beacon.total_bytes;
  const detail = [
    beacon.model ? `Runs model ${beacon.model}. ` : "Runs no model. ",
    Object.keys(beacon.pending_settings).length > 0 && "New settings are on their way. ",
    beacon.note,
    beacon.state === "sending" && h("progress", { value: share, "aria-label": `Sent to ${beacon.name}` }),
  ];
  return item({
    tone: TONES[beacon.state],
    title: beacon.name,
    detail,
    aside: beacon.state === "sending" ? percent(share) : beacon.state,
  });
}
