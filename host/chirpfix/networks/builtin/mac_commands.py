"""The MAC commands that the built-in server puts into a downlink."""

import struct

from chirpfix.networks.builtin.devices import COUNTED_NONCES, LiveSession
from chirpfix.networks.builtin.merging import MergedFrame
from chirpfix_core.lorawan import commands, frames
from chirpfix_core.lorawan.regions import SUB_BAND, Region


def downlink_commands(
    region: Region, session: LiveSession, uplink: frames.Data, merged: MergedFrame
) -> bytes:
    received = dict(commands.split(uplink.commands, frames.UP)) if uplink.commands else {}
    options = b""
    if commands.LINK_CHECK in received:
        options += _link_check_answer(region, merged)
    if commands.LINK_ADR in received:
        session.channel_mask_tries = 0
    # A LoRaWAN 1.0.2 device ignores the join-accept's channel mask, so we would hear one uplink in eight.
    may_ignore_mask = uplink.adr or session.saved.dev_nonce >= COUNTED_NONCES
    if region.fixed_plan and may_ignore_mask and session.channel_mask_tries:
        session.channel_mask_tries -= 1
        options += _sub_band_requests(merged.rate)
    return options


def _link_check_answer(region: Region, merged: MergedFrame) -> bytes:
    sf = region.uplink_rates[merged.rate][0]
    min_snr = -7.5 - 2.5 * (sf - 7)  # the weakest signal that can be demodulated
    margin = max(copy.snr for copy in merged.copies.values()) - min_snr
    return bytes((commands.LINK_CHECK, max(int(margin), 0), min(len(merged.copies), 255)))


def _sub_band_requests(rate: int) -> bytes:
    """Two LinkADRReqs that keep the rate: switch all 125 kHz channels off, then our eight on."""
    block, half = divmod(SUB_BAND - 1, 2)  # a mask covers a block of 16 channels
    all_off = struct.pack("<BBHB", commands.LINK_ADR, rate << 4, 1 << SUB_BAND - 1, 7 << 4)
    ours_on = struct.pack("<BBHB", commands.LINK_ADR, rate << 4, 0xFF << 8 * half, block << 4)
    return all_off + ours_on
