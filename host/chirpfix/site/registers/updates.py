"""What each beacon holds, and what is still to be sent to it by downlink."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from chirpfix.core.updates import Status
from chirpfix.site.database import Database
from chirpfix.site.schema import devices, packages, updates
from chirpfix_core.updates import COMPLETE, DAMAGED, INSTALLED, NO_MEMORY, NO_SPACE, RECEIVING, UNUSABLE

_UNREPORTED = ("scan", "chip")  # only flashing changes these, so a status does not carry them
_REFUSALS = {
    DAMAGED: "The download failed its checksum. Push again.",
    UNUSABLE: "Its firmware cannot run this model, so it {outcome}. Flash it over USB.",
    NO_SPACE: "Its flash is full, so it {outcome}. Flash it over USB.",
    NO_MEMORY: "It has too little memory for this model, so it {outcome}. Train with a lower --max-kb.",
}


@dataclass(frozen=True)
class Package:
    """`model` is None if it holds only places. `places` is their digest."""

    id: int
    model: str | None
    places: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class Update:
    """A beacon's digest of places and its settings, as last known, and what is on its way to it."""

    places: str | None
    settings: dict[str, Any]
    pending_settings: dict[str, Any]
    package: Package | None
    received: int
    error: str | None


def places_digest(places: bytes) -> str:
    return hashlib.sha256(places).hexdigest()[:12]


class Updates:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[int, Update]:
        """By device number. A beacon that is not listed has firmware that takes no updates by downlink."""
        with self._database.reading() as connection:
            stored = {row.id: Package(*row) for row in connection.execute(packages.select())}
            return {
                row.device: Update(
                    row.places,
                    row.settings,
                    row.pending_settings,
                    stored.get(row.package),
                    row.received,
                    row.error,
                )
                for row in connection.execute(updates.select())
            }

    def note_flashed(
        self, device: int, places: bytes, settings: Mapping[str, Any], chosen: Iterable[str] = ()
    ) -> None:
        """The beacon was flashed over USB, which ends any transfer to it.

        Pending settings are still sent, except those that were `chosen` for this flashing.
        """
        with self._database.writing("registry") as connection:
            pending = connection.scalar(sa.select(updates.c.pending_settings).filter_by(device=device)) or {}
            connection.execute(updates.delete().filter_by(device=device))
            row = {
                "device": device,
                "places": places_digest(places),
                "settings": dict(settings),
                "pending_settings": {name: pending[name] for name in pending.keys() - set(chosen)},
                "received": 0,
            }
            connection.execute(updates.insert(), row)
            _delete_unused_packages(connection)

    def queue_packages(self, wanted: Mapping[int, Package]) -> None:
        """Each package replaces any that was on its way to that device."""
        with self._database.writing("registry") as connection:
            for package in {package.id: package for package in wanted.values()}.values():
                connection.execute(packages.insert(), vars(package))
            for device, package in wanted.items():
                _edit(connection, device, package=package.id, received=0, error=None)
            _delete_unused_packages(connection)

    def queue_settings(self, numbers: Iterable[int], changes: Mapping[str, Any]) -> None:
        with self._database.writing("registry") as connection:
            for device in numbers:
                pending = (
                    connection.scalar(sa.select(updates.c.pending_settings).filter_by(device=device)) or {}
                )
                _edit(connection, device, pending_settings={**pending, **changes})

    def cancel_packages(self, numbers: Iterable[int]) -> None:
        with self._database.writing("registry") as connection:
            for device in numbers:
                _edit(connection, device, package=None, received=0, error=None)
            _delete_unused_packages(connection)

    def record_statuses(self, statuses: Mapping[int, Status]) -> None:
        """Store what beacons have reported, by device number. Mere progress is no edit of the registry."""
        with self._database.writing() as connection:
            outcomes = [
                device
                for device, status in statuses.items()
                if not _record_progress(connection, device, status)
            ]
        if outcomes:
            with self._database.writing("registry") as connection:
                for device in outcomes:
                    _record_outcome(connection, device, statuses[device])
                _delete_unused_packages(connection)


def _record_progress(connection: sa.Connection, device: int, status: Status) -> bool:
    """False if the status says more than how far the device's download has come."""
    row = _row(connection, device)
    if row is None:
        return True
    is_current = status.package == row.package
    if is_current and status.state not in (RECEIVING, COMPLETE):
        return False
    if (status.model, _settings_after(row, status), row.pending_settings) != (row.model, row.settings, {}):
        return False
    same_package = updates.update().filter_by(device=device, package=row.package)
    connection.execute(same_package.values(received=status.received if is_current else 0))
    return True


def _record_outcome(connection: sa.Connection, device: int, status: Status) -> None:
    row = _row(connection, device)
    assert row is not None
    pending = {
        name: value for name, value in row.pending_settings.items() if status.settings.get(name) != value
    }
    _edit(connection, device, settings=_settings_after(row, status), pending_settings=pending)
    if status.model != row.model:
        connection.execute(devices.update().filter_by(number=device).values(model=status.model))
        has_stopped = status.model is None and status.state in (UNUSABLE, NO_MEMORY)
        _edit(connection, device, error=_refusal(status) if has_stopped else None)
    if status.package != row.package:
        _edit(connection, device, received=0)
    elif status.state == INSTALLED:
        places = connection.scalar(sa.select(packages.c.places).filter_by(id=row.package))
        _edit(connection, device, package=None, received=0, places=places)
    elif status.state in _REFUSALS:
        _edit(connection, device, package=None, received=0, error=_refusal(status))
    else:
        _edit(connection, device, received=status.received)


def _settings_after(row: sa.Row[Any], status: Status) -> dict[str, Any]:
    return {name: row.settings[name] for name in _UNREPORTED if name in row.settings} | status.settings


def _refusal(status: Status) -> str:
    outcome = "kept its old model" if status.model else "sends without one"
    return _REFUSALS[status.state].format(outcome=outcome)


def _row(connection: sa.Connection, device: int) -> sa.Row[Any] | None:
    query = sa.select(updates, devices.c.model).join(devices).where(updates.c.device == device)
    return connection.execute(query).first()


def _edit(connection: sa.Connection, device: int, **values: object) -> None:
    connection.execute(updates.update().filter_by(device=device).values(values))


def _delete_unused_packages(connection: sa.Connection) -> None:
    used = sa.select(updates.c.package).where(updates.c.package.is_not(None))
    connection.execute(packages.delete().where(packages.c.id.not_in(used)))
