"""chirpfix as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from chirpfix.core.messages import Messages
from chirpfix.model import compiled
from chirpfix.training.estimator import RssiEstimator
from chirpfix.training.pipeline import run_training
from chirpfix_core import kernel


class Locator(RssiEstimator):
    """Predicts a label, or x and y in metres, from RSSI.

    X is (messages, gateways) in dBm. NaN means not heard, as do -200, 0 and 100. y is (messages,) labels or
    (messages, 2) metres. A message that no known gateway heard gets the most common label or the median
    position, since scikit-learn's scorers need an answer for every row; `model_.locate` says "unheard".
    The options are those of `chirpfix.train`.

    Example:
        >>> locator = chirpfix.Locator().fit(survey.rssi_matrix(), chirpfix.metres(survey))
        >>> locator.predict(today.rssi_matrix(survey.gateways))
    """

    def __init__(self, recipe: str = "default", max_kb: float = 32, seed: int = 0) -> None:
        self.recipe = recipe
        self.max_kb = max_kb
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rssi, labels = self._survey(X, y)
        place_numbers = None
        if labels.ndim == 2:
            table = pl.DataFrame(labels, ["x", "y"], orient="row").fill_nan(None)
            self._guess = np.nanmedian(labels, axis=0)
        else:
            table = pl.DataFrame({"place": labels.astype(str)})
            place_numbers = {str(i): i + 1 for i in range(len(self.classes_))}
            self._answers = self.classes_[[np.bincount(labels).argmax(), *range(len(self.classes_))]]
        messages = _messages(rssi, table)
        training = run_training(messages, **self.get_params(), place_numbers=place_numbers, scored=False)
        self.model_ = training.model
        self._columns = np.array([int(name) for name in self.model_.card.gateways], np.uint32)
        self._work = self.model_.work()
        if place_numbers is None:
            # Every step of the grid in metres, so that predicting needs no arithmetic in Python.
            steps: Any = np.arange(kernel.GRID + 1)
            self._metres = np.column_stack(self.model_.lookup.coordinates(steps, steps)) / 1e3
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        rssi, by_place = self._queries(X), hasattr(self, "classes_")
        answers = compiled.locate_matrix(self.model_.table, self._work, self._columns, rssi, by_place)
        if by_place:
            return self._answers[answers.clip(0)]
        return compiled.positions(answers, self._metres, self._guess)


def column_names(count: int) -> tuple[str, ...]:
    """What a Locator's model calls its gateways."""
    return tuple(f"{column:04}" for column in range(count))


def _messages(rssi: NDArray[np.float64], table: pl.DataFrame) -> Messages:
    owner, gateway = np.nonzero((rssi > -200) & (rssi < 0))
    names = column_names(rssi.shape[1])
    table = table.with_columns(message=pl.int_range(pl.len()).cast(pl.String))
    return Messages.assemble(table, names, owner, gateway, rssi[owner, gateway], np.full(len(owner), np.nan))
