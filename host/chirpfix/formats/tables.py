"""Fingerprint tables, with one column per gateway or one row per reception."""

import logging

from chirpfix.core.messages import Messages
from chirpfix.core.phrases import listed
from chirpfix.formats.columns import interpret
from chirpfix.formats.long_table import read_long
from chirpfix.formats.sheet import Sheet
from chirpfix.formats.wide_table import read_wide

log = logging.getLogger(__name__)


def read_table(text: str, source: str) -> Messages:
    sheet = Sheet.parse(text, source)
    columns = interpret(sheet.header, sheet.sample, source)
    messages, used = (read_long if columns.one_row_per_reception else read_wide)(sheet, columns)
    if ignored := [heading for i, heading in enumerate(sheet.header) if heading and i not in used]:
        log.warning("%s: ignored %d column(s): %s", source, len(ignored), listed(ignored, 20))
    return messages
