// Building elements. Strings only ever become text nodes, so a user's name for something is never markup.

/** `h("button.primary", {onclick}, "Start")`. The properties may be left out, and false children are. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("aria-") || name === "list") {
        if (value) element.setAttribute(name, value);
      } else element[name] = value;
    }
  }
  element.append(...shown(children));
  return element;
}

const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const filledWith = new WeakMap();

/** Rebuild an element's content only if `facts` have changed, so that a tap or a selection is not lost. */
export function fill(element, facts, build) {
  const key = JSON.stringify(facts);
  if (filledWith.get(element) === key) return;
  filledWith.set(element, key);
  element.replaceChildren(...shown([build()]));
}

/** A second tap does nothing while the first one's action is still under way. */
export function button(text, action, kind = "") {
  let busy = false;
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

export const field = (text, input) => h("label", text, input);
export const options = (names) => names.map((name) => h("option", { value: name }, name));

/** A row of a list, which is a button if it has an action. */
export function item({ tone, title, detail, aside, onclick, current, kind = "" }) {
  return h(
    `${onclick ? "button" : "div"}.item.${kind}`,
    { onclick, "aria-current": current },
    tone && h(`span.dot.${tone}`),
    h("span.grow", h("b", title), h("small", detail)),
    aside && h("small", aside),
  );
}

let toastTimer;

export function toast(text) {
  const element = document.querySelector("#toast");
  Object.assign(element, { textContent: text, hidden: false, onclick: () => (element.hidden = true) });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(element.onclick, 8000);
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
}

/** A dialog of `actions` by their captions; Enter takes the first. It stays open to show what goes wrong. */
export function ask(title, content, actions) {
  if (document.querySelector("dialog[open]")) return; // a double tap
  const error = h("p.error", { role: "alert" });
  const buttons = Object.keys(actions).map((text, i) => h(i ? "button" : "button.primary", { value: text }, text));
  const cancel = button("Cancel", () => dialog.close());
  const rows = buttons.length > 1 ? [buttons[0], h(".row.even", buttons.slice(1), cancel)] : h(".row.even", buttons, cancel);
  const dialog = h("dialog", { onclose: () => dialog.remove() }, h("form", { onsubmit }, h("h2", title), content, error, rows));

  async function onsubmit(event) {
    event.preventDefault();
    buttons.forEach((each) => (each.disabled = true));
    try {
      await actions[event.submitter.value]();
      dialog.close();
    } catch (fault) {
      error.textContent = fault.message;
    }
    buttons.forEach((each) => (each.disabled = false));
  }

  // The second half of the double tap that opened the dialog must not press what is now under the finger.
  const ignoreRepeat = (event) => {
    if (event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  };
  dialog.addEventListener("click", ignoreRepeat, { capture: true, once: true });
  document.body.append(dialog);
  dialog.showModal();
}
