"""What a model says about itself."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Card:
    gateways: dict[str, int]  # names and the numbers that the lookup knows them by, in its order
    places: dict[str, int]
    recipe: str
    seed: int
    messages: int
    data_digest: str
    inputs: list[str]
    held_out: str  # which messages `scores` were measured on, and confidence and radius calibrated on
    scores: dict[str, Any]
    mended: list[str] = field(default_factory=list)  # a sentence on each change that the survey spanned
    # For noticing drift: the main gateways' shares of the survey, loose fits, and who found no room.
    often_heard: dict[str, float] = field(default_factory=dict)
    scatter_db: dict[str, float] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
