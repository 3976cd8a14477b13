"""Stored messages as `Messages`, under the site's names and with their labels."""

import numpy as np
import polars as pl
import sqlalchemy as sa

from chirpfix.core.messages import Messages
from chirpfix.site.database import read_frame
from chirpfix.site.labels.store import with_labels
from chirpfix.site.labels.visits import may_hold
from chirpfix.site.messages.receptions import ARRIVAL, SCANNED, name_of_key, unpack_down, unpack_many
from chirpfix.site.registers.places import present_number
from chirpfix.site.schema import NO_TIME, devices, gateways, labels, messages, visits

_STORED = pl.Schema(
    {
        "id": pl.Int64,
        "device": pl.Int64,
        "time": pl.Int64,
        "f_cnt": pl.Int64,
        "sf": pl.Int64,
        "frequency_mhz": pl.Float64,
        "down": pl.Binary,
        "receptions": pl.Binary,
        "arrivals": pl.Binary,
        "scan": pl.Binary,
    }
)


def _labelled(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """The condition that a message has a label. Unlabelled messages cost the query nothing."""
    sent = messages.alias()
    of_visit = (sent.c.device == visits.c.device) & may_hold(sent.c.id)
    visited = sa.select(sent.c.id).where(
        of_visit, sent.c.time.between(visits.c.start, visits.c.end), ~visits.c.undone
    )
    label = labels.alias()
    covered = sa.select(sent.c.id).where(
        of_visit,
        sent.c.time.between(visits.c.first, visits.c.last),
        sa.select(present_number(label.c.place)).where(label.c.message == sent.c.id).scalar_subquery()
        == present_number(visits.c.first_place),
    )
    own = sa.select(labels.c.message).where(~labels.c.undone, *conditions).except_(covered).subquery()
    return messages.c.id.in_(sa.union_all(own.select(), visited))


LABELLED = _labelled()
AT_A_PLACE = _labelled(labels.c.place.is_not(None))


def read_messages(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Messages:
    """The messages that meet `conditions`, in the order in which they were stored."""
    query = sa.select(*messages.c[*_STORED]).where(*conditions).order_by(messages.c.id)
    table = read_frame(connection, query, _STORED)
    owner, heard = unpack_many(table["receptions"])
    gateway, rssi, snr, arrival_ns = heard["gateway"], heard["rssi"].copy(), heard["snr"].copy(), None
    if table["arrivals"].count():
        # Each stamp is listed as a second reception, which assembling merges with the gateway's first.
        stamped, stamps = unpack_many(table["arrivals"].fill_null(b""), ARRIVAL)
        arrival_ns = np.append(np.full(len(owner), np.nan), stamps["ns"])
        owner, gateway = np.append(owner, stamped), np.append(gateway, stamps["gateway"])
        rssi, snr = (np.append(values, np.full(len(stamped), np.nan)) for values in (rssi, snr))
    gateway_names = _names(connection, gateways)
    present = np.bincount(gateway, minlength=1) > 0
    names = [gateway_names[number] for number in np.flatnonzero(present).tolist()]
    gateway = (present.cumsum() - 1)[gateway]
    if table["scan"].count():
        scanning, scanned = unpack_many(table["scan"].fill_null(b""), SCANNED)
        keys, access_point = np.unique(scanned["access_point"], return_inverse=True)
        owner, gateway = np.append(owner, scanning), np.append(gateway, len(names) + access_point)
        names += map(name_of_key, keys.tolist())
        nothing = np.full(len(scanning), np.nan)
        rssi, snr = np.append(rssi, scanned["rssi"]), np.append(snr, nothing)
        arrival_ns = None if arrival_ns is None else np.append(arrival_ns, nothing)
    down_names = {
        down: [gateway_names[number] for number in unpack_down(down)]
        for down in table["down"].drop_nulls().unique()
    }
    downs = pl.DataFrame(
        {"down": list(down_names), "names": list(down_names.values())},
        {"down": pl.Binary, "names": pl.List(pl.String)},
    )
    table = (
        with_labels(connection, table.drop("receptions", "arrivals", "scan"))
        .join(downs, "down", "left", maintain_order="left")
        .with_columns(
            message=pl.col("id").cast(pl.String),
            time=pl.col("time").replace(NO_TIME, None).cast(pl.Datetime("us", "UTC")),
            device=pl.col("device").replace_strict(
                _names(connection, devices), default=None, return_dtype=pl.String
            ),
            down="names",
        )
    )
    return Messages.assemble(table, names, owner, gateway, rssi, snr, arrival_ns)


def _names(connection: sa.Connection, register: sa.Table) -> dict[int, str]:
    return {row.number: row.name for row in connection.execute(sa.select(*register.c["number", "name"]))}
