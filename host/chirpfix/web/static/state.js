// What the page knows of the site, kept fresh by asking once a second.

import { get, request } from "./api.js";

/** `version` changes whenever the registers, the labels or the model do. */
export const state = { site: null, pulse: null, version: null, fault: null, onchange() {} };

let turn = Promise.resolve();

/** One at a time, so that an older answer never follows a newer one. */
export function refresh() {
  turn = turn.then(load);
  return turn.then(() => state.onchange());
}

async function load() {
  try {
    const pulse = await get("pulse");
    if (pulse.edits[0] !== state.pulse?.edits[0] || state.fault) state.site = await get("site");
    const version = JSON.stringify([pulse.edits, pulse.model?.id, pulse.model?.trained, pulse.visits.map((visit) => visit.outcome)]);
    Object.assign(state, { pulse, version, fault: null });
  } catch (fault) {
    state.fault = fault;
  }
}

export async function keepFresh() {
  if (!document.hidden || !state.site) await refresh().catch(reportError);
  setTimeout(keepFresh, 1000);
}

/** Change something, and show the result. */
export async function change(...what) {
  const answer = await request(...what);
  await refresh();
  return answer;
}

/** Something that is fetched again when its key changes. Until then the last `value` stands. */
export function fetched(fetch, value) {
  let loaded, busy;
  const kept = {
    value,
    async follow(key) {
      if (busy || loaded === key) return;
      busy = true;
      try {
        kept.value = await fetch();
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
