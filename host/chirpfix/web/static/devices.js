// Devices on the map: a dot for each, and a name, a radius and a trail where there is room for them.

import { get } from "./api.js";
import { colour, ground, label } from "./ground.js";
import { scatter, stack } from "./spread.js";
import { state } from "./state.js";

const TRAIL = 20;
const MAX_LABELLED = 12; // with more than these, only the chosen one has a label
const MAX_DETAILED = 3; // likewise for radius and trail
const MAX_SPREAD = 500;
const UNKNOWN_FLOOR = 0; // gateways on several floors do not tell on which of them a device is
const LABEL_PX = { dot: 9, base: 28, perLetter: 8.5, max: 210 };

let indexed = { site: null };

/** A position's coordinates and plan, or nothing if it is not located. A model of places alone has no coordinates, but its places may. */
export function whereIs(position) {
  if (position?.status !== "located") return {};
  if (indexed.site !== state.site) indexed = index(state.site);
  const place = indexed.places.get(position.place);
  const { x, y, latitude, longitude } = position;
  const plan = position.place ? place?.plan : indexed.gatewaysPlan;
  return x == null && latitude == null ? (place ?? {}) : { x, y, latitude, longitude, plan };
}

function index(site) {
  const plans = new Set(site.gateways.filter((gateway) => gateway.x != null).map((gateway) => gateway.plan));
  return { site, places: new Map(site.places.map((place) => [place.path, place])), gatewaysPlan: plans.size > 1 ? UNKNOWN_FLOOR : [...plans][0] };
}

/** A device that is not located is shown where it last was. */
export const lastKnown = (device) => (device?.status === "located" ? device : device?.last_known);

/** A label points away from the nearer edge of the map, so that it is not cut off. */
const labelGoesLeft = (point) => point[1] > ground.map.getCenter().lng;

/** Where to draw each of `points`, so that all can be seen. With `names`, there is room for those too. */
function spreadOut(points, names) {
  if (points.length > MAX_SPREAD) return points;
  const pixels = points.map((point) => ground.map.project(point));
  const withLabel = ({ x, y }, i) => {
    const width = Math.min(LABEL_PX.base + LABEL_PX.perLetter * names[i].length, LABEL_PX.max);
    return labelGoesLeft(points[i]) ? { x, y, left: x - width, right: x + LABEL_PX.dot } : { x, y, left: x - LABEL_PX.dot, right: x + width };
  };
  return (names ? stack(pixels.map(withLabel)) : scatter(pixels)).map(({ x, y }) => ground.map.unproject([x, y]));
}

/** Keeps markers from one drawing to the next, since a thousand are too many to make anew each second. */
export function deviceMarkers(onpick) {
  const [dots, details, trails] = [new Map(), new Map(), new Map()];
  const [fresh, idle] = [colour("device"), colour("idle")];
  const colourOf = (device) => (device.presence === "present" && device.status === "located" ? fresh : idle);
  const pointOf = (position) => ground.point(whereIs(position));
  let generation;

  function trailOf(device) {
    if (!trails.has(device.id)) {
      trails.set(device.id, []);
      const earlier = get(`devices/${encodeURIComponent(device.id)}/history`, { limit: TRAIL, before: device.time });
      earlier.then((past) => trails.get(device.id)?.unshift(...past), () => trails.delete(device.id));
    }
    const trail = trails.get(device.id);
    if (trail.at(-1)?.time !== device.time) trail.push(device);
    trail.splice(0, trail.length - TRAIL);
    return trail.map(pointOf).filter(Boolean);
  }

  /** `point` is where the device is, and `shownAt` where its dot is. */
  function drawDetails(device, point, shownAt, trail) {
    const style = { color: colourOf(device), interactive: false };
    const radius = trail && lastKnown(device).radius_m;
    const className = style.color === fresh ? "device" : "device idle";
    const side = labelGoesLeft(point) ? { direction: "left", offset: [-10, 0] } : { direction: "right", offset: [10, 0] };
    return L.layerGroup([
      L.polyline([point, shownAt], { ...style, weight: 1 }),
      L.polyline(trail ?? [], { ...style, weight: 2, opacity: 0.55, dashArray: "2 5" }),
      ...(radius ? [L.circle(point, { ...style, radius, weight: 1, opacity: 0.5, fillOpacity: 0.08 })] : []),
      label(L.circleMarker(shownAt, { ...style, radius: 0, stroke: false }), device.device, { className, ...side }),
    ]).addTo(ground.layer);
  }

  return function draw(devices, chosen) {
    if (generation !== ground.generation) [dots, details].forEach((markers) => markers.clear());
    generation = ground.generation;
    const here = devices.map((device) => ({ device, point: pointOf(lastKnown(device)) })).filter(({ point }) => point);
    const ids = new Set(here.map(({ device }) => device.id));
    const isAmong = (max, id) => ids.has(id) && (ids.size <= max || id === chosen);
    const names = ids.size <= MAX_LABELLED ? here.map(({ device }) => device.device) : null;
    const shownAt = spreadOut(here.map(({ point }) => point), names);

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
      if (!dots.has(id)) {
        const dot = L.circleMarker(shownAt[i], { color: "#fff", weight: 2, fillOpacity: 1 });
        dots.set(id, dot.on("click", () => onpick(id)).addTo(ground.layer));
      }
      const dot = dots.get(id);
      const style = { fillColor: colourOf(device), radius: isAmong(MAX_LABELLED, id) ? 8 : 5 };
      if (!dot.getLatLng().equals(shownAt[i])) dot.setLatLng(shownAt[i]);
      if (dot.options.fillColor !== style.fillColor || dot.getRadius() !== style.radius) dot.setStyle(style);
      if (!isAmong(MAX_LABELLED, id)) continue;
      const trail = isAmong(MAX_DETAILED, id) ? trailOf(device) : null;
      const key = JSON.stringify([device, point, shownAt[i], trail, labelGoesLeft(point)]);
      if (details.get(id)?.key === key) continue;
      if (details.has(id)) ground.layer.removeLayer(details.get(id).group);
      details.set(id, { key, group: drawDetails(device, point, shownAt[i], trail) });
      dot.bringToFront();
    }
  };
}
