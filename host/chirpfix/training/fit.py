"""One fit: from labelled messages to an uncalibrated lookup table."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.anchors import are_of_anchors
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages
from chirpfix.model.readings import Readings
from chirpfix.training.augmentation import Augmenter
from chirpfix.training.budget import affordable_gateways, choose_shape
from chirpfix.training.cells import NO_PLACE, count_useful_cells, make_cells, mark_named_ground, spread_labels
from chirpfix.training.inputs import choose_inputs
from chirpfix.training.profiles import make_profiles
from chirpfix.training.quantisation import IntegerNetwork, quantise
from chirpfix.training.recipe import Recipe
from chirpfix.training.table import Table
from chirpfix_core.fingerprint import MAX_HEARD
from chirpfix_core.layout import BEACON_BYTES, make_work

_HOST_MOST_HEARD = 32  # for a lookup too large for a beacon, which no echo limits
_SAMPLE = 4096
_FULLY_TRAINED_WEIGHTS = 32 * 1024


@dataclass(frozen=True)
class Job:
    """What the fits of one training run share."""

    recipe: Recipe
    max_bytes: int
    seed: int
    plane: Plane
    gateway_numbers: Mapping[str, int]
    place_numbers: Mapping[str, int]
    listen: bool

    @classmethod
    def of(cls, messages: Messages, recipe: Recipe, max_kb: float, seed: int) -> "Job":
        """For usable messages of no site: gateways and places are numbered by name."""
        plane = Plane.around(messages.table)
        gateways = _numbered(messages.gateways[i] for i in np.unique(messages.gateway))
        places = _numbered(messages.table["place"].drop_nulls().unique())
        return cls(recipe, int(max_kb * 1024), seed, plane, gateways, places, are_of_anchors(messages))


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(sorted(names, key=str.casefold), 1)}


class Fit:
    """Making one checks the survey and the budget, quickly. `run` then trains."""

    def __init__(self, messages: Messages, job: Job) -> None:
        self.job = job
        kept = affordable_gateways(messages, job.recipe, job.max_bytes)
        self.gateways = {
            name: job.gateway_numbers[name] for name in sorted(kept, key=job.gateway_numbers.__getitem__)
        }
        self.places = {
            path: job.place_numbers[path] for path in messages.table["place"].drop_nulls().unique().sort()
        }
        self._readings = Readings.of(messages, list(self.gateways))
        self._points = job.plane.metres(messages.table)
        indices = {path: i for i, path in enumerate(self.places)}
        place = messages.table["place"].replace_strict(indices, default=NO_PLACE, return_dtype=pl.Int64)
        self._place = mark_named_ground(place.to_numpy(), self._points)
        most_heard = MAX_HEARD if job.max_bytes <= BEACON_BYTES else _HOST_MOST_HEARD
        inputs = choose_inputs(self._readings, len(self.gateways), most_heard, job.recipe)
        if not inputs.terms:
            raise ChirpfixError(
                f"The survey has nothing that the recipe {job.recipe.name!r} takes as an input."
            )
        useful = count_useful_cells(self._place, self._points)
        self.shape = choose_shape(inputs, useful, bool(self.places), job.recipe, job.max_bytes)

    def run(self, report: Callable[[float, float, float], None]) -> Callable[[float], Table]:
        """Train, and return what makes the table at a temperature."""
        from chirpfix.model import compiled
        from chirpfix.training.network import Examples, fit_network

        recipe, inputs, readings = self.job.recipe, self.shape.inputs, self._readings
        rng = np.random.default_rng(self.job.seed)
        cells = make_cells(self._place, self._points, self.shape.cells, rng)
        target_cells, target_shares = spread_labels(cells, self._place, self._points, recipe.target_width)
        own_cell = target_cells[:, 0]
        chances = self._chances(own_cell)
        widths = [*self.shape.hidden, len(cells)]
        table = Table(
            self.job.plane,
            list(self.gateways.values()),
            list(self.places.values()),
            inputs,
            cells,
            np.bincount(target_cells.ravel(), (target_shares * chances[:, None]).ravel(), len(cells)),
            make_profiles(readings, inputs, own_cell, len(cells), self.shape.profiles),
            IntegerNetwork.blank(inputs, widths),
            listen=self.job.listen,
        )

        blank = bytes(table)
        work = np.array(make_work(blank), np.int32)
        augmenter = Augmenter(readings, self._place, self._points, inputs, recipe.augmentation, rng)

        def draw(count: int) -> Examples:
            drawn = rng.permutation(np.repeat(np.arange(len(chances)), rng.multinomial(count, chances)))
            varied, labels = augmenter.vary(drawn)
            encoded = np.zeros((count, inputs.width), np.uint8)
            compiled.encode(blank, work, varied.words(), encoded)  # the very code that will locate
            return encoded, target_cells[labels], target_shares[labels]

        scales = inputs.per_input([term.scale for term in inputs.terms], 1)
        layers = fit_network(draw, scales, widths, self._steps(widths), recipe, self.job.seed, report)
        if not all(np.isfinite(weights).all() for weights, _ in layers):
            raise ChirpfixError(f"Training diverged. Lower the learning rate of the recipe {recipe.name!r}.")
        sample = draw(_SAMPLE)[0]
        return lambda temperature: replace(table, network=quantise(layers, inputs, sample, temperature))

    def _steps(self, widths: list[int]) -> int:
        recipe = self.job.recipe
        fewest, most = recipe.steps
        if recipe.shrink_to_fit:  # a network that a large budget has let grow is slower, and overfits sooner
            weights = np.dot([self.shape.inputs.width, *widths[:-1]], widths)
            most = max(fewest, int(most * min(_FULLY_TRAINED_WEIGHTS / weights, 1) ** 0.5))
        return int(np.clip(recipe.epochs * len(self._readings) / recipe.batch, fewest, most))

    def _chances(self, own_cell: NDArray[Any]) -> NDArray[np.float64]:
        """How often to draw each message. Where a survey lingered is only a hint of where things will be."""
        weights = np.bincount(own_cell)[own_cell] ** -self.job.recipe.evenness
        return weights / weights.sum()
