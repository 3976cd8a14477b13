// The Usage view: hours in each zone and room, what has not moved for longest, and what is in each zone now.

import { download, get } from "./api.js";
import { typeFilter } from "./device_types.js";
import { asError, button, field, fill, h, item, tabs } from "./dom.js";
import { showHistoryOf } from "./history.js";
import { formatCoordinates } from "./map/coordinates.js";
import { fetched, state } from "./state.js";
import { byName, count, dayBounds, duration, localTime, moment } from "./words.js";

const FIRST_PERIOD_DAYS = 7;
const MAX_CHARTS = 300;
const MAX_OPEN_CHARTS = 4;
const MAX_BARS = 30;
const MAX_IDLE = 100;
const NOW_REFRESH_MS = 5000;
const HOURS_REFRESH_MS = 300_000;
const NO_TYPE = "Without a type";

/**
 * @typedef {object} Report
 * @property {"usage" | "usage/idle" | "usage/now"} path
 * @property {Content} [controls]
 * @property {() => Query} [query] What the page and the download both ask for.
 * @property {Query} [shown] What only the page asks for.
 * @property {number} refreshMs
 * @property {string} none What to say if there are no rows.
 * @property {(rows: any[]) => Content} draw
 */

/** @param {number} hours */
function inHours(hours) {
  if (hours < 1) return duration(hours * 3600);
  return `${hours.toLocaleString("en", { maximumFractionDigits: hours < 100 ? 1 : 0 })} h`;
}

/**
 * A bar for each row, under a heading for each kind. The longest fills the width.
 * @template {UsageRow} Row
 * @param {Row[]} rows
 * @param {(row: Row) => number} amount
 * @param {(amount: number) => string} text
 * @param {Record<string, string>} captions Of the kinds. A kind whose rows have no names has no heading.
 */
function bars(rows, amount, text, captions) {
  const most = rows.reduce((most, row) => Math.max(most, amount(row)), 0);
  /** @param {Row} row */
  function bar(row) {
    const shape = h(`.bar.${row.kind}`);
    shape.style.width = `${(100 * amount(row)) / most}%`;
    return [h("span", row.name ?? captions[row.kind]), shape, h("span.amount", text(amount(row)))];
  }
  const kinds = [...grouped(rows, (row) => (row.name === null ? "rest" : row.kind))];
  return h(
    ".bars",
    kinds.map(([kind, own]) => [
      captions[kind] && h("h3", captions[kind], own.length > MAX_BARS && `, ${MAX_BARS} of ${own.length}`),
      own.slice(0, MAX_BARS).map(bar),
    ]),
  );
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 */
function grouped(rows, key) {
  /** @type {Map<string, Row[]>} */
  const groups = new Map();
  for (const row of rows) groups.get(key(row))?.push(row) ?? groups.set(key(row), [row]);
  return groups;
}

/**
 * @param {() => void} update
 * @returns {Report}
 */
function hours(update) {
  const CAPTIONS = {
    zone: "Zones",
    room: "Rooms",
    rest: "Other",
    elsewhere: "In no room",
    unheard: "Unheard",
  };
  /** @param {number} daysAgo */
  const day = (daysAgo) => {
    const value = localTime(1000 * (state.now() - daysAgo * 86400)).slice(0, 10);
    return h("input", { type: "date", value, oninput: update });
  };
  const [first, last] = [day(FIRST_PERIOD_DAYS - 1), day(0)];
  const by = h(
    "select",
    { "aria-label": "Group by", onchange: update },
    h("option", { value: "device" }, "For each device"),
    h("option", { value: "type", selected: state.site.types.length > 0 }, "For each type"),
  );
  /** @type {Map<string, boolean>} */
  const opened = new Map(); // the user's choice outlives a refresh

  /**
   * @param {string} name
   * @param {HoursRow[]} rows
   * @param {boolean} open
   */
  function chart(name, rows, open) {
    const whole = rows.reduce((sum, row) => sum + (row.kind === "zone" ? 0 : row.hours), 0);
    const aside = [rows[0].device && rows[0].type, inHours(whole)].filter(Boolean).join(" · ");
    const onclick = () => opened.set(name, !card.open);
    /** @type {HTMLDetailsElement} */
    const card = h(
      "details.card",
      { open: opened.get(name) ?? open },
      h("summary", { onclick }, h("b", name), h("small", aside)),
      bars(rows, (row) => row.hours, inHours, CAPTIONS),
    );
    return card;
  }

  return {
    path: "usage",
    controls: [h(".row.even", field("First day", first), field("Last day", last)), by],
    query: () => ({
      by: by.value,
      ...(first.value && { after: new Date(dayBounds(first.value)[0]).toISOString() }),
      ...(last.value && { before: new Date(dayBounds(last.value)[1]).toISOString() }),
    }),
    refreshMs: HOURS_REFRESH_MS,
    none: "No device had been heard by then.",
    /** @param {HoursRow[]} rows */
    draw(rows) {
      const groups = [...grouped(rows, (row) => row.device ?? row.type ?? NO_TYPE)];
      return [
        groups.length > MAX_CHARTS &&
          h("p.soft", `The first ${MAX_CHARTS} of ${count(groups.length, "chart")}. The download has all.`),
        groups
          .sort(([a], [b]) => byName(a, b))
          .slice(0, MAX_CHARTS)
          .map(([name, own]) => chart(name, own, groups.length <= MAX_OPEN_CHARTS)),
      ];
    },
  };
}

/** @returns {Report} */
function idle() {
  /** @param {IdleRow} row */
  const listed = (row) =>
    item({
      title: row.device,
      detail: [row.type, row.room ?? formatCoordinates(row), `since ${moment(row.since)}`]
        .filter(Boolean)
        .join(" · "),
      aside: duration(row.hours * 3600),
      onclick: () => showHistoryOf(row.device, row.since),
    });
  return {
    path: "usage/idle",
    shown: { limit: MAX_IDLE },
    refreshMs: HOURS_REFRESH_MS,
    none: "No device is at rest now.",
    draw: (rows) => [h("h3", "Not moved for longest"), h(".list", rows.map(listed))],
  };
}

/** @returns {Report} */
function now() {
  const CAPTIONS = { elsewhere: "In no zone", unheard: "Away" };
  return {
    path: "usage/now",
    refreshMs: NOW_REFRESH_MS,
    none: "No device has been heard yet.",
    /** @param {CountRow[]} rows */
    draw(rows) {
      return [...grouped(rows, (row) => row.type ?? NO_TYPE)].slice(0, MAX_CHARTS).map(([type, own]) =>
        h(
          ".card",
          h("b", type),
          bars(own, (row) => row.devices, String, CAPTIONS),
        ),
      );
    },
  };
}

/** @type {Record<string, (update: () => void) => Report>} */
const REPORTS = { Hours: hours, "Not moved": idle, "Zones now": now };

/** @returns {View} */
export function usage() {
  const [choices, controls, result] = [h(".row.even"), h(".stack"), h(".stack")];
  const type = typeFilter(update);
  const save = button("Download as CSV", () =>
    download(`${report.path.replace("/", "-")}.csv`, report.path, { ...query(), format: "csv" }),
  );
  let name = "Hours";
  let report = REPORTS[name](update);
  const query = () => ({ ...report.query?.(), type: type.select.value });
  const question = () => JSON.stringify([name, query()]);
  const found = fetched(async () => {
    const asked = question();
    try {
      return { asked, rows: await get(report.path, { ...query(), ...report.shown }), error: "" };
    } catch (fault) {
      if (state.fault) throw fault; // to be tried again
      return { asked, rows: [], error: asError(fault).message };
    }
  }, null);

  /** @param {string} chosen */
  function choose(chosen) {
    [name, report] = [chosen, REPORTS[chosen](update)];
    update();
  }

  function update() {
    type.update();
    fill(choices, name, () => tabs(Object.keys(REPORTS), name, choose));
    fill(controls, report.path, () => [report.controls, type.select]);
    found.follow(`${question()} ${state.version} ${Math.floor(performance.now() / report.refreshMs)}`);
    const answer = found.value?.asked === question() ? found.value : null;
    save.hidden = !answer?.rows.length;
    fill(result, answer && found.loads, () => {
      if (!answer) return h("p.soft", "Loading…");
      if (answer.error) return h("p.error", answer.error);
      return answer.rows.length ? report.draw(answer.rows) : h("p.soft", report.none);
    });
  }

  return { panel: h(".stack.usage", choices, controls, save, result), update };
}
