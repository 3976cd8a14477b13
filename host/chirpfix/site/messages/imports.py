"""Storing the messages of a file. What the site has already is not stored again."""

import os
from collections import Counter
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from chirpfix.core.anchors import is_anchor
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages, gateway_key
from chirpfix.core.scans import parse_access_point
from chirpfix.site import schema
from chirpfix.site.database import ROWS_PER_TRANSACTION, count_edit, insert_rows, last_message_id, read_frame
from chirpfix.site.folder import Site
from chirpfix.site.labels.register import register_positions
from chirpfix.site.labels.store import LABEL_COLUMNS, put_labels, with_labels
from chirpfix.site.messages.corrected_files import match_rows
from chirpfix.site.messages.receptions import ARRIVAL, RECEPTION, SCANNED, access_point_key, digest
from chirpfix.site.registers.devices import number_devices
from chirpfix.site.registers.gateways import number_gateways
from chirpfix.site.registers.places import number_places
from chirpfix_core.fingerprint import MAX_GATEWAY_NUMBER

_IDENTITY = ("device", "time", "digest")
_STORED = (*_IDENTITY, "f_cnt", "sf", "frequency_mhz", "receptions", "arrivals", "scan", "imported")
_RECEIVED = ("device", "receptions", "f_cnt", "sf")
_READINGS = (*_RECEIVED, "scan")
_HAS_LABEL = pl.any_horizontal(pl.col(LABEL_COLUMNS).is_not_null())
_ORIGIN = "file"


class Imported(NamedTuple):
    added: int
    labelled: int  # new or not, the messages whose label the file gave or changed


def import_messages(site: Site, messages: Messages, path: str = "") -> Imported:
    """Store `messages` and their labels. If it is interrupted, running it again does the rest.

    `path` names their file, if they come from one.
    """
    if not len(messages):
        return Imported(0, 0)
    if anchor := next(filter(is_anchor, messages.gateways), None):
        raise ChirpfixError(
            f"{anchor} is an anchor, whose pings must not mix with uplinks. `train` takes the file."
        )
    with site.database.writing("registry") as connection:
        table = _numbered(connection, messages)
    if messages.gateway_positions:
        _note_gateway_positions(site, messages)
    if messages.device_positions:
        numbers = dict(zip(messages.table["device"], table["device"], strict=True))
        registered = {numbers[name]: at for name, at in messages.device_positions.items() if name in numbers}
        register_positions(site, registered, "network")
    table = _identified(site, table, path)
    if key := _key_of_uniform_file(table, path):
        site.state.save(key, table["digest"].to_list())
    added = 0
    labelled: set[int] = set()
    for part in table.with_columns(imported=True).iter_slices(ROWS_PER_TRANSACTION):
        rows = part.select(_STORED).rows()
        with site.database.writing() as connection:
            newest = last_message_id(connection)
            added += insert_rows(connection, list(schema.messages.c[*_STORED]), rows)
            labelled.update(_store_fixes(connection, part, newest))
    if added < len(table):
        for column in ("arrivals", "scan"):
            _complete(site, table, column)
    if added:
        has_visits = bool(site.visits.all())
        with site.database.writing("registry") as connection:  # the edit tells a running service to look
            if has_visits:  # they may label some of the new messages
                count_edit(connection, "labels")
    changed = _changed_labels(site, table)
    if len(changed):
        site.labels.label_messages(changed, _ORIGIN)
        site.past.follow_labels(changed["message"].to_list())
    return Imported(added, len(labelled.union(changed["message"])))


def _store_fixes(connection: sa.Connection, table: pl.DataFrame, after: int) -> list[int]:
    """Label the messages that were stored after the id `after` with their GPS fixes. Returns their ids.

    This shares the messages' transaction, or a running service could locate them without their fixes.
    """
    fixes = table.filter(pl.col("place").is_null(), pl.col("latitude").is_not_null())
    if fixes.is_empty():
        return []
    fixes = fixes.join(_identities(connection, schema.messages.c.id > after), _IDENTITY)
    put_labels(connection, fixes.select("id", *LABEL_COLUMNS, origin=pl.lit(_ORIGIN)).rows())
    return fixes["id"].to_list()


def _complete(site: Site, table: pl.DataFrame, column: str) -> None:
    """Complete the messages that were stored before their arrival times or scans were read."""
    stored = schema.messages.c
    same = (stored[name] == sa.bindparam(f"its_{name}") for name in _IDENTITY)
    update = schema.messages.update().where(*same, stored[column].is_(None))
    given = table.drop_nulls(column).select(pl.col(_IDENTITY).name.prefix("its_"), column)
    for part in given.iter_slices(ROWS_PER_TRANSACTION):
        with site.database.writing() as connection:
            connection.execute(update, part.to_dicts())


def undo_labels(site: Site, messages: Messages, path: str = "") -> int:
    """Delete the labels that importing `messages` stored, and return how many. The messages stay."""
    if not len(messages):
        return 0
    with site.database.writing("registry") as connection:
        table = _numbered(connection, messages)
        connection.rollback()  # a file that was never imported must register nothing
    labelled = _identified(site, table, path).filter(_HAS_LABEL)
    given = labelled.select(*_IDENTITY, pl.col(LABEL_COLUMNS).is_not_null())
    found = given.join(_stored(site, labelled).select("id", *_IDENTITY), _IDENTITY)
    # Only what the file gave is cleared, so that a message keeps its GPS fix when it loses a file's place.
    cleared = sum(
        site.labels.clear(rows["id"], list(compress(LABEL_COLUMNS, is_given)), _ORIGIN)
        for is_given, rows in found.group_by(LABEL_COLUMNS)
    )
    site.past.follow_labels(found["id"].to_list())
    return cleared


def _note_gateway_positions(site: Site, messages: Messages) -> None:
    known = site.gateways.by_key()
    reported = {gateway_key(name): position for name, position in messages.gateway_positions.items()}
    site.gateways.note_coordinates({known[key].number: at for key, at in reported.items() if key in known})


def _numbered(connection: sa.Connection, messages: Messages) -> pl.DataFrame:
    """The messages as they are stored: under the site's numbers, which are given out as needed."""
    table, scans, messages = messages.table, _packed_scans(messages), messages.without_scans()
    gateways = number_gateways(connection, messages.gateways)
    if len(gateways) < len(messages.gateways):
        raise ChirpfixError(f"a site can number at most {MAX_GATEWAY_NUMBER} gateways; this would be more")
    names = table["device"].drop_nulls().unique(maintain_order=True)
    named = messages.device_names
    reports = {name: (named[name], name) if name in named else (name, None) for name in names}
    devices = number_devices(connection, reports.values())
    places = number_places(connection, table["place"].drop_nulls().unique(maintain_order=True))
    paths = {row.number: row.path for row in connection.execute(schema.places.select())}
    by_name = {name: devices[report] for name, report in reports.items()}
    return table.with_columns(
        device=pl.col("device").replace_strict(by_name, default=schema.NO_DEVICE, return_dtype=pl.Int64),
        time=pl.col("time").dt.epoch("us").fill_null(schema.NO_TIME),
        place=pl.col("place").replace({spelling: paths[number] for spelling, number in places.items()}),
        scan=scans,
        **_packed(messages, [gateways[name] for name in messages.gateways]),
    )


def _packed(messages: Messages, numbers: list[int]) -> dict[str, pl.Series]:
    # Assembling again sorts by number, and merges a gateway that the file has under two of its names.
    distinct, rank = np.unique(np.array(numbers, int), return_inverse=True)
    merged = Messages.assemble(
        messages.table,
        list(map(str, distinct)),
        messages.owner,
        rank[messages.gateway],
        messages.rssi,
        messages.snr,
        messages.arrival_ns,
    )
    arrivals = pl.repeat(None, len(merged), dtype=pl.Binary, eager=True)
    if merged.arrival_ns is not None:
        stamped = merged.keeping(~np.isnan(merged.arrival_ns))
        stamps = np.empty(len(stamped.gateway), ARRIVAL)
        stamps["gateway"], stamps["ns"] = distinct[stamped.gateway], stamped.arrivals
        arrivals, merged = _by_message(stamps, stamped).replace(b"", None), merged.with_rssi()
    heard = np.empty(len(merged.rssi), RECEPTION)
    heard["gateway"] = distinct[merged.gateway]
    heard["rssi"] = merged.rssi + 0.0
    heard["snr"] = np.where(np.isnan(merged.snr), np.nan, merged.snr + 0.0)  # NaN has many spellings
    return {"receptions": _by_message(heard, merged), "arrivals": arrivals}


def _packed_scans(messages: Messages) -> pl.Series:
    scans = messages.of_gateways(messages.access_points).with_rssi()
    if not scans.gateways:
        return pl.repeat(None, len(messages), dtype=pl.Binary, eager=True)
    keys = b"".join(access_point_key(*found) for found in map(parse_access_point, scans.gateways) if found)
    entries = np.empty(len(scans.rssi), SCANNED)
    entries["access_point"] = np.frombuffer(keys, SCANNED["access_point"])[scans.gateway]
    entries["rssi"] = scans.rssi
    return _by_message(entries[np.lexsort((entries["access_point"], scans.owner))], scans).replace(b"", None)


def _by_message(values: NDArray[np.void], messages: Messages) -> pl.Series:
    packed, ends = values.tobytes(), (messages.starts * values.itemsize).tolist()
    return pl.Series([packed[start:end] for start, end in pairwise(ends)], dtype=pl.Binary)


def _identified(site: Site, table: pl.DataFrame, path: str) -> pl.DataFrame:
    """Add each message's digest, and leave out those that the file repeats.

    Device, time and receptions identify a message. If a file lacks the first two, or its times are coarse,
    different messages can have equal readings. The digest then includes a count of the equal ones so far.
    """
    timeless = pl.col("time") == schema.NO_TIME
    anonymous = timeless | (pl.col("device") == schema.NO_DEVICE)
    same = ["device", "time", "heard"]
    has_no_signal = pl.col("receptions") == b""
    heard = pl.coalesce(pl.when(has_no_signal).then(pl.coalesce("arrivals", "scan")), "receptions")
    # One gateway's readings repeat often, so without a time the scan must tell messages apart.
    table = table.with_columns(heard=pl.coalesce(pl.when(timeless).then(heard + pl.col("scan")), heard))
    table = table.filter(anonymous | pl.struct(*same, "f_cnt", "scan", *LABEL_COLUMNS).is_first_distinct())
    if (file := _key_of_uniform_file(table, path)) and (known := site.state.load(file)):
        return table.with_columns(digest=pl.Series(known, dtype=pl.Int64))
    digests = list(map(digest, table["heard"].to_list()))
    ambiguous = table.with_row_index().filter(timeless | ~pl.struct(same).is_first_distinct())
    seen: Counter[tuple[object, ...]] = Counter()
    for row, device, time, packed, f_cnt, sf, place, *coordinates in ambiguous.select(
        "index", *same, "f_cnt", "sf", *LABEL_COLUMNS
    ).iter_rows():
        # Two timeless files may hold equal readings from different places.
        context = (f_cnt, sf, place or tuple(coordinates)) if time == schema.NO_TIME else ()
        seen[key := (device, time, packed, context)] += 1
        digests[row] = digest(packed + ascii((context, seen[key])).encode())
    return _with_stored_digests(site, table.with_columns(digest=pl.Series(digests, dtype=pl.Int64)))


def _key_of_uniform_file(table: pl.DataFrame, path: str) -> str | None:
    """Where the digests of a timeless file are saved if all its rows have the same readings, as one row has.

    Such rows form no run that `match_rows` could trust, so only the path tells a correction from a new file.
    """
    if not path or (table["time"] != schema.NO_TIME).any() or table.select(_READINGS).n_unique() > 1:
        return None
    identity = os.path.realpath(path), len(table), table.select(_RECEIVED).row(0)
    return f"import:{digest(ascii(identity).encode())}"


def _with_stored_digests(site: Site, table: pl.DataFrame) -> pl.DataFrame:
    """A timeless row's digest depends on its label. Where that was corrected, use the stored row's digest."""
    given = table.with_row_index().filter(time=schema.NO_TIME)
    if given.is_empty():
        return table
    columns = schema.messages.c["digest", *_READINGS]
    query = sa.select(*columns).filter_by(time=schema.NO_TIME).order_by(schema.messages.c.id)
    with site.database.reading() as connection:
        query = query.where(columns.device.in_(given["device"].unique().to_list()))
        stored = read_frame(connection, query, given.select(columns.keys()).schema)
    if stored.is_empty() or given.join(stored, ["device", "digest"], "anti").is_empty():
        return table
    matches = match_rows(given.select(_READINGS).rows(), stored.select(_READINGS).rows())
    identities = stored.select("device", "digest").rows()
    taken = {identities[match] for match in matches.values()}
    digests = []
    for row, (device, own) in enumerate(given.select("device", "digest").iter_rows()):
        if row in matches:
            own = identities[matches[row]][1]
        else:
            while (device, own) in taken:
                own = digest(str(own).encode())
        digests.append(own)
    return table.with_columns(table["digest"].scatter(given["index"], digests))


def _stored(site: Site, table: pl.DataFrame) -> pl.DataFrame:
    """The ids, identities and present labels of the stored messages in the period that `table` spans."""
    period = schema.messages.c.time.between(table["time"].min() or 0, table["time"].max() or 0)
    with site.database.reading() as connection:
        return with_labels(connection, _identities(connection, period))


def _identities(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> pl.DataFrame:
    columns = schema.messages.c["id", *_IDENTITY]
    return read_frame(
        connection, sa.select(*columns).where(condition), dict.fromkeys(columns.keys(), pl.Int64)
    )


def _changed_labels(site: Site, table: pl.DataFrame) -> pl.DataFrame:
    """The file's labels that differ from the stored ones, with the ids of their messages."""
    given = table.filter(_HAS_LABEL)
    if given.is_empty():
        return given
    differs = pl.any_horizontal(
        pl.col(name).is_not_null() & pl.col(name).ne_missing(pl.col(f"{name}_now")) for name in LABEL_COLUMNS
    )
    joined = given.join(_stored(site, given), _IDENTITY, suffix="_now", maintain_order="left")
    return joined.filter(differs).select(*LABEL_COLUMNS, message="id")
