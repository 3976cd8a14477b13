"""The arrival times of many messages, in the order of their devices' tracks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.messages import Messages
from chirpfix.model.geolocation.gateway_map import GatewayMap, Integers
from chirpfix.model.tracks import track_order


@dataclass(frozen=True)
class Stamps:
    """Of the messages that have two or more. These are counted here in the order of `rows`."""

    rows: Integers
    earliest: Integers  # for each, the first and the last of its track
    latest: Integers
    owner: Integers  # this and the rest are per stamp
    gateway: Integers
    arrival_ns: NDArray[np.float64]

    @classmethod
    def of(
        cls, messages: Messages, names: Sequence[str], down: Sequence[str] = (), *, by_device: bool = False
    ) -> "Stamps":
        """A gateway's number is its place in `names`. Without `by_device`, each message is its own track."""
        stamped = messages.keeping(~np.isnan(messages.arrivals))
        rows = np.flatnonzero(np.diff(stamped.starts) > 1)
        track = np.arange(len(rows))
        if by_device:
            rows = rows[track_order(messages.table[rows], np.ones(len(rows), bool))[0]]
            track = messages.table["device"][rows].rle_id().to_numpy()
        stamped = stamped[rows]
        numbers = np.where(stamped.gateway_indices(down) < 0, stamped.gateway_indices(names), -1)
        stamped = stamped.keeping(numbers[stamped.gateway] >= 0)
        earliest, latest = np.searchsorted(track, track), np.searchsorted(track, track, "right") - 1
        return cls(rows, earliest, latest, stamped.owner, numbers[stamped.gateway], stamped.arrivals)

    def ranges(self, gateways: GatewayMap) -> Any:
        return gateways.ranges(self.owner, self.gateway, self.arrival_ns, len(self.rows))
