// Adding, scaling, renaming and removing floor plans.

import { ask, field, h } from "../dom.js";
import { parseDegrees } from "../map/coordinates.js";
import { nameForPlan } from "../map/floors.js";
import { ground, UNSCALED_WIDTH_M } from "../map/ground.js";
import { change, state } from "../state.js";

/**
 * A file field, and a function that gives the chosen picture.
 * @returns {[HTMLElement, () => File]}
 */
function pictureField() {
  const input = h("input", {
    type: "file",
    accept: "image/png,image/jpeg,image/webp,image/gif",
    required: true,
  });
  function picture() {
    const limit = state.site.limits.image_bytes;
    const [file] = input.files ?? [];
    if (file.size > limit) throw new Error(`The picture is too large: the limit is ${limit / 2 ** 20} MB.`);
    return file;
  }
  return [field("Picture", input), picture];
}

export function addPlan() {
  const [file, picture] = pictureField();
  const suggested = nameForPlan(ground.floor) ?? (state.site.plans.length ? "" : "Ground floor");
  const name = h("input", { required: true, value: suggested });
  const advice = h("small", "A drawing, or a photo of the fire escape plan taken straight on.");
  ask("Add a floor plan", [file, advice, field("Name of the floor", name)], {
    async Upload() {
      ground.choose((await change("POST", "plans", picture(), { name: name.value })).number);
    },
  });
}

/** @param {Plan} plan */
export function renamePlan(plan) {
  const name = h("input", { required: true, value: plan.name });
  ask("Rename the plan", field("Name of the floor", name), {
    Rename: () => change("PUT", `plans/${plan.number}`, { name: name.value }),
  });
}

/** @param {Plan} plan */
export function replacePicture(plan) {
  const [file, picture] = pictureField();
  const advice = h(
    "small",
    "Crop it like the old one. The plan keeps its width and its bottom left corner, and places stay where they are.",
  );
  ask(`Replace the picture of ${plan.name}`, [file, advice], {
    Upload: () => change("PUT", `plans/${plan.number}/image`, picture()),
  });
}

/**
 * Ask how far apart two points of the plan really are.
 * @param {Plan} plan
 * @param {L.LatLng[]} ends
 * @param {() => void} then
 */
export function scalePlan(plan, [a, b], then) {
  const share = Math.hypot(a.lat - b.lat, a.lng - b.lng) / (plan.width_m ?? UNSCALED_WIDTH_M);
  const distance = h("input", { inputMode: "decimal", required: true, autocomplete: "off" });
  ask("How far apart are they?", field("Distance in metres", distance), {
    async "Set scale"() {
      if (!/^\s*\d+(\.\d+|,\d\d?)?\s*m?\s*$/.test(distance.value))
        throw new Error("Give the metres like 12.5");
      if (share < 0.02)
        throw new Error("The two points are too close together. Cancel, and tap two that are far apart.");
      await change("PUT", `plans/${plan.number}`, {
        width_m: parseFloat(distance.value.replace(",", ".")) / share,
      });
      then();
    },
  });
}

/** @param {Plan} plan */
export function removePlan(plan) {
  ask(
    `Remove the plan of ${plan.name}?`,
    h("p", "Only the picture is deleted. Its places, gateways and messages stay on this floor."),
    {
      Remove: () => change("DELETE", `plans/${plan.number}`),
    },
  );
}

export function goToCoordinates() {
  const text = h("input", { required: true, placeholder: "51.2194, 4.4025" });
  ask("Go to", field("Latitude, longitude", text), {
    Go() {
      const { latitude, longitude } = parseDegrees(text.value);
      ground.map.setView([latitude, longitude], 17);
    },
  });
}
