"""Telling from unlabelled messages which gateways no longer behave as they did in the survey."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Literal

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages, gateway_key
from chirpfix.core.scans import is_access_point
from chirpfix.drift.expectations import Expectations
from chirpfix.drift.levels import MIN_GATEWAYS, Array, median
from chirpfix.drift.timing import describe_fault, learn_timing
from chirpfix.model.geolocation.timing import Fault
from chirpfix.model.model import Model
from chirpfix.model.scans import kinds_reported, under_known_names

Change = Literal["stronger", "weaker", "moved", "silent", "appeared"] | Fault

DAYS = 3
MAX_MESSAGES = 20_000
_PER_CELL = 40
_MIN_MESSAGES = 30
# At fewer spots, a changed gateway looks like parcels that stand where nobody surveyed.
_MIN_SPOTS = 6
_SAME_SPOT_DB = 3.0
_MIN_SHIFT_DB = 4.5
_MIN_SCATTER_DB = 3.0
_STANDARD_ERRORS = 4.0
_MOVED_RATIO = 2.0
_CAUTION = 1.5  # once a gateway is set aside, locating is rougher and the others scatter more
_MAX_SET_ASIDE = 3  # gateways that are tried as the cause of the others' scatter
_NEWCOMERS_SHARE = 0.1
_MAX_OF_THE_SITE = 0.8

_RESURVEY = "survey six or more places across the site again and run `chirpfix train`"
_ADVICE = {
    "stronger": "{0} hears {1:.0f} dB stronger than in the survey. If it is to stay so, " + _RESURVEY + ".",
    "weaker": "{0} hears {1:.0f} dB weaker than in the survey. Check its antenna and cable; "
    "if it is to stay so, " + _RESURVEY + ".",
    "moved": "{0} no longer fits the survey, as if it or its antenna had been moved. "
    "Put it back, or survey again as much of the site as you can and run `chirpfix train`.",
    "silent": "{0} has stopped hearing places that it used to hear. Check its power, network and antenna; "
    "if it is gone for good, " + _RESURVEY + ".",
    "appeared": "{0} hears the site, but the model does not use it. "
    "To gain from it, survey again as much of the site as you can and run `chirpfix train`.",
}
_SURVEY_AROUND = "Survey the places around it again, and run `chirpfix train`."
_MOVED_ACCESS_POINT = "Access point {0} no longer fits the survey, as if it had been moved. " + _SURVEY_AROUND
_ACCESS_POINT_ADVICE = dict.fromkeys(("stronger", "weaker", "moved"), _MOVED_ACCESS_POINT) | {
    "silent": "Access point {0} is no longer heard, as if it had been replaced. " + _SURVEY_AROUND,
}
ACCESS_POINTS = "access points"  # in place of a gateway's name, for a finding on all of them
_MAX_UNKNOWN_SHARE = 0.3  # of the entries of scans; passing phones and faint neighbours stay below it


@dataclass(frozen=True)
class Finding:
    gateway: str
    change: Change
    db: float | None  # for stronger and weaker: the present level less the surveyed one
    advice: str


@dataclass(frozen=True)
class Drift:
    findings: list[Finding]
    messages: int
    spots: int  # how many parts of the site, which sound different, the messages came from
    judged: list[str]  # the gateways whose levels could be checked
    timed: list[str] = field(default_factory=list)  # and those whose arrival times could


def find_drift(model: Model, messages: Messages) -> Drift:
    """Check the gateways' levels, arrival times and coordinates against the latest of `messages`."""
    found = find_level_drift(model, messages) if model.table else Drift([], len(messages), 0, [])
    if not model.card.gateway_positions:
        return found
    timing = learn_timing(messages, model.card.gateway_positions, model.card.gateways_in_degrees)
    faults = [
        Finding(name, fault, None, describe_fault(name, fault)) for name, fault in timing.faults.items()
    ]
    timed = [*timing.gateways, *(name for name, fault in timing.faults.items() if fault != "far")]
    return replace(found, findings=faults + found.findings, timed=timed)


def find_level_drift(model: Model, messages: Messages) -> Drift:
    """Check the gateways against the last MAX_MESSAGES of `messages`. Labels are not used."""
    messages = messages.with_rssi()
    messages = messages[messages.table["time"].arg_sort().to_numpy()[-MAX_MESSAGES:]]
    has_scans = model.lookup.has_access_points
    messages = under_known_names(messages, model.card.gateways) if has_scans else messages.without_scans()
    traffic = _Traffic(model, messages)
    findings = traffic.silent()
    # One changed gateway misleads the locating that judges the others, so they are found one at a time.
    judged: list[str] = []
    while len(traffic.names) - len(traffic.suspects) >= MIN_GATEWAYS:
        fits = traffic.fits()
        judged = judged or [traffic.names[row] for row in fits]
        if not (worst := _worst(traffic, fits, _CAUTION if findings else 1)):
            break
        row, change, db = worst
        findings.append(_finding(traffic.names[row], change, db))
        traffic.suspects.append(row)
    findings += traffic.newcomers() + _unknown_access_points(model, messages)
    return Drift(findings, len(messages), len(np.unique(traffic.spot)), judged)


def last_days(messages: Messages, days: float = DAYS) -> Messages:
    """All of `messages` if none has a time."""
    time = pl.col("time")
    recent = (time >= time.max() - timedelta(days=days)).fill_null(time.max().is_null())
    return messages[messages.table.select(recent).to_series().to_numpy()]


def survey_scatter(model: Model, survey: Messages) -> dict[str, float]:
    """For the card: the gateways that fit even their own survey loosely, such as one that a road passes."""
    traffic = _Traffic(model, survey[:: len(survey) // MAX_MESSAGES + 1])
    sizes = {traffic.names[row]: round(fit.size, 1) for row, fit in traffic.fits().items()}
    return {name: size for name, size in sizes.items() if size > _MIN_SCATTER_DB}


def _finding(gateway: str, change: Change, db: float | None = None) -> Finding:
    advice = (_ACCESS_POINT_ADVICE if is_access_point(gateway) else _ADVICE)[change]
    return Finding(gateway, change, db and round(db, 1), advice.format(gateway, abs(db or 0)))


def _unknown_access_points(model: Model, messages: Messages) -> list[Finding]:
    """If most were replaced at once, too little can be located to judge them one by one."""
    scans = messages.of_gateways(messages.access_points)
    if np.count_nonzero(np.diff(scans.starts)) < _MIN_MESSAGES:
        return []
    unknown = (scans.gateway_indices([*model.card.gateways, *model.card.left_out]) < 0)[scans.gateway].mean()
    advice = (
        f"{unknown:.0%} of the access points in recent scans are unknown to the model. "
        "If they were replaced, or devices are on new ground, survey again and run `chirpfix train`."
    )
    return [Finding(ACCESS_POINTS, "appeared", None, advice)] if unknown > _MAX_UNKNOWN_SHARE else []


@dataclass(frozen=True)
class _Fit:
    """One gateway's surplus over the spots: its middle, its deviation, and what the survey had of that."""

    spots: int
    shift: float
    scatter: float
    misfit: float

    @property
    def size(self) -> float:
        return float(np.hypot(self.shift, self.scatter))


def _worst(
    traffic: "_Traffic", fits: dict[int, _Fit], caution: float
) -> tuple[int, Change, float | None] | None:
    suspects: list[tuple[float, int, Change, float | None]] = []
    largest = sorted(fits, key=lambda row: -fits[row].size)[:_MAX_SET_ASIDE]
    for row, fit in fits.items():
        # Ground that was never surveyed scatters every gateway, so the others are the yardstick.
        yardstick = _median_scatter(other for other in fits.values() if other is not fit) or fit.scatter
        if row in largest and fit.size > _MOVED_RATIO * fit.misfit:
            # A changed gateway scatters the others too, but only while it helps to locate.
            yardstick = min(yardstick, _median_scatter(traffic.fits(row).values()) or yardstick)
        usual = max(yardstick, fit.misfit, _MIN_SCATTER_DB / _MOVED_RATIO)
        error = 1.25 * max(fit.scatter, usual) / np.sqrt(max(fit.spots, _MIN_SPOTS))
        if fit.scatter > caution * usual * (_MOVED_RATIO + _MIN_SPOTS / fit.spots):
            suspects.append((fit.size / usual, row, "moved", None))
        elif abs(fit.shift) > max(_MIN_SHIFT_DB, _STANDARD_ERRORS * error, fit.misfit):
            suspects.append((fit.size / usual, row, "stronger" if fit.shift > 0 else "weaker", fit.shift))
    return max(suspects)[1:] if suspects else None


def _median_scatter(fits: Iterable[_Fit]) -> float | None:
    scatters = [fit.scatter for fit in fits]
    return float(np.median(scatters)) if scatters else None


class _Traffic:
    """Messages in order of time, grouped into spots, so that a parcel counts once however long it stays."""

    def __init__(self, model: Model, messages: Messages) -> None:
        self.expect, self.card = Expectations(model), model.card
        self.names = self.expect.names
        self.suspects: list[int] = []
        known = messages.gateway_indices(self.names)[messages.gateway] >= 0
        self.messages = messages[np.unique(messages.owner[known])]
        self.levels, self.heard, self.down = self.expect.observed(self.messages)
        self.cell = self.expect.cells(self.messages)
        self.spot = _spots(self.cell, self.levels)
        # A small site has few spots to offer.
        surveyed = _spots(self.expect.profile, self.expect.usual, noisy=False).max() + 1
        self.enough_spots = min(_MIN_SPOTS, (2 * surveyed + 2) // 3)

    def fits(self, *set_aside: int) -> dict[int, _Fit]:
        fits, suspects = {}, [*self.suspects, *set_aside]
        for row in range(len(self.names)):
            rows = self._sample(np.isfinite(self.levels[:, row]))
            if row in suspects or not self._enough(rows):
                continue
            # Given the gateway, the network would pick whichever cell explains its change away.
            cells = self.expect.cells(self.messages[rows], [row, *suspects])
            surplus = self.expect.surplus(self.levels[rows], cells, row, suspects)
            known = np.isfinite(surplus)
            if self._enough(rows[known]):
                spot, surplus = self.spot[rows[known]], surplus[known]
                by_spot = np.array([np.median(surplus[spot == one]) for one in np.unique(spot)])
                shift = float(np.median(by_spot))
                scatter = 1.25 * float(np.abs(by_spot - shift).mean())
                misfit = max(
                    self.expect.misfit_db[cells].mean(), self.card.scatter_db.get(self.names[row], 0)
                )
                fits[row] = _Fit(len(by_spot), shift, scatter, float(misfit))
        return fits

    def silent(self) -> list[Finding]:
        reported = kinds_reported(self.messages)
        for row, name in enumerate(self.names):
            since = np.cumsum(self.heard[::-1, row])[::-1] == 0
            if self.expect.model.lookup.has_access_points:  # a failed scan misses no access point
                since &= reported[:, int(is_access_point(name))]
            if since.sum() < _MIN_MESSAGES:
                continue
            rows = self._sample(since)
            cells = self.expect.cells(self.messages[rows], [row])
            missed = rows[self.expect.reliable[cells, row]]
            visited = len(np.unique(self.expect.profile[cells])) / (int(self.expect.profile.max()) + 1)
            overdue = since.sum() * self.card.often_heard.get(name, 0) >= _MIN_MESSAGES
            if self._enough(missed) or (overdue and visited >= _MAX_OF_THE_SITE):
                self.suspects.append(row)
        return [_finding(self.names[row], "silent") for row in self.suspects]

    def newcomers(self) -> list[Finding]:
        messages, found = self.messages.without_scans(), []  # a new access point may be somebody's phone
        surveyed = set(map(gateway_key, [*self.names, *self.card.left_out]))
        owner = messages.owner
        for i, name in enumerate(messages.gateways):
            if gateway_key(name) not in surveyed:
                rows = owner[messages.gateway == i]
                if self._enough(rows) and len(rows) >= _NEWCOMERS_SHARE * (len(messages) - rows[0]):
                    found.append(_finding(name, "appeared"))
        return found

    def _enough(self, rows: Array) -> bool:
        return len(rows) >= _MIN_MESSAGES and len(np.unique(self.spot[rows])) >= self.enough_spots

    def _sample(self, wanted: Array) -> Array:
        """Up to _PER_CELL of the wanted rows of each cell, evenly over time."""
        rows = np.flatnonzero(wanted)
        kept = (pl.int_range(pl.len()) * _PER_CELL % pl.len() < _PER_CELL).over("cell")
        return pl.DataFrame({"row": rows, "cell": self.cell[rows]}).filter(kept)["row"].to_numpy()


def _spots(cell: Array, levels: Array, noisy: bool = True) -> Array:
    """Cells whose messages sound alike are one spot: noise strews a resting parcel over several cells."""
    cells, index, counts = np.unique(cell, return_inverse=True, return_counts=True)
    spot, leaders = np.zeros(len(cells), int), np.empty((0, levels.shape[1]), np.float32)
    for i in np.argsort(-counts, kind="stable"):
        sound = median(levels[index == i].T)
        apart = leaders - sound
        shared = np.isfinite(apart).sum(axis=1)
        squares = np.nansum((apart - median(apart)[:, None]) ** 2, axis=1)
        db = np.where(shared >= min(np.isfinite(sound).sum(), 2), np.sqrt(squares / shared.clip(1)), np.inf)
        if len(leaders) and db.min() < _SAME_SPOT_DB * (1 + noisy * counts[i] ** -0.5):
            spot[i] = db.argmin()
        else:
            spot[i], leaders = len(leaders), np.vstack([leaders, sound])
    return spot[index]
