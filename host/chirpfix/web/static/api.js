// Requests to the server, and the token that they need.

export class Unauthorised extends Error {}

export function keepToken(token) {
  localStorage.setItem("token", token.trim());
}

/** Take the token out of the address, where a bookmark or a shared link would carry it on. */
export function takeTokenFromAddress() {
  const token = [location.hash, location.search].map((part) => new URLSearchParams(part.slice(1)).get("token")).find(Boolean);
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", location.pathname);
}

/** The token goes into the query, since pictures and event streams cannot set a header. */
export function address(path, query = {}) {
  const token = localStorage.getItem("token");
  return `api/${path}?${new URLSearchParams(token ? { ...query, token } : query)}`;
}

export async function request(method, path, body, query) {
  const upload = body instanceof Blob;
  const content = upload ? { body } : body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  let response;
  try {
    response = await fetch(address(path, query), { method, ...content, signal: AbortSignal.timeout(upload ? 300_000 : 30_000) });
  } catch {
    throw new Error("The server cannot be reached.");
  }
  if (response.status === 401) throw new Unauthorised("This needs the site's token.");
  const answer = await response.json().catch(() => null);
  if (response.ok || answer?.ok === false) return answer;
  const cause = answer?.detail ?? `The server answered ${response.status}`;
  throw new Error(cause.replace(/^(the|this|that|there|too|a)\b/, (word) => word[0].toUpperCase() + word.slice(1)));
}

/** It comes with the status 503 when something is not working. */
export const getHealth = () => get("health");

export const get = (path, query) => request("GET", path, undefined, query);
