"""Times since 1970: which are believed, and seconds as the whole microseconds that a site stores."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

DAY_S = 86400
# A network server's clock may be this far ahead of ours without either being wrong.
MAX_CLOCK_SKEW_S = 60
# LoRaWAN is no older, so an earlier time is an uptime, or comes from a clock that was never set.
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2015, 2100))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def micros(seconds: float) -> int:
    return round(seconds * 1e6)


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def is_date(time: float) -> bool:
    """Whether a time comes from a clock that was set."""
    return _EARLIEST <= time < _LATEST


def is_ahead(time: float, now: float) -> bool:
    """Whether a time lies so far in the future that one of the two clocks is wrong."""
    return time > now + MAX_CLOCK_SKEW_S


@dataclass
class SteadyDate:
    """A date that goes on with the time that has passed, when the machine's own date jumps.

    Steps of up to a day are followed at once, since every restart makes one.
    """

    time: float
    doubted_s: float = 0  # for how long the machine's date has disagreed

    def advance(self, now: float, passed_s: float, patience_s: float) -> None:
        """`passed_s` is from a monotonic clock. A jump is believed once it has lasted for `patience_s`."""
        self.time += passed_s
        self.doubted_s += passed_s
        if abs(now - self.time) <= DAY_S or self.doubted_s >= patience_s:
            self.time, self.doubted_s = now, 0
