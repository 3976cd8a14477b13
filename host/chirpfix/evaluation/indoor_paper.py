"""The protocol of "Machine Learning Approach towards LoRaWAN Indoor Localization"."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.core.text_table import format_table
from chirpfix.evaluation.comparison import OURS
from chirpfix.evaluation.trials import train_uncalibrated
from chirpfix.model.model import Model
from chirpfix.training.labels import MIN_MESSAGES, usable
from chirpfix.training.pipeline import run_training
from chirpfix.training.recipe import load_recipe
from chirpfix.training.scoring import score_text
from chirpfix.training.scoring.assessment import guess_where_unheard
from chirpfix.training.scoring.scores import in_brief, score
from chirpfix.training.scoring.splits import stratified

LEARNING_RATES = (0.001, 0.01)
EPOCHS = (50, 100, 150)
_SHARE = 0.1


def paper_split(messages: Messages, seed: int = 0) -> tuple[Messages, Messages, Messages]:
    """Training, validation and test: a random tenth of each place tests, a tenth of the rest validates."""
    rng = np.random.default_rng(seed)
    test = stratified(messages.table, _SHARE, rng)
    rest = messages[~test]
    validation = stratified(rest.table, _SHARE, rng)
    if not validation.any() or (~validation).sum() < MIN_MESSAGES:
        raise ChirpfixError(f"{len(messages)} labelled messages are too few to train, validate and test.")
    return rest[~validation], rest[validation], messages[test]


def indoor_paper(
    messages: Messages,
    learning_rates: Sequence[float] = LEARNING_RATES,
    epochs: Sequence[int] = EPOCHS,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Run the indoor paper's split, with its network at each pair of settings, and chirpfix beside them.

    Args:
        messages: A survey, as from `chirpfix.read`.
        learning_rates: Those of the paper by default.
        epochs: Those of the paper by default.
        seed: Of the split and the networks.
        progress: A function that is called with the share done.

    Returns:
        What `chirpfix paper indoor --json` prints. `best` is the entry of `grid` that validates best.

    Example:
        >>> chirpfix.indoor_paper(chirpfix.read("survey.csv"), [0.01], [100])["grid"][0]["test"]
    """
    if not all(0 < rate <= 1 for rate in learning_rates):
        raise ChirpfixError("A learning rate must be above 0 and at most 1.")
    training, validation, test = paper_split(usable(messages), seed)

    def scores(model: Model) -> dict[str, Any]:
        return {
            name: score(
                guess_where_unheard(model.locate(part), training),
                part.table,
                calibrated=False,
                chances=(list(model.card.places), model.place_probabilities(part))
                if model.card.places
                else None,
            )
            for name, part in (("validation", validation), ("test", test))
        }

    ours = scores(run_training(training, seed=seed, scored=False).model)
    grid: list[dict[str, Any]] = []
    for rate, count in product(learning_rates, epochs):
        settings = {"learning_rate": rate, "epochs": count}
        recipe = load_recipe("indoor-paper").model_copy(update=settings)
        grid.append(settings | scores(train_uncalibrated(training, recipe, seed=seed)))
        if progress:
            progress(sum(one["epochs"] for one in grid) / sum(epochs) / len(learning_rates))
    best = max(range(len(grid)), key=lambda i: _merit(grid[i]["validation"]))
    return {"trained_on": len(training), "grid": grid, "best": best, OURS: ours}


def _merit(scores: dict[str, Any]) -> float:
    return scores["levels"][-1]["accuracy"] if "levels" in scores else -scores["mean_m"]


def describe(summary: dict[str, Any]) -> str:
    names = [f"rate {one['learning_rate']:g}, {one['epochs']} epochs" for one in summary["grid"]] + [OURS]
    results = [*summary["grid"], summary[OURS]]
    heading, *cells = score_text.accuracy_cells([in_brief(one["test"]) for one in results])
    rows = [["Network", "Validation", *heading]]
    for name, one, tested in zip(names, results, cells, strict=True):
        merit = _merit(one["validation"])
        rows.append(
            [name, f"{merit:.1%}" if "levels" in one["validation"] else score_text.metres(-merit), *tested]
        )
    best = summary["best"]
    return "\n\n".join(
        [
            f"Trained on {summary['trained_on']:,} messages. Right of Validation are the test scores.",
            format_table(rows, numeric=True),
            f"Best on validation: {names[best]}\n"
            + score_text.describe("random rows (which flatters a model)", results[best]["test"]),
            "On its own survey the paper found 98.8% of points right with rate 0.01 and 100 epochs, "
            "and 92.6-95.9% with the others.",
        ]
    )
