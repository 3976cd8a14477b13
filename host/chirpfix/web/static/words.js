// Numbers and paths as people read them.

export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const metres = (m) => `${m < 100 ? m.toFixed(1) : Math.round(m).toLocaleString("en")} m`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (ms) => new Date(ms).toLocaleTimeString();
export const moment = (ms) => new Date(ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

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

/** As on the beacon: A/A507/3 and Kitchen/3 end in a point, while Hall and Upstairs/Hall end in their room. */
function roomAndPoint(path) {
  const names = path.split("/");
  return names.slice(names.length > 2 || names.at(-1).length <= 2 ? -2 : -1);
}

export const room = (path) => roomAndPoint(path)[0];
export const shortPath = (path) => roomAndPoint(path).join("/");
