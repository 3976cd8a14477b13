"""Record what version 2 left to be guessed."""

import sqlalchemy as sa
from alembic import context, op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("devices", sa.Column("erased", sa.BigInteger, index=True))
    op.add_column("zones", sa.Column("serial", sa.Integer, nullable=False, server_default="0"))
    op.execute("UPDATE zones SET serial = number")
    op.add_column("places", sa.Column("joined_to", sa.Integer))
    op.add_column("messages", sa.Column("arrivals", sa.LargeBinary))
    op.add_column("messages", sa.Column("scan", sa.LargeBinary))
    op.add_column("sensors", sa.Column("register", sa.Text))
    for table in ("devices", "notification_rules"):
        op.add_column(table, sa.Column("type", sa.Text))
    _reconnect_rules()
    _mark_imported_messages()
    if context.config.attributes["first_revision"] == "0001":
        _note_renames_in_copied_models()


def _reconnect_rules() -> None:
    """A rule whose zone was removed and added again goes over to the new zone."""
    connection = op.get_bind()
    zones = connection.execute(sa.text("SELECT number, name, removed FROM zones")).all()
    active = {zone.name.casefold(): zone.number for zone in zones if not zone.removed}
    reconnect = sa.text("UPDATE notification_rules SET zone = :new WHERE zone = :old")
    for zone in zones:
        if zone.removed and zone.name.casefold() in active:
            connection.execute(reconnect, {"old": zone.number, "new": active[zone.name.casefold()]})


def _mark_imported_messages() -> None:
    """Until now they could be told by their lack of a position."""
    unlocated = sa.text("status IS NULL")
    op.add_column("messages", sa.Column("imported", sa.Boolean))
    op.create_index(
        "messages_unlocated",
        "messages",
        ["device", "time"],
        sqlite_where=unlocated,
        postgresql_where=unlocated,
    )
    op.execute("UPDATE messages SET imported = TRUE WHERE status IS NULL")


def _note_renames_in_copied_models() -> None:
    """Version 1 recorded no renames, so a model that was copied into the site is the only sign of them.

    If it differs in more than one swap, and in half of its places, it is from another site.
    """
    connection = op.get_bind()
    paths = {row.number: row.path for row in connection.execute(sa.text("SELECT number, path FROM places"))}
    add = sa.text("INSERT INTO former_paths (key, place) VALUES (:key, :place) ON CONFLICT DO NOTHING")
    for places in context.config.attributes["models"].values():
        renamed = {
            number: path.casefold()
            for path, number in places.items()
            if path.casefold() != paths.get(number, "").casefold()
        }
        if renamed.keys() <= paths.keys() and (len(renamed) <= 2 or 2 * len(renamed) < len(places)):
            for number, key in renamed.items():
                connection.execute(add, {"key": key, "place": number})
