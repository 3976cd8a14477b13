// The Set up view: plans, and tapping places and gateways onto them.

import { coordinateField, formatCoordinates } from "./coordinates.js";
import { ask, button, field, fill, h, item, options } from "./dom.js";
import { colour, ground, WORLD } from "./ground.js";
import { addPlan, goToCoordinates, removePlan, renamePlan, replacePicture, scalePlan } from "./plans.js";
import { change, state } from "./state.js";
import { count } from "./words.js";

/** @typedef {"place" | "gateway" | "scale"} Tool */

const MAX_LISTED = 200;
const PROMPTS = { place: "Tap where a place is", gateway: "Tap where a gateway is", scale: "" };

/** @param {Place | Gateway} thing */
const nameOf = (thing) => ("path" in thing ? thing.path : thing.name);

/**
 * Ask a question as soon as the dialog that is open has closed.
 * @param {string} title
 * @param {string} text
 * @param {Record<string, () => unknown>} actions
 */
function confirmNext(title, text, actions) {
  document.querySelector("dialog")?.addEventListener("close", () => ask(title, h("p", text), actions));
}

/** @returns {View} */
export function setup() {
  const panel = h(".stack");
  /** @type {Tool} */
  let tool = "place";
  /** @type {Place | Gateway | null} */
  let moving = null; // the place or gateway that the next tap puts down
  /** @type {L.LatLng[]} */
  let ends = [];
  let lastPath = "";

  const activeTool = () => (ground.plan && !ground.plan.width_m ? "scale" : tool);

  /**
   * @param {Tool} next
   * @param {Place | Gateway | null} thing
   */
  function take(next, thing = null) {
    [tool, moving, ends] = [next === "scale" && !ground.plan ? "place" : next, thing, []];
    ground.layer.clearLayers();
    update();
  }

  /** @param {L.LatLng} point */
  function measure(point) {
    if (ends.length === 2) take("scale");
    ends.push(point);
    const style = { color: colour("bad"), interactive: false };
    L.circleMarker(point, { radius: 5, fillOpacity: 1, ...style }).addTo(ground.layer);
    L.polyline(ends, style).addTo(ground.layer);
    if (ground.plan && ends.length === 2) scalePlan(ground.plan, ends, () => take("place"));
    update();
  }

  /**
   * @param {string} value
   * @param {string[]} unplaced
   */
  function nameInput(value, unplaced) {
    const input = h("input", {
      value,
      required: true,
      maxLength: 200,
      list: "unplaced",
      autocomplete: "off",
    });
    input.onfocus = () => input.select();
    return /** @type {const} */ ([
      input,
      h("datalist", { id: "unplaced" }, options(unplaced.slice(0, MAX_LISTED))),
    ]);
  }

  /** @param {Spot} spot */
  function addPlace(spot) {
    const unplaced = state.site.places.filter((place) => !ground.floorOf(place)).map((place) => place.path);
    const next = /\d$/.test(lastPath)
      ? lastPath.replace(/\d+$/, (n) => String(Number(n) + 1).padStart(n.length, "0"))
      : "";
    const [path, known] = nameInput(next, unplaced);
    const advice = h(
      "small",
      "A room, like Kitchen. For several points in a room, floor/room/point: Upstairs/Kitchen/1.",
    );
    const position = coordinateField(spot);
    ask("New place", [field("Name", path), known, advice, position.content], {
      async Add() {
        await change("POST", "places", { path: path.value, ...(position.edited() ?? spot) });
        lastPath = path.value.trim();
      },
    });
  }

  /** @param {Spot} spot */
  function addGateway(spot) {
    const unplaced = state.site.gateways
      .filter((gateway) => !ground.floorOf(gateway))
      .map((gateway) => gateway.name);
    const [name, known] = nameInput(unplaced[0] ?? "", unplaced);
    const advice = h(
      "small",
      "The site knows a gateway once it has been heard, or added with “chirpfix gateway add NAME”.",
    );
    const position = coordinateField(spot);
    ask("Which gateway is here?", [field("Name", name), known, advice, position.content], {
      Add: () => change("POST", "gateways", { name: name.value, ...(position.edited() ?? spot) }),
    });
  }

  /** @param {Place} place */
  function editPlace(place) {
    const [path] = nameInput(place.path, []);
    const position = coordinateField(place);
    // Only what was changed is sent, so that someone else's newer change to the rest is kept.
    const renamed = () => path.value !== place.path && { path: path.value };
    const remove = () =>
      confirmNext(`Remove ${place.path}?`, "It leaves the map and the list of places to survey.", {
        Remove: () => change("DELETE", `places/${place.number}`),
      });
    ask("Place", [field("Name", path), position.content], {
      Save: () => change("PUT", `places/${place.number}`, { ...renamed(), ...position.edited() }),
      Move: () => take("place", place),
      ...(state.may("admin") && { Remove: remove }),
    });
  }

  /** @param {Gateway} gateway */
  function editGateway(gateway) {
    const position = coordinateField(gateway);
    ask(gateway.name, position.content, {
      Save: () =>
        position.edited() && change("POST", "gateways", { name: gateway.name, ...position.edited() }),
      Move: () => take("gateway", gateway),
      Clear: () =>
        confirmNext(
          `Take ${gateway.name} off the map?`,
          "Its coordinates are forgotten. It goes on receiving.",
          {
            "Take off the map": () => change("POST", "gateways", { name: gateway.name }),
          },
        ),
    });
  }

  ground.ontap = async (point) => {
    if (!ground.floor) return;
    if (activeTool() === "scale") return measure(point);
    const spot = ground.spot(point);
    if (!moving) return (tool === "place" ? addPlace : addGateway)(spot);
    const moved = moving;
    take(tool);
    if ("path" in moved) await change("PUT", `places/${moved.number}`, spot);
    else await change("POST", "gateways", { name: moved.name, ...spot });
  };

  /** @param {string} [kind] */
  const grounds = (kind) => [
    button("Add a floor plan", addPlan, kind),
    button("Use a street map", () => ground.showStreets(true)),
  ];

  function welcome() {
    return h(
      ".card",
      h("h2", "Where is your site?"),
      h(
        "p",
        "Indoors, add a picture of each floor. Outdoors, use a street map, which comes from OpenStreetMap over the internet.",
      ),
      grounds("primary"),
    );
  }

  function tools() {
    if (ground.plan && !ground.plan.width_m) {
      return h(
        ".card",
        h("h2", "Set the scale"),
        h("p", "Tap two points whose distance you know, such as the ends of a long wall."),
      );
    }
    /**
     * @param {Tool} name
     * @param {string} text
     */
    const choice = (name, text) =>
      h("button", { "aria-pressed": String(tool === name), onclick: () => take(name) }, text);
    const third = ground.plan
      ? choice("scale", "Scale")
      : ground.floor === WORLD && button("Go to…", goToCoordinates);
    return h(
      ".card",
      h(".row.even", choice("place", "Places"), choice("gateway", "Gateways"), third),
      h(
        "small",
        "Add a place for each room or spot to tell apart, and tap one to change it. Gateways are optional, but their positions improve the model.",
      ),
      state.site.places.length > 1 &&
        h("a.button", { href: "#survey" }, `Next: survey ${count(state.site.places.length, "place")}`),
    );
  }

  /**
   * @template {Place | Gateway} Thing
   * @param {string} title
   * @param {Thing[]} things
   * @param {(thing: Thing) => void} edit
   */
  function listed(title, things, edit) {
    const here = things.filter((thing) => !ground.floorOf(thing) || ground.point(thing));
    const rows = here.slice(0, MAX_LISTED).map((thing) => {
      const drawn = ground.point(thing);
      const aside = drawn ? formatCoordinates(thing, ground.floor === WORLD) : "not on the map";
      return item({ title: nameOf(thing), aside, onclick: () => edit(thing) });
    });
    return rows.length > 0 && [h("h3", title), h(".list", rows)];
  }

  function update() {
    const { places, gateways } = state.site;
    const { plan } = ground;
    if (tool === "scale" && !ground.plan) tool = "place";
    const measuring = activeTool() === "scale";
    const prompt = measuring ? `Tap the ${ends.length ? "second" : "first"} point` : PROMPTS[tool];
    ground.prompt(ground.floor ? (moving ? `Tap where ${nameOf(moving)} is` : prompt) : "");
    ground.drawSite({
      onplace: (place) =>
        activeTool() === "scale" ? measure(L.latLng(place.y ?? 0, place.x ?? 0)) : editPlace(place),
      ongateway: editGateway,
    });
    fill(panel, [ground.floor, ground.plan, tool, places, gateways], () => {
      if (!ground.floor) return welcome();
      return [
        tools(),
        listed("Places", places, editPlace),
        listed("Gateways", gateways, editGateway),
        h("h3", "Floors"),
        grounds(),
        plan && [
          h(
            ".row.even",
            button("Rename plan", () => renamePlan(plan)),
            button("Replace picture", () => replacePicture(plan)),
          ),
          state.may("admin") && button("Remove this plan", () => removePlan(plan), "danger"),
        ],
      ];
    });
  }

  return { panel, update };
}
