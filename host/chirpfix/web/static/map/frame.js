// Which part of its floor a map shows.

/**
 * How to bring something into view. "gently" leaves a map alone that the user has moved, "surely" moves it if it
 * must, and "closely" fills the map with the thing.
 * @typedef {"gently" | "surely" | "closely"} Framing
 */

const WHOLE_WORLD = L.latLngBounds([-55, -130], [65, 150]);
const PADDING = L.point(12, 12);

/**
 * Until the user moves the map, it keeps fitting its home, which is the whole floor, and what is in focus.
 * @param {L.Map} map
 * @param {number} maxZoom
 */
export function framing(map, maxZoom) {
  /** @type {L.LatLngBounds | null} */
  let home = null;
  /** @type {{bounds: L.LatLngBounds, how: Framing} | null} */
  let focus = null;
  let fitted = "";
  const view = () => `${map.getPixelBounds().min} ${map.getZoom()}`;
  const isUntouched = () => !fitted || fitted === view();

  function wanted() {
    if (!focus) return home ?? WHOLE_WORLD;
    if (!home || focus.how === "closely") return focus.bounds;
    return L.latLngBounds([]).extend(home).extend(focus.bounds);
  }

  function fit() {
    if (!map.getContainer().clientHeight) return;
    const untouched = isUntouched();
    map.invalidateSize();
    if (!untouched) return;
    map.fitBounds(wanted(), { padding: PADDING, maxZoom, animate: false });
    fitted = view();
  }

  /**
   * @param {L.LatLngBounds | null} bounds
   * @param {Framing} how
   */
  function focusOn(bounds, how) {
    focus = bounds && { bounds, how };
    if (focus?.how === "closely") fitted = "";
    if (isUntouched()) fit();
    else if (bounds && how === "surely" && !map.getBounds().pad(-0.05).contains(bounds)) {
      map.fitBounds(bounds, { padding: PADDING, maxZoom: map.getZoom(), animate: false });
    }
  }

  /** @param {L.LatLngBounds | null} bounds */
  function setHome(bounds) {
    home = bounds;
    if (bounds || !fitted) fit();
  }

  map.setView([0, 0], 1);
  return { fit, focusOn, setHome, hasHome: () => Boolean(home) };
}
