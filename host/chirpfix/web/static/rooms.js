// Which room a place is in. The server has the rule, which it shares with the beacon's screen.

import { get } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";

const HOW_TO_NAME =
  "The last level is the room, as in Floor 1/Ward 2/Room 3. Only a single character, two digits or “Point …” is a point in a room, as in Kitchen/1.";

/** @param {string} path */
export const roomPath = (path) => (Object.hasOwn(state.site.rooms, path) ? state.site.rooms[path] : path);
/** @param {string} path */
export const room = (path) => roomPath(path).split("/").at(-1);
/**
 * The room's name, and the point if there is one.
 * @param {string} path
 */
export const shortPath = (path) => path.slice(roomPath(path).lastIndexOf("/") + 1);
export const hasPoints = () => state.site.places.some(({ path }) => roomPath(path) !== path);

/**
 * Says how the name in `input` will be read, while it is typed.
 * @param {HTMLInputElement} input
 */
export function namingAdvice(input) {
  const reading = h("p.reading", { role: "status" });
  async function read() {
    const typed = input.value;
    // What is wrong with a name is said when it is saved.
    const found = await get("room", { path: typed }).catch(() => null);
    if (typed !== input.value) return;
    const kind = found?.room === found?.path ? "The room " : "A point in the room ";
    reading.replaceChildren(...(found ? [kind, h("b", found.room)] : []));
  }
  input.addEventListener("input", read);
  if (input.value) read();
  return [reading, h("small", HOW_TO_NAME)];
}
