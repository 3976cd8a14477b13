// What the page knows of the site, kept fresh by asking once a second.

import { get, request } from "./api.js";
import { asError } from "./dom.js";
import { currentToken, includesRole } from "./token.js";

const POLL_MS = 1000;
const UNANSWERED_MS = 3000;
// More would keep a phone busy. Their list is then fetched only by the views that need it, and Live polls for a part.
const MAX_DEVICES = 2000;

let turn = Promise.resolve();
/** @type {number | null} */
let askedAt = null; // while a pulse is awaited
let answeredAt = 0;
/** @type {string | null} */
let accessToken; // the token that `access` describes

export const state = /** @type {State} */ ({
  version: "",
  fault: null,
  onchange() {},

  may(role) {
    return includesRole(this.access?.role, role);
  },

  /** A network that hangs gives no error for a long time. */
  get unanswered() {
    return askedAt !== null && performance.now() - askedAt > UNANSWERED_MS;
  },

  /** The server's time in seconds. It runs on while the server is away, so that ages do. */
  now() {
    return this.pulse.now + (performance.now() - answeredAt) / 1000;
  },
});

/** One at a time, so that an older answer never follows a newer one. */
export function refresh() {
  turn = turn.then(load);
  return turn.then(() => state.onchange());
}

async function load() {
  try {
    askedAt = performance.now();
    const pulse = await get("pulse").finally(() => (askedAt = null));
    const arrived = performance.now();
    const token = currentToken();
    if (token !== accessToken || state.fault) [state.access, accessToken] = [await get("access"), token];
    if (pulse.edits[0] !== state.pulse?.edits[0] || state.fault)
      state.site = await get("site", { max_devices: MAX_DEVICES });
    const version = JSON.stringify([
      pulse.edits,
      pulse.model?.id,
      pulse.model?.trained,
      pulse.visits.map((visit) => visit.outcome),
    ]);
    answeredAt = arrived;
    Object.assign(state, { pulse, version, fault: null });
  } catch (fault) {
    state.fault = asError(fault);
  }
}

export async function keepFresh() {
  setInterval(() => askedAt !== null && !document.hidden && state.onchange(), POLL_MS);
  for (;;) {
    if (!document.hidden || !state.site) await refresh().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/**
 * Change something, and show the result.
 * @param {Parameters<typeof request>} what
 */
export async function change(...what) {
  const answer = await request(...what);
  await refresh();
  return answer;
}

/**
 * Something that is fetched again when its key changes. Until then the last `value` stands. `loads` counts the fetches.
 * @template T
 * @template {T | null} Initial
 * @param {() => Promise<T>} fetch
 * @param {Initial} value
 */
export function fetched(fetch, value) {
  /** @type {string | number} */
  let loaded;
  let busy = false;
  const kept = {
    value: /** @type {Initial extends null ? T | null : T} */ (value),
    loads: 0,
    /** @param {string | number} key */
    async follow(key) {
      if (busy || loaded === key) return;
      busy = true;
      try {
        kept.value = /** @type {typeof kept.value} */ (await fetch());
        kept.loads++;
        loaded = key;
      } catch {
        return; // the next pulse tries again, and says so if the server is away
      } finally {
        busy = false;
      }
      state.onchange();
    },
  };
  return kept;
}

const allDevices = fetched(async () => (await get("site")).devices, null);

/** On a large site the first call starts to fetch them, and they are null until they have come. */
export function registeredDevices() {
  if (state.site.devices) return state.site.devices;
  allDevices.follow(state.pulse.edits[0]);
  return allDevices.value;
}
