// The map: a floor's plan in metres, or the world in degrees, with the site's places and gateways.

import { address } from "../api.js";
import { element, fill, h } from "../dom.js";
import { shortPath } from "../rooms.js";
import { state } from "../state.js";
import { floorNames, floorOf, GRID, isOnFloor, WORLD } from "./floors.js";
import { framing } from "./frame.js";

/**
 * @typedef {object} SiteStyle
 * @property {Record<string, Tone>} [tones] The colours of places, by their paths.
 * @property {string} [current] The path of the place that stands out.
 * @property {string[]} [down] The names of gateways that are down.
 * @property {boolean} [faint] Leaves everything in the back.
 * @property {(place: Place) => void} [onplace]
 * @property {(gateway: Gateway) => void} [ongateway]
 */

export const UNSCALED_WIDTH_M = 50;
const MAX_FIT_ZOOM = { world: 18, metres: 7 }; // a few houses, and a few metres
const MAX_LABELS = 80;
const MAX_FAINT_LABELS = 12; // more would hide the devices
const RETRY_PLAN_MS = 3000;
const STREETS = "https://tile.openstreetmap.org/{z}/{x}/{y}.png";

const streets = L.tileLayer(STREETS, {
  maxZoom: 21,
  maxNativeZoom: 19,
  referrerPolicy: "strict-origin", // the tile server asks for one
  attribution: '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors',
});
const fixtures = L.layerGroup();
/**
 * What is on the map, so that it is drawn only once.
 * @type {{ground?: string, fixtures?: string, planFails?: boolean}}
 */
let drawn = {};
/** @type {ReturnType<typeof framing> | undefined} */
let frame;
/** @type {{things: Area[], how: import("./frame.js").Framing} | null} */
let toShow = null;
let tilesFail = false;
streets.on("tileerror tileload", (event) => {
  tilesFail = event.type === "tileerror";
  explainBlank();
});

/** @param {Tone} tone */
export const colour = (tone) => getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`);

/**
 * Leaflet takes a string for HTML, so names go in as elements.
 * @param {L.Layer} marker
 * @param {string} text
 * @param {L.TooltipOptions} options
 */
export function label(marker, text, options = {}) {
  return marker.bindTooltip(h("span", text), {
    permanent: true,
    direction: "bottom",
    offset: [0, 7],
    opacity: 1,
    ...options,
  });
}

export const ground = {
  /** `update` makes it before any view is shown. */
  map: /** @type {L.Map} */ (/** @type {unknown} */ (null)),
  /** The id of the floor that is shown. */
  floor: /** @type {string | null} */ (null),
  chosen: sessionStorage.getItem("floor"),
  /** For the open view's own markers. */
  layer: L.layerGroup(),
  /** Counts the maps made, since another floor needs a new one. */
  generation: 0,
  /** Further things that say where the site is, such as devices. */
  others: /** @type {Spot[]} */ ([]),
  ontap: /** @type {((point: L.LatLng) => void) | null} */ (null),

  get plan() {
    return state.site.plans.find((plan) => String(plan.number) === this.floor);
  },

  reset() {
    this.layer.clearLayers();
    fixtures.clearLayers();
    delete drawn.fixtures;
    this.ontap = null;
    this.others = [];
    this.prompt("");
    toShow = { things: [], how: "gently" };
  },

  /** @param {string} text */
  prompt(text) {
    Object.assign(element("prompt"), { textContent: text, hidden: !text });
  },

  /** @param {string | number} floor */
  choose(floor) {
    remember(String(floor));
    state.onchange();
  },

  /**
   * Bring things into view: those on this floor, or else those on the floor of the first.
   * @param {Area[]} things
   * @param {import("./frame.js").Framing} how
   */
  show(things, how = "surely") {
    const floor = how !== "gently" && !this.onFloor(things).length && things.map(floorOf).find(Boolean);
    if (floor) remember(floor);
    toShow = { things, how };
    queueMicrotask(state.onchange); // a view may ask for this while it is being updated
  },

  /**
   * Tiles are fetched only after this: they tell their server what is looked at.
   * @param {boolean} wanted
   */
  showStreets(wanted) {
    localStorage.setItem("streets", wanted ? "yes" : "");
    this.choose(WORLD);
  },

  /**
   * Where a thing is on the floor that is shown, or null.
   * @param {Spot} thing
   * @returns {Point | null}
   */
  point(thing) {
    const world = this.floor === WORLD;
    const [north, east] = world ? [thing.latitude, thing.longitude] : [thing.y, thing.x];
    return north != null && east != null && (world || isOnFloor(thing, this.floor ?? ""))
      ? [north, east]
      : null;
  },

  /**
   * The things that are on the floor that is shown, each with its point.
   * @template {Spot} Thing
   * @param {Thing[]} things
   */
  onFloor(things) {
    return things.flatMap((thing) => {
      const point = this.point(thing);
      return point ? [{ thing, point }] : [];
    });
  },

  /**
   * A point of the map as the server takes it.
   * @param {L.LatLng} point
   * @returns {Spot}
   */
  spot(point) {
    if (this.floor === WORLD) return { latitude: point.lat, longitude: point.wrap().lng };
    return {
      x: point.lng,
      y: point.lat,
      plan: this.floor?.startsWith(GRID) ? undefined : Number(this.floor),
    };
  },

  update() {
    const things = [...state.site.places, ...state.site.gateways, ...this.others];
    const floors = floorNames(things, this.chosen);
    this.floor = this.chosen && floors.has(this.chosen) ? this.chosen : ([...floors.keys()][0] ?? null);
    fill(element("floor"), [...floors], () =>
      [...floors].map(([value, name]) => h("option", { value }, name)),
    );
    Object.assign(element("floor"), { value: this.floor, hidden: !floors.size });
    element("ground").classList.toggle("empty", !floors.size);

    const key = JSON.stringify([this.floor, this.plan]);
    if (drawn.ground !== key) {
      drawn = { ground: key };
      makeMap(things);
    }
    if (frame && !frame.hasHome()) frame.setHome(boundsOf(things));
    if (toShow?.how === "closely" && this.floor !== WORLD) toShow.how = "surely"; // a whole floor tells more
    if (toShow) frame?.focusOn(boundsOf(toShow.things), toShow.how);
    toShow = null;
    const tiled = this.floor === WORLD && Boolean(localStorage.getItem("streets"));
    if (tiled !== this.map.hasLayer(streets)) tiled ? streets.addTo(this.map) : streets.remove();
    const toggle = {
      textContent: tiled ? "Hide streets" : "Show streets (online)",
      hidden: this.floor !== WORLD,
    };
    Object.assign(element("streets"), toggle, { onclick: () => this.showStreets(!tiled) });
    explainBlank();
  },

  /**
   * Draw places and gateways.
   * @param {SiteStyle} style
   */
  drawSite({ tones = {}, current, down = [], faint, onplace, ongateway } = {}) {
    const [places, gateways] = [this.onFloor(state.site.places), this.onFloor(state.site.gateways)];
    const key = JSON.stringify([
      places,
      gateways,
      tones,
      current,
      down,
      Boolean(onplace),
      Boolean(this.ontap),
    ]);
    if (drawn.fixtures === key) return;
    drawn.fixtures = key;
    fixtures.clearLayers();
    for (const { thing: place, point } of places) {
      const chosen = place.path === current;
      const marker = L.circleMarker(point, {
        radius: faint ? 3 : chosen ? 11 : 8,
        color: chosen ? colour("ink") : "#fff",
        weight: faint ? 0 : chosen ? 3 : 2,
        fillColor: colour(faint ? "idle" : (tones[place.path] ?? "accent")),
        fillOpacity: 1,
        interactive: Boolean(onplace),
        bubblingMouseEvents: false,
      });
      if (!faint && (chosen || places.length <= MAX_LABELS)) label(marker, shortPath(place.path));
      marker.on("click", () => onplace?.(place)).addTo(fixtures);
    }
    for (const { thing: gateway, point } of gateways) {
      const icon = L.divIcon({
        className: down.includes(gateway.name) ? "gateway down" : "gateway",
        iconSize: faint ? [9, 9] : [16, 16],
      });
      // A marker that takes a tap keeps it from the map.
      const interactive = Boolean(ongateway || !this.ontap);
      const marker = L.marker(point, { icon, title: gateway.name, interactive });
      if (gateways.length <= (faint ? MAX_FAINT_LABELS : MAX_LABELS))
        label(marker, gateway.name, { className: faint ? "faint" : "" });
      marker.on("click", () => ongateway?.(gateway)).addTo(fixtures);
    }
  },
};

/** @param {string} floor */
function remember(floor) {
  ground.chosen = floor;
  sessionStorage.setItem("floor", floor);
}

/** Say why there is no picture behind the markers. */
function explainBlank() {
  let text = drawn.planFails ? "The plan could not be loaded. Trying again…" : "";
  if (ground.floor === WORLD && tilesFail && ground.map.hasLayer(streets)) {
    const { lat, lng } = ground.map.getCenter().wrap();
    text = `The streets cannot be loaded without the internet. The middle of the map is ${lat.toFixed(5)}, ${lng.toFixed(5)}.`;
  }
  Object.assign(element("notice"), { textContent: text, hidden: !text });
}

/** @param {Area[]} things */
function boundsOf(things) {
  const corners = ground.onFloor(things).flatMap(({ thing, point: [north, east] }) => {
    const margin = thing.margin_m ?? 0;
    const around =
      ground.floor === WORLD
        ? L.latLng(north, east).toBounds(2 * margin)
        : L.latLngBounds([north - margin, east - margin], [north + margin, east + margin]);
    return [around.getSouthWest(), around.getNorthEast()];
  });
  return corners.length ? L.latLngBounds(corners).pad(0.1) : null;
}

/**
 * @param {L.Map} map
 * @param {Plan} plan
 */
function addPlan(map, plan) {
  const width = plan.width_m ?? UNSCALED_WIDTH_M;
  const bounds = L.latLngBounds([plan.y, plan.x], [plan.y + width * plan.aspect, plan.x + width]);
  /** @param {string} attempt */
  const url = (attempt) => address(`plans/${plan.number}/image`, { v: plan.digest + attempt });
  const image = L.imageOverlay(url(""), bounds, { pane: "tilePane" });
  image.on("load error", ({ type }) => {
    if (ground.map !== map) return;
    drawn.planFails = type === "error";
    if (drawn.planFails)
      setTimeout(() => ground.map === map && image.setUrl(url(`-${Date.now()}`)), RETRY_PLAN_MS);
    explainBlank();
  });
  image.addTo(map);
  return bounds;
}

/** @param {Spot[]} things */
function makeMap(things) {
  fixtures.clearLayers();
  ground.layer.clearLayers();
  ground.map?.remove();
  const world = ground.floor === WORLD;
  const map = L.map("map", {
    ...(world ? { minZoom: 1, maxZoom: 21 } : { crs: L.CRS.Simple, minZoom: -10, maxZoom: 10 }),
    renderer: L.canvas({ tolerance: 8 }),
    zoomSnap: 0,
    zoomAnimation: false, // a map that is removed while it zooms throws
    fadeAnimation: false,
    doubleClickZoom: false,
    zoomControl: false,
    attributionControl: world,
    trackResize: false,
  });
  map.attributionControl?.setPrefix(false);
  if (matchMedia("(pointer: fine)").matches) L.control.zoom({ position: "topright" }).addTo(map);
  if (ground.floor && (!ground.plan || ground.plan.width_m))
    L.control.scale({ imperial: false, position: "bottomright" }).addTo(map);

  frame = framing(map, world ? MAX_FIT_ZOOM.world : MAX_FIT_ZOOM.metres);
  frame.setHome(ground.plan ? addPlan(map, ground.plan) : boundsOf(things));
  map.on("click", (event) => ground.ontap?.(event.latlng));
  map.on("moveend", () => ground.map === map && explainBlank());
  map.on("zoomend", () => setTimeout(state.onchange)); // markers are moved apart by pixels
  fixtures.addTo(map);
  ground.layer.addTo(map);
  ground.map = map;
  ground.generation++;
}

new ResizeObserver(() => frame?.fit()).observe(element("map"));
element("floor").onchange = (event) => ground.choose(/** @type {HTMLSelectElement} */ (event.target).value);
