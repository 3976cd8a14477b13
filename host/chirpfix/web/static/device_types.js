// Choosing a type of device.

import { fill, h } from "./dom.js";
import { state } from "./state.js";

/**
 * A `select` of the site's types, which is hidden while there are none. `update` follows the site.
 * @param {() => void} onchange
 * @param {string | null} [first] What is chosen at first. It is offered even if no device has it now.
 */
export function typeFilter(onchange, first) {
  const select = h("select", { "aria-label": "Type", onchange });
  function update() {
    const types = [...new Set([...state.site.types, ...(first ? [first] : [])])];
    const chosen = select.length ? select.value : first;
    fill(select, types, () => [
      h("option", { value: "" }, "Any type"),
      types.map((type) => h("option", { value: type, selected: type === chosen }, type)),
    ]);
    select.hidden = !types.length;
  }
  update();
  return { select, update };
}
