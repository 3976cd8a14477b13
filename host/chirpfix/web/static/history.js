// The History view: a device's day as a timeline and a path, and who was in a place at a time.

import { get, request } from "./api.js";
import { devicesFitting } from "./device_names.js";
import { typeFilter } from "./device_types.js";
import { asError, ask, button, field, fill, h, item, options, tabs } from "./dom.js";
import { formatCoordinates } from "./map/coordinates.js";
import { whereIs } from "./map/devices.js";
import { colour, ground, label } from "./map/ground.js";
import { roomPath } from "./rooms.js";
import { fetched, state } from "./state.js";
import {
  branches,
  byName,
  count,
  dayBounds,
  duration,
  hourAndMinute,
  isUnder,
  localTime,
  moment,
} from "./words.js";

const MAX_ROWS = 10_000;
const MAX_LISTED = 300;
const MAX_CHOICES = 20;
const MAX_SUGGESTED = 1000;
const REFRESH_MS = 10_000;
const TIMELINE_COLOURS = 6;

/** @typedef {{name: string, day: string, stays: Stay[], path: Position[], error?: string}} Day */

const [BY_DEVICE, BY_PLACE] = ["A device's day", "Who was there"];

// What was last looked at, so that it is still there after a visit to another view.
const wanted = { mode: BY_DEVICE, device: "", day: "", place: "" };

/**
 * @param {string} device
 * @param {IsoTime} [time]
 */
export function showHistoryOf(device, time) {
  Object.assign(wanted, { mode: BY_DEVICE, device, day: time ? localTime(time).slice(0, 10) : "" });
  location.hash = "#history";
}

/** Changes when stays may have. */
const freshness = () => [state.version, relocation.value.running, Math.floor(performance.now() / REFRESH_MS)];
const nowMs = () => state.now() * 1000;
/** @param {Stay} stay */
const whereWas = (stay) => stay.place ?? formatCoordinates(stay);

/**
 * "09:10 to 14:32". An end that is not on `day` has its date too.
 * @param {Stay} stay
 * @param {string} day
 */
function period(stay, day) {
  /** @param {IsoTime} time */
  const text = (time) => (localTime(time).startsWith(day) ? hourAndMinute(time) : moment(time));
  return stay.end ? `${text(stay.start)} to ${text(stay.end)}` : `since ${text(stay.start)}`;
}

/**
 * @param {Stay} stay
 * @param {string} title
 * @param {string} day
 * @param {() => void} onclick
 */
function stayRow(stay, title, day, onclick) {
  const seconds = ((stay.end ? Date.parse(stay.end) : nowMs()) - Date.parse(stay.start)) / 1000;
  const detail = [period(stay, day), stay.former_name && `then named ${stay.former_name}`]
    .filter(Boolean)
    .join(" · ");
  return item({ title, detail, aside: duration(seconds), onclick });
}

/**
 * @param {Stay[]} stays
 * @param {string} day
 */
function timeline(stays, day) {
  const [start, end] = dayBounds(day);
  /** @param {number} ms */
  const share = (ms) => 100 * Math.min(Math.max((ms - start) / (end - start), 0), 1);
  const places = [...new Set(stays.map(whereWas))];
  const bars = stays.map((stay) => {
    const [left, right] = [share(Date.parse(stay.start)), share(stay.end ? Date.parse(stay.end) : nowMs())];
    const bar = h(`span.shade-${places.indexOf(whereWas(stay)) % TIMELINE_COLOURS}`, {
      title: `${whereWas(stay)}, ${period(stay, day)}`,
    });
    Object.assign(bar.style, { left: `${left}%`, width: `${right - left}%` });
    return bar;
  });
  return h(
    "figure",
    h(".timeline", bars),
    h(
      "figcaption.hours",
      [0, 6, 12, 18, 24].map((hour) => h("small", `${hour} h`)),
    ),
  );
}

/**
 * Whether it is only the gateways' rough guess, for a time at which the device is known to have stayed in a room.
 * @param {Position} position
 * @param {Stay[]} stays
 */
function isStray({ source, time }, stays) {
  const at = Date.parse(time);
  /** @param {Stay} stay */
  const holds = ({ place, start, end }) => place && Date.parse(start) <= at && (!end || at < Date.parse(end));
  return source === "gateways" && stays.some(holds);
}

/**
 * The path is broken where the device was on another floor. Each spot is labelled with its stays' numbers.
 * @param {Pick<Day, "stays" | "path">} day
 */
function drawDay({ stays, path }) {
  /** @type {Point[][]} */
  const lines = [[]];
  for (const position of path.filter((each) => each.status === "located")) {
    const point = ground.point(whereIs(position));
    if (point) lines.at(-1)?.push(point);
    else if (lines.at(-1)?.length) lines.push([]);
  }
  const style = { color: colour("device"), interactive: false };
  ground.layer.clearLayers();
  L.polyline(lines, { ...style, weight: 2, opacity: 0.6 }).addTo(ground.layer);
  const spots = new Map();
  for (const [i, stay] of stays.slice(0, MAX_LISTED).entries()) {
    if (!spots.has(whereWas(stay))) spots.set(whereWas(stay), { point: ground.point(stay), numbers: [] });
    spots.get(whereWas(stay)).numbers.push(i + 1);
  }
  for (const { point, numbers } of spots.values()) {
    if (!point) continue;
    const dot = L.circleMarker(point, { ...style, radius: 6, fillOpacity: 1 });
    label(dot, numbers.join(", "), { className: "device", direction: "top", offset: [0, -8] }).addTo(
      ground.layer,
    );
  }
}

/** @returns {View} */
function deviceDay() {
  const today = () => localTime(nowMs()).slice(0, 10);
  const device = h("input", {
    value: wanted.device,
    list: "devices",
    autocomplete: "off",
    autocapitalize: "none",
    oninput: update,
  });
  const date = h("input", { type: "date", value: wanted.day || today(), required: true, oninput: chooseDay });
  const [suggestions, result] = [h("datalist", { id: "devices" }), h(".stack")];
  /**
   * @param {string} text
   * @param {string} name
   * @param {number} days
   */
  const step = (text, name, days) => h("button", { "aria-label": name, onclick: () => shift(days) }, text);
  const days = h(".row.days", step("‹", "Day before", -1), field("Day", date), step("›", "Day after", 1));
  const found = fetched(load, null);
  let [meant, drawn, framed] = ["", "", ""];

  /** @param {number} days */
  function shift(days) {
    date.stepUp(days);
    chooseDay();
  }

  /** Today stays today past midnight. */
  function chooseDay() {
    wanted.day = date.value === today() ? "" : date.value;
    update();
  }

  /** @param {string} name */
  function type(name) {
    device.value = name;
    update();
  }

  /** @returns {Promise<Day | null>} */
  async function load() {
    const [name, day] = [meant, date.value];
    if (!name || !day) return null;
    const [after, before] = dayBounds(day).map((time) => new Date(time).toISOString());
    const [id, query] = [encodeURIComponent(name), { after, before, limit: MAX_ROWS }];
    try {
      const [stays, positions] = await Promise.all([
        get(`devices/${id}/stays`, query),
        get(`devices/${id}/history`, { ...query, smooth: true }),
      ]);
      const path = positions.filter((position) => !isStray(position, stays));
      ground.others = [...stays, ...path.map(whereIs)];
      return { name, day, stays, path };
    } catch (fault) {
      return { name, day, error: asError(fault).message, stays: [], path: [] };
    }
  }

  /** @param {Day} day */
  function describe({ name, day, stays, path, error }) {
    if (error) return h("p.soft", error);
    if (!stays.length)
      return h(
        "p.soft",
        path.length
          ? `${name} sent ${count(path.length, "message")} that day, but has no stay.`
          : `${name} was not heard that day.`,
      );
    const rows = stays
      .slice(0, MAX_LISTED)
      .map((stay, i) => stayRow(stay, `${i + 1}. ${whereWas(stay)}`, day, () => ground.show([stay])));
    return [timeline(stays, day), h("h3", count(stays.length, "stay")), h(".list", rows)];
  }

  function update() {
    if (!wanted.day && date.value !== today() && document.activeElement !== date) date.value = today();
    wanted.device = device.value.trim();
    const { names, name } = devicesFitting(wanted.device);
    meant = name;
    fill(suggestions, [wanted.device, names.length], () =>
      options(names.slice(0, MAX_SUGGESTED).sort(byName)),
    );
    found.follow(JSON.stringify([meant, date.value, ...freshness()]));
    const shown = meant ? found.value : null;
    const minute = Math.floor(state.now() / 60);
    const isWorthListing = !meant && names.length > 0 && (wanted.device || names.length <= MAX_CHOICES);
    const choices = isWorthListing ? names.slice(0, MAX_CHOICES).sort(byName) : null;
    const prompt = meant && date.value ? "Loading…" : "Choose a device and a day to see where it was.";
    fill(result, [shown && { ...shown, path: shown.path.length }, minute, prompt, choices], () => {
      if (choices)
        return h(
          ".list",
          choices.map((name) => item({ title: name, onclick: () => type(name) })),
        );
      return shown ? describe(shown) : h("p.soft", prompt);
    });

    const [subject, key] = [`${shown?.name} ${shown?.day}`, `${shown && found.loads} ${ground.generation}`];
    if (shown && framed !== subject) ground.show(ground.others, "closely");
    if (drawn !== key) drawDay(shown ?? { stays: [], path: [] });
    [framed, drawn] = [subject, key];
  }

  return { panel: h(".stack", field("Device", device), suggestions, days, result), update };
}

/** @returns {View} */
function placeOccupants() {
  const place = h("select", { onchange: update });
  const time = h("input", {
    type: "datetime-local",
    required: true,
    oninput() {
      isNow = false;
      update();
    },
  });
  const type = typeFilter(update);
  let isNow = true; // until the user chooses a time
  let onMap = "";
  const result = h(".stack");
  const found = fetched(async () => {
    if (!wanted.place || !time.value) return null;
    const at = new Date(time.value); // the whole minute counts
    return get("stays", {
      place: wanted.place,
      type: type.select.value,
      at: at.toISOString(),
      until: new Date(+at + 59_999).toISOString(),
    });
  }, null);

  /** @param {Stay} stay */
  function show(stay) {
    Object.assign(wanted, { mode: BY_DEVICE, device: stay.device, day: time.value.slice(0, 10) });
    state.onchange();
  }

  function update() {
    const paths = branches(state.site.places.map((each) => roomPath(each.path)));
    fill(place, paths, () =>
      paths.map((path) => h("option", { value: path, selected: path === wanted.place }, path)),
    );
    if (isNow && document.activeElement !== time) time.value = localTime(nowMs());
    wanted.place = place.value;
    type.update();
    found.follow(JSON.stringify([wanted.place, type.select.value, time.value, ...freshness()]));
    if (onMap !== wanted.place)
      ground.show(state.site.places.filter((each) => isUnder(each.path, wanted.place)));
    onMap = wanted.place;
    const stays = found.value?.toSorted((a, b) => byName(a.device, b.device));
    fill(
      result,
      [stays, Math.floor(state.now() / 60)],
      () =>
        stays && [
          h("h3", count(new Set(stays.map((stay) => stay.device)).size, "device")),
          h(
            ".list",
            stays
              .slice(0, MAX_LISTED)
              .map((stay) =>
                stayRow(stay, `${stay.device} · ${stay.place}`, time.value.slice(0, 10), () => show(stay)),
              ),
          ),
        ],
    );
  }

  return { panel: h(".stack", field("Place", place), field("Time", time), type.select, result), update };
}

const relocation = fetched(() => get("relocation"), { running: false, done: 0, total: 0, error: null });

/** @returns {View} */
export function deviceHistory() {
  const MODES = { [BY_DEVICE]: deviceDay, [BY_PLACE]: placeOccupants };
  const [choices, body, footer] = [h(".row.even"), h(".stack"), h(".stack")];
  /** @type {(View & {mode: string}) | undefined} */
  let open;

  function relocate() {
    const text =
      "All stored uplinks are located again with the model in use, and their stays are replaced. Past events stay as they are.";
    ask("Locate the past again?", h("p", text), { Start: () => request("POST", "relocation") });
  }

  /** @param {string} mode */
  function choose(mode) {
    wanted.mode = mode;
    update();
  }

  function update() {
    if (open?.mode !== wanted.mode) {
      ground.layer.clearLayers();
      open = { mode: wanted.mode, ...MODES[wanted.mode]() };
      body.replaceChildren(open.panel);
    }
    fill(choices, open.mode, () => tabs(Object.keys(MODES), wanted.mode, choose));
    relocation.follow(Math.floor(performance.now() / 1000));
    const { running, done, total, error } = relocation.value;
    fill(footer, relocation.value, () => [
      running && [
        h("small", `Locating the past again: ${done} of ${count(total, "device")}`),
        h("progress", { max: total, value: done }),
      ],
      error && h("p.error", `The past could not be located again: ${error}`),
      !running && state.may("admin") && button("Locate the past again…", relocate),
    ]);
    ground.drawSite({ faint: true });
    open.update();
  }

  return { panel: h(".stack", choices, body, footer), update };
}
