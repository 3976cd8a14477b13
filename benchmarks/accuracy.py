"""Error on the public data sets, beside every peer on the same rows. Ours is the mean of three seeds."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from targets import SEEDS, ratio_row, row

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.evaluation.comparison import compare
from chirpfix.peers import most_reliable
from chirpfix.training.assessment import guess_where_unheard
from chirpfix.training.labels import usable
from chirpfix.training.scores import errors_m, score
from chirpfix.training.splits import split_by

_SMALL_SURVEY = (2000, 5)  # messages and gateways


class Contest:
    def __init__(self, name: str, survey: Messages, test: Messages, max_kb: int = 32) -> None:
        self.name, self.test = name, usable(test)
        self.peers = {result.method: result.scores for result in compare(survey, test, keras=False)}
        self.models = [chirpfix.train(survey, max_kb=max_kb, seed=seed) for seed in SEEDS]
        self.located = [guess_where_unheard(model.locate(self.test), survey) for model in self.models]
        self.scores = [score(located, self.test.table) for located in self.located]

    def ours(self, measure: str) -> float:
        return float(np.mean([scores[measure] for scores in self.scores]))

    def error_row(self, measure: str, most: float | None = None) -> None:
        best = min(
            ((name, scores[f"{measure}_m"]) for name, scores in self.peers.items()), key=lambda p: p[1]
        )
        ratio_row(f"{self.name}: {measure} error", self.ours(f"{measure}_m"), best, " m", most)


@cache
def antwerp(data: Path) -> tuple[Messages, Messages]:
    return chirpfix.read(data / "antwerp-train.csv.gz"), chirpfix.read(data / "antwerp-test.csv.gz")


def split(messages: Messages, name: str) -> tuple[Messages, Messages]:
    messages = usable(messages)
    held_out = split_by(name, messages).held_out
    return messages[~held_out], messages[held_out]


def main(data: Path) -> None:
    city(data)
    blocks = Contest("Antwerp, 200 m blocks held out", *split(Messages.concat(antwerp(data)), "block"))
    blocks.error_row("mean", 0.95)
    Contest("Antwerp, 2,000 messages and 5 gateways", *_small(*antwerp(data))).error_row("mean")
    rural = Contest("sigfox-rural, by time", *split(chirpfix.read(data / "sigfox-rural.csv.gz"), "time"))
    rural.error_row("mean", 0.75)
    Contest("Sálvora, by time", *split(chirpfix.read(data / "salvora.csv"), "time")).error_row("mean")
    indoors(data)


def city(data: Path) -> None:
    contest = Contest("Antwerp", *antwerp(data))
    size = max(len(model.table) for model in contest.models)
    row("Antwerp: lookup", f"{size:,} bytes", "at most 32 kB", size <= 32 * 1024)
    contest.error_row("mean", 0.79)
    contest.error_row("median", 0.55)
    coverage = contest.ours("radius_coverage")
    row("Antwerp: the radius covers", f"{coverage:.1%}", "87-93%", 0.87 <= coverage <= 0.93)
    falls = []
    for located in contest.located:
        errors = errors_m(located, contest.test.table)
        kept = most_reliable(located["radius_m"].fill_null(np.inf), 0.05)
        falls.append(1 - errors[kept].mean() / errors.mean())
    fall = float(np.mean(falls))
    row(
        "Antwerp: without the widest 5% of radii, the mean falls by",
        f"{fall:.1%}",
        "12% or more",
        fall >= 0.12,
    )


def indoors(data: Path) -> None:
    def floor_right(scores: dict[str, Any]) -> float:
        return float(scores["levels"][-1]["accuracy"])

    survey, test = (chirpfix.read(data / f"uji-{part}.csv.gz") for part in ("train", "test"))
    contest = Contest("UJIIndoorLoc, 512 kB", survey, test, 512)
    contest.error_row("mean", 0.95)
    ours = float(np.mean([floor_right(scores) for scores in contest.scores]))
    peer = max(contest.peers, key=lambda name: floor_right(contest.peers[name]))
    theirs = floor_right(contest.peers[peer])
    row("UJIIndoorLoc: floor right", f"{ours:.1%} against {theirs:.1%} ({peer})", "as often", ours >= theirs)


def _small(survey: Messages, test: Messages) -> tuple[Messages, Messages]:
    """Only the five gateways that hear most."""
    count, gateways = _SMALL_SURVEY
    busiest = [survey.gateways[i] for i in np.argsort(-np.bincount(survey.gateway))[:gateways]]
    rows = (messages.receptions() for messages in (survey, test))
    survey, test = (Messages.from_receptions(some.filter(some["gateway"].is_in(busiest))) for some in rows)
    return survey[:count], test
