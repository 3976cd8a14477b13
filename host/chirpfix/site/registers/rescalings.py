"""Changes of a floor plan's scale. Positions that were found before one are converted when they are read."""

from typing import NamedTuple

import shapely
import sqlalchemy as sa
from shapely import affinity

from chirpfix.site.database import Database, last_message_id
from chirpfix.site.schema import changes, plans, rescalings, zones


class Rescaling(NamedTuple):
    """Distances from the plan's corner `x`, `y` were multiplied by `factor`.

    That applies to messages up to the id `last_message`, and to models trained before `label_edits`.
    """

    label_edits: int
    plan: int
    factor: float
    last_message: int
    x: float
    y: float


def note_rescaling(connection: sa.Connection, plan: int, factor: float) -> None:
    """Record a change of scale, and resize the plan's zones. Call it after counting the labels' edit."""
    edits = connection.scalar(sa.select(changes.c.edits).filter_by(topic="labels"))
    row = {"label_edits": edits, "plan": plan, "factor": factor, "last_message": last_message_id(connection)}
    connection.execute(rescalings.insert(), row)
    x, y = connection.execute(sa.select(plans.c.x, plans.c.y).filter_by(number=plan)).one()
    for zone in connection.execute(zones.select().filter_by(plan=plan)).all():
        polygon = affinity.scale(shapely.from_geojson(zone.polygon), factor, factor, origin=(x, y))
        resized = zones.update().filter_by(number=zone.number).values(polygon=shapely.to_geojson(polygon))
        connection.execute(resized)


def all_rescalings(database: Database) -> list[Rescaling]:
    """Oldest first."""
    query = sa.select(*rescalings.c["label_edits", "plan", "factor", "last_message"], plans.c.x, plans.c.y)
    query = query.join_from(rescalings, plans, plans.c.number == rescalings.c.plan)
    return [Rescaling(*row) for row in database.rows(query.order_by(rescalings.c.label_edits))]
