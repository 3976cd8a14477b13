"""What a device holds between one join and the next: keys, counters, channels and receive windows."""

import random

from .frames import JoinAccept, SessionKeys
from .regions import FIXED_CHANNELS, Region, Us915

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CHANNELS = 16  # in regions where the network defines the channels

_SAVED_FIELDS = (
    "f_cnt_up f_cnt_down rx1_delay_s rx1_offset rx2_hz rx2_rate channels mask unused duty_exponent "
    "max_eirp_dbm dwell_limits owes_ack"
)


class Session:
    def __init__(self, region: Region, sub_band: int, keys: SessionKeys) -> None:
        self.region = region
        self.keys = keys
        self.f_cnt_up = 0  # the next to send
        self.f_cnt_down = 0  # the lowest still acceptable
        self.rx1_delay_s = 1
        self.rx1_offset = 0
        self.rx2_hz = region.rx2_hz
        self.rx2_rate = region.rx2_rate
        # Uplink Hz (0 for none), RX1 Hz, lowest and highest rate. A fixed plan needs only the mask.
        self.channels: list[list[int]] = []
        self.mask = 0xFF << 8 * (sub_band - 1)
        if not region.fixed_plan:
            self.channels = [[0, 0, 0, 0] for _ in range(MAX_CHANNELS)]
            self.mask = 0
            for index, hz in enumerate(region.join_channels()):
                self.set_channel(index, hz)
        self.unused = 0  # the channels that this round of hopping has still to visit
        self.duty_exponent = 0  # the network allows one part in 2 ** this
        self.max_eirp_dbm = region.max_eirp_dbm
        self.dwell_limits = region.dwell_limits
        self.owes_ack = False
        self.answers = b""  # to MAC commands, for the next uplink

    def adopt(self, accept: JoinAccept) -> None:
        self.rx1_delay_s = accept.rx1_delay_s
        self.rx1_offset = accept.rx1_offset
        self.rx2_rate = accept.rx2_rate
        cf_list = accept.cf_list
        if cf_list[-1:] == b"\x01" and self.region.fixed_plan:
            self.mask = int.from_bytes(cf_list[: FIXED_CHANNELS // 8], "little") or self.mask
        elif cf_list[-1:] == b"\x00" and not self.region.fixed_plan:
            for index in range(5):
                hz = frequency_at(cf_list, 3 * index)
                if self.region.band_of(hz):
                    self.set_channel(len(self.region.join_channels()) + index, hz)

    def set_channel(self, index: int, hz: int, lowest_rate: int = 0, highest_rate: int = 5) -> None:
        """Define and enable a channel, or remove it with a frequency of 0."""
        self.channels[index] = [hz, hz, lowest_rate, highest_rate]
        self.mask = self.mask | 1 << index if hz else self.mask & ~(1 << index)

    def hop(self, rate: int) -> "tuple[int, int, int]":
        """The next uplink's frequency, and RX1's frequency and rate. Channels take turns in random order."""
        region, channels = self.region, self.channels
        usable = [index for index in range(FIXED_CHANNELS) if self.mask >> index & 1]
        if channels:
            usable = [index for index in usable if channels[index][2] <= rate <= channels[index][3]]
            usable = usable or list(range(len(region.join_channels())))
        fresh = [index for index in usable if self.unused >> index & 1]
        if not fresh:
            fresh, self.unused = usable, self.mask
        index = random.choice(fresh)
        self.unused &= ~(1 << index)
        hz = region.channel_hz(index) if isinstance(region, Us915) else channels[index][0]
        rx1_hz, rx1_rate = region.rx1(hz, rate, self.rx1_offset, self.dwell_limits)
        return hz, channels[index][1] if channels else rx1_hz, rx1_rate

    def dump(self) -> "list[Any]":
        """Plain data, for JSON."""
        keys = self.keys
        texts = [keys.network.secret.hex(), keys.application.secret.hex(), self.answers.hex()]
        return [keys.dev_addr] + texts + [getattr(self, name) for name in _SAVED_FIELDS.split()]


def load_session(region: Region, sub_band: int, dumped: "list[Any]") -> Session:
    nwk_s_key, app_s_key, answers = [bytes.fromhex(text) for text in dumped[1:4]]
    session = Session(region, sub_band, SessionKeys(dumped[0], nwk_s_key, app_s_key))
    session.answers = answers
    for name, value in zip(_SAVED_FIELDS.split(), dumped[4:]):
        setattr(session, name, value)
    return session


def frequency_at(body: bytes, start: int) -> int:
    return 100 * int.from_bytes(body[start : start + 3], "little")
