"""Which numbers in a table are a gateway's RSSI and SNR."""

import logging

import polars as pl

NOT_HEARD = (-200, 0, 100)

log = logging.getLogger(__name__)


def are_heard(rssi: pl.Series, lines: pl.Series, source: str) -> pl.Series:
    """Which values are receptions. Those that are neither that nor a "not heard" mark are reported."""
    heard = rssi.is_between(-200, 0, closed="none").fill_null(False)
    impossible = ~heard & ~rssi.is_in([float(mark) for mark in NOT_HEARD])
    if count := impossible.sum():
        log.warning(
            "%s: skipped %d reception(s) with an RSSI outside -200 to 0 dBm, such as %g on line %d",
            *(source, count, rssi.filter(impossible)[0], lines.filter(impossible)[0]),
        )
    return heard


def possible_snr(snr: pl.Series) -> pl.Series:
    """Tables put their "not heard" marks into SNR columns too."""
    return snr.set(snr.abs() >= 100, None)
