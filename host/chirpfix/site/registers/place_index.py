"""The site's places at one moment, for turning stored numbers into names, rooms and coordinates."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.site.database import Database
from chirpfix.site.messages.live import StoredPosition
from chirpfix.site.registers.places import Places, tidy_path
from chirpfix.site.registers.plans import FROM_GATEWAYS, Rescaling, all_rescalings, gateways_plan
from chirpfix_core.paths import room_and_point


class PlaceIndex:
    def __init__(self, database: Database) -> None:
        register = Places(database)
        known, paths = register.all(removed=True), register.present_paths()
        self.by_number = {place.number: replace(place, path=paths[place.number]) for place in known}
        self.rescalings = all_rescalings(database)
        with database.reading() as connection:
            self._gateways_plan = gateways_plan(connection)
        self.paths: dict[int | None, str] = {number: place.path for number, place in self.by_number.items()}
        self.room_paths = {number: room_path(path) for number, path in self.paths.items()}
        # A room has no number of its own, so the first of its places stands for it.
        first: dict[str, int] = {}
        self.rooms: dict[int | None, int] = {
            number: first.setdefault(self.room_paths[number].casefold(), number) for number in self.by_number
        }
        self._room_by_number = np.zeros(max(self.by_number, default=0) + 1, np.int32)
        self._room_by_number[list(self.by_number)] = list(self.rooms.values())

    def is_in_room(self, room: int) -> NDArray[np.bool_]:
        """For each place number."""
        return np.equal(self._room_by_number, room)

    def under(self, path: str) -> set[int]:
        """The numbers of the place at `path` and of all below it. Letter case does not count."""
        prefix = tidy_path(path).casefold() + "/"
        return {
            number
            for number, place in self.by_number.items()
            if (place.path.casefold() + "/").startswith(prefix)
        }

    def floor_of(self, place: int | None) -> int | None:
        """The plan on which a position lies. One without a place is on that of the gateways."""
        if place is None:
            return self._gateways_plan
        return self.by_number[place].plan if place in self.by_number else None

    def describe(self, position: StoredPosition) -> dict[str, Any]:
        """A position's fields, with the path that its place has now."""
        fields = position._asdict()
        fields["place"] = self.paths.get(position.place)
        return fields

    def rescaled(self, position: StoredPosition, rescalings: Iterable[Rescaling]) -> StoredPosition:
        """Where a position lies after these changes of scale."""
        if position.place is None and position.source not in FROM_GATEWAYS:
            return position  # the survey's own metres do not change with a plan
        for change in rescalings:
            if position.x is None or position.y is None or self.floor_of(position.place) != change.plan:
                continue
            position = position._replace(
                x=round(change.x + (position.x - change.x) * change.factor, 3),
                y=round(change.y + (position.y - change.y) * change.factor, 3),
                radius_m=position.radius_m and round(position.radius_m * change.factor, 1),
            )
        return position

    def at_current_scale(self, position: StoredPosition, message: int) -> StoredPosition:
        """Where the position that is stored with the message of this id lies now."""
        return self.rescaled(position, (each for each in self.rescalings if message <= each.last_message))

    def at_scale_of_message(self, position: StoredPosition, message: int) -> StoredPosition:
        """The inverse of `at_current_scale`, for storing a new position with an old message."""
        later = [each for each in self.rescalings if message <= each.last_message]
        return self.rescaled(position, (each._replace(factor=1 / each.factor) for each in reversed(later)))

    def in_present_terms(
        self, positions: pl.DataFrame, applies: Callable[[Rescaling], pl.Expr]
    ) -> pl.DataFrame:
        """Turn `place` from a number into a path, and rescale the rows that each change `applies` to."""
        for change in self.rescalings:
            on_plan = [number for number in self.by_number if self.floor_of(number) == change.plan]
            by_gateways = pl.col("source").is_in(FROM_GATEWAYS) & (self._gateways_plan == change.plan)
            affected = applies(change) & pl.col("place").is_in(on_plan).fill_null(by_gateways)
            rescaled = {
                "x": (change.x + (pl.col("x") - change.x) * change.factor).round(3),
                "y": (change.y + (pl.col("y") - change.y) * change.factor).round(3),
                "radius_m": (pl.col("radius_m") * change.factor).round(1),
            }
            positions = positions.with_columns(
                pl.when(affected).then(value).otherwise(name).alias(name) for name, value in rescaled.items()
            )
        return positions.with_columns(
            pl.col("place").replace_strict(self.paths, default=None, return_dtype=pl.String)
        )


def room_path(path: str) -> str:
    """The path of the room that a place is, or is a point in."""
    _, point = room_and_point(path)
    return path.rpartition("/")[0] if point else path
