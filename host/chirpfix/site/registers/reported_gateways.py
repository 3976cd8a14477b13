"""Gateway coordinates that come with a network's uplinks."""

from collections.abc import Mapping

from chirpfix.site.database import Database
from chirpfix.site.registers.gateways import Gateways


def note_coordinates(database: Database, coordinates: Mapping[int, tuple[float, float]]) -> None:
    return Gateways(database).note_coordinates(coordinates)
