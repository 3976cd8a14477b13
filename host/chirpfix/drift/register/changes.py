"""From which message on a device sounds different, for many devices at once."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chirpfix.core.geometry import Points
from chirpfix.drift.register.level_map import Integers

MIN_STAY = 2  # messages on either side of a move

_CLEAR_CHANGE = 3.0  # an F ratio. It is about 1 at rest.

Floats = NDArray[np.float64]


def messages_before_change(counts: Integers, levels: csr_array, fixes: Points) -> Integers:
    """For each device, how many of its messages came before it changed, or 0 if it has not.

    The rows of `levels` and `fixes` are the messages of one device after another, in order of time. Each
    device has `counts` of them, which is at least twice MIN_STAY. A message without a fix has NaN.
    """
    device = np.repeat(np.arange(len(counts)), counts)
    level_ratio, by_levels = _clearest_changes(counts, _by_own_gateways(device, levels))
    fix_ratio, by_fixes = _clearest_changes(counts, _ranks(device, fixes).T)
    before = np.where(level_ratio > fix_ratio, by_levels, by_fixes)
    return np.where(np.maximum(level_ratio, fix_ratio) > _CLEAR_CHANGE, before, 0)


def _by_own_gateways(device: Integers, levels: csr_array) -> Iterator[Floats]:
    """Each message's level at its device's first gateway, then at its second, and so on.

    A city may have a thousand gateways, but few hear any one device.
    """
    heard = levels.tocoo()
    links = pl.DataFrame({"device": device[heard.row], "gateway": heard.col})
    rank = links.select(pl.col("gateway").rank("dense").over("device")).to_series().to_numpy()
    for each in range(1, rank.max(initial=0) + 1):
        values = np.zeros(len(device))
        values[heard.row[rank == each]] = heard.data[rank == each]
        yield values


def _ranks(device: Integers, fixes: Points) -> Points:
    """Centred on 0, which also stands for no fix. By its rank, a wild fix counts no more than any other."""
    table = pl.DataFrame({"device": device, "east": fixes[:, 0], "north": fixes[:, 1]}, nan_to_null=True)
    axes = pl.col("east", "north")
    return table.select(
        (axes.rank("ordinal") - (axes.count() + 1) / 2).over("device").fill_null(0)
    ).to_numpy()


def _clearest_changes(counts: Integers, series: Iterable[Floats]) -> tuple[Floats, Integers]:
    """For each device, the largest F ratio of the means on both sides of a cut, and how many precede it."""
    device, firsts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
    before = np.arange(len(device)) - firsts[device] + 1
    after = counts[device] - before
    contrast, squared_steps = np.zeros((2, len(device)))
    for values in series:
        # A device's deviations add up to nothing, so the running sum starts afresh with the next.
        contrast += (values - (np.bincount(device, values) / counts)[device]).cumsum() ** 2
        squared_steps += np.diff(values, prepend=0) ** 2 * (before > 1)
    noise = (np.bincount(device, squared_steps) / (counts - 1) / 2)[device]
    can_be_cut = (np.minimum(before, after) >= MIN_STAY) & (noise > 0)
    ratios = np.zeros(len(device))
    np.divide(contrast * counts[device], before * after * noise, out=ratios, where=can_be_cut)
    best = np.lexsort((-ratios, device))[firsts]
    return ratios[best], before[best]
