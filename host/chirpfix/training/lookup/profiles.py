"""What the gateways usually hear from each part of the site: the yardstick for "unknown"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

from chirpfix.model.readings import Readings
from chirpfix.training.lookup.inputs import Inputs

_HEARD_AT_ALL = 0.01  # the share of messages from which a gateway has a usual level
_NEARLY_ALWAYS = 0.85  # the share from which it is missed when it is silent
_PRIOR_READINGS = 10  # the weight of the whole survey's misfit in that of one profile
_MIN_MISFIT_DB = 1.5  # the noise of a single packet
_FLOOR = 0.1  # the quantile of the levels below which any gateway may hear a message


@dataclass(frozen=True)
class Profiles:
    of_cell: NDArray[np.uint8]
    rows: NDArray[np.uint8]  # as the kernel's `measure_misfit` reads them
    floor_level: int


def make_profiles(
    readings: Readings,
    weight: NDArray[Any],
    inputs: Inputs,
    cell: NDArray[Any],
    cells: int,
    max_profiles: int,
) -> Profiles:
    """Cells that sound alike share a profile. `weight` and `cell` are per message."""
    levels = inputs.levels(readings)
    owner, row, level = (values[levels > 0] for values in (readings.owner, readings.row, levels))
    floor = int(np.quantile(level, _FLOOR, weights=weight[owner], method="inverted_cdf"))

    def totals(group: NDArray[Any], groups: int, values: Any = 1) -> NDArray[Any]:
        links = group[owner].astype(np.int64) * inputs.gateways + row
        return np.bincount(links, values * weight[owner], groups * inputs.gateways).reshape(groups, -1)

    of_cell = np.arange(cells)
    if cells > max_profiles:
        loudness = np.maximum(level - floor, 0) + inputs.deviation_db
        sound = totals(cell, cells, loudness) / np.bincount(cell, weight, cells).clip(1e-9)[:, None]
        of_cell = fcluster(linkage(sound, "ward"), max_profiles, "maxclust") - 1
    profile, count = of_cell[cell], of_cell.max() + 1
    heard = totals(profile, count)
    share = heard / np.bincount(profile, weight, count).clip(1e-9)[:, None]
    usual = np.where(share >= _HEARD_AT_ALL, totals(profile, count, level) / heard.clip(1e-9), 0)
    reliable = share >= _NEARLY_ALWAYS

    expected = usual[profile[owner], row]
    misfit, where = np.abs(level - expected)[expected > 0], profile[owner][expected > 0]
    counted = weight[owner][expected > 0]
    summed = np.bincount(where, misfit * counted, count) + _PRIOR_READINGS * np.average(
        misfit, weights=counted
    )
    typical = (summed / (np.bincount(where, counted, count) + _PRIOR_READINGS)).clip(_MIN_MISFIT_DB)
    # The level takes the upper seven bits, and the usual misfit is in quarters of a dB.
    rows = np.column_stack([(usual / 2).round() * 2 + reliable, reliable.sum(axis=1), 4 * typical])
    return Profiles(of_cell.astype(np.uint8), rows.clip(0, 255).astype(np.uint8), floor)
