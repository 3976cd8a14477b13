// Joining two places that the model cannot tell apart.

import { ask, field, h } from "../dom.js";
import { change, state } from "../state.js";
import { byName } from "../words.js";

/** @param {Place} place */
export function joinPlace(place) {
  const [likeliest] = state.pulse.model?.confused[place.path] ?? [];
  const others = state.site.places
    .filter((other) => other.number !== place.number)
    .sort((a, b) => byName(a.path, b.path))
    .map(({ number, path }) => h("option", { value: number, selected: path === likeliest }, path));
  const other = h("select", { required: true }, h("option", { value: "" }, "Choose…"), others);
  const advice = `Its visits and history then count for that place. Train again afterwards. To part the two, add ${place.path} again.`;
  ask(`Join ${place.path}`, [field("Make it a part of", other), h("small", advice)], {
    "Join the places": () => change("POST", `places/${place.number}/join`, { to: Number(other.value) }),
  });
}
