"""From arrival times to each gateway's range, averaged over the messages that a device sent from one spot.

A range is an arrival time as metres of light. Nobody knows when a message left, so only differences count.
Its error has two parts. That of the link, such as a reflection, stays while the device rests. That of the
message averages out.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from chirpfix.core.uplink import SECOND_NS
from chirpfix.model.geolocation.timing import DELAY, LINK_NOISE, MAX_APART_M, MAX_LINKS, METRES_PER_NS, WINDOW

_GATE = 6.0  # standard deviations by which two ranges may differ more than their gateways are apart
_HUBER = 2.0  # standard deviations beyond which a range pulls no harder on its link's mean
_ROUNDS = 5  # of fitting the links' means and the messages' offsets in turn
_MAX_PULL = 4.0  # standard deviations: one wild stamp in the past is no sign of a move
_MOVED = 2.5  # by this much the root of a chi-square must pass that of its degrees of freedom
_LEFT_OUT = -1
_MAX_RANGES = 400  # in one window, which bounds the time where many gateways hear

Floats = NDArray[np.float64]
Integers = NDArray[Any]

# Plain loops throughout, since array expressions take Numba twice as long to compile.
_compiled = njit(cache=True, nogil=True, error_model="numpy")
_inner = register_jitable(error_model="numpy")


class Ranges(NamedTuple):
    """Those of message i are `starts[i]` to `starts[i + 1]`. Each is the mean of `counts` messages."""

    starts: Integers
    gateway: Integers
    metres: Floats
    counts: Floats

    def owners(self) -> Integers:
        """The message of each range."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


@_compiled
def possible_ranges(
    starts: Integers, gateway: Integers, arrival_ns: Floats, table: Floats, message_noise_m: float
) -> Ranges:
    """The stamps as ranges, without those that no position could explain, as after a loss of PPS."""
    kept_starts, kept_gateway = np.zeros(len(starts), np.int64), np.zeros(len(gateway), np.int64)
    metres, clashes, end = np.zeros(len(gateway)), np.zeros(len(gateway), np.int64), 0
    for message in range(len(starts) - 1):
        start, stop, first = starts[message], starts[message + 1], -1
        _leave_out(clashes[start:stop], gateway[start:stop], arrival_ns[start:stop], table, message_noise_m)
        for i in range(start, stop):
            if clashes[i] != _LEFT_OUT:
                first = i if first < 0 else first
                kept_gateway[end] = gateway[i]
                metres[end] = _later_m(arrival_ns[i], arrival_ns[first]) - table[gateway[i], DELAY]
                end += 1
        kept_starts[message + 1] = end
    return Ranges(kept_starts, kept_gateway[:end], metres[:end], np.ones(end))


@_inner
def _later_m(stamp_ns: float, other_ns: float) -> float:
    return ((stamp_ns - other_ns + SECOND_NS / 2) % SECOND_NS - SECOND_NS / 2) * METRES_PER_NS


@_inner
def _leave_out(clashes: Integers, rows: Integers, stamps: Floats, table: Floats, noise_m: float) -> None:
    """Mark in `clashes` the stamps that clash with the most others, until no two of the rest do."""
    while True:
        most = 0
        for i in range(len(rows)):
            for j in range(i):
                if clashes[i] != _LEFT_OUT and clashes[j] != _LEFT_OUT:
                    a, b = table[rows[i]], table[rows[j]]
                    apart = np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)
                    noise = np.sqrt(a[LINK_NOISE] ** 2 + b[LINK_NOISE] ** 2 + 2 * noise_m**2)
                    later = _later_m(stamps[i], stamps[j]) - a[DELAY] + b[DELAY]
                    are_blanks = stamps[i] == stamps[j] == 0  # as some tables and servers write "none"
                    if are_blanks or apart > MAX_APART_M or abs(later) > apart + _GATE * noise:
                        clashes[i] += 1
                        clashes[j] += 1
                        most = max(most, clashes[i], clashes[j])
        if not most:
            return
        for i in range(len(rows)):
            clashes[i] = _LEFT_OUT if clashes[i] in (most, _LEFT_OUT) else 0


@_compiled
def averaged_ranges(
    ranges: Ranges,
    wanted: Integers,
    earliest: Integers,
    latest: Integers,
    gateways: int,
    noise_m: float,
    may_move: bool,
) -> tuple[Ranges, Integers]:
    """For each `wanted` message, the mean ranges of its neighbours that were sent from the same spot.

    They are looked for back to `earliest` and on to `latest`. It also returns the first that was used.
    """
    starts, firsts = np.zeros(len(wanted) + 1, np.int64), np.zeros(len(wanted), np.int64)
    room, end = len(wanted) * min(gateways, MAX_LINKS), 0
    found = Ranges(starts, np.zeros(room, np.int64), np.zeros(room), np.zeros(room))
    slots, members = np.zeros(gateways, np.int64), np.zeros(2 * WINDOW, np.int64)
    for i, message in enumerate(wanted):
        firsts[i] = message
        if ranges.starts[message + 1] - ranges.starts[message] >= 2:
            links = _at_rest(ranges, message, earliest[i], slots, noise_m, may_move)
            firsts[i] = links.members[-1]
            if latest[i] > message:
                before, after = (
                    links.members,
                    _at_rest(ranges, message, latest[i], slots, noise_m, may_move).members[1:],
                )
                for k in range(len(before) + len(after)):
                    members[k] = before[k] if k < len(before) else after[k - len(before)]
                links = _gathered(
                    ranges, members[: len(before) + len(after)], slots, np.int64(2 * _MAX_RANGES), noise_m
                )
            for link, metres in enumerate(links.means):
                nearer = 0
                for other in links.means:
                    nearer += other < metres
                if nearer < MAX_LINKS and end < starts[i] + MAX_LINKS:
                    found.gateway[end], found.metres[end] = links.gateway[link], metres
                    found.counts[end] = links.counts[link]
                    end += 1
        starts[i + 1] = end
    return Ranges(starts, found.gateway[:end], found.metres[:end], found.counts[:end]), firsts


class _Links(NamedTuple):
    """The ranges of some messages, by link. Those of `members[i]` are `starts[i]` to `starts[i + 1]`."""

    members: Integers
    starts: Integers
    link: Integers
    residuals: Floats
    gateway: Integers  # this and the rest are per link
    means: Floats
    counts: Floats


@_inner
def _at_rest(
    ranges: Ranges, message: int, furthest: int, slots: Integers, noise_m: float, may_move: bool
) -> _Links:
    """The message, with as many of those from it to `furthest` as were sent from the same spot."""
    candidates = np.zeros(min(abs(furthest - message) + 1, WINDOW), np.int64)
    for i in range(len(candidates)):
        candidates[i] = message + i if furthest > message else message - i
    while True:
        links = _gathered(ranges, candidates, slots, np.int64(_MAX_RANGES), noise_m)
        unmoved = _before_move(links, noise_m)
        if not may_move or unmoved == len(links.members):
            return links
        # A slow move shows late, so only the nearer half is trusted.
        candidates = links.members[: (unmoved + 1) // 2]


@_inner
def _gathered(
    ranges: Ranges, candidates: Integers, slots: Integers, max_ranges: Any, noise_m: float
) -> _Links:
    """Line up the messages by the gateways that they share. One that shares fewer than two cannot be.

    `slots` is scratch space for each gateway's link, counted from 1. It is left all zero.
    """
    room = 0
    for message in candidates:
        room += ranges.starts[message + 1] - ranges.starts[message]
    members, starts = np.zeros(len(candidates), np.int64), np.zeros(len(candidates) + 1, np.int64)
    link, gateway = np.zeros(room, np.int64), np.zeros(room, np.int64)
    residuals, means, counts = np.zeros(room), np.zeros(room), np.zeros(room)
    messages = links = end = 0
    for message in candidates:
        shared, offset = 0, 0.0
        for i in range(ranges.starts[message], ranges.starts[message + 1]):
            if slots[ranges.gateway[i]]:
                shared += 1
                offset += (ranges.metres[i] - means[slots[ranges.gateway[i]] - 1] - offset) / shared
        if messages and (shared < 2 or end >= max_ranges):
            continue
        for i in range(ranges.starts[message], ranges.starts[message + 1]):
            if not slots[ranges.gateway[i]]:
                gateway[links], means[links] = ranges.gateway[i], ranges.metres[i] - offset
                links += 1
                slots[ranges.gateway[i]] = links
            link[end] = slots[ranges.gateway[i]] - 1
            residuals[end] = ranges.metres[i] - offset - means[link[end]]
            counts[link[end]] += 1
            end += 1
        members[messages] = message
        messages += 1
        starts[messages] = end
    for used in gateway[:links]:
        slots[used] = 0
    per_link = gateway[:links], means[:links], counts[:links]
    gathered = _Links(members[:messages], starts[: messages + 1], link[:end], residuals[:end], *per_link)
    _fit(gathered, noise_m)
    return gathered


@_inner
def _fit(links: _Links, noise_m: float) -> None:
    """Move what the residuals have in common into the links' means and the messages' offsets."""
    residuals = links.residuals
    for _ in range(_ROUNDS if len(links.members) > 1 else 0):
        pulls, weights = np.zeros(len(links.means)), np.zeros(len(links.means))
        for i, link in enumerate(links.link):
            weight = _weight(residuals[i], noise_m)
            pulls[link] += weight * residuals[i]
            weights[link] += weight
        for link in range(len(pulls)):
            pulls[link] /= weights[link]
            links.means[link] += pulls[link]
        for message in range(len(links.members)):
            pull = total = 0.0
            for i in range(links.starts[message], links.starts[message + 1]):
                residuals[i] -= pulls[links.link[i]]
                weight = _weight(residuals[i], noise_m)
                pull += weight * residuals[i]
                total += weight
            for i in range(links.starts[message], links.starts[message + 1]):
                residuals[i] -= pull / total


@_inner
def _weight(residual_m: float, noise_m: float) -> float:
    return 1 / max(abs(residual_m), _HUBER * noise_m)


@_inner
def _before_move(links: _Links, noise_m: float) -> int:
    """How many messages come before the clearest change of the ranges, by a CUSUM test. All, if none is."""
    sums, seen = np.zeros(len(links.means)), np.zeros(len(links.means))
    unmoved, clearest = len(links.members), _MOVED
    for message in range(len(links.members) - 1):
        for i in range(links.starts[message], links.starts[message + 1]):
            # The first message is believed in full, or a jump would show only with the second.
            pull = links.residuals[i] / noise_m
            sums[links.link[i]] += min(max(pull, -_MAX_PULL), _MAX_PULL) if message else pull
            seen[links.link[i]] += 1
        chi_square, compared = 0.0, 0
        for link in range(len(sums)):
            if 0 < seen[link] < links.counts[link]:
                chi_square += sums[link] ** 2 / (seen[link] * (1 - seen[link] / links.counts[link]))
                compared += 1
        clearness = np.sqrt(chi_square) - np.sqrt(max(compared - 1, 1))
        if clearness > clearest:
            unmoved, clearest = message + 1, clearness
    return unmoved
