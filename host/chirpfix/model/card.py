"""What a model says about itself."""

from dataclasses import dataclass, field
from typing import Any

from chirpfix.model.geolocation.timing import Timing


@dataclass(frozen=True)
class Card:
    gateways: dict[str, int]  # names and the numbers that the lookup knows them by, in its order
    places: dict[str, int]
    recipe: str = ""
    seed: int = 0
    messages: int = 0
    data_digest: str = ""
    inputs: list[str] = field(default_factory=list)
    held_out: str = ""  # which messages `scores` were measured on
    scores: dict[str, Any] = field(default_factory=dict)
    mended: list[str] = field(default_factory=list)  # a sentence on each change that the survey spanned
    # For training again: the budget, or 0 if it is not known, and the settings of a recipe that is not ours.
    max_kb: float = 0
    own_recipe: dict[str, Any] = field(default_factory=dict)
    # For noticing drift: the share of the survey that each main gateway heard, the gateways that fit their
    # own survey loosely, and those that the size budget left out.
    often_heard: dict[str, float] = field(default_factory=dict)
    scatter_db: dict[str, float] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    # Longitude and latitude, or x and y, by gateway name. It may include gateways that the lookup lacks.
    gateway_positions: dict[str, list[float]] = field(default_factory=dict)
    gateways_in_degrees: bool = False
    timing: Timing = field(default_factory=Timing)  # by gateway name
