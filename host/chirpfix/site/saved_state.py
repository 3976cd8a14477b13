"""Small JSON documents that a service keeps in the database, to find them again after a restart."""

import json
from typing import Any

from chirpfix.site.database import Database, put_rows
from chirpfix.site.schema import saved_state


class StateStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, key: str, value: object) -> None:
        with self._database.writing() as connection:
            put_rows(connection, saved_state, [(key, json.dumps(value))])

    def load(self, key: str) -> Any:
        """The document saved under `key`, or None."""
        rows = self._database.rows(saved_state.select().filter_by(key=key))
        return json.loads(rows[0].value) if rows else None


def save_state(database: Database, key: str, value: object) -> None:
    return StateStore(database).save(key, value)


def load_state(database: Database, key: str) -> Any:
    return StateStore(database).load(key)
