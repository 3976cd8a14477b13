// Starts the page, and switches between its views.

import { keepToken, takeTokenFromAddress, Unauthorised } from "./api.js";
import { field, h, toast } from "./dom.js";
import { ground } from "./ground.js";
import { live } from "./live.js";
import { setup } from "./setup.js";
import { keepFresh, refresh, state } from "./state.js";
import { survey } from "./survey.js";
import { train } from "./train.js";
import { visits } from "./visits.js";

// Each gives its `panel`, an `update` that shows the state, and perhaps a `close`.
const VIEWS = { setup, survey, visits, train, live };
let open = { name: null };

function tokenForm() {
  const token = h("input", { required: true, autocomplete: "off", autocapitalize: "none" });
  const verdict = h("p.error");
  async function onsubmit(event) {
    event.preventDefault();
    keepToken(token.value);
    await refresh();
    verdict.textContent = "That is not this site's token.";
  }
  const advice = "Scan the QR code that “chirpfix serve --lan” prints, or type the token below it.";
  const panel = h("form.card", { onsubmit }, h("h2", "Sign in"), h("p", advice), field("Token", token), verdict, h("button.primary", "Open"));
  return { panel, update() {} };
}

function wantedView() {
  if (state.fault instanceof Unauthorised) return "token";
  if (!state.site) return null;
  if (!Object.hasOwn(VIEWS, location.hash.slice(1))) {
    history.replaceState(null, "", state.pulse.model || state.pulse.listening ? "#live" : state.site.places.length ? "#survey" : "#setup");
  }
  return location.hash.slice(1);
}

function show() {
  const name = wantedView();
  const trouble = state.fault ? [state.fault.message] : Object.values(state.pulse?.faults ?? {});
  Object.assign(document.querySelector("#trouble"), { textContent: trouble.join(" "), hidden: name === "token" || !trouble.length });
  if (!name) return;
  if (name !== open.name) {
    open.close?.();
    ground.reset();
    document.body.dataset.view = name;
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    open = { name, ...(VIEWS[name] ?? tokenForm)() };
    document.querySelector("main").replaceChildren(open.panel);
    document.querySelector("main").scrollTop = 0;
  }
  if (name === "token") return;
  document.querySelector("h1").textContent = state.site.name;
  document.title = `${state.site.name} · chirpfix`;
  ground.update();
  open.update();
}

state.onchange = show;
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  show();
});
addEventListener("unhandledrejection", (event) => toast(event.reason.message));
takeTokenFromAddress();
keepFresh();
