// The Live view: where each device is, and how the gateways are.

import { address, getHealth } from "./api.js";
import { deviceMarkers } from "./devices.js";
import { fill, h, item } from "./dom.js";
import { ground } from "./ground.js";
import { fetched, state } from "./state.js";
import { staleNote } from "./train.js";
import { ago, byName, count, metres, percent, room } from "./words.js";

const MAX_LISTED = 50;
const REDRAW_MS = 500;
const FIRST_DRAW_MS = 100;
const SCREEN_MS = 500;
const NOT_LOCATED = { unknown: "Unknown: unlike any surveyed place", unheard: "Out of reach of the model's gateways or anchors", no_model: "Heard, but there was no model" };

export function live() {
  const devices = new Map();
  const health = fetched(() => getHealth(), { gateways: [] });
  const search = h("input", { type: "search", placeholder: "Find a device or room", "aria-label": "Find a device", oninput: update });
  const [notes, heading, list, gateways] = [h(".stack"), h("h3"), h(".list.devices"), h(".stack")];
  const panel = h(".stack", notes, state.site.screens.map(screen), heading, search, list, gateways);
  const draw = deviceMarkers(pick);
  const rows = new Map();
  let chosen, stream, timer, places;
  let order = null; // the ids by name, until a device comes, goes or is renamed

  function listen() {
    stream = new EventSource(address("stream"));
    stream.onopen = () => (devices.clear(), (order = null)); // it begins with every device
    stream.onmessage = (event) => {
      const device = JSON.parse(event.data);
      if (device.presence === "removed" || devices.get(device.id)?.device !== device.device) order = null;
      device.presence === "removed" ? devices.delete(device.id) : devices.set(device.id, device);
      timer ??= setTimeout(() => ((timer = null), state.onchange()), order ? REDRAW_MS : FIRST_DRAW_MS);
    };
  }

  /** A guess is not drawn. A model of places alone has no coordinates, but its places may. */
  function whereIs(position) {
    if (position.status !== "located") return {};
    const place = places.get(position.place);
    const { x, y, latitude, longitude } = position;
    return x == null && latitude == null ? (place ?? {}) : { x, y, latitude, longitude, plan: place?.plan };
  }

  function pick(id) {
    chosen = id === chosen ? null : id;
    const at = whereIs(devices.get(id) ?? {});
    ground.choose(ground.floorOf(at));
    if (chosen && ground.point(at)) ground.map.panInside(ground.point(at), { padding: [40, 40] });
    update();
  }

  /** A device keeps its row, so that a tap survives the next uplink. */
  function row(device) {
    if (!rows.has(device.id)) rows.set(device.id, h("button.item", { onclick: () => pick(device.id) }));
    const facts = { tone: device.presence === "present" ? "device" : "idle", ...describe(device), aside: ago(state.pulse.now - Date.parse(device.time) / 1000) };
    const element = rows.get(device.id);
    fill(element, facts, () => [...item(facts).childNodes]);
    element.ariaCurrent = device.id === chosen ? "true" : null;
    return element;
  }

  function update() {
    if (!stream || stream.readyState === EventSource.CLOSED) listen();
    health.follow(Math.floor(performance.now() / 2000));
    places = new Map(state.site.places.map((place) => [place.path, place]));
    order ??= [...devices.values()].sort((a, b) => byName(a.device, b.device)).map((device) => device.id);
    const all = order.map((id) => devices.get(id));
    ground.others = all.map(whereIs);
    const wanted = search.value.trim().toLowerCase();
    const found = all.filter((device) => `${device.device}\n${device.status === "located" ? device.place : ""}`.toLowerCase().includes(wanted));
    const listed = found.slice(0, MAX_LISTED);
    if (devices.has(chosen) && !listed.includes(devices.get(chosen))) listed.unshift(devices.get(chosen));
    const elements = listed.map(row);
    fill(list, listed.map((device) => device.id), () => elements);
    heading.textContent = count(found.length, "device") + (found.length > MAX_LISTED ? `, the first ${MAX_LISTED} listed` : "");
    search.hidden = all.length < 6 && !wanted;

    fill(notes, [state.pulse.model, state.pulse.listening, !all.length], () => [
      !state.pulse.model && !state.pulse.listening && h("p.note", "Nothing can be located yet. ", h("a", { href: "#survey" }, "Survey the site"), ", then train."),
      staleNote(h("a", { href: "#train" }, "Train again")),
      !all.length && h("p.soft", "No device has been heard yet."),
    ]);
    const reports = health.value.gateways.map(gatewayReport).sort((a, b) => (b.tone === "bad") - (a.tone === "bad"));
    fill(gateways, reports, () => [h("h3", count(reports.length, "gateway")), h(".list", reports.slice(0, 4 * MAX_LISTED).map(item))]);
    ground.drawSite({ faint: true, down: health.value.gateways.filter((each) => each.down).map((each) => each.name) });
    draw(found, chosen, whereIs);
  }

  function close() {
    stream?.close();
    clearTimeout(timer);
  }

  return { panel, update, close };
}

function describe({ device, status, place, confidence, radius_m: radius, presence }) {
  const silence = presence === "present" ? null : presence;
  if (status !== "located") return { title: device, detail: [NOT_LOCATED[status], silence].filter(Boolean).join(" · ") };
  const facts = [place !== room(place ?? "") && place, place && `${percent(confidence)} sure`, radius && `within ${metres(radius)}`, silence];
  return { title: place ? `${device} · ${room(place)}` : device, detail: facts.filter(Boolean).join(" · ") };
}

function gatewayReport({ name, down, drift, last_heard: heard }) {
  if (drift && !down) return { tone: "warn", title: name, detail: drift, aside: "changed" };
  const detail = heard ? `Last uplink ${ago(state.pulse.now - Date.parse(heard) / 1000)}` : "No uplink since the server started";
  return { tone: down ? "bad" : heard ? "good" : "idle", title: name, detail, aside: down && "down" };
}

/** A device's own screen. The next picture is asked for when the last has come. */
function screen(device) {
  const image = h("img", { alt: `The screen of ${device}` });
  const load = () => (image.src = address("screen", { device, v: Date.now() }));
  image.onload = image.onerror = () => setTimeout(() => image.isConnected && load(), SCREEN_MS);
  load();
  return h("figure.card.screen", image, h("figcaption.soft", `The screen of ${device}`));
}
