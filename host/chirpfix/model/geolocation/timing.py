"""What is known of the gateways' fine timestamps: their delays, their noise, and whose cannot be used."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

METRES_PER_NS = 0.299_702  # in air
# Gateways that seem further apart have not heard one message where they are said to be.
MAX_APART_M = 150_000.0
MIN_SPREAD_M = 300.0  # gateways on one roof still hear things further away
MAX_LINKS = 12  # the nearest gateways, which have the fewest reflections; further ones add little but time
WINDOW = 64  # messages of a resting device that are averaged

DELAY, LINK_NOISE = 3, 4  # the columns of a table of gateways, after each one's point in space

Fault = Literal["far", "clock", "position"]


@dataclass(frozen=True)
class Timing:
    """All in metres of light. Noise is a standard deviation, and the defaults are those of a town."""

    message_noise_m: float = 100.0
    link_noise_m: float = 150.0  # of a gateway whose delay is not known
    # Three of four devices are this near the middle of the gateways that hear them, in units of their spread.
    reach: float = 1.0
    gateways: Mapping[Any, Sequence[float]] = field(default_factory=dict)  # delay and link noise
    faults: Mapping[Any, Fault] = field(default_factory=dict)

    def by(self, keys: Mapping[Any, Hashable]) -> "Timing":
        """With the gateways under other keys. Those that `keys` lacks are left out."""
        return replace(
            self,
            gateways={keys[key]: known for key, known in self.gateways.items() if key in keys},
            faults={keys[key]: fault for key, fault in self.faults.items() if key in keys},
        )
