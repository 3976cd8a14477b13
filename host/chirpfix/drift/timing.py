"""Learning the gateways' delays and noise from their arrival times, and finding those that cannot be used.

A device at a known position shows the delays directly. Any other shows them in part, if four or more
gateways heard it: its position and the time of sending use up only three of their ranges.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import chdtri

from chirpfix.core.geometry import Points, axes, coordinates
from chirpfix.core.messages import Messages
from chirpfix.model.geolocation.gateway_map import GatewayMap, Integers
from chirpfix.model.geolocation.space import in_space
from chirpfix.model.geolocation.stamps import Stamps
from chirpfix.model.geolocation.timing import DELAY, MIN_SPREAD_M, Fault, Timing

MAX_MESSAGES = 30_000  # the latest; more would add time and nothing else
_MAX_SPOTS = 2000
_RECENT = 40  # receptions, by which a gateway's clock is judged
_MIN_EVIDENCE = 5  # receptions or spots, to blame a gateway's stamps
_MIN_SURPLUS = 20  # ranges beyond those that positions use up, to trust a fit
_AT_REST = 16  # messages from one spot, after which a device's older ones are probably from there too
_MIN_NOISE_M = 10.0  # the concentrator's counter ticks every 9 m
_MAX_NOISE_M = 2000.0  # stamps that differ more are of a device that moves
_MOVING = 1.5  # a resting device's stamps differ no more after several messages than after one
_MIN_LINK_SHARE = 0.25  # of the messages' noise: a link's error is never taken for less
_TYPICAL_DELAY_M = 100.0  # cables and filters, before any is measured
_FAULTY = 3.0  # times the other gateways' noise
_ROBUSTNESS = 4  # the degrees of freedom of Student's t, by which a spot with a wrong label loses weight
_LOOSE_M = 20_000.0  # how far from its solution a device without a label may be
_SOLUTIONS, _ROUNDS = 3, 4  # each solution of the positions is followed by this many rounds of fitting

_FAULTS: dict[Fault, str] = {
    "far": "{} hears the same messages as gateways that are far from its coordinates, so those are left out. "
    "Correct them.",
    "clock": "{} gives arrival times that fit no position, so they are left out. "
    "Check its GPS antenna and PPS signal, and its coordinates.",
    "position": "{} gives arrival times that do not fit its coordinates, so they are left out. "
    "Check where it is, and then its PPS signal.",
}

Floats = NDArray[np.float64]


def describe_fault(gateway: str, fault: Fault) -> str:
    return _FAULTS[fault].format(gateway)


def learn_timing(messages: Messages, positions: Mapping[str, Sequence[float]], geographic: bool) -> Timing:
    """By gateway name. `positions` are as on a model's card, and the messages may have labels or not."""
    names = list(positions)
    gateways = GatewayMap(
        {i: (east, north) for i, (east, north) in enumerate(positions.values())}, geographic
    )
    gateways = _with(gateways, faults=_far_gateways(messages, names, gateways))
    if messages.arrival_ns is not None:
        tracks = _Tracks(messages, names, geographic)
        if len(tracks.labels):
            gateways = _with(gateways, **_starting_noise(tracks, gateways))
            while (broken := _broken_clock(tracks, gateways)) is not None:
                gateways = _with(gateways, faults={**gateways.timing.faults, broken: "clock"})
            while True:
                fitted, misplaced = _fitted(tracks, gateways)
                if misplaced is None:
                    break
                gateways = _with(gateways, faults={**gateways.timing.faults, misplaced: "position"})
            gateways = fitted
    return gateways.timing.by(dict(enumerate(names)))


def _with(gateways: GatewayMap, /, **timing: Any) -> GatewayMap:
    return GatewayMap(gateways.points, gateways.geographic, replace(gateways.timing, **timing))


def _far_gateways(messages: Messages, names: list[str], gateways: GatewayMap) -> dict[int, Fault]:
    """Those that are strays in most messages that they share, as at a placeholder position."""
    recent = messages[-MAX_MESSAGES:]
    numbers = recent.gateway_indices(names)
    mapped = recent.keeping(numbers[recent.gateway] >= 0)
    shared = mapped[np.diff(mapped.starts) > 1]
    heard_by = numbers[shared.gateway]
    strays = gateways.are_strays(shared.owner, heard_by, shared.rssi)
    are_far = 2 * np.bincount(heard_by, strays) > np.bincount(heard_by)
    return dict.fromkeys(np.flatnonzero(are_far).tolist(), "far")


class _Tracks:
    """The stamped messages by device and time. A track ends where the device or its label changes."""

    def __init__(self, messages: Messages, names: list[str], geographic: bool) -> None:
        stamped = np.bincount(messages.owner, ~np.isnan(messages.arrivals), len(messages)) > 1
        table = messages.table.with_row_index().filter(stamped).sort("time", maintain_order=True)
        label = axes(geographic)
        is_labelled = pl.col(label[0]).is_not_null()
        table = table.with_columns(age=pl.int_range(pl.len(), 0, -1)).filter(
            pl.col("age").rank("ordinal").over(is_labelled) <= MAX_MESSAGES
        )
        table = table.sort("device", maintain_order=True)
        anonymous = pl.when(pl.col("device").is_null() & ~is_labelled).then("index")
        self.track = table.select(pl.struct("device", *label, anonymous).rle_id()).to_series().to_numpy()
        self.age = table["age"].to_numpy()
        self.stamps = Stamps.of(messages[table["index"].to_numpy()], names)
        self.labels = in_space(coordinates(table, geographic), geographic)


def _starting_noise(tracks: _Tracks, gateways: GatewayMap) -> dict[str, float]:
    noise_m = round(_message_noise_m(tracks, gateways) or gateways.timing.message_noise_m, 1)
    return {"message_noise_m": noise_m, "link_noise_m": max(noise_m, gateways.timing.link_noise_m)}


def _message_noise_m(tracks: _Tracks, gateways: GatewayMap) -> float | None:
    """From how a resting device's ranges differ between messages. None if devices do not rest."""
    ranges = tracks.stamps.ranges(gateways)
    size = len(gateways.numbers)
    links = ranges.owners() * size + ranges.gateway
    metres, links = ranges.metres[np.argsort(links)], np.sort(links)
    message = links // size

    def noise_m(lag: int) -> float | None:
        earlier = np.searchsorted(links, links - lag * size)
        is_paired = (links[earlier] == links - lag * size) & (
            tracks.track[message[earlier]] == tracks.track[message]
        )
        # The time of sending is in all ranges of a message, so each is set against the next gateway's.
        changes = np.diff((metres - metres[earlier])[is_paired])[np.diff(message[is_paired]) == 0]
        # Four stamps go into each, and 68% of a normal distribution lie within its standard deviation.
        return float(np.quantile(np.abs(changes), 0.68)) / 2 if len(changes) >= _MIN_SURPLUS else None

    soon, later = noise_m(1), noise_m(4)
    if soon is None or soon > _MAX_NOISE_M or (later or 0) > _MOVING * max(soon, _MIN_NOISE_M):
        return None
    return max(soon, _MIN_NOISE_M)


def _broken_clock(tracks: _Tracks, gateways: GatewayMap) -> int | None:
    """The gateway whose recent stamps were most often impossible, if most of them were."""
    stamps, ranges = tracks.stamps, tracks.stamps.ranges(gateways)
    size = max(gateways.points) + 1
    possible = ranges.owners() * size + gateways.numbers[ranges.gateway]
    clashed = ~np.isin(stamps.owner * size + stamps.gateway, possible)
    judged = (
        pl.DataFrame({"message": stamps.owner, "gateway": stamps.gateway, "clashed": clashed})
        .with_columns(age=tracks.age[stamps.owner])
        .filter(~pl.col("gateway").is_in(list(gateways.timing.faults)))
        .filter(pl.len().over("message") > 2)  # of two that clash, either may be wrong
        .group_by("gateway")
        .agg(pl.col("clashed").bottom_k_by("age", _RECENT).mean(), pl.len())
        .filter(pl.col("len") >= _MIN_EVIDENCE, pl.col("clashed") > 0.5)
        .sort("clashed", "len", "gateway")
    )
    return int(judged["gateway"][-1]) if len(judged) else None


@dataclass(frozen=True)
class _Spots:
    """Each spot's links, as (spots, links). Where a spot has fewer, their count is 0."""

    gateway: Integers
    errors: Floats  # the mean range less the distance, and so with the gateway's delay
    counts: Floats
    slopes: Floats  # of each range, by the spot's three coordinates and by the time of sending
    stiffness: Floats  # the inverse covariance of those four, before the ranges are seen
    surplus: Integers  # the degrees of freedom that are left
    reaches: Floats  # of the labelled spots, as `Timing.reach` measures them

    def misfit(self, variances: Floats) -> Floats:
        """For each spot, the matrix M by which errors e have the chi-square e M e at the best position."""
        weights = (self.counts > 0) / variances
        weighted = self.slopes * weights[..., None]
        information = weighted.mT @ self.slopes + self.stiffness
        explained = weighted @ np.linalg.solve(information, weighted.mT)
        matrices: Floats = weights[..., None] * np.eye(weights.shape[1]) - explained
        return matrices


def _spots(tracks: _Tracks, gateways: GatewayMap) -> _Spots:
    """Each stay of a device counts once, since its messages share their links' errors."""
    ranges, earliest = tracks.stamps.ranges(gateways), np.searchsorted(tracks.track, tracks.track)
    usable = np.where(np.diff(ranges.starts) > 1, np.arange(len(earliest)), -1)
    latest_usable = np.append(np.maximum.accumulate(usable), -1)
    ends = np.flatnonzero(np.diff(tracks.track, append=-1))
    found: list[Integers] = []
    while len(ends) and sum(map(len, found)) < 10 * _MAX_SPOTS:
        ends = latest_usable[ends][latest_usable[ends] >= earliest[ends]]
        found.append(ends)
        firsts = gateways.at_rest(ranges, ends, earliest[ends], ends)[1]
        moved = (firsts > earliest[ends]) & (ends - firsts < _AT_REST) & np.isnan(tracks.labels[ends, 0])
        ends = firsts[moved] - 1
    ends = np.concatenate(found)
    ends = ends[np.lexsort((tracks.age[ends], np.isnan(tracks.labels[ends, 0])))]
    labels, means = tracks.labels[ends], gateways.at_rest(ranges, ends, earliest[ends], ends)[0]
    is_loose, links = np.isnan(labels[:, 0]), np.diff(means.starts)
    surplus = links - np.where(is_loose, 3, 1)
    kept = np.flatnonzero(surplus > 0)[:_MAX_SPOTS]
    means = gateways.at_rest(ranges, ends[kept], earliest[ends[kept]], ends[kept])[0]
    is_loose, links = is_loose[kept], links[kept]
    points = np.where(is_loose[:, None], gateways.solve(means)[:, :3], labels[kept])

    slot = np.arange(links.max(initial=0))
    at = means.starts[:-1, None] + np.minimum(slot, links[:, None] - 1)
    table = gateways.timing_table[means.gateway[at]]
    away = points[:, None] - table[..., :3]
    distances = np.linalg.norm(away, axis=-1).clip(1)
    errors = means.metres[at] + table[..., DELAY] - distances
    slopes = np.concatenate([away / distances[..., None], np.ones((*at.shape, 1))], axis=-1)
    stiffness = _stiffness(points, is_loose, gateways.geographic)
    counts = means.counts[at] * (slot < links[:, None])
    reaches = _reaches(away[~is_loose & (links > 2)], counts[~is_loose & (links > 2)] > 0)
    return _Spots(
        means.gateway[at], errors - errors[:, :1], counts, slopes, stiffness, surplus[kept], reaches
    )


def _reaches(away: Floats, heard: NDArray[np.bool_]) -> Floats:
    """From each spot to the middle of its gateways, in their spread. `away` leads from them to it."""
    shares = (heard / heard.sum(axis=1, keepdims=True))[..., None]
    middle = (shares * away).sum(axis=1)
    spread = np.sqrt(MIN_SPREAD_M**2 + (shares * (away - middle[:, None]) ** 2).sum(axis=(1, 2)))
    reaches: Floats = np.linalg.norm(middle, axis=1) / spread
    return reaches


def _stiffness(points: Points, is_loose: NDArray[np.bool_], on_globe: bool) -> Floats:
    """A label holds its spot to a metre. Any other spot is held only to the ground."""
    up = points / np.linalg.norm(points, axis=1, keepdims=True) if on_globe else 0 * points + (0, 0, 1)
    stiffness = np.zeros((len(points), 4, 4))
    stiffness[:, :3, :3] = np.where(is_loose, _LOOSE_M**-2, 1)[:, None, None] * np.eye(3)
    stiffness[:, :3, :3] += up[:, :, None] * up[:, None]
    return stiffness


def _fitted(tracks: _Tracks, gateways: GatewayMap) -> tuple[GatewayMap, int | None]:
    """The gateways with their delays and noise, and the one that fits far worse than the others, if any."""
    measured_m = _message_noise_m(tracks, gateways)
    message_m, link_m = gateways.timing.message_noise_m, gateways.timing.link_noise_m
    spread_m = max(_TYPICAL_DELAY_M, message_m / 2)  # of the gateways' delays
    for _ in range(_SOLUTIONS):
        spots = _spots(tracks, gateways)
        if spots.surplus.sum() < _MIN_SURPLUS:
            return gateways, None
        used, column = np.unique(spots.gateway, return_inverse=True)
        delays, doubts = gateways.timing_table[used, DELAY], np.zeros(len(used))
        for _ in range(_ROUNDS):
            variances = link_m**2 + message_m**2 / spots.counts.clip(1)
            misfit = spots.misfit(variances)
            delays, doubts = _delays(spots, misfit, column, delays, spread_m)
            fitted_share = (1 - doubts / spread_m**2).sum() / spots.surplus.sum()
            spread_m = np.sqrt((np.sum(delays**2 + doubts) + _TYPICAL_DELAY_M**2) / (len(used) + 1))
            residuals = spots.errors - delays[column]
            excess = _variance_ratio(_chi_square(misfit, residuals), spots.surplus) / (
                1 - min(fitted_share, 0.5)
            )
            message_m, link_m = _noise(excess, spots, variances, measured_m)
        known = np.column_stack([delays, np.sqrt(link_m**2 + doubts)]).round(1).tolist()
        gateways = _with(
            gateways,
            message_noise_m=round(message_m, 1),
            link_noise_m=round(float(np.hypot(link_m, spread_m)), 1),
            gateways=dict(zip(gateways.numbers[used].tolist(), known, strict=True)),
        )
    if len(spots.reaches) >= _MIN_SURPLUS:  # a survey may keep to the middle, so it never narrows the prior
        gateways = _with(gateways, reach=round(max(float(np.quantile(spots.reaches, 0.75)), 1), 2))
    worst = _worst_gateway(spots, misfit, residuals)
    return gateways, None if worst is None else int(gateways.numbers[worst])


def _chi_square(misfit: Floats, residuals: Floats) -> Floats:
    chi_square: Floats = np.einsum("si,sij,sj->s", residuals, misfit, residuals)
    return chi_square.clip(0)


def _variance_ratio(chi_square: Floats, surplus: Integers) -> float:
    """How much larger the variances are than assumed. As a median, it withstands wrong labels."""
    return float(np.median(chi_square / chdtri(surplus, 0.5)))


def _delays(
    spots: _Spots, misfit: Floats, column: Integers, delays: Floats, spread_m: float
) -> tuple[Floats, Floats]:
    """One step of reweighted least squares: each gateway's delay, and its variance against the others'."""
    chi_square = _chi_square(misfit, spots.errors - delays[column])
    chi_square /= max(_variance_ratio(chi_square, spots.surplus), 1)
    weighted = misfit * ((_ROBUSTNESS + spots.surplus) / (_ROBUSTNESS + chi_square))[:, None, None]
    information = np.eye(len(delays)) / spread_m**2
    np.add.at(information, (column[:, :, None], column[:, None]), weighted)
    pulls = np.bincount(column.ravel(), np.einsum("sij,sj->si", weighted, spots.errors).ravel())
    covariance = np.linalg.inv(information)
    return covariance @ pulls, (covariance.diagonal() - 2 * covariance.mean(0) + covariance.mean()).clip(0)


def _noise(excess: float, spots: _Spots, variances: Floats, measured_m: float | None) -> tuple[float, float]:
    """The noise of messages and of links, if the variances are `excess` times as large as assumed."""
    heard = spots.counts > 0
    variance, averaged = excess * np.median(variances[heard]), np.median(1 / spots.counts[heard])
    if measured_m is None:  # nothing tells the two apart
        message_m = np.sqrt(variance / (1 + averaged))
    else:  # devices that move make the measured noise too large
        message_m = min(measured_m, _MOVING * np.sqrt(variance / averaged))
    link_m = np.sqrt(max(variance - averaged * message_m**2, (_MIN_LINK_SHARE * message_m) ** 2))
    return max(float(message_m), _MIN_NOISE_M), max(float(link_m), _MIN_NOISE_M)


def _worst_gateway(spots: _Spots, misfit: Floats, residuals: Floats) -> int | None:
    """The one whose errors are largest beside the noise that would be left without it, if they are faulty."""
    chi_square = _chi_square(misfit, residuals)
    own = np.einsum("sij,sj->si", misfit, residuals) ** 2 / misfit.diagonal(axis1=1, axis2=2).clip(1e-30)
    worst, worst_ratio = None, _FAULTY**2
    for gateway in np.unique(spots.gateway).tolist():
        heard = (spots.gateway == gateway) & (spots.counts > 0)
        rest, surplus = chi_square - (own * heard).sum(axis=1), spots.surplus - heard.sum(axis=1)
        if heard.sum() >= _MIN_EVIDENCE and surplus.sum() >= _MIN_SURPLUS:
            noise = _variance_ratio(rest[surplus > 0], surplus[surplus > 0])
            ratio = _variance_ratio(own[heard], np.ones(1)) / max(noise, 1e-9)
            if ratio > worst_ratio:
                worst, worst_ratio = gateway, ratio
    return worst
