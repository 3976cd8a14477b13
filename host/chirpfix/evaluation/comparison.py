"""Our model and its peers on one split."""

import gzip
import logging
import math
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from chirpfix import peers
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane, axes
from chirpfix.core.messages import Messages, conform
from chirpfix.evaluation.holdout import divide
from chirpfix.evaluation.trials import train_uncalibrated, with_max_steps
from chirpfix.model.model import Model
from chirpfix.peers.base import Peer
from chirpfix.peers.forest import all_measures
from chirpfix.training.estimator import RssiEstimator
from chirpfix.training.pipeline import run_training
from chirpfix.training.recipe import load_recipe
from chirpfix.training.scoring.assessment import guess_where_unheard
from chirpfix.training.scoring.scores import in_brief, score

OURS = "chirpfix"
INDOOR_NETWORK = "Indoor paper's network"
# What the paper's 100 epochs came to on its own survey. More would keep a large comparison waiting.
_INDOOR_STEPS = 36_500
_LOCATED = pl.Schema(
    dict.fromkeys(("status", "place"), pl.String())
    | dict.fromkeys(("latitude", "longitude", "x", "y"), pl.Float64())
)

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """`located` has a row per held-out message, with at least status, place and coordinates."""

    method: str
    located: pl.DataFrame = field(repr=False)
    scores: dict[str, Any]
    us_per_message: float
    size_bytes: int

    def summary(self) -> dict[str, Any]:
        costs = {"us_per_message": round(self.us_per_message, 2), "size_bytes": self.size_bytes}
        return {"method": self.method} | in_brief(self.scores) | costs


def outdoor_methods(seed: int = 0) -> dict[str, Peer]:
    return {
        "Plain 1-NN": peers.NearestNeighbour(),
        "Strongest gateway": peers.StrongestGateway(),
        "K-means": peers.KMeans(seed),
        "K-means, outliers removed": peers.CleanedKMeans(seed),
    }


def compare(
    messages: Messages,
    test: Messages | None = None,
    *,
    split: str | None = None,
    methods: Mapping[str, Any] | None = None,
    model: Model | None = None,
    keras: bool = True,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> list[Result]:
    """Score other methods and chirpfix on one split.

    Args:
        messages: The survey, as from `chirpfix.read`.
        test: Messages to score on. Otherwise `split` holds some out, as in `evaluate`.
        split: "visit", "time", "device", "block" or "random".
        methods: More scikit-learn estimators, by name. A classifier is scored on places and a regressor on
            positions. X is RSSI in dBm, with "not heard" 1 dB below the survey's weakest reading.
        model: Ours, if it is trained already.
        keras: False trains no network. That leaves out the indoor paper's, and ours unless it is given.
        seed: Of the split and of the methods.
        progress: A function that is called with the share done.

    Returns:
        One Result for each method, with ours last.

    Example:
        >>> chirpfix.compare(messages, methods={"5-NN": KNeighborsRegressor(5)}, keras=False)
    """
    if model and test is None:
        raise ChirpfixError("A trained model needs test messages that it has not seen.")
    _, words, trained_on, held_out = divide(messages, test, split, seed)[0]
    if test is None:
        log.warning("Held out: %s", words)
    built_in = outdoor_methods(seed) | {
        "Bray-Curtis 11-NN": peers.BrayCurtis(),
        "Bray-Curtis 11-NN, powed": peers.BrayCurtis(power=math.e),
        "Bray-Curtis 11-NN, median": peers.BrayCurtis(median=True),
        "Random forest": peers.RandomForest(seed=seed),
    }
    if not any(trained_on.table[axis].count() for axis in ("latitude", "x")):
        del built_in["K-means, outliers removed"], built_in["Bray-Curtis 11-NN, median"]
    runs = [partial(_run_peer, name, peer) for name, peer in (built_in | dict(methods or {})).items()]
    if keras:
        recipe = with_max_steps(load_recipe("indoor-paper"), _INDOOR_STEPS)
        runs.append(
            partial(_run_model, INDOOR_NETWORK, partial(train_uncalibrated, recipe=recipe, seed=seed))
        )
    if keras or model:
        runs.append(
            partial(
                _run_model, OURS, lambda survey: model or run_training(survey, seed=seed, scored=False).model
            )
        )
    results = []
    for run in runs:
        results.append(run(trained_on, held_out))
        if progress:
            progress(len(results) / len(runs))
    return results


def _run_peer(name: str, peer: Any, trained_on: Messages, held_out: Messages) -> Result:
    """One fit for places and one for positions. The time and size are those of the last."""
    survey, queries = (
        all_measures(messages, trained_on)
        if isinstance(peer, peers.RandomForest)
        else messages.rssi_matrix(trained_on.gateways)
        for messages in (trained_on, held_out)
    )
    names_places = gives_positions = True
    if not isinstance(peer, RssiEstimator):
        names_places, gives_positions = not is_regressor(peer), not is_classifier(peer)
        # Most estimators refuse NaN.
        floor = np.nanmin(survey) - 1
        survey, queries = np.nan_to_num(survey, nan=floor), np.nan_to_num(queries, nan=floor)
        if is_regressor(peer) and not get_tags(peer).target_tags.multi_output:
            peer = MultiOutputRegressor(peer)
    plane = Plane.around(trained_on.table)
    metres = plane.metres(trained_on.table)
    has_position = ~np.isnan(metres[:, 0])
    places = trained_on.table["place"]
    rows = places.is_not_null().to_numpy()
    ground = {}
    if isinstance(peer, peers.CleanedKMeans):
        rows = rows & has_position
        ground = {"ground": metres[rows]}
    answers: dict[str, Any] = {"status": ["located"] * len(held_out)}
    if names_places and rows.any():
        peer = clone(peer).fit(survey[rows], places.to_numpy()[rows].astype(str), **ground)
        answers["place"], seconds = _timed_peer(peer, queries)
    if gives_positions and has_position.any():
        peer = clone(peer).fit(survey[has_position], metres[has_position])
        found, seconds = _timed_peer(peer, queries)
        answers |= zip(axes(plane.geographic), plane.coordinates(found).T, strict=True)
    if len(answers) == 1:
        kind, labels = ("a classifier", "places") if names_places else ("a regressor", "coordinates")
        raise ChirpfixError(f"{name} is {kind}, and the survey has no {labels} to fit it to.")
    located = conform(pl.DataFrame(answers), _LOCATED)
    # Compressed, since a radio map is mostly "not heard" and nobody would ship it as 64-bit floats.
    size = len(gzip.compress(pickle.dumps(peer), 1))
    return _result(name, located, held_out, seconds, size)


def _run_model(
    name: str, make: Callable[[Messages], Model], trained_on: Messages, held_out: Messages
) -> Result:
    model = make(trained_on)
    model.locate(held_out)  # the first call loads the compiled kernel
    located, seconds = _timed(model.locate, held_out)
    return _result(name, guess_where_unheard(located, trained_on), held_out, seconds, len(model.table))


def _result(name: str, located: pl.DataFrame, held_out: Messages, seconds: float, size: int) -> Result:
    scores = score(located, held_out.table, calibrated=False)
    return Result(name, located, scores, 1e6 * seconds / len(held_out), size)


def _timed_peer(peer: Any, queries: Any) -> tuple[Any, float]:
    peer.predict(queries[:1])  # the first call may compile its search, which takes seconds
    return _timed(peer.predict, queries)


def _timed(locate: Callable[[Any], T], queries: Any) -> tuple[T, float]:
    """Processor time, which other programs and the number of cores hardly change."""
    with threadpool_limits(1):
        start = time.process_time()
        return locate(queries), time.process_time() - start
