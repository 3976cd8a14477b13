// Devices on the map: a dot for each, and a name, a radius and a trail where there is room for them.

import { get } from "../api.js";
import { state } from "../state.js";
import { WORLD } from "./floors.js";
import { colour, ground, label } from "./ground.js";
import { scatter, stack } from "./spread.js";

const TRAIL = 20;
const MAX_LABELLED = 12; // with more than these, only the chosen one has a label
export const MAX_DETAILED = 3; // likewise for radius and trail
const MAX_SPREAD = 500;
const UNKNOWN_FLOOR = 0; // gateways on several floors do not tell on which of them a device is
const LABEL_PX = { dot: 9, base: 28, perLetter: 8.5, max: 210 };

/** @type {ReturnType<typeof index> | undefined} */
let indexed;

/**
 * A position's coordinates and plan, or nothing if it is not located. A model of places alone has no coordinates, but its places may.
 * @param {Position | null} [position]
 * @returns {Spot}
 */
export function whereIs(position) {
  if (position?.status !== "located") return {};
  if (indexed?.site !== state.site) indexed = index(state.site);
  const place = indexed.places.get(position.place ?? "");
  const { x, y, latitude, longitude } = position;
  const plan = position.place ? place?.plan : indexed.gatewaysPlan;
  return x == null && latitude == null
    ? (place ?? {})
    : { x, y, latitude, longitude, plan, place: position.place };
}

/** @param {Site} site */
function index(site) {
  const plans = new Set(site.gateways.filter((gateway) => gateway.x != null).map((gateway) => gateway.plan));
  return {
    site,
    places: new Map(site.places.map((place) => [place.path, place])),
    gatewaysPlan: plans.size > 1 ? UNKNOWN_FLOOR : [...plans][0],
  };
}

/**
 * A device that is not located is shown where it last was.
 * @param {Device} [device]
 */
export const lastKnown = (device) => (device?.status === "located" ? device : device?.last_known);

/**
 * A label points away from the nearer edge of the map, so that it is not cut off.
 * @param {Point} point
 */
const labelGoesLeft = (point) => point[1] > ground.map.getCenter().lng;

/**
 * Where to draw each of `points`, so that all can be seen. With `names`, there is room for those too.
 * @param {Point[]} points
 * @param {string[] | null} names
 * @returns {L.LatLngExpression[]}
 */
function spreadOut(points, names) {
  // Over a town, a dot that makes way for others would land streets away, with no line to say so.
  if (points.length > MAX_SPREAD || (!names && ground.floor === WORLD)) return points;
  const pixels = points.map((point) => ground.map.project(point));
  const labels = names?.map((name, i) => {
    const { x, y } = pixels[i];
    const width = Math.min(LABEL_PX.base + LABEL_PX.perLetter * name.length, LABEL_PX.max);
    return labelGoesLeft(points[i])
      ? { x, y, left: x - width, right: x + LABEL_PX.dot }
      : { x, y, left: x - LABEL_PX.dot, right: x + width };
  });
  return (labels ? stack(labels) : scatter(pixels)).map(({ x, y }) => ground.map.unproject([x, y]));
}

/**
 * Keeps markers from one drawing to the next, since a thousand are too many to make anew each second.
 * @param {(id: string) => void} onpick
 */
export function deviceMarkers(onpick) {
  /** @type {Map<string, L.CircleMarker>} */
  const dots = new Map();
  /** @type {Map<string, {key: string, group: L.LayerGroup}>} */
  const details = new Map();
  /** @type {Map<string, Position[]>} */
  const trails = new Map();
  const [fresh, idle] = [colour("device"), colour("idle")];
  /** @param {Device} device */
  const colourOf = (device) => (device.presence === "present" && device.status === "located" ? fresh : idle);
  /** @param {Position | null} [position] */
  const pointOf = (position) => ground.point(whereIs(position));
  let generation = 0;

  /** @param {Device} device */
  function trailOf(device) {
    if (!trails.has(device.id)) {
      trails.set(device.id, []);
      const earlier = get(`devices/${encodeURIComponent(device.id)}/history`, {
        limit: TRAIL,
        before: device.time,
      });
      earlier.then(
        (past) => trails.get(device.id)?.unshift(...past),
        () => trails.delete(device.id),
      );
    }
    const trail = trails.get(device.id) ?? [];
    if (trail.at(-1)?.time !== device.time) trail.push(device);
    trail.splice(0, trail.length - TRAIL);
    return trail.map(pointOf).filter((point) => point !== null);
  }

  /**
   * `point` is where the device is, and `shownAt` where its dot is.
   * @param {Device} device
   * @param {Point} point
   * @param {L.LatLngExpression} shownAt
   * @param {Point[] | null} trail
   */
  function drawDetails(device, point, shownAt, trail) {
    const style = { color: colourOf(device), interactive: false };
    const radius = trail && lastKnown(device)?.radius_m;
    const className = style.color === fresh ? "device" : "device idle";
    /** @type {L.TooltipOptions} */
    const side = labelGoesLeft(point)
      ? { direction: "left", offset: [-10, 0] }
      : { direction: "right", offset: [10, 0] };
    return L.layerGroup([
      L.polyline([point, shownAt], { ...style, weight: 1 }),
      L.polyline(trail ?? [], { ...style, weight: 2, opacity: 0.55, dashArray: "2 5" }),
      ...(radius ? [L.circle(point, { ...style, radius, weight: 1, opacity: 0.5, fillOpacity: 0.08 })] : []),
      label(L.circleMarker(shownAt, { ...style, radius: 0, stroke: false }), device.device, {
        className,
        ...side,
      }),
    ]).addTo(ground.layer);
  }

  /**
   * @param {Device[]} devices
   * @param {string | null} chosen
   */
  function draw(devices, chosen) {
    if (generation !== ground.generation) {
      dots.clear();
      details.clear();
    }
    generation = ground.generation;
    const here = devices.flatMap((device) => {
      const point = pointOf(lastKnown(device));
      return point ? [{ device, point }] : [];
    });
    const ids = new Set(here.map(({ device }) => device.id));
    /**
     * @param {number} max
     * @param {string} id
     */
    const isAmong = (max, id) => ids.has(id) && (ids.size <= max || id === chosen);
    const names = ids.size <= MAX_LABELLED ? here.map(({ device }) => device.device) : null;
    const shownAt = spreadOut(
      here.map(({ point }) => point),
      names,
    );

    for (const [id, dot] of dots) {
      if (ids.has(id)) continue;
      ground.layer.removeLayer(dot);
      dots.delete(id);
    }
    for (const [id, { group }] of details) {
      if (isAmong(MAX_LABELLED, id)) continue;
      ground.layer.removeLayer(group);
      details.delete(id);
    }
    for (const id of trails.keys()) if (!isAmong(MAX_DETAILED, id)) trails.delete(id);

    for (const [i, { device, point }] of here.entries()) {
      const { id } = device;
      let dot = dots.get(id);
      if (!dot) {
        dot = L.circleMarker(shownAt[i], { color: "#fff", weight: 2, fillOpacity: 1 });
        dots.set(id, dot.on("click", () => onpick(id)).addTo(ground.layer));
      }
      const style = { fillColor: colourOf(device), radius: isAmong(MAX_LABELLED, id) ? 8 : 5 };
      if (!dot.getLatLng().equals(shownAt[i])) dot.setLatLng(shownAt[i]);
      if (dot.options.fillColor !== style.fillColor || dot.getRadius() !== style.radius) dot.setStyle(style);
      if (!isAmong(MAX_LABELLED, id)) continue;
      const trail = isAmong(MAX_DETAILED, id) ? trailOf(device) : null;
      const key = JSON.stringify([device, point, shownAt[i], trail, labelGoesLeft(point)]);
      const old = details.get(id);
      if (old?.key === key) continue;
      if (old) ground.layer.removeLayer(old.group);
      details.set(id, { key, group: drawDetails(device, point, shownAt[i], trail) });
      dot.bringToFront();
    }
  }

  return draw;
}
