"""Gateway coordinates that come with a network's uplinks."""

from collections.abc import Mapping

from chirpfix.site.database import Database
from chirpfix.site.schema import gateways


def note_coordinates(database: Database, coordinates: Mapping[int, tuple[float, float]]) -> None:
    """Store a latitude and longitude by gateway number, unless a user has said where the gateway is."""
    not_placed = gateways.c.latitude.is_(None) & gateways.c.x.is_(None)
    with database.writing("registry") as connection:
        for number, (latitude, longitude) in coordinates.items():
            update = gateways.update().where(gateways.c.number == number, gateways.c.reported | not_placed)
            connection.execute(update.values(latitude=latitude, longitude=longitude, reported=True))
