// Moving markers apart on the screen, so that devices in one room do not hide each other.

/** @typedef {{x: number, y: number}} Pixel */
/** @typedef {Pixel & {left: number, right: number}} Label */

const DOT_PX = 13;
const LINE_PX = 22;
const MAX_RINGS = 12;

/**
 * For labelled markers: each moves up or down to the nearest line that is free.
 * @param {Label[]} markers
 */
export function stack(markers) {
  /** @type {Label[]} */
  const placed = [];
  /**
   * @param {Label} a
   * @param {Label} b
   */
  const collides = (a, b) => Math.abs(a.y - b.y) < LINE_PX - 1 && a.left < b.right && b.left < a.right;
  for (const marker of markers) {
    let moved = marker;
    for (let step = 1; placed.some((other) => collides(moved, other)); step++) {
      moved = { ...marker, y: marker.y + Math.ceil(step / 2) * LINE_PX * (step % 2 ? 1 : -1) };
    }
    placed.push(moved);
  }
  return placed;
}

// The cells of a grid around one cell, the nearest first.
const AROUND = Array.from({ length: (2 * MAX_RINGS + 1) ** 2 }, (_, i) => [
  (i % (2 * MAX_RINGS + 1)) - MAX_RINGS,
  Math.floor(i / (2 * MAX_RINGS + 1)) - MAX_RINGS,
]).sort((a, b) => Math.hypot(...a) - Math.hypot(...b));

/**
 * For plain dots: each takes the nearest free cell of a grid.
 * @param {Pixel[]} dots
 */
export function scatter(dots) {
  const taken = new Set();
  return dots.map((dot) => {
    const [column, row] = [Math.round(dot.x / DOT_PX), Math.round(dot.y / DOT_PX)];
    const [across, down] = AROUND.find(([i, j]) => !taken.has(`${column + i} ${row + j}`)) ?? [0, 0];
    taken.add(`${column + across} ${row + down}`);
    return { x: (column + across) * DOT_PX, y: (row + down) * DOT_PX };
  });
}
