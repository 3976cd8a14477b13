// The place of the next visit. Once it is shown, the user may be on the way there. So only the user changes it,
// or the visit that completes it, and it outlasts a reload and a look at another view.

import { state } from "../state.js";

/**
 * `beacon` is set while that beacon's visit to the place is under way.
 * @type {{number?: number, beacon?: string}}
 */
let next = JSON.parse(sessionStorage.getItem("next visit") ?? "{}");

/** @param {number} [number] */
export const placeNumbered = (number) => state.site.places.find((place) => place.number === number);
/** @param {string} [path] */
export const placeAt = (path) => state.site.places.find((place) => place.path === path);
/** @param {PlaceProgress} place */
export const wantsVisit = ({ needs }) => needs.some((need) => need !== "few_gateways");

/**
 * @param {number} [number]
 * @param {string} [beacon]
 */
export function setNextPlace(number, beacon) {
  next = { number, beacon };
  sessionStorage.setItem("next visit", JSON.stringify(next));
}

/**
 * Nothing while it depends on a `progress` that has not come yet.
 * @param {string} beacon
 * @param {NamedVisit[]} visits The latest of each beacon.
 * @param {PlaceProgress[] | null} progress
 */
export function nextPlace(beacon, visits, progress) {
  const mine = visits.find((visit) => visit.device === beacon);
  if (next.beacon && (next.beacon !== beacon || mine?.outcome === "complete")) setNextPlace();
  if (next.beacon && mine?.outcome) setNextPlace(next.number);
  if (!placeNumbered(next.number)) {
    // After a visit that did not complete, the user is probably still at its place and will try again.
    if (mine && mine.outcome !== "complete" && placeNumbered(mine.number)) {
      setNextPlace(mine.number, mine.outcome ? undefined : beacon);
    } else if (progress) {
      const taken = visits.filter((visit) => !visit.outcome || visit === mine).map((visit) => visit.place);
      const place =
        suggestion(beacon, taken, progress) ?? placeNumbered(mine?.number) ?? state.site.places[0];
      setNextPlace(place?.number);
    }
  }
  return placeNumbered(next.number);
}

/**
 * The most urgent place, and of those one where this beacon has not been.
 * @param {string} beacon
 * @param {string[]} taken
 * @param {PlaceProgress[]} progress
 */
function suggestion(beacon, taken, progress) {
  const paths = new Set(state.site.places.map((place) => place.path));
  const open = progress.filter(
    (each) => wantsVisit(each) && paths.has(each.place) && !taken.includes(each.place),
  );
  return placeAt((open.find((each) => !each.devices.includes(beacon)) ?? open[0])?.place);
}
