"""The MAC commands that the built-in server puts into a downlink."""

import struct
from datetime import UTC, datetime

from chirpfix.core.signal import margin_db
from chirpfix.networks.builtin.devices import LiveSession
from chirpfix.networks.builtin.merging import MergedFrame
from chirpfix_core.lorawan import commands, frames
from chirpfix_core.lorawan.regions import Region

_GPS_EPOCH = datetime(1980, 1, 6, tzinfo=UTC).timestamp()
_LEAP_SECONDS = 18  # by which GPS time has been ahead of UTC since 2017


def downlink_commands(
    region: Region, session: LiveSession, uplink: frames.Data, merged: MergedFrame
) -> bytes:
    received = dict(commands.split(uplink.commands, frames.UP)) if uplink.commands else {}
    snr = max([copy.snr for copy in merged.copies.values()])
    answers = b""
    if commands.LINK_CHECK in received:
        margin = margin_db(snr, region.uplink_rates[merged.rate][0])
        answers += bytes((commands.LINK_CHECK, max(int(margin), 0), min(len(merged.copies), 255)))
    if commands.DEVICE_TIME in received:
        answers += _device_time_answer(merged)
    if commands.LINK_ADR in received:
        session.link.note_answer(received[commands.LINK_ADR][0])
    room = frames.MAX_OPTIONS_BYTES - len(answers)
    return answers + session.link.requests(region, merged.rate, snr, adr=uplink.adr, room=room)


def _device_time_answer(merged: MergedFrame) -> bytes:
    """The GPS time at the end of the uplink, in seconds and 256ths."""
    ended = merged.time - (merged.arrived - merged.ended)
    seconds, fraction = divmod(int((ended - _GPS_EPOCH + _LEAP_SECONDS) * 256), 256)
    return struct.pack("<BIB", commands.DEVICE_TIME, seconds % 2**32, fraction)
