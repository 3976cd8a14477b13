"""The protocol of "LoRaWAN Fingerprinting with K-Means: the Relevance of Clusters Visual Inspection"."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import metres
from chirpfix.core.messages import Messages
from chirpfix.core.text_table import format_table
from chirpfix.evaluation.antwerp import PUBLISHED
from chirpfix.evaluation.comparison import OURS, outdoor_methods
from chirpfix.evaluation.holdout import divide
from chirpfix.peers import CleanedKMeans, most_reliable
from chirpfix.training.labels import usable
from chirpfix.training.locator import Locator, column_names
from chirpfix.training.scoring.splits import HELD_OUT_SHARE, ImpossibleSplit, split_by
from chirpfix_core import kernel

_TIMED_QUERIES = 200  # in each run, one at a time


@dataclass
class Runs:
    """What one method gave, in each run."""

    held_out: str  # which messages it was tested on, in words
    errors_m: list[NDArray[np.float64]] = field(default_factory=list)
    ms: list[NDArray[np.float64]] = field(default_factory=list)
    unreliability: list[NDArray[Any]] = field(default_factory=list)
    removed: list[float] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        figures = _errors(self.errors_m) | {"ms": np.mean(self.ms), "ms_deviation": np.std(self.ms)}
        if self.unreliability:
            kept = [
                errors[most_reliable(d)] for errors, d in zip(self.errors_m, self.unreliability, strict=True)
            ]
            figures |= {f"reliable_{name}": value for name, value in _errors(kept).items()}
            figures["discarded"] = 1 - sum(map(len, kept)) / np.size(self.errors_m)
        if self.removed:
            figures |= {
                "removed": np.mean(self.removed),
                "disagreeing": np.mean(np.array(self.unreliability) > 0),
            }
        return {"runs": len(self.errors_m)} | {name: round(float(v), 4) for name, v in figures.items()}


def _errors(runs: list[NDArray[np.float64]]) -> dict[str, Any]:
    return {"mean_m": np.mean([e.mean() for e in runs]), "median_m": np.mean([np.median(e) for e in runs])}


def outdoor_paper(
    messages: Messages,
    runs: int = 10,
    methods: Mapping[str, Any] | None = None,
    progress: Callable[[float], None] | None = None,
    test: Messages | None = None,
) -> dict[str, Runs]:
    """Run the outdoor paper's protocol: the first 80% of the messages by time train, and the rest test.

    Args:
        messages: Messages with coordinates, as from `chirpfix.read`. Without times, their order counts.
        runs: How many seeds to try. A method without a `seed` parameter runs once.
        methods: Estimators by name, in place of the paper's four and chirpfix.
        progress: A function that is called with the share done.
        test: Messages to test on. All of `messages` then train.

    Returns:
        The errors and times of each method's runs. `summary()` gives their means.

    Example:
        >>> methods = {"K = 50": chirpfix.peers.KMeans(clusters=50)}
        >>> chirpfix.outdoor_paper(messages, 3, methods)["K = 50"].summary()
    """
    messages, held_out, words = _split(messages, test)
    rssi, points = messages.rssi_matrix(), metres(messages)
    queries = rssi[held_out]

    trials: list[tuple[str, Any]] = [
        (name, clone(method).set_params(seed=seed) if "seed" in method.get_params() else clone(method))
        for seed in range(runs)
        for name, method in (methods or outdoor_methods() | {OURS: Locator()}).items()
        if seed == 0 or "seed" in method.get_params()
    ]
    results = {name: Runs(words) for name, _ in trials}
    for done in range(len(trials)):
        name, method = trials.pop(0)
        method.fit(rssi[~held_out], points[~held_out])
        result = results[name]
        result.errors_m.append(np.linalg.norm(method.predict(queries) - points[held_out], axis=1))
        result.ms.append(_milliseconds(method.predict, queries))
        if isinstance(method, CleanedKMeans):
            result.unreliability.append(method.disagreement_m(queries))
            result.removed.append(method.outlier_.mean())
        elif isinstance(method, Locator):
            by_column = replace(messages[held_out], gateways=column_names(rssi.shape[1]))
            # The radius would rank worse, since its margin for new ground says little of a fix's own error.
            fixes = method.model_.fixes(by_column)
            has_position = fixes[:, kernel.X] != kernel.NOWHERE
            result.unreliability.append(np.where(has_position, fixes[:, kernel.SPREAD], np.inf))
        if progress:
            progress((done + 1) / (done + 1 + len(trials)))
    return results


def _split(messages: Messages, test: Messages | None) -> tuple[Messages, NDArray[np.bool_], str]:
    """All usable messages, which of them are held out, and words for that."""
    messages = _with_coordinates(messages, "these messages")
    if test is not None:
        ((_, words, messages, test),) = divide(
            messages, _with_coordinates(test, "the test messages"), None, 0
        )
        both = Messages.concat([messages, test])
        return both, np.arange(len(both)) >= len(messages), words
    try:
        return messages, split_by("time", messages).held_out, "the last 20% by time"
    except ImpossibleSplit:
        held_out = np.arange(len(messages)) >= int(len(messages) * (1 - HELD_OUT_SHARE))
        return messages, held_out, "the last 20% of the rows, for lack of times"


def _with_coordinates(messages: Messages, name: str) -> Messages:
    if np.isnan(metres(messages)).all():
        raise ChirpfixError(f"The outdoor paper's protocol needs coordinates, and {name} have none.")
    return usable(messages.with_columns(place=None))


def _milliseconds(predict: Callable[[Any], Any], queries: NDArray[np.float64]) -> NDArray[np.float64]:
    times = []
    for row in np.linspace(0, len(queries) - 1, _TIMED_QUERIES).astype(int):
        start = time.perf_counter()
        predict(queries[row : row + 1])
        times.append(time.perf_counter() - start)
    return 1000 * np.array(times)


def summarise(results: dict[str, Runs], whole_set: bool) -> dict[str, Any]:
    published = {
        name: {"published": dict(zip(("mean_m", "median_m", "ms"), figures, strict=True))}
        for name, figures in PUBLISHED.items()
    }
    methods = [{"method": name} | runs.summary() | published.get(name, {}) for name, runs in results.items()]
    ours = results[OURS]
    tested_on = {"held_out": ours.held_out, "messages": len(ours.errors_m[0])}
    return {"whole_set": whole_set, **tested_on, "methods": methods}


def describe(summary: dict[str, Any]) -> str:
    rows = [["Method", "Runs", "Mean m", "Median m", "ms (deviation)", "Paper: mean m", "median m", "ms"]]
    notes = []
    for one in summary["methods"]:
        measured = [
            f"{one['mean_m']:.1f}",
            f"{one['median_m']:.1f}",
            f"{one['ms']:.3f} ({one['ms_deviation']:.3f})",
        ]
        published = [f"{value:.1f}" for value in one.get("published", {}).values()] or ["-"] * 3
        rows.append([one["method"], str(one["runs"]), *measured, *published])
        if "removed" in one:
            notes.append(
                f"Cleaning removed {one['removed']:.1%} of the map (paper: 9.5%), "
                f"and changed {one['disagreeing']:.1%} of the estimates (paper: 32%)."
            )
        if "discarded" in one:
            notes.append(
                f"{one['method']}, without the least reliable {one['discarded']:.1%}: "
                f"mean {one['reliable_mean_m']:.1f} m, median {one['reliable_median_m']:.1f} m."
            )
    if not summary["whole_set"]:
        notes.append(
            "This is not the paper's split of the whole Antwerp set, so its figures are not comparable."
        )
    return "\n".join(
        [
            f"Held out: {summary['held_out']}; {summary['messages']:,} messages",
            format_table(rows, numeric=True),
            "",
            *notes,
        ]
    )
