"""Locating tracked messages with the help of later ones, by Numba.

The tracker runs forwards and backwards, and says at each message how far back the device was still about
there. The cells' costs are averaged over twice that in both directions, since the two lags cancel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from chirpfix.model.compiled import KERNEL_DIGEST, Words
from chirpfix_core import kernel
from chirpfix_core.viper import ptr8, ptr32

# A block of messages is smoothed at a time, so that memory does not grow with the file.
_BLOCK = 4096
_LOOKAHEAD = 512
_STRETCH = 2


@register_jitable(error_model="numpy")
def _follow(
    table: Any, work: Words, track: Words, seconds: int, average: NDArray[np.float32], count: float
) -> float:
    """Add the scored message to `track`, and to the `average` of `count` messages. Returns its new count."""
    costs = work[work[kernel.SUMS_AT] :][: len(average)]
    latest = np.minimum(costs, kernel.MAX_TRACKED_COST).astype(np.float32)
    kernel.follow(table, ptr32(work), ptr32(track), seconds)
    # A harmonic mean, so that any sign of a move shortens the window.
    chances = slowness = 0.0
    for model in range(kernel.MODELS):
        chances += track[kernel.CHANCES + model]
        slowness += track[kernel.CHANCES + model] * 16 / track[kernel.COUNTS + model]
    count = min(count + 1, 1 + _STRETCH * (chances / slowness - 1))
    share = np.float32(1 / count)
    for cell in range(len(average)):
        average[cell] += share * (latest[cell] - average[cell])
    return count


def _entry_point(kernel_digest: int) -> Callable[..., int]:
    def smooth(table: bytes, work: Words, messages: Words, count: int, fixes: Words, track: Words) -> int:
        """As `kernel.locate`, for tracked messages."""
        assert kernel_digest
        lookup, plan, words, cells = ptr8(table), ptr32(work), ptr32(messages), work[kernel.CELLS]
        starts = np.zeros(count + 1, np.int64)
        for i in range(count):
            starts[i + 1] = starts[i] + kernel.MESSAGE_WORDS + messages[starts[i] + kernel.READINGS]
        earlier, later = np.zeros(cells, np.float32), np.zeros(cells, np.float32)
        earlier_count = later_count = 0.0
        laters = np.zeros((min(count, _BLOCK + _LOOKAHEAD), cells), np.float32)
        later_counts, later_gains = np.zeros(len(laters)), np.zeros(len(laters), np.int32)
        backward, unused_fix = np.zeros_like(track), np.zeros(kernel.FIX_WORDS, np.int32)
        for first in range(0, count, _BLOCK):
            seconds = kernel.FIRST
            for i in range(min(first + len(laters), count) - 1, first - 1, -1):
                if kernel.score(lookup, plan, words, starts[i]):
                    later_count = _follow(lookup, work, backward, seconds, later, later_count)
                    later_counts[i - first], later_gains[i - first] = later_count, work[kernel.GAIN]
                    for cell in range(cells):
                        laters[i - first, cell] = later[cell]
                    # Only for the radius, which the track needs.
                    kernel.decode(lookup, plan, words, starts[i], ptr32(unused_fix), 0, ptr32(backward))
                seconds = messages[starts[i] + kernel.SECONDS]
            for i in range(first, min(first + _BLOCK, count)):
                if kernel.score(lookup, plan, words, starts[i]):
                    seconds = messages[starts[i] + kernel.SECONDS]
                    earlier_count = _follow(lookup, work, track, seconds, earlier, earlier_count)
                    gain = (work[kernel.GAIN] + later_gains[i - first]) // 2
                    share = 1 / (1 + np.sqrt(earlier_count / later_counts[i - first]))
                    costs = work[work[kernel.SUMS_AT] :]
                    for cell in range(cells):
                        mean = earlier[cell] + share * (laters[i - first, cell] - earlier[cell])
                        costs[cell] = gain * int(256 * mean)
                    kernel.apply_gain(lookup, plan, gain)
                fix = i * kernel.FIX_WORDS
                kernel.decode(lookup, plan, words, starts[i], ptr32(fixes), fix, ptr32(track))
        return int(starts[count])

    return njit(cache=True, nogil=True)(smooth)


smooth = _entry_point(KERNEL_DIGEST)
