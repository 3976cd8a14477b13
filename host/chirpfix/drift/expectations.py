"""What a model expects one gateway to hear, going by the others."""

from collections.abc import Sequence

import numpy as np

from chirpfix.core.messages import Messages
from chirpfix.drift.levels import Array, beacon_offset
from chirpfix.model.model import Model
from chirpfix.model.scans import readings_for
from chirpfix_core import kernel
from chirpfix_core.fingerprint import NO_SNR

_BATCH = 2000
_CLEAR_OF_NOISE_DBM = -105  # above this, the level is the RSSI whatever the SNR


class Expectations:
    """A lookup's profiles as (surveyed cells, gateways). Levels are the kernel's, and NaN for none."""

    def __init__(self, model: Model) -> None:
        self.model, self.names = model, list(model.card.gateways)
        table_u8, plan = np.frombuffer(model.table, np.uint8), model.lookup.work
        self.profile = table_u8[plan[kernel.CELL_PROFILE_AT] :][: plan[kernel.SURVEYED_CELLS]]
        width = len(self.names) + 2
        rows = table_u8[plan[kernel.PROFILES_AT] :][: plan[kernel.PROFILES] * width].reshape(-1, width)
        levels = rows[self.profile, :-2]
        self.usual = np.where(levels > 1, levels & 254, np.nan).astype(np.float32)
        self.reliable = (levels & 1).astype(bool)
        self.misfit_db = rows[self.profile, -1] / 4
        self._snr_loss = table_u8[plan[kernel.SNR_LOSS_AT] :][:64]

    def observed(self, messages: Messages) -> tuple[Array, Array, Array]:
        """The level, whether it heard, and whether it was known to be down, as (messages, gateways)."""
        readings = readings_for(self.model.card.gateways, messages)
        rssi, snr = readings.whole_db()
        listed, heard = np.zeros((2, len(messages), len(self.names)), bool)
        at = readings.owner, readings.row
        listed[at], heard[at] = True, ~np.isnan(readings.rssi)
        comparable = heard[at] & ((snr != NO_SNR) | (rssi > _CLEAR_OF_NOISE_DBM) | ~self._snr_loss.any())
        levels = np.full(heard.shape, np.nan, np.float32)
        levels[at] = np.where(comparable, rssi - kernel.DOWN_RSSI - self._snr_loss[snr - NO_SNR], np.nan)
        return levels, heard, listed & ~heard

    def cells(self, messages: Messages, without: Sequence[int] = ()) -> Array:
        """The likeliest cell of each message, as if the gateways of the rows `without` were down."""
        from chirpfix.model import compiled

        down, found = [self.names[row] for row in without], [np.zeros(0, int)]
        for start in range(0, len(messages), _BATCH):
            some = messages[start : start + _BATCH]
            words = readings_for(self.model.card.gateways, some, down).words()
            costs = compiled.costs(self.model.table, self.model.work(), words, len(some))
            found.append(costs[:, : len(self.profile)].argmin(axis=1))
        return np.concatenate(found)

    def surplus(self, levels: Array, cells: Array, row: int, without: Sequence[int]) -> Array:
        """How many dB more than usual at `cells` one gateway heard, beyond what the beacon explains."""
        residuals = levels - self.usual[cells]
        own = residuals[:, row].copy()
        residuals[:, [row, *without]] = np.nan
        net = own - beacon_offset(residuals)
        # A gateway at the edge of its range hears only the luckiest packets, so it hardly follows the beacon.
        return np.where(self.reliable[cells, row], net, np.median([own, net, 0 * net], axis=0))
