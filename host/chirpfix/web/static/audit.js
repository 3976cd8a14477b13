// The Audit view: fixed devices that are not where they are registered.

import { get } from "./api.js";
import { asError, button, fill, h, item } from "./dom.js";
import { colour, ground, label } from "./map/ground.js";
import { state } from "./state.js";
import { count, metres, moment } from "./words.js";

const LISTED = 100;
/** @type {Record<Verdict, Tone>} */
const TONES = { misplaced: "bad", moved: "warn", ok: "good", unknown: "idle", unheard: "idle" };
/** @type {Record<Verdict, string>} */
const VERDICTS = {
  misplaced: "not where registered",
  moved: "moved",
  ok: "where registered",
  unknown: "could not be located",
  unheard: "never heard",
};

/**
 * @param {AuditRow} row
 * @param {"registered" | "found"} which
 * @returns {Spot}
 */
const spotOf = (row, which) => ({
  latitude: row[`${which}_latitude`],
  longitude: row[`${which}_longitude`],
  x: row[`${which}_x`],
  y: row[`${which}_y`],
});

/** @param {AuditRow} row */
const bothSpots = (row) => [spotOf(row, "registered"), { ...spotOf(row, "found"), margin_m: row.radius_m }];

/** @param {AuditRow} row */
const isWrong = (row) => row.verdict === "misplaced" || row.verdict === "moved";

/** @returns {View} */
export function audit() {
  const panel = h(".stack");
  /** @type {{answer?: Audit, error?: string, picked?: AuditRow, drawn?: string}} */
  let shown = {};

  async function check() {
    shown = {};
    update();
    try {
      const answer = await get("audit", { limit: LISTED });
      if (!panel.isConnected) return; // another view has the map by now
      shown = { answer };
      ground.others = answer.devices.map((row) => spotOf(row, "registered"));
      ground.show(answer.devices.filter(isWrong).flatMap(bothSpots), "gently");
    } catch (fault) {
      shown = { error: asError(fault).message };
    }
    state.onchange();
  }

  /** @param {AuditRow} row */
  function pick(row) {
    shown.picked = row;
    ground.show(bothSpots(row));
  }

  function update() {
    const { answer, error, picked } = shown;
    ground.drawSite({ faint: true });
    fill(panel, [answer, error, picked?.device], () => [
      h(
        ".card",
        h("h2", "Is each device where it is registered?"),
        answer ? h("p", summary(answer)) : error ? h("p.note", error) : h("progress"),
        (answer || error) && button("Check again", check),
      ),
      answer &&
        h("small", "The likeliest wrong come first. A ring is the register, and a dot is what was found."),
      answer &&
        h(
          ".list",
          answer.devices.map((row) => listed(row, () => pick(row))),
        ),
    ]);
    const drawn = JSON.stringify([ground.generation, Boolean(answer), picked?.device]);
    if (shown.drawn === drawn) return;
    shown.drawn = drawn;
    ground.layer.clearLayers();
    for (const row of answer?.devices ?? []) {
      if (isWrong(row) || row === picked) draw(row, row === picked, () => pick(row));
    }
  }

  queueMicrotask(check);
  return { panel, update };
}

/** @param {Audit} answer */
function summary({ verdicts }) {
  return Object.entries(VERDICTS)
    .flatMap(([verdict, words]) =>
      verdicts[verdict] ? [`${count(verdicts[verdict], "device")} ${words}`] : [],
    )
    .join(" · ");
}

/**
 * @param {AuditRow} row
 * @param {() => void} onclick
 */
function listed(row, onclick) {
  const detail = [
    row.verdict !== "moved" && VERDICTS[row.verdict],
    row.moved && `moved by ${moment(row.moved)}`,
    row.radius_m && `± ${metres(row.radius_m)} from ${count(row.messages, "message")}`,
  ];
  return item({
    tone: TONES[row.verdict],
    title: row.device,
    detail: detail.filter(Boolean).join(" · "),
    aside: row.distance_m !== null && `${metres(row.distance_m)} off`,
    onclick,
  });
}

/**
 * @param {AuditRow} row
 * @param {boolean} isPicked
 * @param {() => void} onclick
 */
function draw(row, isPicked, onclick) {
  const [registered, found] = bothSpots(row).map((spot) => ground.point(spot));
  const style = { color: colour(TONES[row.verdict]), weight: isPicked ? 3 : 2 };
  const shapes = [
    registered && L.circleMarker(registered, { ...style, radius: 6, fill: false }),
    found && L.circleMarker(found, { ...style, radius: 5, fillOpacity: 1 }),
    registered && found && L.polyline([registered, found], { ...style, dashArray: "4 6" }),
    isPicked &&
      found &&
      L.circle(found, { ...style, weight: 1, radius: row.radius_m ?? 0, fillOpacity: 0.1 }),
  ].flatMap((shape) => shape || []);
  if (isPicked && shapes.length) label(shapes[0], row.device);
  L.featureGroup(shapes).on("click", onclick).addTo(ground.layer);
}
