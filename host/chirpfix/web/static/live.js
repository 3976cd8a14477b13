// The Live view: finding a device, where each one is, and how the gateways are.

import { address, get, getDevices } from "./api.js";
import { ageOf, describe, deviceCard } from "./device_card.js";
import { typeFilter } from "./device_types.js";
import { fill, h, item } from "./dom.js";
import { deviceMarkers, lastKnown, MAX_DETAILED, whereIs } from "./map/devices.js";
import { floorOf } from "./map/floors.js";
import { ground } from "./map/ground.js";
import { fetched, state } from "./state.js";
import { staleNote } from "./survey/train.js";
import { byName, count, searchable } from "./words.js";
import { zoneOutlines } from "./zones.js";

const MAX_LISTED = 50;
const MAX_POLLED = 1000;
const POLL_MS = 3000;
const REDRAW_MS = 500;
const FIRST_DRAW_MS = 100;
const SCREEN_MS = 500;
const HEALTH_MS = 2000;
/** @type {Record<string, [caption: string, fits: (device: Device) => boolean]>} By the API's names. */
const STATES = {
  "": ["Any state", () => true],
  present: ["Present", (device) => device.presence === "present"],
  stale: ["Stale", (device) => device.presence === "stale"],
  away: ["Away", (device) => device.presence === "away"],
  battery_low: ["Low battery", (device) => device.battery_low],
  not_located: ["Not located", (device) => device.status !== "located"],
};

/** @returns {View} */
export function live() {
  /** @type {Map<string, Device>} */
  const devices = new Map();
  const health = fetched(() => get("health"), { gateways: [], warnings: {}, refused_devices: [] });
  const outlines = zoneOutlines();
  const search = h("input", {
    type: "search",
    placeholder: "Find a device or room",
    "aria-label": "Find a device",
    oninput: update,
  });
  const stateFilter = h(
    "select",
    { "aria-label": "State", onchange: update },
    Object.entries(STATES).map(([value, [caption]]) => h("option", { value }, caption)),
  );
  const zoneFilter = h("select", { "aria-label": "Zone", onchange: update });
  const type = typeFilter(update);
  const filters = h(".stack", h(".row.even", search, type.select), h(".row.even", stateFilter, zoneFilter));
  const card = deviceCard();
  const [notes, heading, list, gateways] = [h(".stack"), h("h3"), h(".list.devices"), h(".stack")];
  const panel = h(
    ".stack",
    notes,
    state.site.screens.map(screen),
    card.panel,
    filters,
    heading,
    list,
    gateways,
  );
  const draw = deviceMarkers(pick);
  const rows = new Map();
  /** @type {string | null} */
  let chosen = null;
  /** @type {EventSource | undefined} */
  let stream;
  /** @type {Site | undefined} */
  let drawnSite;
  /** @type {string[] | null} */
  let order = null; // the ids by name, until a device comes, goes or is renamed
  let framed = "";
  let timer = 0;
  let wasCutOff = false;

  function listen() {
    stream?.close();
    stream = new EventSource(address("stream"));
    stream.onopen = () => {
      devices.clear(); // the stream begins with every device
      order = null;
    };
    stream.onmessage = (event) => {
      /** @type {Device} */
      const device = JSON.parse(event.data);
      if (device.presence === "removed" || devices.get(device.id)?.device !== device.device) order = null;
      if (device.presence === "removed") devices.delete(device.id);
      else devices.set(device.id, device);
      timer ||= setTimeout(redraw, order ? REDRAW_MS : FIRST_DRAW_MS);
    };
  }

  /** The server then filters the devices, and is polled. */
  const isLarge = () => !state.site.devices;
  const filterQuery = () => ({
    search: search.value,
    type: type.select.value,
    zone: zoneFilter.value,
    ...(stateFilter.value && { state: stateFilter.value }),
  });
  const polled = fetched(async () => {
    const page = await getDevices({ ...filterQuery(), limit: MAX_POLLED });
    if (!panel.isConnected) return page.total; // another view has the map by now
    devices.clear();
    for (const device of page.devices) devices.set(device.id, device);
    [order, drawnSite] = [null, undefined];
    return page.total;
  }, 0);

  function keepDevicesFresh() {
    // A stream that was open while the network hung may never notice, so it is opened again.
    const cutOff = Boolean(state.fault || state.unanswered);
    if (isLarge()) {
      stream?.close();
      polled.follow(JSON.stringify([filterQuery(), Math.floor(performance.now() / POLL_MS)]));
    } else if (!stream || (!cutOff && (wasCutOff || stream.readyState === EventSource.CLOSED))) listen();
    wasCutOff = cutOff;
  }

  /** With a filter, a large site's devices are not all known here. */
  const isEmpty = () =>
    !devices.size && !(isLarge() && (!polled.loads || Object.values(filterQuery()).some(Boolean)));

  function redraw() {
    timer = 0;
    drawnSite = state.site;
    ground.others = [...devices.values()].map((device) => whereIs(lastKnown(device)));
    state.onchange();
  }

  /** @param {string} id */
  function pick(id) {
    chosen = id === chosen ? null : id;
    update();
    if (chosen) card.panel.scrollIntoView({ block: "nearest" });
  }

  /**
   * A device keeps its row, so that a tap survives the next uplink.
   * @param {Device} device
   */
  function row(device) {
    if (!rows.has(device.id)) rows.set(device.id, h("button.item", { onclick: () => pick(device.id) }));
    const [element, facts] = [rows.get(device.id), describe(device)];
    fill(element, facts, () => [...item(facts).childNodes]);
    element.ariaCurrent = device.id === chosen ? "true" : null;
    return element;
  }

  /** @param {Device[]} all */
  function matching(all) {
    const names = outlines.zones().map((zone) => zone.name);
    const zone = names.includes(zoneFilter.value) ? zoneFilter.value : "";
    fill(zoneFilter, names, () => [
      h("option", { value: "" }, "Any zone"),
      names.map((name) => h("option", { value: name, selected: name === zone }, name)),
    ]);
    zoneFilter.hidden = !names.length;
    type.update();
    const ofType = type.select.value;
    if (isLarge()) return all; // the server has filtered them
    const [wanted, inState] = [searchable(search.value), STATES[stateFilter.value][1]];
    /** @param {Device} device */
    const isNamed = (device) =>
      !wanted ||
      searchable(`${device.device}\n${device.id}\n${lastKnown(device)?.place ?? ""}`).includes(wanted);
    return all.filter(
      (device) =>
        inState(device) &&
        (!ofType || device.type === ofType) &&
        (!zone || device.zones.includes(zone)) &&
        isNamed(device),
    );
  }

  function updateDevices() {
    order ??= [...devices.values()].sort((a, b) => byName(a.device, b.device)).map((device) => device.id);
    const found = matching(order.flatMap((id) => devices.get(id) ?? []));
    const [listed, picked] = [found.slice(0, MAX_LISTED), devices.get(chosen ?? "")];
    if (picked && found.includes(picked) && !listed.includes(picked)) listed.unshift(picked);
    const elements = listed.map(row);
    fill(
      list,
      listed.map((device) => device.id),
      () => elements,
    );
    card.show(picked);
    const total = isLarge() ? polled.value : found.length;
    heading.textContent =
      count(total, "device") +
      (total > MAX_LISTED ? `, the first ${MAX_LISTED} listed` : "") +
      (isLarge() && total > MAX_POLLED ? ` and ${MAX_POLLED.toLocaleString("en")} on the map` : "");
    filters.hidden = !devices.size && !isLarge();
    draw(found, chosen);
    frame(picked && found.includes(picked) ? [picked] : found);
  }

  /**
   * Show the devices that the user is looking at. After that the map is the user's, unless one device changes its floor.
   * @param {Device[]} shown
   */
  function frame(shown) {
    const asked = [
      chosen,
      search.value.trim(),
      stateFilter.selectedIndex,
      zoneFilter.value,
      type.select.value,
    ];
    const isAsked = asked.some(Boolean);
    const follows = isAsked && shown.length === 1 && floorOf(whereIs(lastKnown(shown[0])));
    const key = JSON.stringify([
      asked,
      Math.min(shown.length, MAX_DETAILED + 1),
      isAsked ? follows : ground.generation,
    ]);
    if (key === framed) return;
    framed = key;
    const areas = shown
      .map(lastKnown)
      .map((at) => ({ ...whereIs(at), margin_m: shown.length <= MAX_DETAILED ? at?.radius_m : 0 }));
    ground.show(areas, follows ? "closely" : isAsked ? "surely" : "gently");
  }

  function updateHealth() {
    health.follow(Math.floor(performance.now() / HEALTH_MS));
    const { warnings, refused_devices: refusals } = health.value;
    const needsSurvey = !state.pulse.model && !state.pulse.listening && state.may("survey");
    const roughly = needsSurvey && ground.others.some((at) => floorOf(at));
    fill(notes, [needsSurvey, roughly, state.pulse.model?.older_than_labels, warnings, isEmpty()], () => [
      needsSurvey &&
        h(
          "p.note",
          roughly ? "There is no model yet, so positions are rough. " : "Nothing can be located yet. ",
          h("a", { href: "#survey" }, "Survey the site"),
          ", then train.",
        ),
      staleNote(h("a", { href: "#train" }, "Train again")),
      Object.values(warnings).map((warning) => h("p.note", warning)),
      isEmpty() && h("p.soft", "No device has been heard yet."),
    ]);
    const reports = health.value.gateways
      .map(gatewayReport)
      .sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
    /** @type {Item[]} */
    const refused = refusals.map(({ id, name, reason, last_time: time }) => ({
      tone: "warn",
      title: name ?? id,
      detail: reason,
      aside: ageOf(time),
    }));
    fill(gateways, [reports, refused], () => [
      refused.length > 0 && [
        h("h3", count(refused.length, "refused device")),
        h(".list", refused.slice(0, MAX_LISTED).map(item)),
      ],
      h("h3", count(reports.length, "gateway")),
      h(".list", reports.slice(0, 4 * MAX_LISTED).map(item)),
    ]);
    ground.drawSite({
      faint: true,
      down: health.value.gateways.filter((each) => each.down).map((each) => each.name),
    });
  }

  function update() {
    keepDevicesFresh();
    if (drawnSite !== state.site) timer ||= setTimeout(redraw, FIRST_DRAW_MS); // a device's floor may have changed
    outlines.update();
    updateHealth();
    updateDevices();
  }

  function close() {
    stream?.close();
    clearTimeout(timer);
  }

  return { panel, update, close };
}

/**
 * @param {GatewayHealth} gateway
 * @returns {Item}
 */
function gatewayReport({ name, down, drift, last_heard: heard }) {
  if (drift && !down) return { tone: "warn", title: name, detail: drift, aside: "changed" };
  const detail = heard ? `Last uplink ${ageOf(heard)}` : "No uplink since the server started";
  return { tone: down ? "bad" : heard ? "good" : "idle", title: name, detail, aside: down && "down" };
}

/**
 * A device's own screen. The next picture is asked for when the last has come.
 * @param {string} device
 */
function screen(device) {
  const image = h("img", { alt: `The screen of ${device}` });
  const load = () => image.setAttribute("src", address("screen", { device, v: Date.now() }));
  image.onload = image.onerror = () => setTimeout(() => image.isConnected && load(), SCREEN_MS);
  load();
  return h("figure.card.screen", image, h("figcaption.soft", `The screen of ${device}`));
}
