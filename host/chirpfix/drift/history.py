"""When each gateway changed during a survey, going by ground that was surveyed both before and after."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from chirpfix.core.geometry import Points
from chirpfix.core.messages import Messages
from chirpfix.core.signal import snr_loss_db
from chirpfix.core.times import DAY_S
from chirpfix.drift.levels import MIN_GATEWAYS, Array, median

_PAUSE_S = 3600
_MAX_PERIODS = 32
_MAX_SPOTS = 1000
_SQUARE_M = 50
_SQUARES_ACROSS = 20
_MIN_SPOTS = 4
_MIN_SHIFT_DB = 4.0
_MIN_VARIANCE = 1.5  # dB squared, between two visits of a spot
_STANDARD_ERRORS = 4.5
_MOVED_RATIO = 3.0
_MAX_SQUARED_ERRORS = 25  # what one spot can add to the case for a move
_MISSES_PER_SPOT = 10
_MIN_MISSES = 20


@dataclass(frozen=True)
class Era:
    """Messages `start` to `end`, whose readings lack `db` to be as now, or with None are of no use now."""

    start: int
    end: int
    db: float | None


class History:
    """`messages` are in order of time, and `points` are their metres. A visit is a spot in one period."""

    def __init__(self, messages: Messages, points: Points, down: Array) -> None:
        self._messages, self._owner, self._down = messages, messages.owner, down
        self._spot = _spots(messages.table, points)
        self._enough_spots = min(_MIN_SPOTS, self._spot.max() + 1)
        self._bounds = _period_bounds(messages.table["time"].dt.epoch("s").to_numpy())
        self._visits = self._tabulate()

    def absences(self, gateway: int) -> tuple[int, int]:
        """The gateway's first message if it was not there before, and the end of its last if it then left."""
        heard, count = self._owner[self._messages.gateway == gateway], len(self._messages)
        first, end, spots = int(heard[0]), int(heard[-1]) + 1, self._spot.max() + 1
        chances = np.bincount(self._spot[heard], minlength=spots) / (
            np.bincount(self._spot[first:end], minlength=spots) + 1
        )

        def missed(rows: slice) -> bool:
            sent = np.bincount(self._spot[rows][~self._down[rows, gateway]], minlength=spots)
            misses = (chances * sent.clip(max=_MISSES_PER_SPOT))[(chances >= 0.5) & (sent > 0)]
            return bool(len(misses) >= self._enough_spots and misses.sum() >= _MIN_MISSES)

        return first if missed(slice(first)) else 0, end if missed(slice(end, None)) else count

    def eras(self) -> dict[int, list[Era]]:
        """For each gateway whose levels changed, the outdated parts of the survey, newest first."""
        found: dict[int, list[Era]] = {}
        for _ in range(2):  # the second time, changed gateways have no say in how strong a beacon was
            visits = self._without_beacons(list(found))
            variance = _between_visits(visits)
            found = {}
            for (gateway,), own in visits.group_by("gateway", maintain_order=True):
                if eras := self._eras_of(_Link(own, len(self._bounds) - 1, variance, self._enough_spots)):
                    found[gateway] = eras
            if not found:
                break
        return found

    def _eras_of(self, link: "_Link") -> list[Era]:
        eras: list[Era] = []
        cuts = link.cuts(0, link.periods)
        present = np.arange(link.periods) >= cuts[-2]
        for start, end in reversed(list(pairwise(cuts[:-1]))):
            then = (np.arange(link.periods) >= start) & (np.arange(link.periods) < end)
            spots, shift, shifted, moved = (value[0] for value in link.compare(then[None], present[None]))
            if moved >= 1 or spots < self._enough_spots:
                eras.append(Era(self._bounds[start], self._bounds[end], None))
                continue
            if shifted >= 1:
                eras.append(Era(self._bounds[start], self._bounds[end], float(shift)))
                link.level[then] += shift
            present |= then  # once in line, it lends its ground to the comparison with older parts
        return eras

    def _tabulate(self) -> pl.DataFrame:
        """Each gateway's level at each visit of a spot that had several."""
        messages = self._messages
        period = np.repeat(np.arange(len(self._bounds) - 1), np.diff(self._bounds))
        sent = pl.DataFrame({"period": period, "spot": self._spot}).group_by("period", "spot").len("sent")
        often = sent.group_by("spot").len().filter(pl.col("len") > 1).top_k(_MAX_SPOTS, by=["len", "spot"])
        # SNR that only some parts of the survey carry would look like a change.
        loss = snr_loss_db(messages.snr) if np.isfinite(messages.snr).mean() > 0.95 else 0
        columns = {"period": period[self._owner], "spot": self._spot[self._owner]}
        return (
            pl.DataFrame(columns | {"gateway": messages.gateway, "level": messages.rssi - loss})
            .drop_nans()
            .join(often, "spot", "semi")
            .group_by("gateway", "period", "spot")
            .agg(pl.col("level").mean(), heard=pl.len())
            .join(sent, ["period", "spot"])
            # The few packets that get through at the edge of range say little about the level.
            .filter(2 * pl.col("heard") >= pl.col("sent"))
            .filter(pl.len().over("gateway", "spot") > 1)
            .sort("gateway", "period", "spot")
        )

    def _without_beacons(self, changed: list[int]) -> pl.DataFrame:
        """Levels as differences from the spot's mean, less what all gateways of the visit have in common."""
        level, visit = pl.col("level"), ("period", "spot")
        return (
            self._visits.with_columns(level - level.mean().over("gateway", "spot"))
            .filter(pl.len().over(visit) >= MIN_GATEWAYS)
            .with_columns(level - level.filter(~pl.col("gateway").is_in(changed)).median().over(visit))
            .drop_nulls()
        )


class _Link:
    """One gateway's levels as (periods, spots)."""

    def __init__(self, visits: pl.DataFrame, periods: int, variance: float, enough_spots: int) -> None:
        self.periods, self._variance, self._enough_spots = periods, variance, enough_spots
        spot = visits["spot"].rank("dense").to_numpy() - 1
        self.level, self._visited = np.zeros((2, periods, spot.max() + 1))
        at = visits["period"].to_numpy(), spot
        self.level[at], self._visited[at] = visits["level"].to_numpy(), 1

    def cuts(self, start: int, end: int) -> list[int]:
        """Binary segmentation. Single periods are tried too, to find a change that was undone."""
        parts = [(start, cut) for cut in range(start + 1, end)]
        parts += [(cut, cut + 1) for cut in range(start + 1, end - 1)]
        if not parts:
            return [start, end]
        period, (firsts, ends) = np.arange(self.periods), np.array(parts).T[:, :, None]
        inside = (period >= firsts) & (period < ends)
        spots, _, shifted, moved = self.compare(inside, (period >= start) & (period < end) & ~inside)
        strength = np.maximum(shifted, moved)
        if strength.max() < 1:
            return [start, end]
        best = parts[np.argmax((strength >= 1) * strength * np.sqrt(spots))]
        pieces = pairwise(sorted({start, *best, end}))
        return sorted({cut for piece in pieces for cut in self.cuts(*piece)})

    def compare(self, old: Array, new: Array) -> tuple[Array, Array, Array, Array]:
        """For each pair of masks over the periods: the spots that both visited, the shift in dB, and the
        cases for a shift and for a move, which are made at 1."""
        visits = [mask @ self._visited for mask in (old, new)]
        shared = (visits[0] > 0) & (visits[1] > 0)
        before, after = (
            mask @ (self.level * self._visited) / count.clip(1)
            for mask, count in zip((old, new), visits, strict=True)
        )
        # Some links vary more than most, as on a road that passes the gateway's mast.
        squares = (old | new) @ (self.level**2 * self._visited) - visits[0] * before**2 - visits[1] * after**2
        repeats = sum((count - 1).clip(0) for count in visits)
        usual = np.maximum(self._variance, squares.sum(axis=1) / np.sum(repeats, axis=1).clip(1))[:, None]
        variance = np.maximum(usual, (squares + usual) / (repeats + 1))
        weight = shared / (variance * sum(1 / count.clip(1) for count in visits))
        spots, total = shared.sum(axis=1), weight.sum(axis=1).clip(1e-9)
        shift = (weight * (after - before)).sum(axis=1) / total
        errors = (weight * (after - before - shift[:, None]) ** 2).clip(max=_MAX_SQUARED_ERRORS)
        freedom = (spots - 1).clip(1)
        ratio = errors.sum(axis=1) / freedom
        # The median keeps one mislabelled visit from passing for a shift.
        size = np.fmin(np.abs(shift), np.abs(median(np.where(shared, after - before, np.nan))))
        shifted = size / np.maximum(_MIN_SHIFT_DB, _STANDARD_ERRORS * np.sqrt(ratio.clip(1) / total))
        moved = ratio / (_MOVED_RATIO + _MAX_SQUARED_ERRORS / freedom)
        enough = spots >= self._enough_spots
        return spots, shift, shifted * enough, moved * enough


def _between_visits(visits: pl.DataFrame) -> float:
    """The variance of a level from visit to visit, at the middling gateway."""
    variances = visits.group_by("gateway", "spot").agg(pl.col("level").var()).drop_nulls()
    usual = variances.group_by("gateway").agg(pl.col("level").mean()).select(pl.col("level").median()).item()
    return max(float(usual or 0), _MIN_VARIANCE)


def _spots(table: pl.DataFrame, points: Points) -> Array:
    """A number for each place, or else square of ground. Range depends on the spreading factor, too."""
    side = np.clip(np.nan_to_num(points).max() / _SQUARES_ACROSS, 1, _SQUARE_M)
    squares = np.where(table["place"].is_null().to_numpy()[:, None], np.nan_to_num(points) // side, 0)
    # A fixed sensor repeats its levels far better than a drive through its square, so it is its own spot.
    is_sensor = (
        pl.col("place").is_null()
        & (pl.struct("latitude", "longitude", "x", "y").n_unique().over("device") == 1)
        & ((pl.col("time").max() - pl.col("time").min()).dt.total_seconds().over("device") >= _PAUSE_S)
    )
    keys = table.select(
        pl.col("place").fill_null(""),
        pl.col("sf").fill_null(0),
        pl.when(is_sensor).then("device").fill_null(""),
    )
    keys = keys.with_columns(east=squares[:, 0], north=squares[:, 1])
    return keys.select(pl.struct(pl.all()).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _period_bounds(seconds: Array) -> list[int]:
    """Periods end at pauses and at midnight. Of too many, the longest pauses and an even spread are kept."""
    pauses = np.diff(seconds)
    cuts = np.flatnonzero((pauses >= _PAUSE_S) | (np.diff(seconds // DAY_S) > 0))
    if len(cuts) >= _MAX_PERIODS:
        half = _MAX_PERIODS // 2
        spread = cuts[np.linspace(0, len(cuts) - 1, half).astype(int)]
        cuts = np.union1d(spread, cuts[np.argsort(pauses[cuts], kind="stable")[1 - half :]])
    return [0, *(cuts + 1).tolist(), len(seconds)]
