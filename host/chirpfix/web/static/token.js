// The token that this browser holds, and the form that asks for one.

import { field, h, toast } from "./dom.js";

/** @type {Role[]} */
const ROLES = ["read", "survey", "admin"];

/** A link with a lower role must not cost this browser its token, so that link lasts only for the tab. */
export const currentToken = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

/**
 * @param {Role | undefined} role
 * @param {Role} needed
 */
export const includesRole = (role, needed) =>
  role !== undefined && ROLES.indexOf(role) >= ROLES.indexOf(needed);

/**
 * Nothing if the server refuses the token.
 * @param {string} token
 * @param {Role} ifUnknown What to assume while the server is away.
 * @returns {Promise<Role | undefined>}
 */
async function roleOf(token, ifUnknown) {
  const response = await fetch(`api/access?${new URLSearchParams({ token })}`, {
    signal: AbortSignal.timeout(10_000),
  }).catch(() => null);
  if (response?.status === 401) return undefined;
  return response?.ok ? (await response.json()).role : ifUnknown;
}

/**
 * Keep a token unless the server refuses it. Returns whether it was kept.
 * @param {string} token
 */
async function signIn(token) {
  const [role, kept] = [await roleOf(token, "read"), localStorage.getItem("token")];
  if (!role) return false;
  const keptRole = kept ? await roleOf(kept, "admin") : undefined;
  const replaces = !keptRole || includesRole(role, keptRole);
  sessionStorage.removeItem("token");
  (replaces ? localStorage : sessionStorage).setItem("token", token);
  return true;
}

/**
 * Take the token out of the address, where a bookmark or a shared link would carry it on. Returns whether there was one.
 * @param {string} address
 */
export async function takeTokenFromAddress(address) {
  const { hash, search } = new URL(address);
  const token = [hash, search].map((part) => new URLSearchParams(part.slice(1)).get("token")).find(Boolean);
  if (!token) return false;
  history.replaceState(null, "", location.pathname);
  if (!(await signIn(token.trim()))) toast("The token in that link is not this site's.");
  return true;
}

/**
 * @param {() => Promise<void>} onsignin
 * @returns {View}
 */
export function tokenForm(onsignin) {
  const token = h("input", { required: true, autocomplete: "off", autocapitalize: "none" });
  const verdict = h("p.error");
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (await signIn(token.value.trim())) await onsignin();
    else verdict.textContent = "That is not this site's token.";
  }
  const advice = "Open the link that “chirpfix serve” or “chirpfix token add” printed, or type its token.";
  const panel = h(
    "form.card",
    { onsubmit },
    h("h2", "Sign in"),
    h("p", advice),
    field("Token", token),
    verdict,
    h("button.primary", "Open"),
  );
  return { panel, update() {} };
}
