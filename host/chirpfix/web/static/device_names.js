// Which device a user means by a part of its name, in any letter case and without accents.

import { registeredDevices } from "./state.js";
import { searchable } from "./words.js";

/**
 * The `names` that hold a text, and the `name` that it means, which is "" if it may mean several.
 * A text that fits no name stands for itself, since it may be a DevEUI.
 * @param {string} text
 */
export function devicesFitting(text) {
  const wanted = searchable(text);
  const names = (registeredDevices() ?? [])
    .map((each) => each.name)
    .filter((name) => searchable(name).includes(wanted));
  if (!text || !names.length || names.includes(text)) return { names, name: text };
  const whole = names.filter((name) => searchable(name) === wanted);
  const [name, another] = whole.length ? whole : names;
  return { names, name: another ? "" : name };
}
