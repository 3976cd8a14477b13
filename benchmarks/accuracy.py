"""Error on the public data sets, beside every peer on the same rows. Ours is the mean over the seeds."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from targets import SEEDS, ratio_row, row

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.evaluation.comparison import compare
from chirpfix.peers import most_reliable
from chirpfix.training.labels import usable
from chirpfix.training.scoring.assessment import constant_guess, guess_where_unheard
from chirpfix.training.scoring.scores import errors_m, score
from chirpfix.training.scoring.splits import split_by

_MEDIAN_PEER = "Bray-Curtis 11-NN, median"
_RUNNING_MEANS = range(1, 31)
_SETTLED_AFTER = 24  # hourly messages


class Contest:
    def __init__(self, name: str, survey: Messages, test: Messages, **options: Any) -> None:
        self.name, self.survey, self.test = name, survey, usable(test)
        self.peers = {result.method: result for result in compare(survey, test, keras=False)}
        self.models = [chirpfix.train(survey, seed=seed, **options) for seed in SEEDS]

    def located(self, **options: bool) -> list[pl.DataFrame]:
        return [guess_where_unheard(model.locate(self.test, **options), self.survey) for model in self.models]

    def ours(self, measure: str, **options: bool) -> float:
        return float(np.mean([score(one, self.test.table)[measure] for one in self.located(**options)]))

    def mean_error(self, located: pl.DataFrame) -> float:
        return float(errors_m(guess_where_unheard(located, self.survey), self.test.table).mean())

    def error_row(self, measure: str, target: float | None = None) -> None:
        """The targets were set before the peer with a geometric median existed, so it gets its own row."""
        figures = {name: result.scores[f"{measure}_m"] for name, result in self.peers.items()}
        median_peer = _MEDIAN_PEER, figures.pop(_MEDIAN_PEER)
        best, ours = min(figures.items(), key=lambda peer: peer[1]), self.ours(f"{measure}_m")
        ratio_row(f"{self.name}: {measure} error", ours, best, " m", target)
        if median_peer[1] < best[1]:
            ratio_row(f"{self.name}: {measure} error", ours, median_peer, " m")

    def coverage_row(self, track: bool = False) -> None:
        coverage = self.ours("radius_coverage", track=track)
        radius = self.ours("median_radius_m", track=track)
        _coverage_row(self.name + ", tracked" * track, coverage, radius)


def _coverage_row(name: str, coverage: float, radius_m: float) -> None:
    measured = f"{coverage:.1%}, with a median of {radius_m:,.{int(radius_m < 100)}f} m"
    row(f"{name}: the radius covers", measured, "85-97%", 0.85 <= coverage <= 0.97)


@cache
def antwerp(data: Path) -> tuple[Messages, Messages]:
    return chirpfix.read(data / "antwerp-train.csv.gz"), chirpfix.read(data / "antwerp-test.csv.gz")


def split(messages: Messages, name: str) -> tuple[Messages, Messages]:
    messages = usable(messages)
    held_out = split_by(name, messages).held_out
    return messages[~held_out], messages[held_out]


def main(data: Path) -> None:
    for part in (walks, fixed_sensors, brno, salvora, city, countryside, indoors, uneven):
        part(data)


def walks(data: Path) -> None:
    survey, test = chirpfix.read(data / "tetam-points.csv.gz"), chirpfix.read(data / "tetam-walks.csv")
    contest = Contest("TETAM walks", survey, test)
    contest.error_row("mean")
    forest = contest.peers["Random forest"].located.with_columns(contest.test.table["device"])
    running = min(
        contest.mean_error(
            forest.with_columns(pl.col("x", "y").rolling_mean(n, min_samples=1).over("device"))
        )
        for n in _RUNNING_MEANS
    )
    given = [chirpfix.train(survey, seed=seed, gateways=data / "tetam-gateways.csv") for seed in SEEDS]
    for options, words, peer, target in (
        ({"track": True}, "tracked", ("forest with its best running mean", running), 0.85),
        ({"smooth": True}, "smoothed", ("forest", contest.mean_error(forest)), 0.5),
    ):
        ratio_row(f"TETAM walks, {words}: mean error", contest.ours("mean_m", **options), peer, " m", target)
        error = np.mean([contest.mean_error(model.locate(contest.test, **options)) for model in given])
        ratio_row("The same, given its receivers' coordinates", float(error), peer, " m", target)
    unknown = contest.ours("unknown", track=True) / len(contest.test)
    row("TETAM walks, tracked: `unknown`", f"{unknown:.1%}", "at most 5%", unknown <= 0.05)
    contest.coverage_row(track=True)


def fixed_sensors(data: Path) -> None:
    """Every fifth point is held out, and replayed as a device that sends hourly."""
    messages = usable(chirpfix.read(data / "tetam-points.csv.gz"))
    point = np.unique(chirpfix.metres(messages), axis=0, return_inverse=True)[1]
    held_out = point % 5 == 0
    hour = pl.int_range(pl.len()).over("device")
    sensors = messages[held_out].with_columns(device=pl.Series(point[held_out]).cast(pl.String))
    sensors = sensors.with_columns(time=pl.col("time").min() + pl.duration(hours=hour))
    settled = sensors.table.select(hour >= _SETTLED_AFTER).to_series().to_numpy()
    contest = Contest("TETAM, whole points held out", messages[~held_out], sensors)
    contest.error_row("mean")
    tracked = np.mean([errors_m(one, sensors.table)[settled].mean() for one in contest.located(track=True)])
    untracked = "untracked", contest.ours("mean_m")
    ratio_row("The same as hourly sensors, after a day: mean error", float(tracked), untracked, " m", 0.8)
    contest.coverage_row(track=True)


def brno(data: Path) -> None:
    messages, gateways = usable(chirpfix.read(data / "brno.csv.gz")), data / "brno-gateways.csv"
    no_survey = chirpfix.train(messages.with_columns(latitude=None, longitude=None), gateways=gateways)
    contest = Contest("Brno, by time, given its gateways", *split(messages, "time"), gateways=gateways)
    contest.error_row("mean")
    centroid = "weighted centroid", contest.mean_error(no_survey.locate(contest.test))
    ratio_row(f"{contest.name}: mean error", contest.ours("mean_m"), centroid, " m", 1)
    ratio_row(f"{contest.name}, tracked: mean error", contest.ours("mean_m", track=True), centroid, " m", 1)
    contest.coverage_row(track=True)
    scores = score(no_survey.locate(messages, track=True), messages.table)
    row("Brno, no survey, tracked: mean error", f"{scores['mean_m']:,.0f} m")
    _coverage_row("Brno, no survey, tracked", scores["radius_coverage"], scores["median_radius_m"])


def salvora(data: Path) -> None:
    contest = Contest("Sálvora, by time", *split(chirpfix.read(data / "salvora.csv"), "time"))
    contest.error_row("mean")
    constant = (
        "the survey's median position",
        contest.mean_error(constant_guess(contest.survey, len(contest.test))),
    )
    ratio_row(f"{contest.name}: mean error", contest.ours("mean_m"), constant, " m", 1)
    ratio_row(f"{contest.name}, tracked: mean error", contest.ours("mean_m", track=True), constant, " m", 1)


def city(data: Path) -> None:
    contest = Contest("Antwerp, random split", *antwerp(data))
    size = max(len(model.table) for model in contest.models)
    row("Antwerp: lookup", f"{size:,} bytes", "at most 32 kB", size <= 32 * 1024)
    contest.error_row("mean", 0.79)
    contest.error_row("median")
    contest.coverage_row()
    falls = []
    for located in contest.located():
        errors = errors_m(located, contest.test.table)
        kept = most_reliable(located["radius_m"].fill_null(np.inf), 0.05)
        falls.append(1 - errors[kept].mean() / errors.mean())
    row(f"{contest.name}: without the widest 5% of radii, the mean falls by", f"{np.mean(falls):.1%}")
    blocks = Contest("Antwerp, 200 m blocks held out", *split(Messages.concat(antwerp(data)), "block"))
    blocks.error_row("mean", 0.83)
    blocks.coverage_row()


def countryside(data: Path) -> None:
    contest = Contest("Sigfox, by time", *split(chirpfix.read(data / "sigfox-rural.csv.gz"), "time"))
    contest.error_row("mean", 0.75)
    contest.coverage_row()  # its messages name no device, so there is nothing to track


def indoors(data: Path) -> None:
    def floor_right(located: pl.DataFrame) -> float:
        return float(score(located, contest.test.table, calibrated=False)["levels"][-1]["accuracy"])

    survey, test = (chirpfix.read(data / f"uji-{part}.csv.gz") for part in ("train", "test"))
    contest = Contest("UJIIndoorLoc, its test set, 512 kB", survey, test, max_kb=512)
    contest.error_row("mean", 0.95)
    untracked = "untracked", contest.ours("mean_m")
    ratio_row("UJIIndoorLoc, tracked: mean error", contest.ours("mean_m", track=True), untracked, " m")
    ours = float(np.mean([floor_right(located) for located in contest.located()]))
    theirs, peer = max((floor_right(result.located), name) for name, result in contest.peers.items())
    row("UJIIndoorLoc: floor right", f"{ours:.1%} against {theirs:.1%} ({peer})", "as often", ours >= theirs)


def uneven(data: Path) -> None:
    survey, test = (chirpfix.read(data / f"cases/uneven-survey/{part}.csv") for part in ("train", "test"))
    truth = test.table["place"].to_numpy()
    right = np.mean(
        [chirpfix.train(survey, seed=seed).locate(test)["place"].to_numpy() == truth for seed in SEEDS],
        axis=0,
    )
    rooms = [right[truth == room].mean() for room in np.unique(truth)]
    measured = " and ".join(f"{share:.0%}" for share in rooms)
    row("Two rooms, surveyed ten to one: right", measured, "62% each", min(rooms) >= 0.62)
