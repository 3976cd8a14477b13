// The token that this browser holds, and the form that asks for one.

import { field, h, toast } from "./dom.js";

/** A read-only link must not cost this browser its full token, so its token then lasts only for the tab. */
export const currentToken = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

/**
 * Keep a token unless the server refuses it. Returns whether it was kept.
 * @param {string} token
 */
async function signIn(token) {
  const response = await fetch(`api/access?${new URLSearchParams({ token })}`, {
    signal: AbortSignal.timeout(10_000),
  }).catch(() => null);
  if (response?.status === 401) return false;
  /** @type {Access | null} */
  const access = response?.ok ? await response.json() : null;
  const replaces = !localStorage.getItem("token") || access?.read_only === false;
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
  const advice = "Scan the QR code that “chirpfix serve --lan” prints, or type the token below it.";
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
