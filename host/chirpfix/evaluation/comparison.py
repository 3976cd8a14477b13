"""Our model and its peers on one split."""

import gzip
import logging
import math
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
from sklearn.base import clone
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from chirpfix import peers
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane, axes
from chirpfix.core.messages import Messages, conform
from chirpfix.evaluation.holdout import divide
from chirpfix.evaluation.trials import guess_where_unheard, train_uncalibrated, with_most_steps
from chirpfix.model.model import Model
from chirpfix.peers.base import Peer
from chirpfix.peers.forest import all_measures
from chirpfix.training.pipeline import train
from chirpfix.training.recipe import load_recipe
from chirpfix.training.scores import in_brief, score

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
    model: Model | None = None,
    keras: bool = True,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> list[Result]:
    """Score every method on `test`, or on what `split` holds out, as `evaluate` does. Ours comes last.

    `model` is ours, if it is trained already. Without `keras`, no network is trained: the indoor paper's is
    left out, and so is ours unless it is given.
    """
    if model and test is None:
        raise ChirpfixError("A trained model needs test messages that it has not seen.")
    _, words, trained_on, held_out = divide(messages, test, split, seed)[0]
    if test is None:
        log.warning("Held out: %s", words)
    methods = outdoor_methods(seed) | {
        "Bray-Curtis 11-NN": peers.BrayCurtis(),
        "Bray-Curtis 11-NN, powed": peers.BrayCurtis(power=math.e),
        "Random forest": peers.RandomForest(seed=seed),
    }
    if not any(trained_on.table[axis].count() for axis in ("latitude", "x")):
        methods = {name: peer for name, peer in methods.items() if not isinstance(peer, peers.CleanedKMeans)}
    runs = [partial(_run_peer, name, peer) for name, peer in methods.items()]
    if keras:
        recipe = with_most_steps(load_recipe("indoor-paper"), _INDOOR_STEPS)
        runs.append(
            partial(_run_model, INDOOR_NETWORK, partial(train_uncalibrated, recipe=recipe, seed=seed))
        )
    if keras or model:
        runs.append(partial(_run_model, OURS, lambda survey: model or train(survey, seed=seed)))
    results = []
    for run in runs:
        results.append(run(trained_on, held_out))
        if progress:
            progress(len(results) / len(runs))
    return results


def _run_peer(name: str, peer: Peer, trained_on: Messages, held_out: Messages) -> Result:
    """One fit for places and one for positions. The time and size are those of the last."""
    survey, queries = (
        all_measures(messages, trained_on)
        if isinstance(peer, peers.RandomForest)
        else messages.rssi_matrix(trained_on.gateways)
        for messages in (trained_on, held_out)
    )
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
    if rows.any():
        peer = clone(peer).fit(survey[rows], places.to_numpy()[rows].astype(str), **ground)
        answers["place"], seconds = _timed(peer.predict, queries)
    if has_position.any():
        peer = clone(peer).fit(survey[has_position], metres[has_position])
        found, seconds = _timed(peer.predict, queries)
        answers |= zip(axes(plane.geographic), plane.coordinates(found).T, strict=True)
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


def _timed(locate: Callable[[Any], T], queries: Any) -> tuple[T, float]:
    """Processor time, which other programs and the number of cores hardly change."""
    with threadpool_limits(1):
        start = time.process_time()
        return locate(queries), time.process_time() - start
