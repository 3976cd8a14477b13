"""Arithmetic on signal levels that telling and mending share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# With fewer, a change of one gateway cannot be told from a stronger beacon and a change of the other.
MIN_GATEWAYS = 3


def median(values: Array) -> Array:
    """Along the last axis, without the NaNs. Unlike NumPy's, it is quick, and quiet where all are NaN."""
    ordered, count = np.sort(values), np.isfinite(values).sum(axis=-1, keepdims=True)
    middle = np.concatenate([(count - 1) // 2, count // 2], axis=-1)
    return np.asarray(np.take_along_axis(ordered, middle, -1).mean(axis=-1))


def beacon_offset(residuals: Array) -> Array:
    """What the gateways along the last axis have in common, or NaN where too few heard to tell."""
    return np.where(np.isfinite(residuals).sum(axis=-1) >= MIN_GATEWAYS - 1, median(residuals), np.nan)
