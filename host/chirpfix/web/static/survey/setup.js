// The Set up view: plans, and tapping places and gateways onto them.

import { ask, button, field, fill, h, item, options } from "../dom.js";
import { coordinateField, formatCoordinates } from "../map/coordinates.js";
import { floorOf, WORLD } from "../map/floors.js";
import { colour, ground } from "../map/ground.js";
import { namingAdvice } from "../rooms.js";
import { change, state } from "../state.js";
import { count } from "../words.js";
import { joinPlace } from "./join.js";
import { addPlan, goToCoordinates, removePlan, renamePlan, replacePicture, scalePlan } from "./plans.js";
import { placeNumbered } from "./survey_place.js";

/** @typedef {"place" | "gateway" | "scale"} Tool */

const MAX_LISTED = 200;
const PROMPTS = { place: "Tap where a place is", gateway: "Tap where a gateway is", scale: "" };

/** @param {Place | Gateway} thing */
const nameOf = (thing) => ("number" in thing ? thing.path : thing.name);

/**
 * Open another dialog as soon as the one that is open has closed.
 * @param {() => void} open
 */
const afterDialog = (open) => document.querySelector("dialog")?.addEventListener("close", open);

/**
 * Send a change, and show its spot. One that was typed may be far from what the map shows.
 * @param {Method} method
 * @param {string} path
 * @param {{path?: string, name?: string}} body
 * @param {Spot | null} spot
 */
async function save(method, path, body, spot) {
  await change(method, path, { ...body, ...spot });
  if (spot) ground.show([{ path: body.path, ...spot }]);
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
  let generation = ground.generation;

  const activeTool = () => (ground.plan && !ground.plan.width_m ? "scale" : tool);

  /**
   * @param {Tool} next
   * @param {Place | Gateway | null} thing
   */
  function take(next, thing = null) {
    [tool, moving, ends] = [next, thing, []];
    ground.layer.clearLayers();
    update();
    if (thing) panel.parentElement?.scrollTo(0, 0); // to the button that ends the move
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
    const unplaced = state.site.places.filter((place) => !floorOf(place)).map((place) => place.path);
    const next = /\d$/.test(lastPath)
      ? lastPath.replace(/\d+$/, (n) => String(Number(n) + 1).padStart(n.length, "0"))
      : "";
    const [path, known] = nameInput(next, unplaced);
    const position = coordinateField(spot);
    ask("New place", [field("Name", path), known, namingAdvice(path), position.content], {
      async Add() {
        await save("POST", "places", { path: path.value }, position.edited() ?? spot);
        lastPath = path.value.trim();
      },
    });
  }

  /** @param {Spot} spot */
  function addGateway(spot) {
    const unplaced = state.site.gateways
      .filter((gateway) => !floorOf(gateway))
      .map((gateway) => gateway.name);
    const [name, known] = nameInput(unplaced[0] ?? "", unplaced);
    const advice = h(
      "small",
      "The site knows a gateway once it has been heard, or added with “chirpfix gateway add NAME”.",
    );
    const position = coordinateField(spot);
    ask("Which gateway is here?", [field("Name", name), known, advice, position.content], {
      Add: () => save("POST", "gateways", { name: name.value }, position.edited() ?? spot),
    });
  }

  /** @param {Place} place */
  function editPlace(place) {
    take(tool);
    const [path] = nameInput(place.path, []);
    const position = coordinateField(place);
    // Only what was changed is sent, so that someone else's newer change to the rest is kept.
    async function saved() {
      const [renamed, typed] = [path.value !== place.path, position.edited()];
      if (renamed || typed)
        await save("PUT", `places/${place.number}`, renamed ? { path: path.value } : {}, typed);
      return placeNumbered(place.number) ?? place;
    }
    const remove = () =>
      ask(`Remove ${place.path}?`, h("p", "It leaves the map and the list of places to survey."), {
        Remove: () => change("DELETE", `places/${place.number}`),
      });
    async function join() {
      const edited = await saved();
      afterDialog(() => joinPlace(edited));
    }
    ask("Place", [field("Name", path), namingAdvice(path), position.content], {
      Save: saved,
      Move: async () => take("place", await saved()),
      ...(state.may("admin") && state.site.places.length > 1 && { "Join…": join }),
      ...(state.may("admin") && { Remove: () => afterDialog(remove) }),
    });
  }

  /** @param {Gateway} gateway */
  function editGateway(gateway) {
    take(tool);
    const { name } = gateway;
    const position = coordinateField(gateway);
    const clear = () =>
      ask(`Take ${name} off the map?`, h("p", "Its coordinates are forgotten. It goes on receiving."), {
        "Take off the map": () => change("POST", "gateways", { name }),
      });
    ask(name, position.content, {
      Save: () => position.edited() && save("POST", "gateways", { name }, position.edited()),
      Move: () => take("gateway", gateway),
      Clear: () => afterDialog(clear),
    });
  }

  ground.ontap = async (point) => {
    if (!ground.floor) return;
    if (activeTool() === "scale") return measure(point);
    const spot = ground.spot(point);
    if (!moving) return (tool === "place" ? addPlace : addGateway)(spot);
    const moved = moving;
    take(tool);
    if ("number" in moved) await change("PUT", `places/${moved.number}`, spot);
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
    const here = things.filter((thing) => !floorOf(thing) || ground.point(thing));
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
    if (generation !== ground.generation) {
      // A distance is measured on one plan. A move goes on, since that is how a thing changes its floor.
      [generation, ends, tool] = [ground.generation, [], tool === "scale" ? "place" : tool];
    }
    const measuring = activeTool() === "scale";
    const prompt = measuring ? `Tap the ${ends.length ? "second" : "first"} point` : PROMPTS[tool];
    ground.prompt(ground.floor ? (moving ? `Tap where ${nameOf(moving)} is` : prompt) : "");
    // While the next tap marks a point, it must reach the map even on top of a marker.
    const current = moving ? nameOf(moving) : undefined;
    ground.drawSite(moving || measuring ? { current } : { onplace: editPlace, ongateway: editGateway });
    fill(panel, [ground.floor, ground.plan, tool, moving, places, gateways], () => {
      if (!ground.floor) return welcome();
      return [
        moving
          ? h(
              ".card",
              h("h2", `Moving ${current}`),
              button("Leave it where it is", () => take(tool)),
            )
          : tools(),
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
