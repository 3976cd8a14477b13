"""What each part of the default recipe is worth: single fits without it, scored on training rows."""

import argparse
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measures import accuracy, percent
from public_sets import edge, every_fifth_point, split

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.evaluation.trials import train_uncalibrated
from chirpfix.simulation.floor import Floor
from chirpfix.training.recipe import DEFAULT_KB, Recipe, load_recipe
from chirpfix.training.scoring.splits import covers_ground

_TERMS = load_recipe("default").model_dump()["terms"]
_AUGMENTATIONS = ("offset", "lost", "down", "crossover", "shielded", "forgotten")
SWITCHED_OFF: dict[str, dict[str, Any]] = {
    "Nothing": {},
    "Synthetic messages": {"ground": {"shares": (0, 0)}},
    "Those from outside": {"ground": {"outside": 0}},
    "The input `lag`": {"terms": [term for term in _TERMS if term["measure"] != "lag"]},
    "Inputs by channel": {"terms": [term for term in _TERMS if not term["by_channel"]]},
    **{f"`{name}`": {"augmentation": {name: 0}} for name in _AUGMENTATIONS},
    **{f"`{name}`": {name: 0} for name in ("evenness", "target_width", "weight_decay")},
    "`cosine_decay`": {"cosine_decay": False},
    "`temperatures`": {"temperatures": [1]},
}

Score = Callable[[chirpfix.Model], dict[str, float]]


def cases(data: Path) -> Iterator[tuple[Messages, Score]]:
    def errors(case: str, survey: Messages, test: Messages, *measures: str) -> tuple[Messages, Score]:
        def score(model: chirpfix.Model) -> dict[str, float]:
            figures = accuracy(model.locate(test), survey, test)
            return {f"{case}, {measure}": figures[measure] for measure in ("mean m", *measures)}

        return survey, score

    antwerp = chirpfix.read(data / "antwerp-train.csv.gz")
    sigfox = split(chirpfix.read(data / "sigfox-rural.csv.gz"), "time")[0]
    tetam = every_fifth_point(chirpfix.read(data / "tetam-points.csv.gz"))[0]
    yield errors("Antwerp, random rows", *split(antwerp, "random"), "median m")
    yield errors("Antwerp, blocks", *split(antwerp, "block"))
    yield errors("Antwerp, east edge", *edge(antwerp, 0))
    yield errors("Sigfox, later", *split(sigfox, "time"))
    yield errors("TETAM, whole points", *every_fifth_point(tetam))
    yield _floor(Floor(10))


def _floor(site: Floor) -> tuple[Messages, Score]:
    survey = site.survey(20)
    walks = Messages.concat([site.walk(day=7 + i, beacon=f"parcel-{i}") for i in range(8)])
    shielded = site.record(site.anywhere(96), 10, 9, "thing", loss_db=15)
    outside = site.record(site.outside(96, 15, 60), 10, 9, "thing")
    bare = Messages.from_receptions(walks.receptions().drop("snr", "frequency_mhz"))

    def score(model: chirpfix.Model) -> dict[str, float]:
        def wrong(test: Messages, **options: Any) -> float:
            return accuracy(model.locate(test, **options), survey, test)["wrong places %"]

        return {
            "Floor, wrong points %": wrong(walks),
            "With a gateway down": float(np.mean([wrong(walks, down=[name]) for name in site.gateways])),
            "With RSSI alone": wrong(bare),
            "In a cabinet, wrong rooms %": wrong(shielded),
            "Outside, located %": percent(model.locate(outside)["status"] == "located"),
        }

    return survey, score


def _recipe(survey: Messages, changes: dict[str, Any]) -> Recipe:
    """`named_points` already merges changes into a recipe, so it serves for these too."""
    recipe = load_recipe("default")
    recipe = recipe if covers_ground(survey) else recipe.for_named_points()
    return recipe.model_copy(update={"named_points": changes}).for_named_points()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="figures are their mean")
    parser.add_argument("--only", nargs="+", choices=SWITCHED_OFF, default=list(SWITCHED_OFF), metavar="PART")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    surveys = list(cases(arguments.data))
    for part in arguments.only:
        figures: dict[str, list[float]] = {}
        for survey, score in surveys:
            for seed in arguments.seeds:
                model = train_uncalibrated(survey, _recipe(survey, SWITCHED_OFF[part]), DEFAULT_KB, seed)
                for name, value in score(model).items():
                    figures.setdefault(name, []).append(value)
        if part == arguments.only[0]:
            print(f"| Without | {' | '.join(figures)} |\n{'|---' * (len(figures) + 1)}|")
        _print_row(part, np.mean(list(figures.values()), axis=1))
        if part == "Nothing":
            _print_row("Between seeds", np.std(list(figures.values()), axis=1, ddof=1))


def _figure(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _print_row(title: str, values: Any) -> None:
    print(f"| {title} | {' | '.join(_figure(value) for value in values)} |", flush=True)


if __name__ == "__main__":
    main()
