"""Which latitudes and longitudes are believed. The tests of positions take NumPy arrays too."""

from typing import Any

# When a GPS fix is good enough to be a label: TTN Mapper's limits, which the makers of trackers aim for.
MAX_HDOP = 5
MAX_ACCURACY_M = 15
MIN_SATELLITES = 4
# "No position" is written as 0, 0, which some payload formats round to a speck off zero.
_NEAR_ZERO_DEGREES = 0.01
# Faster than any lorry or train. The allowance covers poor fixes, and fixes that were sent late.
_MAX_M_PER_S = 100
_JUMP_ALLOWANCE_M = 1000


def is_position(latitude: Any, longitude: Any) -> Any:
    """Whether these are degrees, and not what stands for an unknown position."""
    in_range = (abs(latitude) <= 90) & (abs(longitude) <= 180)
    return in_range & ((abs(latitude) > _NEAR_ZERO_DEGREES) | (abs(longitude) > _NEAR_ZERO_DEGREES))


def is_fix(latitude: Any, longitude: Any) -> Any:
    """Whether a GPS receiver can have measured these. One that has only half a fix gives 0 for the rest."""
    return is_position(latitude, longitude) & (latitude != 0) & (longitude != 0) & (abs(latitude) != 90)


def is_jump(metres: Any, seconds: Any) -> Any:
    """Whether two fixes of one device are too far apart for both to be true."""
    return metres > _JUMP_ALLOWANCE_M + _MAX_M_PER_S * abs(seconds)
