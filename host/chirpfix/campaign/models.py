"""The site's model and the one before it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock

from chirpfix.errors import ChirpfixError
from chirpfix.files.writing import write_atomically
from chirpfix.flashing.contents import model_id
from chirpfix.locating.model import Model
from chirpfix.locating.model_file import read_model
from chirpfix.site import Site
from chirpfix.site.database import put_rows
from chirpfix.site.labels import from_micros, to_micros
from chirpfix.site.schema import trainings


@dataclass(frozen=True)
class Summary:
    """`trained` and `older_than_labels` are None for a model that was copied into the site."""

    id: str
    messages: int
    places: int
    kb: float
    held_out: str
    scores: dict[str, Any]
    trained: datetime | None
    older_than_labels: bool | None
    confused: dict[str, list[str]]


def train_site(site: Site, progress: Callable[[float], None] = lambda _: None, **options: Any) -> Model:
    """Train on the site's labels, with the `options` of `train`. The model that it replaces is kept."""
    from chirpfix.campaign.confusions import can_be_checked, confusions
    from chirpfix.learning.train import train

    with _alone(site):
        edits = site.database.edits("labels")  # read first, so that no later edit is missed
        messages = site.messages(labelled_only=True)
        if not len(messages):
            raise ChirpfixError(
                "No message has a label yet. Survey some places, or use `chirpfix import` or `label`."
            )
        options |= {"gateway_numbers": site.gateway_numbers(), "place_numbers": site.place_numbers()}
        checked = can_be_checked(messages)
        model = train(messages, progress=lambda share: progress(share / (1 + checked)), **options)
        confused = confusions(messages, lambda share: progress((1 + share) / 2), options) if checked else {}
        noted = model_id(model.table), to_micros(datetime.now(UTC)), edits, json.dumps(confused)
        with site.database.writing() as connection:
            put_rows(connection, trainings, [noted])
        replaced = summary(site, site.model_path)
        if replaced and replaced.id != model_id(model.table):
            write_atomically(site.previous_model_path, site.model_path.read_bytes())
        model.save(site.model_path)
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
    noted = site.database.rows(trainings.select().filter_by(model=model_id(table)))
    return Summary(
        model_id(table),
        card.messages,
        len(card.places),
        round(len(table) / 1024, 1),
        card.held_out,
        card.scores,
        from_micros(noted[0].time) if noted else None,
        noted[0].label_edits != site.database.edits("labels") if noted else None,
        json.loads(noted[0].confused) if noted else {},
    )


@contextmanager
def _alone(site: Site) -> Iterator[None]:
    try:
        with filelock.FileLock(site.folder / "train.lock", blocking=False):
            yield
    except filelock.Timeout:
        raise ChirpfixError("This site's model is being trained already. Wait until that ends.") from None
