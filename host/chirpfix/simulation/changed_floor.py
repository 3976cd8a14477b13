"""The simulated floor after something happened to its gateways."""

from typing import Any

import numpy as np

from chirpfix.core.messages import Messages
from chirpfix.simulation.floor import Floor

_MOVED = " (moved)"


class ChangedFloor(Floor):
    """`gains` are dB more at a gateway's antenna. `moves` are new positions, or None for taken away."""

    def __init__(
        self,
        seed: int = 0,
        gains: dict[str, float] | None = None,
        moves: dict[str, tuple[float, float] | None] | None = None,
    ) -> None:
        super().__init__(seed)
        self.gains = gains or {}
        for name, position in (moves or {}).items():
            self.gateways.pop(name, None)
            if position:
                self.gateways[name + _MOVED] = position  # shadowing and fading are drawn by name

    def mean_signal(self, x: float, y: float, gateway: str, *conditions: Any) -> float:
        return super().mean_signal(x, y, gateway, *conditions) + self.gains.get(gateway, 0)

    def hear(self, x: float, y: float, **packet: Any) -> list[tuple[str, float, float]]:
        return [(name.removesuffix(_MOVED), rssi, snr) for name, rssi, snr in super().hear(x, y, **packet)]

    def resurvey(self, places: int, day: int, messages_per_visit: int = 30) -> Messages:
        """One visit to each of a few points across the floor."""
        points = [(place, *xy) for place, xy in self.points.items()]
        chosen = np.linspace(0, len(points) - 1, places).round().astype(int)
        return self.record([points[i] for i in chosen], messages_per_visit, day, f"surveyor-{day}")
