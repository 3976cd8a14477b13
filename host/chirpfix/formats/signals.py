"""Which numbers in a table are a gateway's RSSI and SNR."""

import logging

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.values import without

NOT_HEARD = (-200, 0, 100)

log = logging.getLogger(__name__)


def are_heard(rssi: pl.Series, lines: pl.Series, source: str) -> pl.Series:
    """Which values are receptions. A value that is neither a reception nor a "not heard" mark is reported."""
    heard = rssi.is_between(-200, 0, closed="none").fill_null(False)
    impossible = ~heard & ~rssi.is_in([float(mark) for mark in NOT_HEARD])
    if count := impossible.sum():
        log.warning(
            "%s: skipped %d reception(s) with an RSSI outside -200 to 0 dBm, such as %g on line %d",
            *(source, count, rssi.filter(impossible)[0], lines.filter(impossible)[0]),
        )
    return heard


def check_signs(rssi: pl.Series, lines: pl.Series, source: str) -> None:
    """Refuse a table whose RSSI is mostly positive. Negating it would be wrong for a percentage."""
    positive = rssi.is_between(2, 199) & ~rssi.is_in([99.0, 100.0, 127.0])
    if positive.sum() > (rssi < 0).sum():
        example = rssi.filter(positive)[0]
        raise ChirpfixError(
            f"{source}, line {lines.filter(positive)[0]}: the RSSI values lack their minus signs. "
            f"If {example:g} means -{example:g} dBm, write it so."
        )


def possible_snr(snr: pl.Series) -> pl.Series:
    """The SNRs without the "not heard" marks, which tables put into SNR columns too."""
    return without(snr, (snr >= 100) | (snr <= -100))
