"""How good located messages are, against their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.geometry import Plane, coordinates, distance_m, is_geographic

ALL_LEVELS = 1000
_SPOTS_ACROSS = 100  # a spot is a square, of this fraction of the survey's width
_MAX_SPOT_M = 100


def errors_m(located: pl.DataFrame, labels: pl.DataFrame) -> NDArray[np.float64]:
    """NaN where either has no coordinates."""
    geographic = is_geographic(labels)
    return distance_m(coordinates(located, geographic), coordinates(labels, geographic), geographic)


def spots_of(labels: pl.DataFrame, survey: pl.DataFrame) -> NDArray[np.intp]:
    """A number for the spot of each label."""
    plane = Plane.around(survey)
    squares = np.nan_to_num(plane.metres(labels)) // min(plane.side_m / _SPOTS_ACROSS, _MAX_SPOT_M)
    return np.unique(squares @ (1, 1j), return_inverse=True)[1]


def spot_weights(labels: pl.DataFrame, survey: pl.DataFrame) -> NDArray[np.float64]:
    """Weights with which each spot counts once, so that a depot does not decide."""
    spot = spots_of(labels, survey)
    return 1 / np.bincount(spot)[spot]


def places_right(located: pl.DataFrame, labels: pl.DataFrame) -> NDArray[np.float64]:
    """1 or 0, and NaN where either has no place."""
    return (at_level(located["place"]) == at_level(labels["place"])).cast(pl.Float64).to_numpy()


def cut(places: pl.Series, level: int) -> pl.Series:
    """Paths cut to their first `level` names."""
    return places.str.split("/").list.head(level).list.join("/")


def at_level(places: pl.Series, level: int = ALL_LEVELS) -> pl.Series:
    """Cut paths in one letter case."""
    return cut(places.str.to_lowercase(), level)


def score(
    located: pl.DataFrame,
    labels: pl.DataFrame,
    *,
    calibrated: bool = True,
    chances: tuple[Sequence[str], NDArray[np.float64]] | None = None,
) -> dict[str, Any]:
    """Rounded scores. An unheard message has no error in metres, and counts as a wrong place.

    `calibrated` adds those of radius and confidence. `chances` (places, and each message's chance of them)
    adds average precision.
    """
    statuses = located["status"]
    scores: dict[str, Any] = {"messages": len(located)}
    scores |= {status: int((statuses == status).sum()) for status in ("unknown", "unheard")}
    errors = errors_m(located, labels)
    if (measured := ~np.isnan(errors)).any():
        errors = errors[measured]
        figures = {"mean_m": errors.mean(), "median_m": np.median(errors), "p90_m": np.quantile(errors, 0.9)}
        scores |= {name: round(float(value), 2) for name, value in figures.items()}
        if calibrated:
            radii = located["radius_m"].to_numpy()[measured]
            weights = spot_weights(labels, labels)[measured]
            scores["radius_coverage"] = round(float(np.average(errors <= radii, weights=weights)), 4)
            scores["median_radius_m"] = round(float(np.median(radii)), 2)
    placed = labels["place"].is_not_null()
    if placed.any() and located["place"].count():
        truth, answers = labels["place"].filter(placed), located["place"].filter(placed)
        if chances:
            chances = chances[0], chances[1][placed.to_numpy()]
        depth = truth.str.count_matches("/").to_numpy().max() + 1
        scores["levels"] = [_level_scores(truth, answers, level, chances) for level in range(1, depth + 1)]
        if calibrated:
            scores["mean_confidence"] = round(
                float(located["confidence"].filter(placed).fill_null(0).to_numpy().mean()), 4
            )
    return scores


def in_brief(scores: dict[str, Any]) -> dict[str, Any]:
    """The errors, and `accuracy` as a list from the coarsest level to the finest."""
    errors = {name: scores[name] for name in ("mean_m", "median_m", "p90_m") if name in scores}
    return errors | (
        {"accuracy": [one["accuracy"] for one in scores["levels"]]} if "levels" in scores else {}
    )


def _level_scores(
    truth: pl.Series,
    answers: pl.Series,
    level: int,
    chances: tuple[Sequence[str], NDArray[np.float64]] | None,
) -> dict[str, Any]:
    from sklearn.metrics import average_precision_score, precision_recall_fscore_support

    # A shorter path would be the example of a coarser level too.
    example = cut(truth.filter(truth.str.count_matches("/") >= level - 1), level).min()
    truth, answers = at_level(truth, level), at_level(answers, level).fill_null("")
    names = truth.unique().sort()
    true, answered = (
        paths.cast(pl.Enum(names), strict=False).to_physical().cast(int).fill_null(-1).to_numpy()
        for paths in (truth, answers)
    )
    figures = {"accuracy": (true == answered).mean()}
    for average in ("macro", "weighted"):
        values = precision_recall_fscore_support(
            true, answered, labels=range(len(names)), average=average, zero_division=0
        )
        figures |= {f"{average}_{name}": values[i] for i, name in enumerate(("precision", "recall", "f1"))}
    if chances:
        known = at_level(pl.Series(chances[0]), level)
        precisions = [
            average_precision_score(true == i, chances[1][:, (known == name).to_numpy()].sum(axis=1))
            for i, name in enumerate(names)
        ]
        figures["average_precision"] = np.mean(precisions)
    rounded = {name: round(float(value), 4) for name, value in figures.items()}
    return {"level": level, "example": example, "places": len(names), **rounded}
