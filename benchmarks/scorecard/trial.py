"""What a row of the scorecard works with: the data, training, and a place for its figures."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from measures import Figures, figures_of
from rivals import best_peers

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.training.labels import usable

_read = cache(chirpfix.read)


@dataclass
class Trial:
    """One row with one seed. `figures` and `peers` are keyed by "case: measure"."""

    row: str
    data: Path
    seed: int
    recipe: str = "default"
    models: Path | None = None  # a folder in which trained models are kept, and found again
    with_peers: bool = False
    figures: Figures = field(default_factory=dict)
    peers: dict[str, tuple[float, str]] = field(default_factory=dict)
    _trained: int = 0

    def read(self, name: str) -> Messages:
        return _read(self.data / name)

    def train(self, survey: Messages, **options: Any) -> chirpfix.Model:
        self._trained += 1
        kept = self.models and self.models / f"{self.row}-{self._trained}-seed-{self.seed}.cfx"
        if kept and kept.exists():
            return chirpfix.load(kept)
        model = chirpfix.train(survey, seed=self.seed, recipe=self.recipe, **options)
        if kept:
            model.save(kept)
        return model

    def score(
        self, case: str, model: chirpfix.Model, survey: Messages, test: Messages, peers: bool = True
    ) -> None:
        """Record every measure that the labels of `test` allow, and the best peer's."""
        test = usable(test)
        self.add(case, figures_of(model, survey, test))
        if peers and self.with_peers:
            self.peers |= {f"{case}: {name}": best for name, best in best_peers(survey, test).items()}

    def add(self, case: str, figures: Figures) -> None:
        """A measure's name ends with its unit, and less is better unless it is a radius's coverage."""
        self.figures |= {f"{case}: {name}": float(value) for name, value in figures.items()}
