"""The sections on coordinates: how large errors are, where they are, and the outdoor paper's clusters."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.geometry import Plane, Points
from chirpfix.core.messages import Messages
from chirpfix.evaluation.holdout import Evaluation
from chirpfix.evaluation.report import charts, maps
from chirpfix.evaluation.report.section import Chart, Section, Sources
from chirpfix.peers import CleanedKMeans
from chirpfix.training.ground.floors import find_floors, floor_name
from chirpfix.training.scoring.score_text import metres
from chirpfix.training.scoring.scores import errors_m
from chirpfix.training.scoring.splits import covers_ground

_MIN_CLUSTERED = 100
_MAX_CLUSTERED = 30_000
_MAX_FLOOR_MAPS = 24
_POOR_COVERAGE = 0.85


def errors_section(evaluations: Sequence[Evaluation], plane: Plane) -> Section:
    table, curves = [["Held out", "Mean", "Median", "9 in 10 within", "Radius covers", "Median radius"]], {}
    for one in evaluations:
        scores, errors = one.scores, errors_m(one.located, one.held_out.table)
        name = one.words.partition(" (")[0].capitalize()
        curves[name] = errors[~np.isnan(errors)]
        sizes = (metres(scores[figure]) for figure in ("mean_m", "median_m", "p90_m"))
        table.append([name, *sizes, f"{scores['radius_coverage']:.1%}", metres(scores["median_radius_m"])])

    first = evaluations[0]
    errors = errors_m(first.located, first.held_out.table)
    measured = ~np.isnan(errors)
    truth, found = (plane.metres(rows)[measured] for rows in (first.held_out.table, first.located))
    names = first.held_out.table["place"].fill_null("").to_numpy()[measured]
    error_maps = [
        Chart(
            f"Map of errors{where}, at the true positions. Lines, if any, lead to the mean estimate.",
            maps.error_map(plane, truth[rows], found[rows], errors[measured][rows], names[rows]),
        )
        for where, rows in _floors(pl.Series(names, dtype=pl.String).replace("", None), truth)
    ]
    advice = []
    if (coverage := first.scores["radius_coverage"]) < _POOR_COVERAGE:
        advice.append(
            f"Distrust the radius until the survey has more days and beacons: here it held the true position "
            f"{coverage:.0%} of the time, not 90%."
        )
    if covers_ground(first.held_out):
        advice.append(
            f"Add {Sources.of(first.held_out).some} where the error map is dark, or survey the gaps."
        )
    return Section(
        "Errors",
        "The distance from each held-out message to its estimate. The radius is the model's own claim, "
        "and should cover the true position 90% of the time.",
        [
            Chart("Distribution of the errors (ECDF).", charts.ecdfs({"Error, m": curves})),
            *error_maps,
        ],
        [table],
        advice,
    )


def _floors(places: pl.Series, points: Points) -> list[tuple[str, NDArray[np.bool_]]]:
    """Words for each floor, and its rows. On one map, floors would hide each other."""
    floor = find_floors(places, points)
    if not floor.any():
        return [("", floor == 0)]
    rows = [floor == number for number in np.unique(floor)[:_MAX_FLOOR_MAPS]]
    return [(f" on {floor_name(places.filter(own)) or 'unnamed ground'}", own) for own in rows]


def clusters_section(survey: Messages, plane: Plane) -> Section | None:
    survey = survey[~np.isnan(plane.metres(survey.table)[:, 0])]
    if len(survey) < _MIN_CLUSTERED or not covers_ground(survey):
        return None
    survey = survey[:: -(-len(survey) // _MAX_CLUSTERED)]
    points = plane.metres(survey.table)
    clusters = CleanedKMeans().fit(survey.rssi_matrix(), points)
    drawn = [
        Chart(
            "Colours are clusters, and repeat. Crosses are outliers.",
            maps.cluster_map(plane, points, clusters),
        )
    ]
    if clusters.outlier_.any():
        caption = (
            "The most scattered clusters, coloured by distance to their centre (+). Outliers have red rings."
        )
        drawn.append(Chart(caption, maps.single_clusters(points, clusters)))
    return Section(
        "Clusters",
        f"K-means puts {len(survey):,} training fingerprints into {len(clusters.centroids_)} clusters "
        f"by their signals alone. {clusters.outlier_.mean():.1%} are outliers: they sound like their cluster "
        "but lie far from it, through a false GPS fix or because distant spots sound alike.",
        drawn,
    )
