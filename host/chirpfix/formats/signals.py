"""Which numbers in a table are a gateway's RSSI, SNR and arrival time."""

import logging
from dataclasses import replace

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import SECOND_NS
from chirpfix.formats.values import Cells, without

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


def arrival_times(cells: Cells) -> pl.Series:
    """Nanoseconds within the second, from whole nanoseconds or from seconds such as `12.000000345s`.

    Long ones are cut as text, because a float would lose their last digits.
    """
    cells.check(cells.text.str.contains(r"\d[eE]\+"), "has lost digits. Enter the column again as text")
    text = cells.text.str.strip_chars()
    text = without(text, text.str.contains(r"^-1(\.0)?$")).str.replace(r"^(\d+)s$", "0")
    text = text.str.replace(r"^\d+\.(\d{1,9})s$", "${1}00000000s").str.replace(r"^(\d{9})\d*s$", "$1")
    return replace(cells, text=text.str.replace(r"^\d+(\d{9})$", "$1")).counts() % SECOND_NS


def possible_snr(snr: pl.Series) -> pl.Series:
    """The SNRs without the "not heard" marks, which tables put into SNR columns too."""
    return without(snr, (snr >= 100) | (snr <= -100))
