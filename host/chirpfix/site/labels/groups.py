"""Labels of messages that lack a device or a time. No visit can hold those, so they are edited in groups.

A group is the messages of one device, or of none, that a file labelled with one place. It is described as a
`Visit` whose times are all NO_TIME.
"""

import sqlalchemy as sa

from chirpfix.site.database import Database, count_edit
from chirpfix.site.labels.visits import Visit
from chirpfix.site.schema import NO_DEVICE, NO_TIME, labels, messages, places

_FITS_NO_VISIT = (messages.c.device == NO_DEVICE) | (messages.c.time == NO_TIME)


def label_groups(database: Database) -> list[tuple[Visit, int]]:
    """Each group, with its number of messages."""
    group = messages.c.device, labels.c.place, labels.c.edited_place, labels.c.undone
    query = sa.select(*group, sa.func.count()).select_from(labels.join(messages))
    query = query.where(labels.c.place.is_not(None), _FITS_NO_VISIT).group_by(*group).order_by(*group)
    return [
        (Visit.new(device, place, NO_TIME, NO_TIME)._replace(place=edited or place, undone=undone), count)
        for device, place, edited, undone, count in database.rows(query)
    ]


def edit_label_group(database: Database, group: Visit, place: int, undone: bool) -> None:
    """Give a group another place, or undo or restore it."""
    of_device = sa.select(messages.c.id).where(messages.c.device == group.device, _FITS_NO_VISIT)
    edit = labels.update().where(
        labels.c.place == group.first_place,
        sa.func.coalesce(labels.c.edited_place, labels.c.place) == group.place,
        labels.c.undone == group.undone,
        labels.c.message.in_(of_device),
    )
    with database.writing("registry") as connection:
        count_edit(connection, "labels")
        connection.execute(
            edit.values(edited_place=None if place == group.first_place else place, undone=undone)
        )
        if not undone:
            connection.execute(places.update().filter_by(number=place).values(removed=False))
