"""What the site remembers of each model that was trained in it, and whether a model belongs to it."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key
from chirpfix.core.times import from_micros, to_micros
from chirpfix.model.card import Card
from chirpfix.model.model_file import model_id
from chirpfix.site.database import Database, put_rows
from chirpfix.site.registers.roles import anchor_numbers
from chirpfix.site.schema import trainings
from chirpfix_core.fingerprint import MAX_GATEWAY_NUMBER

if TYPE_CHECKING:
    from chirpfix.site.folder import Site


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


def check_model_belongs(site: Site, path: Path, table: bytes, card: Card, *, listen: bool = False) -> None:
    """Raise ChirpfixError unless the model's numbers mean the same gateways and places as the site's.

    `table` and `card` are the model's lookup and card, and `path` names it in the error. With `listen`, its
    gateways are the site's anchors. Renaming a gateway or a place after training makes no difference.
    A model that numbers them differently would give wrong positions without any error.
    """
    if site.trainings.of(model_id(table)):
        return
    foreign = _foreign_gateways(site, card, listen) + _foreign_places(site, card)
    if foreign:
        raise ChirpfixError(
            f"{path} was not trained on this site, which numbers {foreign[0]!r} differently. "
            "`chirpfix import` its survey, and run `chirpfix train` without files."
        )


def _foreign_gateways(site: Site, card: Card, listen: bool) -> list[str]:
    if listen:
        numbers = {gateway_key(name): number for name, number in anchor_numbers(site, former=True).items()}
    else:
        numbers = {key: gateway.number for key, gateway in site.gateways.by_key().items()}
    # An access point's number follows from its address, and is the same on every site.
    own = {name: number for name, number in card.gateways.items() if number <= MAX_GATEWAY_NUMBER}
    return [name for name, number in own.items() if numbers.get(gateway_key(name)) != number]


def _foreign_places(site: Site, card: Card) -> list[str]:
    places = site.places.all(removed=True)
    known = {(place.path.casefold(), place.number) for place in places} | site.places.former_paths()
    unmatched = [path for path, number in card.places.items() if (path.casefold(), number) not in known]
    if 2 * len(unmatched) >= len(card.places):
        return unmatched
    # A database of version 1 did not record renames, so a few unknown paths are no proof of another site.
    in_use = {place.path.casefold() for place in places if not place.removed}
    return [path for path in unmatched if path.casefold() in in_use or card.places[path] > len(places)]
