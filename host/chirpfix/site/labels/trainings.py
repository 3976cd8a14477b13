"""What the site remembers of each model that was trained in it."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from chirpfix.site.database import Database, put_rows
from chirpfix.site.micros import from_micros, to_micros
from chirpfix.site.schema import trainings


class Trained(NamedTuple):
    """`last_message` is the highest id that the model may have seen. Version 1 did not store it."""

    time: datetime
    label_edits: int
    confused: dict[str, list[str]]
    last_message: int | None


class Trainings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(
        self,
        model: str,
        label_edits: int,
        confused: dict[str, list[str]],
        last_message: int | None = None,
    ) -> None:
        row = model, to_micros(datetime.now(UTC)), label_edits, json.dumps(confused), last_message
        with self._database.writing() as connection:
            put_rows(connection, trainings, [row])

    def of(self, model: str) -> Trained | None:
        for row in self._database.rows(trainings.select().filter_by(model=model)):
            return Trained(from_micros(row.time), row.label_edits, json.loads(row.confused), row.last_message)
        return None


def note_training(
    database: Database,
    model: str,
    label_edits: int,
    confused: dict[str, list[str]],
    last_message: int | None = None,
) -> None:
    return Trainings(database).note(model, label_edits, confused, last_message)


def training_of(database: Database, model: str) -> Trained | None:
    return Trainings(database).of(model)
