// The Survey view: starting visits, and where to go next.

import { get } from "./api.js";
import { field, fill, h, item, options } from "./dom.js";
import { ground } from "./ground.js";
import { change, fetched, state } from "./state.js";
import { burstSteps, outcomeOf, visitCard } from "./visit_card.js";
import { byName, count } from "./words.js";

const MAX_LISTED = 100;
/** @type {Record<Need, (place: PlaceProgress) => string>} */
const NEEDS = {
  unvisited: () => "Not visited yet",
  one_visit: () => "Only one visit: come again with another beacon",
  few_messages: () => "Too few messages",
  confused: (place) =>
    `The model takes it for ${place.confused_with.join(" or ")}: check its visits, or make another`,
  few_gateways: (place) =>
    `Too few gateways: ${place.gateways} hear${place.gateways === 1 ? "s" : ""} it well`,
};
/**
 * @param {PlaceProgress} place
 * @returns {Tone}
 */
const toneOf = ({ needs }) => (!needs.length ? "good" : needs[0] === "unvisited" ? "idle" : "warn");
/** @param {PlaceProgress} place */
const wantsVisit = ({ needs }) => needs.some((need) => need !== "few_gateways");
/** @param {string} [path] */
const placeAt = (path) => state.site.places.find((place) => place.path === path);
/** @param {number} [number] */
const pathOf = (number) => state.site.places.find((place) => place.number === number)?.path;

/**
 * @param {LiveVisit} visit
 * @returns {NamedVisit}
 */
function withNames(visit) {
  const device = state.site.devices.find((each) => each.number === visit.device)?.name ?? "A removed device";
  return { ...visit, device, number: visit.place, place: pathOf(visit.place) ?? "A removed place" };
}

/** @returns {View} */
export function survey() {
  const progress = fetched(() => get("survey/progress"), []);
  const beacon = h("select", { onchange: chooseBeacon });
  const place = h("select", { onchange: () => pick(placeAt(place.value)) });
  const target = h("input", { type: "number", min: 1, max: state.site.limits.target, required: true });
  target.value = localStorage.getItem("target") || String(state.site.default_target);
  target.oninput = () => target.validity.valid && localStorage.setItem("target", target.value);
  const [notes, advice, steps, others, summary, list] = [
    h(".stack"),
    h(".stack"),
    h(".stack"),
    h(".stack"),
    h(".stack"),
    h(".list"),
  ];
  const start = h("button.primary", "Start visit");
  const help = h(
    "details",
    h("summary", "Length, and the beacon's button"),
    h(".stack", field("Uplinks in a visit", target), steps),
  );
  const placeField = field("Place", place);
  const form = h("form.card", { onsubmit }, field("Beacon", beacon), placeField, advice, start, help);
  const running = visitCard();
  const panel = h(".stack", notes, running.card, form, others, summary, list);
  // The numbers of the place that the user has picked, and of the one that the page suggests.
  /** @type {number | undefined} */
  let picked;
  /** @type {number | undefined} */
  let offered;
  let wasRunning = false;
  let lastEnded = "";

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    await change("POST", "survey/start", {
      device: beacon.value,
      place: placeAt(place.value)?.number,
      target: Number(target.value),
    });
    picked = undefined;
    update();
    panel.parentElement?.scrollTo(0, 0);
  }

  /** @param {Place} [chosen] */
  function pick(chosen) {
    if (!chosen) return;
    picked = chosen.number;
    ground.choose(ground.floorOf(chosen));
    update();
    panel.parentElement?.scrollTo(0, 0);
  }

  function chooseBeacon() {
    localStorage.setItem("beacon", beacon.value);
    offered = undefined;
    update();
  }

  function updateBeacons() {
    const { devices } = state.site;
    const flashedFirst = () =>
      devices.toSorted((a, b) => Number(b.flashed) - Number(a.flashed) || byName(a.name, b.name));
    fill(beacon, devices, () => [
      h("option", { value: "" }, "Choose…"),
      options(flashedFirst().map((each) => each.name)),
    ]);
    const wanted = devices.length === 1 ? devices[0].name : localStorage.getItem("beacon");
    if (wanted && !beacon.value && devices.some((each) => each.name === wanted)) beacon.value = wanted;
  }

  /**
   * @param {Set<string>} taken
   * @param {boolean} isRunning
   */
  function updateForm(taken, isRunning) {
    const { devices, places } = state.site;
    const paths = new Set(places.map((each) => each.path));
    fill(place, [...paths], () => options([...paths].sort(byName)));
    // A suggestion does not change once it is shown, because the user may be on the way there.
    if (isRunning || !pathOf(offered)) {
      const open = progress.value.filter(
        (each) => wantsVisit(each) && paths.has(each.place) && !taken.has(each.place),
      );
      const next = open.find((each) => !each.devices.includes(beacon.value)) ?? open[0];
      offered = placeAt(next?.place)?.number;
    }
    const wanted = pathOf(picked) ?? pathOf(offered);
    if (wanted && place.value !== wanted) place.value = wanted;
    start.disabled = !beacon.value || !place.value;
    const { devices: before = [] } = progress.value.find((each) => each.place === place.value) ?? {};
    const repeated = before.length === 1 && before[0] === beacon.value && devices.length > 1;
    // A closed select cuts a long path off at its end, which is the part that tells places apart.
    fill(advice, [place.value, repeated], () => [
      place.value && h("p.chosen-place", "Put the beacon at ", h("b", place.value)),
      repeated && h("small", "This beacon has been here. Another one would teach the model more."),
    ]);
  }

  /**
   * After a visit that did not complete, the user is probably still at its place and will try again.
   * @param {NamedVisit} [visit]
   */
  function keepPlaceOfFailed(visit) {
    const ended = visit?.outcome ? `${visit.device} ${visit.number} ${visit.outcome}` : "";
    if (visit && ended && ended !== lastEnded && visit.outcome !== "complete") picked = visit.number;
    lastEnded = ended;
  }

  function update() {
    progress.follow(state.version);
    const visits = state.pulse.visits.map(withNames);
    const active = visits.filter((visit) => !visit.outcome);
    fill(steps, target.value, () => burstSteps(target.valueAsNumber));
    updateBeacons();
    const mine = visits.find((visit) => visit.device === beacon.value);
    keepPlaceOfFailed(mine);
    const isRunning = mine?.outcome === null;
    updateForm(new Set(active.map((visit) => visit.place)), isRunning);
    if (wasRunning && mine?.outcome) navigator.vibrate?.(300);
    wasRunning = isRunning;
    running.show(isRunning ? mine : undefined);

    const [hasBeacons, hasPlaces] = [state.site.devices.length > 0, state.site.places.length > 0];
    fill(notes, [hasBeacons, hasPlaces, mine?.outcome && mine], () => [
      !hasBeacons &&
        h("p.note", "The site has no beacon yet. Plug one into the server and run “chirpfix flash”."),
      !hasPlaces && h("p.note", "The site has no places yet. ", h("a", { href: "#setup" }, "Add some")),
      mine?.outcome && h(mine.outcome === "complete" ? "p.card" : "p.note", outcomeOf(mine)),
    ]);
    start.hidden = placeField.hidden = help.hidden = advice.hidden = isRunning;

    const elsewhere = active
      .filter((visit) => visit !== mine)
      .map((visit) => ({
        title: visit.place,
        detail: visit.device,
        aside: `${visit.messages}/${visit.target}`,
      }));
    fill(
      others,
      elsewhere,
      () => elsewhere.length > 0 && [h("h3", "Also being surveyed"), h(".list", elsewhere.map(item))],
    );

    const places = progress.value;
    const left = places.filter(wantsVisit).length;
    fill(
      summary,
      [left, places.length],
      () =>
        places.length > 0 && [
          h(
            "h3",
            `${left ? "Where to go next · " : ""}${places.length - left} of ${count(places.length, "place")} done`,
          ),
          !left && state.may("admin") && h("a.button", { href: "#train" }, "Next: train a model"),
        ],
    );
    fill(list, places.slice(0, MAX_LISTED), () =>
      places.slice(0, MAX_LISTED).map((each) =>
        item({
          tone: toneOf(each),
          title: each.place,
          detail: each.needs.map((need) => NEEDS[need](each)).join(". ") || "Done",
          aside: each.messages > 0 && [count(each.visits, "visit"), h("br"), count(each.messages, "message")],
          onclick: () => pick(placeAt(each.place)),
        }),
      ),
    );
    const tones = Object.fromEntries(places.map((each) => [each.place, toneOf(each)]));
    ground.drawSite({ tones, current: isRunning ? mine.place : place.value, onplace: pick });
  }

  return { panel, update };
}
