// Zones: their outlines on the map, and adding, editing and removing them.

import { get } from "./api.js";
import { ask, button, field, fill, h, item, options } from "./dom.js";
import { WORLD } from "./map/floors.js";
import { colour, ground, label } from "./map/ground.js";
import { change, fetched, state } from "./state.js";
import { branches, isUnder } from "./words.js";

const MAX_LISTED = 200;
const MAX_LABELS = 30;

/**
 * A corner of a polygon, in the form that `ground` takes.
 * @param {Zone} zone
 * @returns {Spot}
 */
function corner(zone) {
  const [east, north] = zone.geojson?.coordinates.flat(3) ?? [];
  return zone.geographic ? { latitude: north, longitude: east } : { x: east, y: north, plan: zone.plan };
}

/** Draws polygons as they are, and a part of the place tree as a ring around each of its places. */
export function zoneOutlines() {
  const known = fetched(() => get("zones"), []);
  const group = L.layerGroup();
  let drawn = "";

  /** @param {Zone} zone */
  function shapesOf(zone) {
    const style = {
      color: colour("warn"),
      weight: 2,
      dashArray: "6 4",
      fillOpacity: 0.07,
      interactive: false,
    };
    if (zone.geojson)
      return ground.point(corner(zone))
        ? L.geoJSON(zone.geojson, { style, interactive: false }).getLayers()
        : [];
    const places = state.site.places.filter((place) => isUnder(place.path, zone.place ?? ""));
    return ground
      .onFloor(places)
      .map(({ point }) =>
        L.circleMarker(point, { ...style, radius: 9, dashArray: undefined, weight: 1, fillOpacity: 0.15 }),
      );
  }

  function update() {
    known.follow(state.pulse.edits[0]);
    const key = JSON.stringify([
      ground.generation,
      state.pulse.edits[0],
      known.value.map((zone) => zone.number),
      known.loads,
    ]);
    if (key === drawn) return;
    drawn = key;
    group.clearLayers().addTo(ground.layer);
    const shapes = known.value.flatMap((zone) => {
      const own = shapesOf(zone);
      if (own.length && known.value.length <= MAX_LABELS)
        label(own[0], zone.name, { className: "zone", ...(zone.geojson && { direction: "center" }) });
      return own;
    });
    for (const shape of shapes) shape.addTo(group);
  }

  return { update, zones: () => known.value };
}

/** @param {string} value */
function nameInput(value) {
  return h("input", { required: true, maxLength: 200, autocomplete: "off", value });
}

/** @param {string} chosen */
function placeChoice(chosen) {
  const paths = branches(state.site.places.map((place) => place.path));
  if (chosen && !paths.includes(chosen)) paths.push(chosen);
  const select = h("select", options(paths));
  if (chosen) select.value = chosen;
  return select;
}

/** @returns {View} */
export function zoneEditor() {
  const outlines = zoneOutlines();
  const [list, tools] = [h(".list"), h(".stack")];
  const panel = h("section.stack", { "aria-label": "Zones" }, h("h3", "Zones"), list, tools);
  /** @type {{floor: string | null, corners: L.LatLng[]} | null} */
  let drawing = null; // the floor and the corners tapped so far
  /** @type {Pick<Zone, "number" | "name"> | null} */
  let redrawn = null; // the zone that the drawing is for, unless it is a new one
  const sketch = L.layerGroup();

  function addFromPlaces() {
    const name = h("input", { maxLength: 200, autocomplete: "off", placeholder: "The same as the place" });
    const path = placeChoice("");
    ask("New zone", [field("Place, with all below it", path), field("Name", name)], {
      Add: () => change("POST", "zones", { name: name.value.trim() || path.value, place: path.value }),
    });
  }

  /** @param {L.LatLng[] | null} corners */
  function draw(corners) {
    drawing = corners && { floor: ground.floor, corners };
    if (!corners) redrawn = null;
    const style = { color: colour("warn"), interactive: false };
    sketch.clearLayers().addTo(ground.layer);
    if (corners?.length) L.polygon(corners, style).addTo(sketch);
    for (const point of corners ?? [])
      L.circleMarker(point, { ...style, radius: 4, fillOpacity: 1 }).addTo(sketch);
    update();
  }

  /** @param {L.LatLng[]} corners */
  function finish(corners) {
    const geographic = ground.floor === WORLD;
    const spots = corners.map((point) => ground.spot(point));
    const ring = [...spots, spots[0]].map((spot) =>
      geographic ? [spot.longitude, spot.latitude] : [spot.x, spot.y],
    );
    const outline = { geojson: { type: "Polygon", coordinates: [ring] }, geographic, plan: spots[0].plan };
    const name = nameInput(redrawn?.name ?? "");
    const path = redrawn && `zones/${redrawn.number}`;
    ask(path ? "New outline" : "New zone", field("Name", name), {
      async [path ? "Save" : "Add"]() {
        await change(path ? "PUT" : "POST", path ?? "zones", { name: name.value, ...outline });
        draw(null);
      },
    });
  }

  /** @param {Zone} zone */
  async function edit(zone) {
    /** @type {Rule[]} */
    const rules = await get("rules");
    const users = rules.filter((rule) => rule.zone === zone.number).map((rule) => rule.name);
    const name = nameInput(zone.name);
    const place = placeChoice(zone.place ?? "");
    const path = `zones/${zone.number}`;
    const content = [
      field("Name", name),
      zone.place && field("Place, with all below it", place),
      users.length > 0 &&
        h("p", `If you remove it, these rules send no more alerts about devices: ${users.join(", ")}.`),
    ];
    const redraw = {
      Redraw() {
        redrawn = { number: zone.number, name: name.value };
        draw([]);
      },
    };
    ask(`Zone ${zone.name}`, content, {
      Save() {
        const hasMoved = zone.place && place.value !== zone.place;
        return change("PUT", path, { name: name.value, place: hasMoved ? place.value : null });
      },
      ...(zone.geojson && redraw),
      Remove: () => change("DELETE", path),
    });
  }

  function buttons() {
    if (!drawing) {
      const fromPlaces = state.site.places.length > 0 && button("Zone of places", addFromPlaces);
      return h(
        ".row.even",
        fromPlaces,
        button("Draw a zone", () => draw([])),
      );
    }
    const { corners } = drawing;
    const done = Object.assign(
      button("Finish", () => finish(corners), "primary"),
      { disabled: corners.length < 3 },
    );
    return h(
      ".row.even",
      done,
      button("Undo", () => draw(corners.slice(0, -1))),
      button("Cancel", () => draw(null)),
    );
  }

  function update() {
    if (drawing && drawing.floor !== ground.floor) return draw(null);
    outlines.update();
    ground.ontap = (point) => drawing && ground.floor && draw([...drawing.corners, point]);
    ground.prompt(drawing ? (ground.floor ? "Tap the zone's corners in turn" : "") : "");
    const zones = outlines.zones().slice(0, MAX_LISTED);
    /** @param {Zone} zone */
    const row = (zone) =>
      item({
        title: zone.name,
        detail: zone.place ?? "Drawn on the map",
        onclick: state.may("admin") ? () => edit(zone) : undefined,
      });
    fill(
      list,
      zones.map((zone) => [zone.number, zone.name, zone.place]),
      () => zones.map(row),
    );
    fill(tools, [drawing?.corners.length, zones.length, state.site.places.length, ground.floor], () => [
      !zones.length && h("p.soft", "A zone raises an event when a device enters or leaves it."),
      state.may("admin") && (ground.floor || state.site.places.length > 0) && buttons(),
    ]);
  }

  return { panel, update };
}
