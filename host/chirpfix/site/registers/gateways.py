"""The register of gateways. A gateway keeps its number through new hardware and after its removal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key
from chirpfix.site.database import Database, next_number, put_rows
from chirpfix.site.registers.names import checked_hex, checked_name, made_up_eui
from chirpfix.site.registers.plans import checked_coordinates
from chirpfix.site.schema import gateway_keys, gateways
from chirpfix_core.fingerprint import MAX_GATEWAY_NUMBER


@dataclass(frozen=True)
class Gateway:
    """`eui` is None for one that only files or a network have named. `options` describe its hardware."""

    number: int
    name: str
    eui: str | None
    options: dict[str, Any]
    removed: bool
    latitude: float | None
    longitude: float | None
    x: float | None
    y: float | None
    plan: int | None = None
    reported: bool = False  # whether latitude and longitude came from the network


class Gateways:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, *, removed: bool = False) -> list[Gateway]:
        """In order of number. `removed` includes the removed ones."""
        rows = self._database.rows(gateways.select().order_by(gateways.c.number))
        return [Gateway(*row) for row in rows if removed or not row.removed]

    def by_key(self) -> dict[str, Gateway]:
        """Every gateway, under the `gateway_key` of each name and EUI that it has had."""
        rows = self._database.rows(sa.select(gateway_keys.c.key, gateways).join(gateways))
        return {key: Gateway(*values) for key, *values in rows}

    def get(self, name_or_eui: str) -> Gateway:
        with self._database.reading() as connection:
            return _get(connection, name_or_eui)

    def add(self, name: str, eui: str | None = None, options: Mapping[str, Any] | None = None) -> Gateway:
        """Register a gateway, with a made-up EUI if none is given. One already heard of keeps its history."""
        name = checked_name(name, "gateway")
        with self._database.writing("registry") as connection:
            named = _find(connection, name)
            if named and (named.eui or named.removed):
                state = "was removed" if named.removed else "is already registered"
                raise ChirpfixError(
                    f"gateway {named.name} {state}; `chirpfix gateway replace` gives it new hardware"
                )
            heard = _find(connection, eui) if eui else None
            known = named or (heard if heard and not heard.eui and not heard.removed else None)
            number = known.number if known else _create(connection, name)
            return _set_hardware(connection, number, name, eui, options or {})

    def replace(self, name: str, eui: str | None = None, options: Mapping[str, Any] | None = None) -> Gateway:
        """Give a gateway new hardware, even after its removal. `options` are merged into its old ones."""
        with self._database.writing("registry") as connection:
            old = _get(connection, name)
            return _set_hardware(connection, old.number, old.name, eui, {**old.options, **(options or {})})

    def place(
        self,
        name: str,
        *,
        latitude: float | None = None,
        longitude: float | None = None,
        x: float | None = None,
        y: float | None = None,
        plan: int | None = None,
    ) -> Gateway:
        """Set a gateway's coordinates, or clear them all if none are given.

        Args:
            name: Its name or EUI. A new one is registered.
            latitude, longitude: Degrees. Setting them keeps its position on a plan, and the other way round.
            x, y: Metres on a floor plan.
            plan: The number of that plan.

        Returns:
            The stored gateway.

        Example:
            site.gateways.place("roof", x=12, y=8, plan=plan.number)
        """
        name = checked_name(name, "gateway")
        with self._database.writing("registry") as connection:
            spot = checked_coordinates(connection, f"gateway {name}", latitude, longitude, x, y, plan)
            number_gateways(connection, [name])
            gateway = _get(connection, name)
            if gateway.removed:
                raise ChirpfixError(f"gateway {gateway.name} was removed")
            changes: dict[str, object] = {}
            if latitude is not None or not spot:
                changes |= {"latitude": latitude, "longitude": longitude, "reported": False}
            if x is not None or not spot:
                changes |= {"x": x, "y": y, "plan": spot.get("plan")}
            connection.execute(gateways.update().filter_by(number=gateway.number).values(changes))
            return _get(connection, name)

    def place_known(self, coordinates: Mapping[str, Mapping[str, float]]) -> None:
        """Set a latitude and longitude, or an x and y, by name or EUI. Unknown gateways are passed over."""
        known = self.by_key()
        with self._database.writing("registry") as connection:
            for name, spot in coordinates.items():
                if (gateway := known.get(gateway_key(name))) and not gateway.removed:
                    changes = {**spot, "reported": gateway.reported and "latitude" not in spot}
                    connection.execute(gateways.update().filter_by(number=gateway.number).values(changes))

    def note_coordinates(self, coordinates: Mapping[int, tuple[float, float]]) -> None:
        """Store a latitude and longitude by gateway number, unless a user has said where the gateway is."""
        not_placed = gateways.c.latitude.is_(None) & gateways.c.x.is_(None)
        with self._database.writing("registry") as connection:
            for number, (latitude, longitude) in coordinates.items():
                update = gateways.update().where(
                    gateways.c.number == number, gateways.c.reported | not_placed
                )
                connection.execute(update.values(latitude=latitude, longitude=longitude, reported=True))

    def remove(self, name: str) -> Gateway:
        """Ignore a gateway from now on. Its stored receptions stay."""
        with self._database.writing("registry") as connection:
            number = _get(connection, name).number
            connection.execute(gateways.update().filter_by(number=number).values(removed=True))
            return _get(connection, name)


def number_gateways(connection: sa.Connection, names: Iterable[str]) -> dict[str, int]:
    """The numbers of `names`, registering new ones. Those for which no number is left are missing."""
    known = {row.key: row.gateway for row in connection.execute(gateway_keys.select())}
    highest = max(known.values(), default=0)
    numbers = {}
    for name in names:
        key = gateway_key(name)
        if key not in known and highest < MAX_GATEWAY_NUMBER:
            highest = known[key] = _create(connection, checked_name(name, "gateway"))
            connection.execute(gateway_keys.insert().values(key=key, gateway=highest))
        if key in known:
            numbers[name] = known[key]
    return numbers


def _find(connection: sa.Connection, name: str) -> Gateway | None:
    query = gateways.select().join(gateway_keys).where(gateway_keys.c.key == gateway_key(name))
    row = connection.execute(query).first()
    return Gateway(*row) if row else None


def _get(connection: sa.Connection, name: str) -> Gateway:
    if gateway := _find(connection, checked_name(name, "gateway")):
        return gateway
    raise ChirpfixError(f"the site has no gateway {name!r}; `chirpfix gateway list` shows those it has")


def _create(connection: sa.Connection, name: str) -> int:
    number = next_number(connection, gateways.c.number)
    if number > MAX_GATEWAY_NUMBER:
        raise ChirpfixError(f"a site can number at most {MAX_GATEWAY_NUMBER} gateways")
    connection.execute(gateways.insert().values(number=number, name=name, options={}, removed=False))
    return number


def _set_hardware(
    connection: sa.Connection, number: int, name: str, eui: str | None, options: Mapping[str, Any]
) -> Gateway:
    eui = checked_hex(eui, 16, "a gateway's EUI") if eui else made_up_eui()
    other = _find(connection, eui)
    if other and other.number != number:
        if other.eui == eui and not other.removed:
            raise ChirpfixError(f"EUI {eui} belongs to gateway {other.name}; replace or remove that first")
        # The hardware has moved here. What it heard before stays under the other number.
        released: dict[str, Any] = {"eui": None} if other.eui == eui else {}
        if gateway_key(other.name) == eui:
            released["name"] = former = f"{other.name} (former {other.number})"
            connection.execute(gateway_keys.insert().values(key=gateway_key(former), gateway=other.number))
        if released:
            connection.execute(gateways.update().filter_by(number=other.number).values(released))
    changed = {"name": name, "eui": eui, "options": dict(options), "removed": False}
    connection.execute(gateways.update().filter_by(number=number).values(changed))
    put_rows(connection, gateway_keys, [(key, number) for key in {gateway_key(name), eui}])
    return _get(connection, name)
