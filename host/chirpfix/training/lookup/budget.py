"""Sharing a lookup's bytes between gateways, hidden units, cells and profiles."""

from dataclasses import dataclass

import numpy as np

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.training.lookup.inputs import Inputs
from chirpfix.training.lookup.table import sizes
from chirpfix.training.recipe import Recipe
from chirpfix_core import kernel, layout

MAX_KB = 16 * 1024
_UNITS_STEP = 8  # layers are as wide as a multiple of this, for the host's vector loops
_ENOUGH_UNITS = 16  # rarely heard gateways give way before the layer gets narrower
_UNITS_BEFORE_OPTIONAL = 80  # optional terms must leave room for a layer this wide
_FIRST_LAYER_SHARE = 0.6  # of the budget at most, which leaves room for cells
_PROFILES_SHARE = 0.04  # of the budget; they serve only "unknown"
_MIN_GROUND_CELLS = 32  # fewer would make positions too coarse to use
_MIN_HEARD = 0.98  # the share of the messages that must keep a gateway


@dataclass(frozen=True)
class Shape:
    inputs: Inputs
    hidden: list[int]
    cells: int
    profiles: int


def affordable_gateways(messages: Messages, recipe: Recipe, max_bytes: int) -> list[str]:
    """The gateways that heard anything, less the rarest where there are too many for the budget."""
    counts = np.bincount(messages.gateway, minlength=len(messages.gateways))
    by_use = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    rank = np.empty(len(counts), int)
    rank[by_use] = np.arange(len(by_use))
    needed = np.quantile(np.minimum.reduceat(rank[messages.gateway], messages.starts[:-1]), _MIN_HEARD) + 1
    rows = max(sum(not term.optional for term in recipe.terms), 1)
    room = _FIRST_LAYER_SHARE * max_bytes // (rows * _ENOUGH_UNITS) if recipe.shrink_to_fit else len(by_use)
    return [messages.gateways[i] for i in sorted(by_use[: int(min(max(room, needed), kernel.LAST_ROW))])]


def choose_shape(
    inputs: Inputs, useful_cells: tuple[int, int], placed: bool, recipe: Recipe, max_bytes: int
) -> Shape:
    """The widest network that leaves room for its share of cells; then as many cells as fit."""
    places, max_cells = useful_cells
    if places > layout.MAX_CELLS:
        raise ChirpfixError(f"The survey has {places} places, and the limit is {layout.MAX_CELLS}.")
    max_cells = min(max_cells, layout.MAX_CELLS)
    min_cells = max(places, min(max_cells, _MIN_GROUND_CELLS))
    inputs = inputs.within(_FIRST_LAYER_SHARE * max_bytes / _UNITS_BEFORE_OPTIONAL)
    max_profiles = int(np.clip(_PROFILES_SHARE * max_bytes // (inputs.gateways + 2), 1, 255))

    def size(hidden: list[int], cells: int) -> int:
        settings = sizes(inputs, len(hidden) + 1, cells, cells * placed, min(cells, max_profiles))
        return layout.table_bytes(settings, [*hidden, cells])

    def fits(hidden: list[int], cells: int) -> bool:
        room = min(max_bytes, layout.beacon_room(cells)) if for_beacons else max_bytes
        return size(hidden, cells) <= room

    choices = [recipe.hidden]
    if recipe.shrink_to_fit:
        widest = max(recipe.hidden)
        narrower = range((widest - 1) // _UNITS_STEP * _UNITS_STEP, 0, -_UNITS_STEP)
        choices += [[min(width, cap) for width in recipe.hidden] for cap in narrower]
    # A survey of more places than any beacon can hold still gets a lookup for the server.
    beacons_can_hold = size(choices[-1], min_cells) <= layout.beacon_room(min_cells)
    for_beacons = max_bytes <= layout.BEACON_BYTES and beacons_can_hold
    for hidden in choices:
        wanted = max(min_cells, min(max_cells, recipe.cells_per_unit * hidden[-1]))
        if fits(hidden, min_cells if hidden is choices[-1] else wanted):
            # The host's vector loops are quickest on whole multiples of 16.
            roomy = range(16, min(max_cells, 2 * wanted) + 1, 16)
            counts = {min_cells, wanted, min(max_cells, 2 * wanted), *roomy}
            cells = max(count for count in counts if fits(hidden, count))
            return Shape(inputs, hidden, cells, min(cells, max_profiles))
    # Profiles take a share of whatever the budget is.
    needed_kb = size(choices[-1], min_cells) / (1 - _PROFILES_SHARE) // 1024 + 1
    raise ChirpfixError(
        f"A budget of {max_bytes / 1024:g} kB is too small for {inputs.gateways} gateways and "
        f"{min_cells} cells with the recipe {recipe.name!r}. Give --max-kb {needed_kb:.0f} or more."
    )
