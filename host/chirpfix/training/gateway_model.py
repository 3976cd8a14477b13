"""What a model knows of its gateways, and the model that is nothing else, which needs no survey."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.geometry import axes, is_geographic
from chirpfix.core.messages import Messages
from chirpfix.drift.timing import describe_fault, learn_timing
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.training.fit import numbered
from chirpfix.training.ground.gateway_positions import gateway_points
from chirpfix.training.labels import MIN_MESSAGES, usable
from chirpfix.training.scoring.assessment import assess
from chirpfix.training.scoring.splits import default_split

log = logging.getLogger(__name__)


def gateway_fields(messages: Messages, positions: pl.DataFrame) -> dict[str, Any]:
    """The card's fields for a table of gateways' coordinates, with what the messages show of their timing."""
    if positions.is_empty():
        return {}
    geographic, points = is_geographic(positions), gateway_points(positions)
    timing = learn_timing(messages, points, geographic)
    return {"gateway_positions": points, "gateways_in_degrees": geographic, "timing": timing}


def without_faulty(positions: pl.DataFrame, fields: dict[str, Any]) -> pl.DataFrame:
    """Warn of each faulty gateway in `gateway_fields`, and leave out those whose coordinates are far off."""
    faults = fields["timing"].faults if fields else {}
    for name, fault in faults.items():
        log.warning("%s", describe_fault(name, fault))
    return positions.filter(~pl.col("gateway").is_in([name for name in faults if faults[name] == "far"]))


def is_too_few_for_a_lookup(messages: Messages) -> bool:
    """Whether too few messages have both a label and a signal strength."""
    return int(_labelled(messages.with_rssi(), "place", "latitude", "x").sum()) < MIN_MESSAGES


def gateway_model(
    messages: Messages, positions: pl.DataFrame, numbers: Mapping[str, int] | None, seed: int | None = None
) -> Model:
    """The gateways alone, under a site's `numbers`. With a `seed` it is scored, given enough labels."""
    fields = gateway_fields(messages, positions)
    without_faulty(positions, fields)
    numbers = numbers or numbered(fields["gateway_positions"])
    card = Card(
        {name: numbers[name] for name in fields["gateway_positions"] if name in numbers}, {}, **fields
    )
    has_position = _labelled(messages, axes(card.gateways_in_degrees)[0])
    if seed is not None and has_position.sum() >= MIN_MESSAGES:
        survey = usable(messages[has_position])
        split = default_split(survey, seed)
        scored = Model(b"", replace(card, **gateway_fields(survey[~split.held_out], positions)))
        scores = assess(scored, survey[~split.held_out], survey[split.held_out])[1]
        card = replace(card, held_out=split.words, scores=scores)
    return Model(b"", card)


def _labelled(messages: Messages, *labels: str) -> Any:
    """Which messages were heard, and have one of these labels."""
    has_label = messages.table.select(pl.any_horizontal(pl.col(labels).is_not_null())).to_series()
    return has_label.to_numpy() & (np.diff(messages.starts) > 0)
