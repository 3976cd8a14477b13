// The Survey view: starting visits, and where to go next.

import { get } from "../api.js";
import { devicesFitting } from "../device_names.js";
import { button, field, fill, h, item, options } from "../dom.js";
import { ground } from "../map/ground.js";
import { change, fetched, registeredDevices, state } from "../state.js";
import { byName, count } from "../words.js";
import { joinPlace } from "./join.js";
import { nextPlace, placeAt, placeNumbered, setNextPlace, wantsVisit } from "./survey_place.js";
import { burstSteps, outcomeOf, visitCard } from "./visit_card.js";

const MAX_LISTED = 100;
/** @type {Record<Need, (place: PlaceProgress) => string>} */
const NEEDS = {
  unvisited: () => "Not visited yet",
  one_visit: () => "Only one visit: come again, with another beacon if you can",
  few_messages: () => "Too few messages",
  confused: (place) =>
    `The model takes it for ${place.confused_with.join(" or ")}: check its visits, make another, or join them`,
  few_gateways: (place) =>
    `Too few gateways: ${place.gateways} hear${place.gateways === 1 ? "s" : ""} it well`,
};
/**
 * @param {PlaceProgress} place
 * @returns {Tone}
 */
const toneOf = ({ needs }) => (!needs.length ? "good" : needs[0] === "unvisited" ? "idle" : "warn");

/**
 * @param {LiveVisit} visit
 * @returns {NamedVisit}
 */
function withNames(visit) {
  const devices = registeredDevices();
  const device =
    devices?.find((each) => each.number === visit.device)?.name ?? (devices ? "A removed device" : "…");
  return {
    ...visit,
    device,
    number: visit.place,
    place: placeNumbered(visit.place)?.path ?? "A removed place",
  };
}

/** @returns {View} */
export function survey() {
  const progress = fetched(() => get("survey/progress"), null);
  const beacon = h("select", { onchange: chooseBeacon });
  const search = h("input", { type: "search", oninput: () => update() });
  const searchField = field("Find a device", search);
  const place = h("select", { onchange: () => pick(placeAt(place.value)) });
  const target = h("input", { type: "number", min: 1, max: state.site.limits.target });
  target.placeholder = `${state.site.default_target}, or fewer for a slow tracker`;
  target.value = localStorage.getItem("target") ?? "";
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
  const form = h(
    "form.card",
    { onsubmit },
    searchField,
    field("Beacon", beacon),
    placeField,
    advice,
    start,
    help,
  );
  const running = visitCard();
  const panel = h(".stack", notes, running.card, form, others, summary, list);
  let [wasRunning, isStarting] = [false, false];
  /** @type {number | undefined} */
  let onMap;

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isStarting) return; // a double tap
    const visit = {
      device: beacon.value,
      place: placeAt(place.value)?.number,
      target: target.valueAsNumber || null,
    };
    isStarting = true;
    try {
      await change("POST", "survey/start", visit);
    } finally {
      isStarting = false;
    }
    setNextPlace(visit.place, visit.device);
    update();
    panel.parentElement?.scrollTo(0, 0);
  }

  /** @param {Place} [chosen] */
  function pick(chosen) {
    if (!chosen) return;
    setNextPlace(chosen.number);
    ground.show([chosen]);
    panel.parentElement?.scrollTo(0, 0);
  }

  function chooseBeacon() {
    localStorage.setItem("beacon", beacon.value);
    update();
  }

  function updateBeacons() {
    const devices = registeredDevices() ?? [];
    const wanted = devices.length === 1 ? devices[0].name : beacon.value || localStorage.getItem("beacon");
    // A phone cannot open a list of all the devices of a large site.
    searchField.hidden = devices.length <= MAX_LISTED;
    const fitting = search.value ? new Set(devicesFitting(search.value).names) : null;
    const found = devices.filter((each) => fitting?.has(each.name) ?? true);
    const offered = new Set([
      ...[...found.filter((each) => each.flashed), ...found.filter((each) => !each.flashed)].slice(
        0,
        MAX_LISTED,
      ),
      ...devices.filter((each) => each.name === wanted),
    ]);
    const names = [...offered]
      .sort((a, b) => Number(b.flashed) - Number(a.flashed) || byName(a.name, b.name))
      .map((each) => each.name);
    fill(beacon, names, () => [h("option", { value: "" }, "Choose…"), options(names)]);
    if (wanted && !beacon.value && names.includes(wanted)) beacon.value = wanted;
  }

  /** @param {Place} [next] */
  function updateForm(next) {
    const [devices, places] = [registeredDevices() ?? [], state.site.places];
    const paths = places.map((each) => each.path);
    fill(place, paths, () => options(paths.toSorted(byName)));
    if (place.value !== next?.path) place.value = next?.path ?? "";
    start.disabled = !beacon.value || !next;
    const { devices: before = [], confused_with: alike = [] } =
      progress.value?.find((each) => each.place === next?.path) ?? {};
    const repeated = before.length === 1 && before[0] === beacon.value && devices.length > 1;
    // A closed select cuts a long path off at its end, which is the part that tells places apart.
    fill(
      advice,
      [next, repeated, alike],
      () =>
        next && [
          h("p.chosen-place", "Put the beacon at ", h("b", next.path)),
          repeated && h("small", "This beacon has been here. Another one would teach the model more."),
          alike.length > 0 && state.may("admin") && button("Join with another place…", () => joinPlace(next)),
        ],
    );
  }

  function update() {
    progress.follow(state.version);
    const visits = state.pulse.visits.map(withNames);
    const active = visits.filter((visit) => !visit.outcome);
    const uplinks = target.valueAsNumber || state.site.default_target;
    fill(steps, uplinks, () => burstSteps(uplinks));
    updateBeacons();
    const mine = visits.find((visit) => visit.device === beacon.value);
    const isRunning = mine?.outcome === null;
    const next = nextPlace(beacon.value, visits, progress.value);
    updateForm(next);
    if (next && next.number !== onMap) ground.show([next]);
    onMap = next?.number;
    if (wasRunning && mine?.outcome) navigator.vibrate?.(300);
    wasRunning = isRunning;
    running.show(isRunning ? mine : undefined);

    const [hasBeacons, hasPlaces] = [registeredDevices()?.length !== 0, state.site.places.length > 0];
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

    const places = progress.value ?? [];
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
