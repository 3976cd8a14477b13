"""Store positions by place number, and add history, zones, notifications and continued learning."""

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.Integer, primary_key=True, autoincrement=False)


def _coordinates() -> list[sa.Column[float]]:
    return [sa.Column(name, sa.Double) for name in ("latitude", "longitude", "x", "y")]


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    _add_columns()
    _create_tables()
    _number_located_places()
    op.execute("INSERT INTO changes (topic, edits) VALUES ('events', 0)")


def _add_columns() -> None:
    op.add_column("plans", _flag("removed"))
    op.add_column("gateways", _flag("reported"))
    op.add_column("devices", sa.Column("network_name", sa.Text, index=True))
    op.add_column("devices", sa.Column("home_assistant", sa.Boolean))
    op.add_column("devices", sa.Column("edit", sa.BigInteger, index=True))
    op.execute("UPDATE devices SET edit = 0")
    op.add_column("labels", sa.Column("edited_place", sa.Integer))
    op.add_column("labels", _flag("undone"))
    op.add_column("visits", sa.Column("file_name", sa.Text))
    op.add_column("visits", sa.Column("first_message", sa.BigInteger))
    op.add_column("visits", sa.Column("last_message", sa.BigInteger))
    op.execute("UPDATE visits SET last_message = (SELECT max(id) FROM messages) WHERE from_file IS NULL")
    op.add_column("trainings", sa.Column("last_message", sa.BigInteger))


def _number_located_places() -> None:
    """Replace each position's path by its place's number. A path that no place has becomes a removed one."""
    op.execute("ALTER TABLE messages RENAME COLUMN place TO path")
    op.add_column("messages", sa.Column("place", sa.Integer))
    op.add_column("messages", sa.Column("source", sa.Text))
    connection = op.get_bind()
    paths = connection.scalars(sa.text("SELECT path FROM places ORDER BY number")).all()
    numbers = {path.casefold(): number for number, path in enumerate(paths, 1)}
    last_number = len(numbers)
    numbers = _note_former_paths(numbers) | numbers
    located = op.create_table(
        "located_paths", sa.Column("path", sa.Text, primary_key=True), sa.Column("number", sa.Integer)
    )
    used = sa.text("SELECT DISTINCT path FROM messages WHERE path IS NOT NULL ORDER BY path")
    add_place = sa.text("INSERT INTO places (number, path, removed) VALUES (:number, :path, TRUE)")
    for path in connection.scalars(used).all():
        if path.casefold() not in numbers:
            last_number += 1
            numbers[path.casefold()] = last_number
            connection.execute(add_place, {"number": last_number, "path": path})
        connection.execute(located.insert(), {"number": numbers[path.casefold()], "path": path})
    op.execute(
        "UPDATE messages SET source = 'survey', path = NULL, "
        "place = (SELECT number FROM located_paths WHERE located_paths.path = messages.path) "
        "WHERE status IN ('located', 'unknown') OR path IS NOT NULL"
    )
    op.drop_table("located_paths")
    op.execute("ALTER TABLE messages DROP COLUMN path")


def _note_former_paths(numbers: dict[str, int]) -> dict[str, int]:
    """Find the places that were renamed, from the paths in the models that were trained on this site."""
    connection = op.get_bind()
    trained = set(connection.scalars(sa.text("SELECT model FROM trainings")))
    former = {
        path.casefold(): number
        for model, places in context.config.attributes["models"].items()
        for path, number in places.items()
        if model in trained and numbers.get(path.casefold()) != number
    }
    add = sa.text("INSERT INTO former_paths (key, place) VALUES (:key, :place)")
    for key, place in former.items():
        connection.execute(add, {"key": key, "place": place})
    return former


def _create_tables() -> None:
    op.create_table(
        "former_names",
        sa.Column(
            "device", sa.Integer, sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False
        ),
        sa.Column("until", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
    )
    op.create_table(
        "device_states",
        sa.Column(
            "device", sa.Integer, sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False
        ),
        sa.Column("battery_percent", sa.Integer),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_table(
        "stays",
        sa.Column(
            "device", sa.Integer, sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False
        ),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("end", sa.BigInteger, nullable=False),
        sa.Column("place", sa.Integer),
        *_coordinates(),
        sa.Column("radius_m", sa.Double),
        sa.Index("stays_by_device", "device", "end"),
        sa.Index("stays_by_place", "place", "end", "start"),
    )
    op.create_table(
        "zones",
        _number(),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("places", sa.Text),
        sa.Column("depth", sa.Integer),
        sa.Column("polygon", sa.Text),
        sa.Column("geographic", sa.Boolean, nullable=False),
        sa.Column("plan", sa.Integer),
        sa.Column("removed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column(
            "id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
        ),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("device", sa.Integer),
        sa.Column("gateway", sa.Integer),
        sa.Column("zone", sa.Integer),
        sa.Column("place", sa.Integer),
        sa.Column("previous_place", sa.Integer),
        sa.Column("latitude", sa.Double),
        sa.Column("longitude", sa.Double),
        sa.Column("battery_percent", sa.Integer),
        sa.Index("events_by_device", "device", "id"),
        sa.Index("events_by_kind", "kind", "id"),
    )
    op.create_table(
        "rescalings",
        sa.Column("label_edits", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("plan", sa.Integer, nullable=False),
        sa.Column("factor", sa.Double, nullable=False),
        sa.Column("last_message", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "notification_rules",
        _number(),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("kinds", sa.JSON, nullable=False),
        sa.Column("device", sa.Integer),
        sa.Column("zone", sa.Integer),
        sa.Column("last_event", sa.BigInteger, nullable=False),
        sa.Column("removed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "dev_nonces",
        sa.Column("dev_eui", sa.Text, primary_key=True),
        sa.Column("used", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "former_paths",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("place", sa.Integer, sa.ForeignKey("places.number"), primary_key=True, autoincrement=False),
    )
    op.create_table(
        "training_choices",
        sa.Column(
            "device", sa.Integer, sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False
        ),
        sa.Column("included", sa.Boolean, nullable=False),
    )
    op.create_table(
        "sensors",
        sa.Column(
            "device", sa.Integer, sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False
        ),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("place", sa.Integer, sa.ForeignKey("places.number")),
        sa.Column("latitude", sa.Double),
        sa.Column("longitude", sa.Double),
    )
    op.create_table(
        "saved_state",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "pending_sessions",
        sa.Column("dev_eui", sa.Text, primary_key=True),
        sa.Column("dev_nonce", sa.Integer, nullable=False),
        sa.Column("join_nonce", sa.Integer, nullable=False),
        sa.Column("dev_addr", sa.BigInteger, nullable=False),
        sa.Column("nwk_s_key", sa.LargeBinary, nullable=False),
        sa.Column("app_s_key", sa.LargeBinary, nullable=False),
        sa.Column("f_cnt_up", sa.BigInteger, nullable=False),
        sa.Column("f_cnt_down", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "packages",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("model", sa.Text),
        sa.Column("places", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "updates",
        sa.Column(
            "device", sa.Integer, sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False
        ),
        sa.Column("places", sa.Text),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("pending_settings", sa.JSON, nullable=False),
        sa.Column("package", sa.BigInteger, sa.ForeignKey("packages.id")),
        sa.Column("received", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
    )
