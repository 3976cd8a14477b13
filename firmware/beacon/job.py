"""For type checks only: a beacon never loads this."""

from collections.abc import Callable

Job = tuple[int, Callable[[], None]]  # when it is due, in milliseconds, and what to call then
