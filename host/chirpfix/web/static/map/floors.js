// The site's floors, and which of them a thing is on. A floor's id is a plan's number, WORLD, or begins with GRID.

import { state } from "../state.js";
import { isUnder, searchable } from "../words.js";

export const WORLD = "world";
/** For metres without a plan. Where such floors lie on top of each other, their paths follow it. */
export const GRID = "grid";

/** @type {WeakMap<Site, Map<string, string | undefined>>} */
const floorsByPath = new WeakMap();

/** @param {string} name */
function floorNamed(name) {
  const names = [name, ...name.split("/").slice(-1)].map(searchable);
  const plan = state.site.plans.find((each) => names.includes(searchable(each.name)));
  return plan ? String(plan.number) : `${GRID}/${name}`;
}

/**
 * An imported place has no plan, but its path may name its floor. A plan of that name takes the floor over.
 * @param {string} path
 */
function floorByPath(path) {
  const known = floorsByPath.get(state.site) ?? new Map();
  floorsByPath.set(state.site, known);
  if (!known.has(path)) {
    const name = state.site.floors_without_plan.findLast((floor) => isUnder(path, floor));
    known.set(path, name && floorNamed(name));
  }
  return /** @type {string | undefined} */ (known.get(path));
}

/** @param {Spot} thing */
export function floorOf({ x, latitude, plan, path, place }) {
  if (x == null) return latitude == null ? null : WORLD;
  if (plan != null) return String(plan || GRID);
  return floorByPath(path ?? place ?? "") ?? String(state.site.plans[0]?.number ?? GRID);
}

/**
 * What has metres but no known floor, as an imported gateway, is shown on every floor without a plan.
 * @param {Spot} thing
 * @param {string} floor
 */
export function isOnFloor(thing, floor) {
  const own = floorOf(thing);
  return own === floor || (own === GRID && floor.startsWith(GRID));
}

/**
 * The names of the floors to choose from, by id.
 * @param {Spot[]} things
 * @param {string | null} chosen
 */
export function floorNames(things, chosen) {
  const { plans, removed_plans: removed, floors_without_plan: unplanned } = state.site;
  const names = new Map(plans.map((plan) => [String(plan.number), plan.name]));
  const used = new Set(things.map(floorOf));
  for (const [number, name] of Object.entries(removed)) {
    if (used.has(number)) names.set(number, `${name} (no plan)`);
  }
  const grids = unplanned.filter((name) => !names.has(floorNamed(name)));
  for (const name of grids) names.set(floorNamed(name), `${name} (no plan)`);
  if (used.has(GRID) && !grids.length) names.set(GRID, "No plan");
  if (used.has(WORLD) || chosen === WORLD) names.set(WORLD, "Outdoors");
  return names;
}

/**
 * The name that a new plan needs in order to become this floor's, if the floor has none.
 * @param {string | null} floor
 * @returns {string | undefined}
 */
export const nameForPlan = (floor) =>
  floor?.startsWith(`${GRID}/`) ? floor.slice(GRID.length + 1) : state.site.removed_plans[floor ?? ""];
