// Numbers and paths as people read them.

/**
 * @param {number} n
 * @param {string} thing
 */
export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
/** @param {number} m */
export const metres = (m) => `${m < 100 ? m.toFixed(1) : Math.round(m).toLocaleString("en")} m`;
/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;
/** @param {IsoTime | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString();
/** @param {IsoTime | number} time */
export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
/** @param {IsoTime | number} time */
export const hourAndMinute = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/**
 * 2027-01-31T14:05 in this browser's time zone, as date and time inputs take it.
 * @param {IsoTime | number} time
 */
export function localTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/**
 * Midnight to midnight in this browser's time zone.
 * @param {string} day
 */
export function dayBounds(day) {
  const [start, end] = [new Date(`${day}T00:00`), new Date(`${day}T00:00`)];
  end.setDate(end.getDate() + 1);
  return [start.getTime(), end.getTime()];
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(Math.round(seconds / 60), 0);
  const [days, hours] = [Math.floor(whole / 1440), Math.floor(whole / 60) % 24];
  if (days) return `${days} d ${hours} h`;
  return hours ? `${hours} h ${whole % 60} min` : `${whole} min`;
}

/** @param {number} seconds */
export function minutes(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** @param {number} seconds */
export function ago(seconds) {
  for (const [unit, length] of Object.entries({ d: 86400, h: 3600, min: 60 })) {
    if (seconds >= length) return `${Math.floor(seconds / length)} ${unit} ago`;
  }
  return `${Math.max(Math.floor(seconds), 0)} s ago`;
}

/**
 * @param {string} path
 * @param {string} branch
 */
export const isUnder = (path, branch) => `${path}/`.toLowerCase().startsWith(`${branch}/`.toLowerCase());

/**
 * Every part of the place tree, in order.
 * @param {string[]} paths
 */
export function branches(paths) {
  /** @type {Set<string>} */
  const found = new Set();
  for (const path of paths) {
    const names = path.split("/");
    for (let i = 1; i <= names.length; i++) found.add(names.slice(0, i).join("/"));
  }
  return [...found].sort(byName);
}

// Letters whose accent is a part of them in Unicode.
/** @type {Record<string, string>} */
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", ı: "i" };

/**
 * A text without letter case and accents, so that "kuche" finds "Küche".
 * @param {string} text
 */
export const searchable = (text) =>
  text
    .trim()
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\P{ASCII}/gu, (letter) => (/\p{Mn}/u.test(letter) ? "" : (PLAIN_LETTERS[letter] ?? letter)));
