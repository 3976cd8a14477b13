"""The site's tables. A change here needs a migration, and its number in `REVISION`.

Times are microseconds since 1970 in UTC, and EUIs are 16 lower-case hex digits. Gateways, devices, places
and plans are marked as removed and never deleted, so that no number is used twice.
"""

from typing import Any

import sqlalchemy as sa

REVISION = "0003"

# NULLs would never clash in the unique index that keeps a message from being stored twice.
NO_DEVICE = 0
NO_TIME = -(2**62)
# The `end` of a stay that has not ended.
STILL_THERE = 2**62

COORDINATES = ("latitude", "longitude", "x", "y")

metadata = sa.MetaData()


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.Integer, primary_key=True, autoincrement=False)


def _coordinates() -> list[sa.Column[float]]:
    return [sa.Column(name, sa.Double) for name in COORDINATES]


def _session_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("dev_eui", sa.Text, primary_key=True),
        sa.Column("dev_nonce", sa.Integer, nullable=False),
        sa.Column("join_nonce", sa.Integer, nullable=False),
        sa.Column("dev_addr", sa.BigInteger, nullable=False),
        sa.Column("nwk_s_key", sa.LargeBinary, nullable=False),
        sa.Column("app_s_key", sa.LargeBinary, nullable=False),
        sa.Column("f_cnt_up", sa.BigInteger, nullable=False),
        sa.Column("f_cnt_down", sa.BigInteger, nullable=False),
    ]


# Counters: one row each for the edits of "registry" and "labels", and one for the ids of "events".
# Others hold the id of the last event or message that a reader has handled.
changes = sa.Table(
    "changes",
    metadata,
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("edits", sa.BigInteger, nullable=False),
)

# A removed plan has no image. Its places and gateways stay on its floor.
plans = sa.Table(
    "plans",
    metadata,
    _number(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("aspect", sa.Double, nullable=False),
    sa.Column("width_m", sa.Double),
    sa.Column("x", sa.Double, nullable=False),
    sa.Column("y", sa.Double, nullable=False),
    sa.Column("media_type", sa.Text, nullable=False),
    sa.Column("image", sa.LargeBinary, nullable=False),
    sa.Column("removed", sa.Boolean, nullable=False, server_default=sa.false()),
)

gateways = sa.Table(
    "gateways",
    metadata,
    _number(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("eui", sa.Text, unique=True),
    sa.Column("options", sa.JSON, nullable=False),
    sa.Column("removed", sa.Boolean, nullable=False),
    *_coordinates(),
    sa.Column("plan", sa.ForeignKey("plans.number")),
    # True while latitude and longitude are the network's. Those that a user has set are never overwritten.
    sa.Column("reported", sa.Boolean, nullable=False, server_default=sa.false()),
)

# Every name and EUI that a gateway has had, as `gateway_key` spells it.
gateway_keys = sa.Table(
    "gateway_keys",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("gateway", sa.ForeignKey("gateways.number"), nullable=False),
)

_REGISTRY_EDITS = sa.select(changes.c.edits).filter_by(topic="registry").scalar_subquery()

devices = sa.Table(
    "devices",
    metadata,
    _number(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("dev_eui", sa.Text, unique=True),
    sa.Column("join_eui", sa.Text),
    sa.Column("app_key", sa.Text),
    sa.Column("chip_id", sa.Text, unique=True),
    sa.Column("board", sa.Text),
    sa.Column("model", sa.Text),
    sa.Column("removed", sa.Boolean, nullable=False),
    # What the network server last called the device. A change of it is a rename there.
    sa.Column("network_name", sa.Text, index=True),
    # Whether Home Assistant is told of it. NULL leaves that to the settings.
    sa.Column("home_assistant", sa.Boolean),
    # The registry's edit that last changed the row, so that the service reads only what is new.
    sa.Column("edit", sa.BigInteger, default=_REGISTRY_EDITS, onupdate=_REGISTRY_EDITS, index=True),
    # The registry's edit in which its history was last erased.
    sa.Column("erased", sa.BigInteger, index=True),
    sa.Column("type", sa.Text),
)

sessions = sa.Table("sessions", metadata, *_session_columns())
# The session of a device's latest join, until an uplink shows that its join-accept arrived.
pending_sessions = sa.Table("pending_sessions", metadata, *_session_columns())

# A place that is `joined_to` another counts as removed, and all that refers to it goes by the other's path.
places = sa.Table(
    "places",
    metadata,
    _number(),
    sa.Column("path", sa.Text, nullable=False, unique=True),
    *_coordinates(),
    sa.Column("plan", sa.ForeignKey("plans.number")),
    sa.Column("removed", sa.Boolean, nullable=False),
    sa.Column("joined_to", sa.Integer),
)

_UNLOCATED = sa.text("status IS NULL")

# Receptions are never changed. From `status` on, a row holds the position, which can be located again.
# `imported` is true for a message from a file, which has no `status` until it has been located.
messages = sa.Table(
    "messages",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("device", sa.Integer, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.BigInteger, nullable=False),
    sa.Column("f_cnt", sa.BigInteger),
    sa.Column("sf", sa.Integer),
    sa.Column("frequency_mhz", sa.Double),
    sa.Column("receptions", sa.LargeBinary, nullable=False),
    sa.Column("down", sa.LargeBinary),
    sa.Column("status", sa.Text),
    sa.Column("place", sa.Integer),
    sa.Column("confidence", sa.Double),
    *_coordinates(),
    sa.Column("radius_m", sa.Double),
    sa.Column("source", sa.Text),
    sa.Column("imported", sa.Boolean),
    sa.Column("arrivals", sa.LargeBinary),
    sa.Column("scan", sa.LargeBinary),
    sa.Index("messages_identity", "device", "time", "digest", unique=True),
    sa.Index("messages_unlocated", "device", "time", sqlite_where=_UNLOCATED, postgresql_where=_UNLOCATED),
)

# The true place or position of single messages: from a file, a survey uplink or a GPS track.
# A message without a device or a time fits no visit, so `edited_place` and `undone` hold its edits.
labels = sa.Table(
    "labels",
    metadata,
    sa.Column("message", sa.BigInteger, sa.ForeignKey("messages.id"), primary_key=True, autoincrement=False),
    sa.Column("place", sa.ForeignKey("places.number")),
    *_coordinates(),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("edited_place", sa.Integer),
    sa.Column("undone", sa.Boolean, nullable=False, server_default=sa.false()),
)

# `first`, `last` and `first_place` describe the visit before any edit. Messages of that period that name that
# place themselves are edited with it. A visit with `first_message` and `last_message` holds only messages
# with ids in that range, because a clock that was set back repeats its times. `from_file` is set for a visit
# from a file: to its line in `file_name`, or to a digest of its row if version 1 stored it.
visits = sa.Table(
    "visits",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("device", sa.ForeignKey("devices.number"), nullable=False, index=True),
    sa.Column("place", sa.ForeignKey("places.number"), nullable=False),
    sa.Column("start", sa.BigInteger, nullable=False),
    sa.Column("end", sa.BigInteger, nullable=False),
    sa.Column("undone", sa.Boolean, nullable=False),
    sa.Column("first", sa.BigInteger, nullable=False),
    sa.Column("last", sa.BigInteger, nullable=False),
    sa.Column("first_place", sa.ForeignKey("places.number"), nullable=False),
    sa.Column("from_file", sa.BigInteger),
    sa.Column("file_name", sa.Text),
    sa.Column("first_message", sa.BigInteger),
    sa.Column("last_message", sa.BigInteger),
)

# When each model was trained here, on which state of the labels, and what it confuses, as JSON.
# It has seen no message with an id above `last_message`.
trainings = sa.Table(
    "trainings",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("label_edits", sa.BigInteger, nullable=False),
    sa.Column("confused", sa.Text, nullable=False),
    sa.Column("last_message", sa.BigInteger),
)

# What a device was last flashed as.
roles = sa.Table(
    "roles",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("anchor", sa.Integer, unique=True),
    sa.Column("key_id", sa.Text),
)

# From the logs of listening beacons. `receptions` number anchors, not gateways; `digest` is of the record.
fingerprints = sa.Table(
    "fingerprints",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("device", sa.ForeignKey("devices.number"), nullable=False),
    sa.Column("digest", sa.BigInteger, nullable=False),
    sa.Column("visit", sa.Integer, nullable=False),
    sa.Column("place", sa.ForeignKey("places.number")),
    sa.Column("pulled", sa.BigInteger, nullable=False),
    sa.Column("sf", sa.Integer, nullable=False),
    sa.Column("channel", sa.Integer, nullable=False),
    sa.Column("receptions", sa.LargeBinary, nullable=False),
    sa.Index("fingerprints_identity", "device", "digest", unique=True),
)

# The names that a device had before it was renamed, each with the time of the rename.
former_names = sa.Table(
    "former_names",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("until", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, nullable=False),
)

# What the live service must remember of a device to raise each event once. `state` is JSON.
device_states = sa.Table(
    "device_states",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("battery_percent", sa.Integer),
    sa.Column("state", sa.Text, nullable=False),
)

# A period that a device spent in one room, or around one position. `end` is STILL_THERE until it leaves.
stays = sa.Table(
    "stays",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("end", sa.BigInteger, nullable=False),
    sa.Column("place", sa.Integer),
    *_coordinates(),
    sa.Column("radius_m", sa.Double),
    sa.Index("stays_by_device", "device", "end"),
    sa.Index("stays_by_place", "place", "end", "start"),
)

# A zone is either a part of the place tree (the first `depth` levels of the paths of `places`, a JSON list of
# numbers) or a GeoJSON `polygon`: in degrees if `geographic`, and otherwise in metres on `plan`.
zones = sa.Table(
    "zones",
    metadata,
    _number(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("places", sa.Text),
    sa.Column("depth", sa.Integer),
    sa.Column("polygon", sa.Text),
    sa.Column("geographic", sa.Boolean, nullable=False),
    sa.Column("plan", sa.Integer),
    sa.Column("removed", sa.Boolean, nullable=False),
    # Counts up across all zones whenever one is given an area.
    sa.Column("serial", sa.Integer, nullable=False, server_default="0"),
)

# Ids are counted in the row "events" of `changes`, so that none is used again after events are erased.
events = sa.Table(
    "events",
    metadata,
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

# Each change of a plan's scale. It applies to the positions of messages up to `last_message`, and to
# models that were trained before the labels' edit `label_edits`.
rescalings = sa.Table(
    "rescalings",
    metadata,
    sa.Column("label_edits", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("plan", sa.Integer, nullable=False),
    sa.Column("factor", sa.Double, nullable=False),
    sa.Column("last_message", sa.BigInteger, nullable=False),
)

# Which events go to which receiver. `url` is an Apprise URL, and may hold a password.
# `last_event` is the id of the last event that the rule has sent or passed over.
notification_rules = sa.Table(
    "notification_rules",
    metadata,
    _number(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("kinds", sa.JSON, nullable=False),
    sa.Column("device", sa.Integer),
    sa.Column("zone", sa.Integer),
    sa.Column("last_event", sa.BigInteger, nullable=False),
    sa.Column("removed", sa.Boolean, nullable=False),
    sa.Column("type", sa.Text),
)

# The DevNonces that a device has joined with, oldest first, as little-endian 16-bit numbers.
dev_nonces = sa.Table(
    "dev_nonces",
    metadata,
    sa.Column("dev_eui", sa.Text, primary_key=True),
    sa.Column("used", sa.LargeBinary, nullable=False),
)

# The paths that a place had before it was renamed, case-folded. Models and files may still use them.
former_paths = sa.Table(
    "former_paths",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("place", sa.ForeignKey("places.number"), primary_key=True, autoincrement=False),
)

# Devices that the user has left out of training, or put back in.
training_choices = sa.Table(
    "training_choices",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("included", sa.Boolean, nullable=False),
)

# Devices that have stood at a known place or position since a time, which labels their messages.
sensors = sa.Table(
    "sensors",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("since", sa.BigInteger, nullable=False),
    sa.Column("place", sa.ForeignKey("places.number")),
    sa.Column("latitude", sa.Double),
    sa.Column("longitude", sa.Double),
    # Which register gave the position: "file" or "network". NULL for one that the user set for learning.
    sa.Column("register", sa.Text),
)

# Small JSON documents that must outlive a restart, such as the state of a training run.
saved_state = sa.Table(
    "saved_state",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

# A model and places, packed for sending by downlink. `places` is a digest of the beacon's list of places.
packages = sa.Table(
    "packages",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("model", sa.Text),
    sa.Column("places", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# One row for each beacon whose firmware takes updates by downlink: what it holds, and what is to be sent.
updates = sa.Table(
    "updates",
    metadata,
    sa.Column("device", sa.ForeignKey("devices.number"), primary_key=True, autoincrement=False),
    sa.Column("places", sa.Text),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("pending_settings", sa.JSON, nullable=False),
    sa.Column("package", sa.ForeignKey("packages.id")),
    sa.Column("received", sa.Integer, nullable=False),
    sa.Column("error", sa.Text),
)
