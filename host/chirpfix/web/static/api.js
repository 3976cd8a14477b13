// Requests to the server.

import { currentToken } from "./token.js";

export class Unauthorised extends Error {}

/**
 * The token goes into the query, since pictures and event streams cannot set a header. A list repeats its name.
 * @param {string} path
 * @param {Query} query
 */
export function address(path, query = {}) {
  const token = currentToken();
  const entries = Object.entries(token ? { ...query, token } : query);
  return `api/${path}?${new URLSearchParams(entries.flatMap(([name, values]) => [values].flat().map((value) => [name, String(value)])))}`;
}

/**
 * @param {Method} method
 * @param {string} path
 * @param {object} [body]
 * @param {Query} [query]
 */
async function send(method, path, body, query) {
  const upload = body instanceof Blob;
  const content = upload
    ? { body }
    : body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  let response;
  try {
    response = await fetch(address(path, query), {
      method,
      ...content,
      signal: AbortSignal.timeout(upload ? 300_000 : 30_000),
    });
  } catch {
    throw new Error("The server cannot be reached.");
  }
  if (response.status === 401) throw new Unauthorised("This needs the site's token.");
  if (response.ok) return response;
  const answer = await response
    .clone()
    .json()
    .catch(() => null);
  // The health report comes with the status 503 when something is not working.
  if (answer?.ok === false) return response;
  /** @type {string} */
  const cause = answer?.detail ?? `The server answered ${response.status}`;
  throw new Error(
    cause.replace(/^(the|this|that|there|too|a)\b/, (word) => word[0].toUpperCase() + word.slice(1)),
  );
}

/** @param {Parameters<typeof send>} what */
export const request = async (...what) => (await send(...what)).json().catch(() => null);

/**
 * One page of the devices, and how many fit the query in all.
 * @param {Query} query
 * @returns {Promise<{devices: Device[], total: number}>}
 */
export async function getDevices(query) {
  const response = await send("GET", "devices", undefined, query);
  return { devices: await response.json(), total: Number(response.headers.get("x-total-count")) };
}

/**
 * @template {keyof Routes} Path
 * @param {Path} path
 * @param {Query} [query]
 * @returns {Promise<Routes[Path]>}
 */
export const get = (path, query) => request("GET", path, undefined, query);

/**
 * Save an answer as a file. A plain link would not do: systems note a file's address, with the token, in the file.
 * @param {string} name
 * @param {string} path
 * @param {Query} query
 */
export async function download(name, path, query) {
  const response = await send("GET", path, undefined, query);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
