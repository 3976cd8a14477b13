// Showing coordinates, and reading those that a user types.

import { field, h } from "../dom.js";
import { WORLD } from "./floors.js";
import { ground } from "./ground.js";

const NUMBER = String.raw`([-+]?\d+(?:\.\d+)?)`;
const PAIR = new RegExp(String.raw`^\(?${NUMBER}°?\s*([NS])?[\s,;]+${NUMBER}°?\s*([EW])?\)?$`, "i");

/**
 * Two numbers, as map applications copy them or with decimal commas. Null if the text is anything else.
 * @param {string} text
 */
function parsePair(text) {
  const plain = text.trim().replaceAll("−", "-");
  const decimalCommas = /^-?\d+,\d+(\s*;\s*|,?\s+)-?\d+,\d+$/.test(plain);
  const match = (decimalCommas ? plain.replace(/(\d),(\d)/g, "$1.$2") : plain).match(PAIR);
  if (!match) return null;
  const [, first, northOrSouth = "", second, eastOrWest = ""] = match;
  return [
    /s/i.test(northOrSouth) ? -Math.abs(Number(first)) : Number(first),
    /w/i.test(eastOrWest) ? -Math.abs(Number(second)) : Number(second),
  ];
}

/** @param {string} text */
export function parseDegrees(text) {
  const [latitude, longitude] = parsePair(text) ?? [NaN, NaN];
  if (!(Math.abs(latitude) <= 85 && Math.abs(longitude) <= 180))
    throw new Error("Give degrees like 51.2194, 4.4025");
  return { latitude, longitude };
}

/**
 * @param {Spot} spot
 * @param {boolean} inDegrees
 */
export function formatCoordinates({ latitude, longitude, x, y }, inDegrees = x == null) {
  if (inDegrees)
    return latitude == null || longitude == null ? "" : `${latitude.toFixed(6)}, ${longitude.toFixed(6)}`;
  return x == null || y == null ? "" : `${x.toFixed(2)}, ${y.toFixed(2)}`;
}

/**
 * A text field with a thing's coordinates on the floor that is shown. `edited()` gives the typed coordinates
 * as the server takes them, or null if the text has not changed.
 * @param {Spot} thing
 */
export function coordinateField(thing) {
  const inDegrees = !ground.floor || ground.floor === WORLD;
  const shown = formatCoordinates(thing, inDegrees);
  const input = h("input", {
    value: shown,
    placeholder: inDegrees ? "51.2194, 4.4025" : "12.5, 8",
    autocomplete: "off",
  });

  function edited() {
    if (input.value.trim() === shown) return null;
    if (inDegrees) return parseDegrees(input.value);
    const [x, y] = parsePair(input.value) ?? [];
    if (x === undefined) throw new Error("Give metres like 12.5, 8");
    return ground.spot(L.latLng(y, x));
  }

  return { content: field(inDegrees ? "Latitude, longitude" : "x, y in metres", input), edited };
}
