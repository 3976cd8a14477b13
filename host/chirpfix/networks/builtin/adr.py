"""Adaptive data rate: the LinkADRReqs that give a bought tag our channels, and a rate to suit its link.

A fingerprint depends on the transmit power, so that is never changed.
"""

import struct
from collections import deque

from chirpfix.core.signal import margin_db
from chirpfix_core.lorawan import commands
from chirpfix_core.lorawan.regions import SUB_BAND, Region

# Tags move, so a link is judged by the weakest of its recent uplinks, each at its best gateway.
_RECENT_UPLINKS = 20
_MARGIN_DB = 10  # for fading, at a rate that a tag is moved to; ChirpStack's default
_MIN_MARGIN_DB = 5  # below this it is slowed down again. The gap keeps it from changing back and forth.
_MAX_TRIES = 3  # for each request, since a tag may be out of our gateways' reach, or refuse

_FASTEST_SF = 7
_MAX_DWELL_SF = 10  # at a slower rate no frame fits into 400 ms
_DEFAULT_POWER = 0  # which a device has after a join, unless its maker chose another
_KEEP_POWER = 15  # known since LoRaWAN 1.0.4
_POWER_ACCEPTED = 0b100  # in a LinkADRAns


class LinkControl:
    """What one session's device has been asked. After a restart of the server it is asked again."""

    def __init__(self, *, is_version_1_0_4: bool) -> None:
        self._is_version_1_0_4 = is_version_1_0_4
        self._snrs: deque[float] = deque(maxlen=_RECENT_UPLINKS)
        self._wanted_rate: int | None = None
        self._rate_tries = 0
        self._mask_tries = _MAX_TRIES

    def note_answer(self, status: int) -> None:
        if self._is_version_1_0_4 and not status & _POWER_ACCEPTED:
            self._is_version_1_0_4 = False  # it has refused the whole request
        else:
            self._mask_tries = 0

    def requests(self, region: Region, rate: int, snr: float, *, adr: bool, room: int) -> bytes:
        """The commands to send after an uplink at this rate and SNR, if they fit into `room` bytes."""
        wanted = rate
        if adr:
            self._snrs.append(snr)
            wanted = _suitable_rate(region, rate, min(self._snrs))
        if wanted != self._wanted_rate:
            self._wanted_rate, self._rate_tries = wanted, _MAX_TRIES
        needs_rate = wanted != rate and self._rate_tries > 0
        # A LoRaWAN 1.0.2 device ignores the join-accept's channel mask, so we would hear one uplink in eight.
        needs_mask = region.fixed_plan and (adr or not self._is_version_1_0_4) and self._mask_tries > 0
        if not (needs_rate or needs_mask):
            return b""
        settings = wanted << 4 | (_KEEP_POWER if self._is_version_1_0_4 else _DEFAULT_POWER)
        requests = b"".join(
            struct.pack("<BBHB", commands.LINK_ADR, settings, mask, control << 4)
            for control, mask in _channel_masks(region)
        )
        if len(requests) > room:
            return b""
        self._rate_tries -= 1
        self._mask_tries -= 1
        return requests


def _suitable_rate(region: Region, rate: int, snr: float) -> int:
    """The fastest rate that leaves the margin, or the present one while it is good enough."""
    present_sf, khz, _ = region.uplink_rates[rate]
    rates = {sf: rate for rate, (sf, khz, _) in region.uplink_rates.items() if khz == 125}
    slowest_sf = max(_MAX_DWELL_SF, present_sf) if region.dwell_limits else max(rates)
    sf = next((sf for sf in range(_FASTEST_SF, slowest_sf) if margin_db(snr, sf) >= _MARGIN_DB), slowest_sf)
    if khz == 125 and (sf < present_sf or margin_db(snr, present_sf) < _MIN_MARGIN_DB):
        return rates[sf]
    return rate


def _channel_masks(region: Region) -> list[tuple[int, int]]:
    """The ChMaskCntl and ChMask of each request that it takes to switch on our channels and no others."""
    if not region.fixed_plan:
        return [(0, (1 << len(region.channels())) - 1)]
    block, half = divmod(SUB_BAND - 1, 2)  # a mask covers a block of 16 channels
    all_off_but_our_wide_channel = 7, 1 << SUB_BAND - 1
    return [all_off_but_our_wide_channel, (block, 0xFF << 8 * half)]
