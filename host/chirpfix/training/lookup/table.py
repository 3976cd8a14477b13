"""Writing a lookup table, in the layout that chirpfix_core reads."""

import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane
from chirpfix.training.calibration import Calibration
from chirpfix.training.lookup.cells import OUTSIDE, Cells
from chirpfix.training.lookup.inputs import Inputs
from chirpfix.training.lookup.profiles import Profiles
from chirpfix.training.lookup.quantisation import IntegerNetwork
from chirpfix_core import kernel, layout

# Cells below 2% of the likeliest one's chance hardly move a position, but they do make up a place's doubt.
_POSITION_SHORTLIST = 4 * kernel.PER_NAT


@dataclass(frozen=True)
class Table:
    plane: Plane
    gateway_numbers: list[int]
    place_numbers: list[int]
    inputs: Inputs
    cells: Cells
    profiles: Profiles
    network: IntegerNetwork
    calibration: Calibration = field(default_factory=Calibration)
    listen: bool = False

    def __bytes__(self) -> bytes:
        layers, plane = self.network.layers, self.plane
        placed = self.cells.place[self.cells.place >= 0]
        settings = sizes(self.inputs, len(layers), len(self.cells), len(placed), len(self.profiles.rows))
        settings[kernel.CONTEXT_GAIN] = self.network.context_gain
        settings[kernel.FLOOR_LEVEL] = self.profiles.floor_level
        settings[kernel.MISFIT_LIMIT] = self.calibration.misfit_limit
        settings[kernel.SURVEYED_CELLS] = int((self.cells.place != OUTSIDE).sum())
        walking, resting = self.calibration.walking_radius, self.calibration.resting_radius
        settings[kernel.TRACK_RADII] = round(64 * walking) << 8 | round(64 * resting)
        settings[kernel.SHORTLIST] = kernel.COSTS if len(placed) else _POSITION_SHORTLIST

        unit = 1e6 if plane.geographic else 1e3
        frame = np.array(
            [*plane.corner * unit, *plane.side_m / plane.metres_per_unit * unit, plane.side_m * 1e3]
        )
        flags = layout.GEOGRAPHIC * plane.geographic | layout.LISTEN * self.listen
        content = struct.pack(
            layout.FRAME, layout.MAGIC, layout.VERSION, flags, *frame.round().astype(np.int64)
        )
        content += np.array(settings, "<u2").tobytes()
        contents = self._sections(placed)
        for word, item_bytes, _ in layout.sections(settings, [layer.weights.shape[1] for layer in layers]):
            content += np.asarray(contents[word]).round().astype(f"<u{item_bytes}").tobytes()
        content += bytes(len(content) % 2)
        content += struct.pack("<I", zlib.crc32(content))
        try:
            layout.make_work(content)
        except ValueError as error:
            raise ChirpfixError(
                f"This recipe gives a network that the kernel cannot run: {error}."
            ) from error
        return content

    def _sections(self, placed: NDArray[np.int64]) -> dict[int, Any]:
        inputs, layers = self.inputs, self.network.layers
        first_rows = np.cumsum([0, *inputs.term_rows[:-1]])
        terms = zip(inputs.terms, self.network.term_gains, first_rows, strict=True)
        steps = (self.cells.points * kernel.GRID / self.plane.side_m).clip(0, kernel.GRID)
        steps = np.nan_to_num(steps, nan=kernel.NOWHERE)
        return {
            kernel.LAYERS_AT: [(layer.weights.shape[1], layer.shift, layer.bias_input) for layer in layers],
            kernel.NUMBERS_AT: self.gateway_numbers,
            kernel.TERMS_AT: [
                (t.measure, t.falling, t.knot, gain, row, t.by_channel) for t, gain, row in terms
            ],
            kernel.CONTEXTS_AT: inputs.contexts,
            kernel.GAINS_AT: np.concatenate([layer.gains for layer in layers[:-1]]),
            kernel.CELL_X_AT: steps[:, 0],
            kernel.CELL_Y_AT: steps[:, 1],
            kernel.CELL_PLACE_AT: np.array(self.place_numbers)[placed],
            kernel.ODDS_AT: kernel.ONE * np.exp(-np.arange(kernel.COSTS) / kernel.PER_NAT),
            kernel.RADIUS_AT: self.calibration.radius_steps(self.plane.side_m),
            kernel.CONFIDENCE_AT: self.calibration.confidence,
            kernel.SNR_LOSS_AT: inputs.snr_loss,
            kernel.CELL_PROFILE_AT: self.profiles.of_cell,
            kernel.CELL_RARITY_AT: np.zeros(len(self.cells)),
            kernel.PROFILES_AT: self.profiles.rows,
            kernel.WEIGHTS_AT: np.concatenate([layer.weights.ravel() for layer in layers]),
        }


def sizes(inputs: Inputs, layers: int, cells: int, placed_cells: int, profiles: int) -> list[int]:
    """The settings on which a table's size depends, with 0 for the others."""
    given = {
        kernel.GATEWAYS: inputs.gateways,
        kernel.MAX_HEARD: inputs.max_heard,
        kernel.TERMS: len(inputs.terms),
        kernel.ROWS_PER_GATEWAY: sum(inputs.term_rows),
        kernel.CHANNELS: len(inputs.channels),
        kernel.CONTEXTS: len(inputs.contexts),
        kernel.LAYERS: layers,
        kernel.CELLS: cells,
        kernel.PLACED_CELLS: placed_cells,
        kernel.PROFILES: profiles,
    }
    return [given.get(word, 0) for word in range(kernel.SETTINGS)]
