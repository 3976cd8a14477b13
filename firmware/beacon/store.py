"""Keeping the MAC's state, and the clock that it counts by, across sleep, resets and power cuts.

RTC memory has the exact state, and outlives everything but a power cut. Flash has a record that is written
seldom and runs ahead of the truth: its frame counter and spent airtime are what the beacon may reach before
it must write again. A new record replaces the old one by a rename, which littlefs does wholly or not at all.
"""

import binascii
import json
import os
import time

import machine
from micropython import const

from chirpfix_core.lorawan.mac import Mac

from .fault import Fault

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1
AIRTIME_RESERVE_MS = 300
# The MAC's fields that only RTC memory keeps.
VOLATILE_FIELDS = ("join_attempts", "join_after_ms", "quiet_until_ms", "unanswered", "check_after_ms")
_F_CNT_RESERVE = const(256)
_RECORD_LIFE_MS = const(3_600_000)  # so that reserved airtime is dated near to its use


class Reserve:
    """How far the beacon may go before the record in flash must be written again."""

    def __init__(self, dev_nonce: int, f_cnt: int, off_ms: int, airtime_ms: int, until_ms: int) -> None:
        self.dev_nonce = dev_nonce
        self.f_cnt = f_cnt
        self.off_ms = off_ms
        self.airtime_ms = airtime_ms
        self.until_ms = until_ms

    def dump(self) -> "list[int]":
        return [self.dev_nonce, self.f_cnt, self.off_ms, self.airtime_ms, self.until_ms]


class Store:
    def __init__(self, folder: str, mac: Mac, owner: str) -> None:
        self._folder = folder
        self.path = folder + "/beacon.json"
        self._mac = mac
        self.owner = owner
        self.clock_offset_ms = 0
        self.next_uplink_ms = 0
        self.reserve = Reserve(-1, 0, 0, 0, 0)

    def now_ms(self) -> int:
        """Runs on through sleep and resets. After a power cut it resumes from the last record."""
        return time.time_ns() // 1_000_000 + self.clock_offset_ms

    def before_transmission(self, airtime_ms: int) -> None:
        mac, reserve = self._mac, self.reserve
        reserve.airtime_ms -= airtime_ms
        self.save(
            mac.dev_nonce != reserve.dev_nonce
            or (mac.session is not None and mac.session.f_cnt_up > reserve.f_cnt)
            or mac.off_ms > reserve.off_ms
            or (mac.fair_use is not None and (reserve.airtime_ms < 0 or self.now_ms() > reserve.until_ms))
        )

    def save(self, to_flash: bool = False) -> None:
        # Flash comes first: RTC memory must never claim a reserve that flash does not hold.
        if to_flash:
            self._write_flash()
        record = self._record()
        record["volatile"] = [getattr(self._mac, name) for name in VOLATILE_FIELDS]
        record["store"] = [self.clock_offset_ms, self.next_uplink_ms, self.reserve.dump()]
        text = json.dumps(record, separators=(",", ":")).encode()
        machine.RTC().memory(checksum(text) + text)

    def _record(self) -> "dict[str, Any]":
        mac = self._mac
        return {
            "format": FORMAT,
            "owner": self.owner,
            "clock_ms": self.now_ms(),
            "dev_nonce": mac.dev_nonce,
            "join_nonce": mac.join_nonce,
            "off_ms": mac.off_ms,
            "session": mac.session and mac.session.dump(),
            "fair_use": mac.fair_use and [mac.fair_use.ahead, mac.fair_use.entries],
        }

    def _write_flash(self) -> None:
        mac = self._mac
        record = self._record()
        record["off_ms"] += record["off_ms"] // 2  # room for somewhat longer frames
        record["f_cnt_up"] = mac.session.f_cnt_up + _F_CNT_RESERVE if mac.session else 0
        try:
            if self._folder not in os.listdir():
                os.mkdir(self._folder)
            with open(self.path + ".new", "w") as file:
                json.dump(record, file)
            os.rename(self.path + ".new", self.path)
        except OSError:
            raise Fault("Cannot save", "Its flash is full or worn out, so it must not send.") from None
        until_ms = record["clock_ms"] + _RECORD_LIFE_MS
        self.reserve = Reserve(
            mac.dev_nonce, record["f_cnt_up"], record["off_ms"], AIRTIME_RESERVE_MS, until_ms
        )


def checksum(text: bytes) -> bytes:
    return int(binascii.crc32(text)).to_bytes(4, "little")
