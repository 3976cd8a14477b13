"""Training the site's models, and going back to the one before."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.model.model import Model
from chirpfix.model.model_file import model_id, read_model
from chirpfix.site import Site
from chirpfix.site.trainings import note_training, training_of
from chirpfix.survey.surveys import site_survey


@dataclass(frozen=True)
class Summary:
    """`trained` and `older_than_labels` are None for a model that was copied into the site."""

    id: str
    messages: int
    places: int
    held_out: str
    scores: dict[str, Any]
    trained: datetime | None
    older_than_labels: bool | None
    confused: dict[str, list[str]]


def train_site(site: Site, listen: bool = False, **options: Any) -> Model:
    """Train the site's model for one mode, with the `options` of `train`.

    Where it is the model for uplinks, the one that it replaces is kept.
    """
    from chirpfix.survey.confusions import confusions
    from chirpfix.training.pipeline import run_training

    with _alone(site):
        edits = site.database.edits("labels")  # read first, so that no later edit is missed
        survey, numbers = site_survey(site, listen)
        training = run_training(survey, **options, **numbers)
        model = training.model
        if not listen:
            note_training(site.database, model_id(model.table), edits, confusions(training))
            replaced = summary(site, site.model_path)
            if replaced and replaced.id != model_id(model.table):
                write_atomically(site.previous_model_path, site.model_path.read_bytes())
        model.save(site.model_path_for(listen))
        return model


def go_back(site: Site) -> None:
    """Swap the model with the one before it, so that doing it again undoes it."""
    with _alone(site):
        if not summary(site, site.previous_model_path):
            raise ChirpfixError("There is no earlier model to go back to.")
        earlier = site.previous_model_path.read_bytes()
        later = site.model_path.read_bytes() if site.model_path.exists() else earlier
        write_atomically(site.model_path, earlier)
        write_atomically(site.previous_model_path, later)


def summary(site: Site, path: Path) -> Summary | None:
    """None if the file is missing or damaged."""
    try:
        table, card = read_model(path)
    except (FileNotFoundError, ChirpfixError):
        return None
    noted = training_of(site.database, model_id(table))
    return Summary(
        model_id(table),
        card.messages,
        len(card.places),
        card.held_out,
        card.scores,
        noted.time if noted else None,
        noted.label_edits != site.database.edits("labels") if noted else None,
        noted.confused if noted else {},
    )


@contextmanager
def _alone(site: Site) -> Iterator[None]:
    try:
        with filelock.FileLock(site.folder / "train.lock", blocking=False):
            yield
    except filelock.Timeout:
        raise ChirpfixError("This site's model is being trained already. Wait until that ends.") from None
