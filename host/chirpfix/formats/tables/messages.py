"""Fingerprint tables, with one column per gateway or one row per reception."""

import logging

from chirpfix.core.messages import Messages
from chirpfix.core.phrases import counted, listed
from chirpfix.formats.headings import report_reading
from chirpfix.formats.options import ReadOptions
from chirpfix.formats.tables.columns import interpret
from chirpfix.formats.tables.long import read_long
from chirpfix.formats.tables.sheet import Sheet
from chirpfix.formats.tables.wide import read_wide

_WHY_UNUSED = {
    "time": "it holds times of day, whose dates --column date=HEADING must give",
    "date": "the column of times has dates of its own",
    "message": "each row is a message, and these ids repeat or are missing",
}

log = logging.getLogger(__name__)


def read_table(sheet: Sheet, options: ReadOptions) -> Messages:
    columns = interpret(sheet, options)
    if columns.one_row_per_reception:
        messages, used = read_long(sheet, columns, options)
        layout = "one row per reception"
    else:
        messages, used = read_wide(sheet, columns, options)
        layout = f"one row per message, with the gateways {listed(messages.gateways, 5)}"
    for role, heading in options.columns.items():
        if heading and columns.roles[role] not in used:
            reason = _WHY_UNUSED.get(role, "a table of this shape has no use for it")
            log.warning("%s: --column %s=%s has no effect: %s", sheet.source, role, heading, reason)
    report_reading(
        sheet.source,
        f"{counted(len(messages), 'message')} and {counted(len(messages.rssi), 'reception')}, {layout}",
        {role: sheet.header[position] for role, position in columns.roles.items() if position in used},
        [heading for position, heading in enumerate(sheet.header) if heading and position not in used],
    )
    return messages
