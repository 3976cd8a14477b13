"""What the live service remembers of each device, stored together with its events and stays."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from chirpfix.site.database import Database, put_rows
from chirpfix.site.history.erasure import erased_unnoticed
from chirpfix.site.history.events import Event, add_events
from chirpfix.site.history.stays import StayChange, update_stays
from chirpfix.site.schema import device_states

Change = Event | StayChange


class SavedState(NamedTuple):
    device: int
    battery_percent: int | None
    state: str  # JSON that only the service reads


class DeviceStates:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(
        self, states: Sequence[SavedState], changes: Sequence[tuple[int | None, Change]], edits: int
    ) -> int | None:
        """Each change comes with its device, if it has one. Returns the id of the last event, if any.

        One transaction holds it all, so a crash can neither lose an event nor cause it to be raised twice.
        `edits` is the registry's edit that the caller knows. Devices erased since are left out.
        """
        with self._database.writing() as connection:
            erased = erased_unnoticed(connection, edits)
            changes = [(device, change) for device, change in changes if device not in erased]
            put_rows(connection, device_states, [state for state in states if state.device not in erased])
            update_stays(
                connection,
                ((device, change) for device, change in changes if device and not isinstance(change, Event)),
            )
            new = [(device, change) for device, change in changes if isinstance(change, Event)]
            return add_events(connection, new) if new else None

    def load(self) -> dict[int, str]:
        """The JSON of each device, by number."""
        return {
            row.device: row.state
            for row in self._database.rows(sa.select(*device_states.c["device", "state"]))
        }

    def battery_levels(self) -> dict[int, int | None]:
        """The percentage that each device last reported, by number."""
        query = sa.select(*device_states.c["device", "battery_percent"])
        return {row.device: row.battery_percent for row in self._database.rows(query)}
