"""One fit: from labelled messages to an uncalibrated lookup table."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.anchors import are_of_anchors
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.model.readings import Readings
from chirpfix.model.scans import access_point_rows
from chirpfix.training.augmentation import Augmenter
from chirpfix.training.calibration import Calibration
from chirpfix.training.examples import Examples
from chirpfix.training.lookup.budget import affordable_gateways, choose_shape
from chirpfix.training.lookup.cells import (
    NO_PLACE,
    count_useful_cells,
    make_cells,
    mark_named_ground,
    spread_labels,
)
from chirpfix.training.lookup.inputs import choose_inputs
from chirpfix.training.lookup.profiles import make_profiles
from chirpfix.training.lookup.quantisation import IntegerNetwork, quantise
from chirpfix.training.lookup.table import Table
from chirpfix.training.recipe import Recipe
from chirpfix.training.scans import with_kinds_withheld
from chirpfix.training.scoring.splits import covers_ground
from chirpfix_core.fingerprint import MAX_HEARD
from chirpfix_core.layout import BEACON_BYTES, make_work

_HOST_MAX_HEARD = 32  # for a lookup too large for a beacon, which no echo limits
_SAMPLE = 4096  # messages that show quantisation how large the activations get
# A network with more weights than this is slower and overfits sooner, so it gets fewer steps.
_USUAL_WEIGHTS = 32 * 1024
_HEAT_POWER = 1 / 8  # of the excess: 16 times the weights take 1.4 times the temperature
_MARGIN = 0.25  # of the survey's width: the ground around it on which cells may lie
_MIN_MAP_POSITIONS = 4  # fewer cannot show how a level falls with distance

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Job:
    """What the fits of one training run share. Without numbers, gateways and places are numbered by name."""

    recipe: Recipe
    max_bytes: int
    seed: int = 0
    gateway_numbers: Mapping[str, int] | None = None
    place_numbers: Mapping[str, int] | None = None
    gateway_positions: pl.DataFrame = field(default_factory=pl.DataFrame)


@dataclass(frozen=True)
class Fitted:
    """A trained network, which becomes a model with any calibration."""

    card: Card
    curves: list[tuple[float, float]]  # loss and accuracy on the training batches
    table: Table

    def model(self, calibration: Calibration | None = None) -> Model:
        table = replace(self.table, calibration=calibration or Calibration())
        return Model(bytes(table), self.card)


def numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(sorted(names, key=str.casefold), 1)}


class Fit:
    """Making one checks the survey and the budget, quickly. `run` then trains."""

    def __init__(self, messages: Messages, job: Job) -> None:
        if not covers_ground(messages):
            job = replace(job, recipe=job.recipe.for_named_points())
        self._job, self._messages = job, messages
        kept = affordable_gateways(messages, job.recipe, job.max_bytes)
        numbers = job.gateway_numbers or numbered(kept)
        self.gateways = {name: numbers[name] for name in sorted(kept, key=numbers.__getitem__)}
        paths = messages.table["place"].drop_nulls().unique().sort()
        numbers = job.place_numbers or numbered(paths)
        self.places = {path: numbers[path] for path in paths}
        self._readings = Readings.of(messages, list(self.gateways))
        self._plane = Plane.around(messages.table).widened(_MARGIN)
        self._points = self._plane.metres(messages.table)
        indices = {path: i for i, path in enumerate(self.places)}
        place = messages.table["place"].replace_strict(indices, default=NO_PLACE, return_dtype=pl.Int64)
        self._place = mark_named_ground(place.to_numpy(), self._points)
        max_heard = MAX_HEARD if job.max_bytes <= BEACON_BYTES else _HOST_MAX_HEARD
        self._is_access_point = access_point_rows(self.gateways)
        inputs = choose_inputs(self._readings, self._is_access_point, max_heard, job.recipe)
        if not inputs.terms:
            raise ChirpfixError(
                f"The survey has nothing that the recipe {job.recipe.name!r} takes as an input."
            )
        min_cells, max_cells = count_useful_cells(self._place, self._points)
        mappable = ~np.isnan(self._points[:, 0]) & (
            np.bincount(self._readings.owner, minlength=len(place)) > 0
        )
        positions = len(np.unique(self._points[mappable], axis=0))
        self._has_map = any(job.recipe.ground.shares) and positions >= _MIN_MAP_POSITIONS
        if self._has_map:
            min_cells, max_cells = min_cells + 1, max_cells + job.recipe.ground.cells_per_position * positions
        self.shape = choose_shape(
            inputs, (min_cells, max_cells), bool(self.places), job.recipe, job.max_bytes
        )

    def run(self, progress: Progress = lambda _: None, effort: float = 1) -> Fitted:
        """Train for `effort` times the recipe's steps."""
        from chirpfix.model import compiled
        from chirpfix.training.network import Batches, fit_network

        recipe, inputs = self._job.recipe, self.shape.inputs
        rng = np.random.default_rng(self._job.seed)
        examples = Examples.of_survey(self._readings, self._place, self._points)
        if self._has_map:
            examples = examples.with_ground(
                self._messages, self._gateway_points(), inputs, recipe.ground, rng
            )
        points = examples.points.clip(0, self._plane.side_m)
        cells = make_cells(examples.place, points, examples.weight, self.shape.cells, rng)
        target_cells, target_shares = spread_labels(cells, examples.place, points, recipe.target_width)
        own_cell = target_cells[:, 0]
        chances = examples.chances(own_cell, recipe.evenness)
        widths = [*self.shape.hidden, len(cells)]
        augmenter = Augmenter(examples, inputs, recipe.augmentation, rng)
        profiles = make_profiles(
            augmenter.with_all_up(),
            chances * examples.real,
            inputs,
            own_cell[examples.label],
            len(cells),
            self.shape.profiles,
        )
        table = Table(
            self._plane,
            list(self.gateways.values()),
            list(self.places.values()),
            inputs,
            cells,
            profiles,
            IntegerNetwork.blank(inputs, widths),
            listen=are_of_anchors(self._messages),
        )

        blank = bytes(table)
        work = np.array(make_work(blank), np.int32)
        boundaries = chances.cumsum()[:-1]

        def draw(count: int) -> Batches:
            # Systematic sampling, which takes no longer for a large survey.
            drawn = np.searchsorted(boundaries, (np.arange(count) + rng.random()) / count)
            varied, labelled_as = augmenter.vary(rng.permutation(drawn))
            if self._is_access_point.any():
                varied = with_kinds_withheld(varied, self._is_access_point, inputs.down_rows, rng)
            encoded = np.zeros((count, inputs.width), np.uint8)
            compiled.encode(blank, work, varied.words(), encoded)  # the very code that will locate
            labels = examples.label[labelled_as]
            return encoded, target_cells.take(labels, axis=0), target_shares.take(labels, axis=0)

        scales = inputs.per_input([term.scale for term in inputs.terms], 1)
        weights = np.dot([inputs.width, *widths[:-1]], widths)
        excess = max(weights / _USUAL_WEIGHTS, 1) if recipe.shrink_to_fit else 1
        min_steps, max_steps = recipe.steps
        steps = min(recipe.epochs * len(self._readings) / recipe.batch, max_steps / excess**0.5)
        steps = max(round(effort * max(steps, min_steps)), 1)
        layers, curves = fit_network(draw, scales, widths, steps, recipe, self._job.seed, progress)
        if not all(np.isfinite(matrix).all() for matrix, _ in layers):
            raise ChirpfixError(f"Training diverged. Lower the learning rate of the recipe {recipe.name!r}.")
        coldest, hottest = recipe.temperatures[0], recipe.temperatures[-1]
        temperature = coldest * (hottest / coldest) ** examples.novelty * excess**_HEAT_POWER
        network = quantise(layers, inputs, draw(_SAMPLE)[0], temperature)
        card = Card(
            self.gateways, self.places, recipe.name, self._job.seed, len(self._messages), inputs=inputs.names
        )
        return Fitted(card, curves, replace(table, network=network))

    def _gateway_points(self) -> NDArray[Any]:
        """Metres on the plane for each of the lookup's gateways, NaN where unknown."""
        positions = self._job.gateway_positions
        known = (
            dict(zip(positions["gateway"], self._plane.metres(positions), strict=True))
            if len(positions)
            else {}
        )
        return np.array([known.get(name, (np.nan, np.nan)) for name in self.gateways])
