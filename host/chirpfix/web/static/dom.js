// Building elements. Strings only ever become text nodes, so a user's name for something is never markup.

/**
 * `h("button.primary", {onclick}, "Start")`. The properties may be left out, and false children are.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Properties<ElementOf<Selector>> | Content} [first]
 * @param {Content[]} children
 */
export function h(selector, first, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (first?.constructor === Object) {
    for (const [name, value] of Object.entries(first)) {
      if (!name.startsWith("aria-") && name !== "list") Reflect.set(element, name, value);
      else if (value) element.setAttribute(name, String(value));
    }
  } else children.unshift(/** @type {Content} */ (first));
  element.append(...shown(children));
  return /** @type {ElementOf<Selector>} */ (element);
}

/**
 * An element of index.html.
 * @param {string} id
 */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * What a `catch` has caught.
 * @param {unknown} caught
 */
export const asError = (caught) => (caught instanceof Error ? caught : new Error(String(caught)));

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
function shown(content) {
  if (Array.isArray(content)) return content.flatMap(shown);
  if (content instanceof Node) return [content];
  return content || content === 0 ? [String(content)] : [];
}

const filledWith = new WeakMap();

/**
 * Rebuild an element's content only if `facts` have changed, so that a tap or a selection is not lost.
 * @param {HTMLElement} element
 * @param {unknown} facts
 * @param {() => Content} build
 */
export function fill(element, facts, build) {
  const key = JSON.stringify(facts);
  if (filledWith.get(element) === key) return;
  filledWith.set(element, key);
  element.replaceChildren(...shown(build()));
}

/**
 * A second tap does nothing while the first one's action is still under way.
 * @param {string} text
 * @param {(event: MouseEvent) => unknown} action
 * @param {string} kind
 */
export function button(text, action, kind = "") {
  let busy = false;
  /** @param {MouseEvent} event */
  async function onclick(event) {
    if (busy) return;
    busy = true;
    try {
      await action(event);
    } finally {
      busy = false;
    }
  }
  return h(`button.${kind}`, { type: "button", onclick }, text);
}

/**
 * @param {string} text
 * @param {HTMLElement} input
 */
export const field = (text, input) => h("label", text, input);
/** @param {string[]} names */
export const options = (names) => names.map((name) => h("option", { value: name }, name));

/**
 * Buttons of which one is pressed.
 * @param {string[]} names
 * @param {string} pressed
 * @param {(name: string) => void} choose
 */
export const tabs = (names, pressed, choose) =>
  names.map((name) =>
    h("button", { "aria-pressed": String(name === pressed), onclick: () => choose(name) }, name),
  );

/**
 * A row of a list, which is a button if it has an action.
 * @param {Item} row
 */
export function item({ tone, title, detail, aside, onclick, kind = "" }) {
  return h(
    `${onclick ? "button" : "div"}.item.${kind}`,
    { onclick },
    tone && h(`span.dot.${tone}`),
    h("span.grow", h("b", title), h("small", detail)),
    aside && h("small", aside),
  );
}

const TOAST_MS = 8000;
let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const hide = () => element("toast").toggleAttribute("hidden", true);
  Object.assign(element("toast"), { textContent: text, hidden: false, onclick: hide });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hide, TOAST_MS);
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * A dialog of `actions` by their captions; Enter takes the first. It stays open to show what goes wrong.
 * @param {string} title
 * @param {Content} content
 * @param {Record<string, () => unknown>} actions
 */
export function ask(title, content, actions) {
  if (document.querySelector("dialog[open]")) return; // a double tap
  const error = h("p.error", { role: "alert" });
  const buttons = Object.keys(actions).map((text, i) =>
    h(i ? "button" : "button.primary", { value: text }, text),
  );
  const cancel = button("Cancel", () => dialog.close());
  const rows =
    buttons.length > 1
      ? [buttons[0], h(".row.even", buttons.slice(1), cancel)]
      : h(".row.even", buttons, cancel);
  const dialog = h(
    "dialog",
    { onclose: () => dialog.remove() },
    h("form", { onsubmit }, h("h2", title), content, error, rows),
  );

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    for (const each of buttons) each.disabled = true;
    try {
      await actions[/** @type {HTMLButtonElement} */ (event.submitter).value]();
      dialog.close();
    } catch (fault) {
      error.textContent = asError(fault).message;
    }
    for (const each of buttons) each.disabled = false;
  }

  document.body.append(dialog);
  dialog.showModal();
}

/** The second half of a double tap must not press what the first has put under the finger. */
export function ignoreStrayTaps() {
  /** @type {string | null} */
  let lastTapped = null;
  /** @param {MouseEvent} event */
  function onclick(event) {
    const control = event.target instanceof Element && event.target.closest("button, a, label, dialog");
    const caption = control ? control.textContent : null;
    if (event.detail > 1 && control && caption !== lastTapped) {
      event.preventDefault();
      event.stopPropagation();
    } else lastTapped = caption;
  }
  addEventListener("click", onclick, { capture: true });
}
