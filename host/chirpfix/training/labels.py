"""Which messages can teach or test a model, and with which labels."""

import logging
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.coordinates import is_fix, is_jump
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Points, axes, coordinates, distance_m, is_geographic
from chirpfix.core.messages import Messages

MIN_MESSAGES = 10  # with a label, to train on
# Further than this from the other messages of its gateway, a fix is beyond radio range on the ground.
_RANGE_M = 100_000

log = logging.getLogger(__name__)


def check_are_messages(messages: object) -> None:
    if not isinstance(messages, Messages):
        raise ChirpfixError("Give messages, as from `chirpfix.read(path)`.")


def usable(messages: Messages) -> Messages:
    """The messages with a label and a gateway. False fixes are removed, and each place has one spelling."""
    check_are_messages(messages)
    geographic = _goes_by_degrees(messages.table)
    points = coordinates(messages.table, geographic)
    false = _false_fixes(messages, points, geographic)
    if false.any():
        first = np.flatnonzero(false)[0]
        log.warning(
            "Set aside %d false GPS fix(es), such as %g, %g in message %s",
            *(
                false.sum(),
                *(points[first, ::-1] if geographic else points[first]),
                messages.table["message"][int(first)],
            ),
        )
    points[false] = np.nan
    other_kind = ~np.isnan(coordinates(messages.table, not geographic)[:, 0]) & ~false
    columns = dict.fromkeys(("longitude", "latitude", "x", "y")) | {
        axis: pl.Series(points[:, i], nan_to_null=True) for i, axis in enumerate(axes(geographic))
    }
    messages = messages.with_columns(**columns, place=_one_spelling(messages.table["place"]))

    labelled = messages.table["place"].is_not_null().to_numpy() | ~np.isnan(points[:, 0])
    heard = np.diff(messages.starts) > 0
    if not labelled.any():
        raise ChirpfixError(
            "No message has a label: a place, latitude and longitude, or x and y. To label messages from a "
            "GPX track or a table of visits, use `chirpfix init`, `import` and `label`. To locate with no "
            "survey, give `chirpfix train` the gateways' coordinates with --gateways."
        )
    if not (labelled & heard).any():
        raise ChirpfixError("No gateway heard any of the labelled messages.")
    for skipped, reason in (
        (~labelled & ~false & ~other_kind, "without a label"),
        (
            ~labelled & other_kind,
            "whose position is in " + ("metres, not degrees" if geographic else "degrees, not metres"),
        ),
        (labelled & ~heard, "that no gateway heard"),
    ):
        if skipped.any():
            log.warning("Skipped %d message(s) %s", skipped.sum(), reason)
    return messages[labelled & heard]


def has_labels(messages: Messages) -> bool:
    return any(messages.table[label].count() for label in ("place", "latitude", "x"))


def _goes_by_degrees(table: pl.DataFrame) -> bool:
    """The named places decide, so that one busy GPS tracker cannot outvote an indoor survey."""
    named = table.drop_nulls("place")
    return is_geographic(named if named["latitude"].count() or named["x"].count() else table)


def _one_spelling(places: pl.Series) -> pl.Series:
    """Kitchen and kitchen are one place, at every level of a path. The most used spelling stands for both."""
    counts = places.drop_nulls().value_counts(name="uses").sort("uses", "place", descending=[True, False])
    spellings: dict[str, str] = {}
    paths = {}
    for place in counts["place"]:
        path = ""
        for name in place.split("/"):
            path = spellings.setdefault(f"{path}/{name}".casefold(), f"{path}/{name}")
        paths[place] = path[1:]
    return places.replace(paths)


def _false_fixes(messages: Messages, points: Points, geographic: bool) -> NDArray[np.bool_]:
    false: Any = np.zeros(len(points), bool)
    if geographic:
        false = ~np.isnan(points[:, 0]) & ~is_fix(points[:, 1], points[:, 0])
    rows = np.flatnonzero(~np.isnan(points[:, 0]) & ~false & (np.diff(messages.starts) > 0))
    if not len(rows):
        return false
    fixed = messages[rows]
    strongest = fixed.gateway[np.lexsort((-fixed.rssi, fixed.owner))[fixed.starts[:-1]]]
    frame = pl.DataFrame({"east": points[rows, 0], "north": points[rows, 1], "gateway": strongest})
    middle = pl.col("east", "north").quantile(0.5, "nearest")
    usual = frame.select(
        pl.when(pl.len().over("gateway") >= 5).then(middle.over("gateway")).otherwise(middle)
    )
    away = distance_m(points[rows], usual.to_numpy(), geographic)
    false[rows] = away > max(_RANGE_M, 5 * np.quantile(away, 0.75))
    if geographic:
        rows = rows[~false[rows]]
        false[rows] = _spikes(messages.table[rows], points[rows])
    return false


def _spikes(table: pl.DataFrame, points: Points) -> NDArray[np.bool_]:
    """Fixes out of reach of a device's previous and next ones, which agree with each other."""
    track = table.with_row_index().drop_nulls(["device", "time"]).sort("device", "time")
    order, seconds = track["index"].to_numpy(), track["time"].dt.epoch("ms").to_numpy() / 1000
    device = track["device"].rle_id().to_numpy()

    def impossible(apart: int) -> Any:
        metres = distance_m(points[order[apart:]], points[order[:-apart]], True)
        return is_jump(metres, seconds[apart:] - seconds[:-apart])

    spikes = np.zeros(len(table), bool)
    if len(order) > 2:
        step = impossible(1)
        spikes[order[1:-1]] = step[:-1] & step[1:] & ~impossible(2) & (device[2:] == device[:-2])
    return spikes
