// Starts the page, and switches between its views.

import { alerts } from "./alerts.js";
import { Unauthorised } from "./api.js";
import { audit } from "./audit.js";
import { closeDialogs, element, ignoreStrayTaps, toast } from "./dom.js";
import { deviceHistory } from "./history.js";
import { live } from "./live.js";
import { ground } from "./map/ground.js";
import { keepFresh, refresh, state } from "./state.js";
import { setup } from "./survey/setup.js";
import { survey } from "./survey/survey.js";
import { train } from "./survey/train.js";
import { visits } from "./survey/visits.js";
import { takeTokenFromAddress, tokenForm } from "./token.js";
import { usage } from "./usage.js";

const READ_VIEWS = { live, history: deviceHistory, alerts, usage, audit };
const SURVEY_VIEWS = { setup, survey, visits, ...READ_VIEWS };
const VIEWS_BY_ROLE = { read: READ_VIEWS, survey: SURVEY_VIEWS, admin: { train, ...SURVEY_VIEWS } };
/** @type {(View & {name: string, role?: Role}) | undefined} */
let open;

/** @returns {Record<string, () => View>} */
const views = () => VIEWS_BY_ROLE[state.access?.role ?? "read"];

function firstView() {
  if (!state.may("survey") || state.pulse.model || state.pulse.listening) return "live";
  return state.site.places.length ? "survey" : "setup";
}

function wantedView() {
  if (state.fault instanceof Unauthorised) return "token";
  if (!state.site) return null;
  if (!Object.hasOwn(views(), location.hash.slice(1))) history.replaceState(null, "", `#${firstView()}`);
  return location.hash.slice(1);
}

function troubles() {
  if (state.fault) return [state.fault.message];
  return state.unanswered
    ? ["The server is not answering. This may be out of date."]
    : Object.values(state.pulse?.faults ?? {});
}

function show() {
  const [name, trouble] = [wantedView(), troubles()];
  Object.assign(element("trouble"), {
    textContent: trouble.join(" "),
    hidden: name === "token" || !trouble.length,
  });
  if (!name) return;
  if (name !== open?.name || state.access?.role !== open.role) {
    open?.close?.();
    closeDialogs();
    ground.reset();
    document.body.dataset.view = name;
    for (const link of element("views").querySelectorAll("a")) {
      Object.assign(link, {
        ariaCurrent: link.hash === `#${name}` ? "page" : null,
        hidden: !Object.hasOwn(views(), link.hash.slice(1)),
      });
    }
    open = { name, role: state.access?.role, ...(name === "token" ? tokenForm(refresh) : views()[name]()) };
    element("panel").replaceChildren(open.panel);
    element("panel").scrollTop = 0;
  }
  if (name === "token") return;
  element("audit-link").hidden = name !== "audit" && !state.pulse.has_register;
  element("title").textContent = state.site.name;
  document.title = `${state.site.name} · chirpfix`;
  ground.update();
  open.update();
}

state.onchange = show;
addEventListener("hashchange", async (event) =>
  (await takeTokenFromAddress(event.newURL)) ? refresh() : show(),
);
addEventListener("popstate", closeDialogs);
addEventListener("unhandledrejection", (event) => toast(event.reason.message));
ignoreStrayTaps();
await takeTokenFromAddress(location.href);
keepFresh();
