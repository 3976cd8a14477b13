"""Locating tracked messages with the help of later ones, by Numba.

The kernel's two filters run forwards and backwards. At each message their averages are joined by their
counts, and their beliefs multiplied.
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import register_jitable

from chirpfix.model.compiled import KERNEL_DIGEST, Words
from chirpfix_core import kernel
from chirpfix_core.viper import ptr8, ptr16, ptr32

# A long track is smoothed a block at a time, so that memory does not grow with it. Each track begins a block,
# or its positions would depend on the other devices in the file.
_BLOCK = 4096
_LOOKAHEAD = 512


@register_jitable(error_model="numpy")
def _join(forward: Words, backward: Words, joined: Words, cells: int) -> None:
    """Both tracks hold the message itself, which so counts twice."""
    earlier, later, both = ptr16(forward), ptr16(backward), ptr16(joined)
    # The longer average counts for more, but it also lags more.
    share = int(4096 / (1 + np.sqrt(backward[kernel.COUNT] / forward[kernel.COUNT])))
    joined[kernel.COUNT] = forward[kernel.COUNT] + backward[kernel.COUNT] - kernel.ONE_MESSAGE
    joined[kernel.WEIGHT] = min(forward[kernel.WEIGHT], backward[kernel.WEIGHT])
    for which in (kernel.AVERAGE, kernel.BELIEF):
        first, least = 2 * kernel.TRACK_WORDS + which * cells, 0xFFFF
        for j in range(first, first + cells):
            if which == kernel.AVERAGE:
                cost = (share * earlier[j] + (4096 - share) * later[j]) >> 12
            else:
                cost = min(earlier[j] + later[j], 0xFFFF)
            both[j], least = cost, min(least, cost)
        joined[kernel.LEAST_AVERAGE + which] = least


def _entry_point(kernel_digest: int) -> Callable[..., int]:
    def smooth(table: bytes, work: Words, messages: Words, count: int, fixes: Words, track: Words) -> int:
        """As `kernel.locate`, for whole tracks."""
        assert kernel_digest
        lookup, plan, words, cells = ptr8(table), ptr32(work), ptr32(messages), work[kernel.CELLS]
        starts = np.zeros(count + 1, np.int64)
        for i in range(count):
            starts[i + 1] = starts[i] + kernel.MESSAGE_WORDS + messages[starts[i] + kernel.READINGS]
        backwards = np.zeros((min(count, _BLOCK + _LOOKAHEAD), len(track)), np.int32)
        backward, joined = np.zeros_like(track), np.zeros_like(track)
        first = 0
        while first < count:
            end, elapsed_ms = first + 1, kernel.FIRST
            last = min(first + _BLOCK + _LOOKAHEAD, count)
            while end < last and messages[starts[end] + kernel.ELAPSED_MS] < kernel.FIRST:
                end += 1
            for i in range(end - 1, first - 1, -1):
                if kernel.score(lookup, plan, words, starts[i]):
                    kernel.follow(lookup, plan, ptr32(backward), elapsed_ms)
                    for word in range(len(track)):
                        backwards[i - first, word] = backward[word]
                elapsed_ms = messages[starts[i] + kernel.ELAPSED_MS]
            end = min(first + _BLOCK, end)
            for i in range(first, end):
                if kernel.score(lookup, plan, words, starts[i]):
                    elapsed_ms = messages[starts[i] + kernel.ELAPSED_MS]
                    kernel.follow(lookup, plan, ptr32(track), elapsed_ms)
                    _join(track, backwards[i - first], joined, cells)
                fix = i * kernel.FIX_WORDS
                kernel.decode(lookup, plan, words, starts[i], ptr32(fixes), fix, ptr32(joined))
            first = end
        return int(starts[count])

    return njit(cache=True, nogil=True)(smooth)


smooth = _entry_point(KERNEL_DIGEST)
