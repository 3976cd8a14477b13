// Numbers and paths as people read them.

export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const metres = (m) => `${m < 100 ? m.toFixed(1) : Math.round(m).toLocaleString("en")} m`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (ms) => new Date(ms).toLocaleTimeString();
export const moment = (ms) => new Date(ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const hourAndMinute = (ms) => new Date(ms).toLocaleTimeString([], { timeStyle: "short" });
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** 2027-01-31T14:05 in this browser's time zone, as date and time inputs take it. */
export function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds / 60), 0);
  const [days, hours] = [Math.floor(whole / 1440), Math.floor(whole / 60) % 24];
  if (days) return `${days} d ${hours} h`;
  return hours ? `${hours} h ${whole % 60} min` : `${whole} min`;
}

export function minutes(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export function ago(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= length) return `${Math.floor(seconds / length)} ${unit} ago`;
  }
  return `${Math.max(Math.floor(seconds), 0)} s ago`;
}

/** As on the beacon: A/A507/3 and Kitchen/3 end in a point, while Hall and Upstairs/WC end in their room. */
function roomAndPoint(path) {
  const names = path.split("/");
  return names.slice(names.length > 2 || /^(.|\d\d)$/u.test(names.at(-1)) ? -2 : -1);
}

export const room = (path) => roomAndPoint(path)[0];
export const isUnder = (path, branch) => `${path}/`.toLowerCase().startsWith(`${branch}/`.toLowerCase());

/** Every part of the place tree, in order. Without `points`, it ends at the rooms. */
export function branches(paths, { points = true } = {}) {
  const found = new Set();
  for (const path of paths) {
    const names = path.split("/");
    const depth = points ? names.length : names.length + 1 - roomAndPoint(path).length;
    for (let i = 1; i <= depth; i++) found.add(names.slice(0, i).join("/"));
  }
  return [...found].sort(byName);
}

export const shortPath = (path) => roomAndPoint(path).join("/");
