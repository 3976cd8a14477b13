"""Which fixed devices are not where they are registered, and which have moved."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.geometry import Plane, axes, coordinates, distance_m, is_geographic, wrapped
from chirpfix.core.messages import Messages
from chirpfix.drift.register.changes import MIN_STAY
from chirpfix.drift.register.level_map import Integers
from chirpfix.drift.register.stays import Found, StayLocator
from chirpfix.model.geolocation.estimates import SOURCES

_MISPLACED = 2.0  # radii from the registered position: about one right device in a hundred is further off
_FITS = 1.2  # radii
_MOVED = 1.5  # between the positions before and after, in their two radii together

_SCHEMA = pl.Schema(
    {"device": pl.String()}
    | {
        f"{which}_{axis}": pl.Float64()
        for which in ("registered", "found")
        for axis in ("latitude", "longitude")
    }
    | {"distance_m": pl.Float64(), "radius_m": pl.Float64(), "source": pl.String(), "messages": pl.Int64()}
    | {"verdict": pl.String(), "moved": pl.Datetime("us", "UTC")}
)


def audit(
    messages: Messages, gateways: Mapping[str, Sequence[float]], fixed: Sequence[str] | None = None
) -> pl.DataFrame:
    """One row for each fixed device, the likeliest wrong first.

    A device is fixed if all its labelled messages have the same coordinates, which are then its registered
    position, and `fixed`, if given, names it. Other labelled messages only help to locate these.
    `gateways` are as on a model's card, in the labels' kind of coordinates.
    """
    messages = messages.without_scans()
    geographic = is_geographic(messages.table)
    east, north = axes(geographic)
    is_fixed = (pl.struct(east, north).n_unique().over("device") == 1) & pl.col("device").is_not_null()
    table = messages.table.with_row_index().filter(np.diff(messages.starts) > 0).drop_nulls([east, north])
    table = table.with_columns(
        is_fixed=is_fixed if fixed is None else is_fixed & pl.col("device").is_in(fixed)
    )
    table = table.sort("device", "time", maintain_order=True)
    if not table["is_fixed"].any():
        return pl.DataFrame(schema=_SCHEMA)
    plane, device = Plane.around(table), table["device"].rle_id().to_numpy()
    locator = StayLocator(messages[table["index"].to_numpy()], device, plane, gateways)
    run = table.select(pl.struct("device", east, north).rle_id()).to_series()
    firsts = np.flatnonzero(np.diff(run, prepend=-1))
    runs = np.column_stack([firsts, np.append(firsts[1:], len(table))])
    of_fixed = table["is_fixed"].to_numpy()[firsts]
    has_times = table["time"].is_not_null().to_numpy()[firsts[of_fixed]]
    stays, found, has_moved = _latest_stays(locator, runs[of_fixed], has_times, runs[~of_fixed])

    label, point = coordinates(table[stays[:, 0]], geographic), plane.coordinates(found.points)
    point[:, 0] = wrapped(point[:, 0]) if geographic else point[:, 0]
    columns = ((north, 1), (east, 0)) if geographic else ((east, 0), (north, 1))
    is_unknown = np.isnan(found.radii)
    verdict = np.select(
        [is_unknown, found.radii <= _MISPLACED, has_moved], ["unknown", "ok", "moved"], "misplaced"
    )
    rows = {
        "device": table["device"][stays[:, 0]],
        **{f"registered_{name}": label[:, axis] for name, axis in columns},
        **{f"found_{name}": point[:, axis].round(6) for name, axis in columns},
        "distance_m": distance_m(label, point, geographic).round(1),
        "radius_m": found.radius_m.round(1),
        "source": pl.Series(SOURCES).gather(found.source).set(pl.Series(is_unknown), None),
        "messages": stays[:, 1] - stays[:, 0],
        "verdict": verdict,
        "moved": table["time"][stays[:, 0]].scatter(np.flatnonzero(~has_moved), None),
    }
    return pl.DataFrame(rows, nan_to_null=True)[np.argsort(-found.radii, kind="stable")]


def _latest_stays(
    locator: StayLocator, whole: Integers, has_times: NDArray[np.bool_], others: Integers
) -> tuple[Integers, Found, NDArray[np.bool_]]:
    """Each device's messages since it last moved, what was found of them, and whether it has moved."""
    cut = np.flatnonzero((whole[:, 1] - whole[:, 0] >= 2 * MIN_STAY) & has_times)
    changes = locator.changes(whole[cut])
    cut, changes = cut[changes > 0], changes[changes > 0]
    stays = np.vstack(
        [whole, np.column_stack([whole[cut, 0], changes]), np.column_stack([changes, whole[cut, 1]])]
    )
    before, after = len(whole) + np.arange(2 * len(cut)).reshape(2, -1)
    locate, known = locator.locating(stays), np.vstack([others, whole])
    for _ in range(2):  # the second time without those that the first found wrong
        found = locate(known)
        apart_m = np.linalg.norm(found.points[before] - found.points[after], axis=1)
        # A new or silent gateway changes the sound too, so the position must differ as well.
        has_moved = apart_m > _MOVED * np.hypot(found.radius_m[before], found.radius_m[after])
        nearer, further = np.sort([found.radii[before], found.radii[after]], axis=0)
        has_moved |= (nearer < _FITS) & (further > _MISPLACED)  # the label fits only one of them
        latest = np.arange(len(whole))
        latest[cut[has_moved]] = after[has_moved]
        known = np.vstack([others, stays[latest[~(found.radii[latest] > _MISPLACED)]]])
    return stays[latest], Found._make(values[latest] for values in found), latest >= len(whole)
