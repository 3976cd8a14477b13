"""Runs in MicroPython: stands in for the ESP32's own modules, and hands I/O to process.py.

Time is virtual, in microseconds since power-on. A sleep only moves the clock, until it passes the horizon up
to which the other side has promised that nothing will change. Reading flash and computing move it too.
"""

import builtins
import gc
import os
import random
import struct
import sys

import micropython
import vfs
from partitions import BLOCK_BYTES, ROOT, STATE, Partition, memcpy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# From an emulated ESP32: docs/reference/simulator.md. The unix port cannot count instructions, so the bytes
# that the firmware allocates stand for the work that it does.
_READ_US, _READ_BYTES_PER_US = 106, 5
_COMPUTE_NS_PER_BYTE = 2400
_TICKS = 1 << 30
_HEAP_BLOCK_BYTES = 32
_FILLER_NAMES, _NAME_POOLS_BYTES = 1100, 10_500
_WIFI_BYTES = 30 * 1024  # leaves about as much heap as on an emulated ESP32. An S3 has that much to spare.
_SHARE_BEFORE_SECOND_GROWTH = 0.6  # two steps of 56 kB are 0.68 of an ESP32's heap, and they have gaps

_real_vfs: "Any" = vfs  # its stubs describe only the ESP32's
_allocated: "Any" = micropython.mem_total  # type: ignore[attr-defined]
_wire = open(int(sys.argv[2]), "r+b")  # noqa: PTH123, SIM115
_now = _horizon = _low_pins = _watchdog_at = _reads = 0
_charged_bytes: int = _allocated()
_busy_until = -1  # of the radio's BUSY line; -1 if the other side must be asked


def _clock() -> int:
    global _now, _charged_bytes
    allocated: int = _allocated()
    _now += (allocated - _charged_bytes) * _COMPUTE_NS_PER_BYTE // 1000
    _charged_bytes = allocated
    return _now


def _tell(operation: bytes, a: int = 0, b: int = 0, data: "Any" = b"") -> None:
    global _charged_bytes
    header = struct.pack("<12sqqqqIH", operation, _clock(), _watchdog_at, a, b, _reads, len(data))
    if len(data) < 64:
        _wire.write(header + data)
    else:  # a copy would take heap that the real port does not
        _wire.write(header)
        _wire.write(data)
    _charged_bytes = _allocated()


def _ask(operation: bytes, a: int = 0, b: int = 0, data: "Any" = b"") -> "tuple[int, bytes]":
    global _now, _horizon, _low_pins, _charged_bytes
    _tell(operation, a, b, data)
    _now, _horizon, _low_pins, result, length = struct.unpack("<qqqqH", _wire.read(34))
    if result < 0:
        raise OSError(-result)
    answer = result, _wire.read(length) if length else b""
    _charged_bytes = _allocated()
    return answer


_boot = struct.unpack("<11q", _ask(b"boot")[1])
_cause, _wake, _jitter_us, _ticks_offset_us, _seed, _is_s3, _on_usb, _button_pins, _cs, _busy, _held = _boot
_noise = _seed
_DIG_ISO_REGISTER, _AUTOHOLD, _FORCE_UNHOLD = 0x60008094 if _is_s3 else 0x3FF48088, 1 << 11, 1 << 14
_S3_FIRST_PAD_REGISTER, _PAD_PULL_UP, _PAD_PULL_DOWN, _PAD_IS_LOW = 0x60008484, 1 << 27, 1 << 28, -2
_outputs = _levels = 0  # bit masks of pins, as are _button_pins, _low_pins and _held


def _pass_time(us: int) -> None:
    global _now
    _now = _clock() + us
    if _now > _horizon or 0 < _watchdog_at < _now:
        _ask(b"wait")


class time:  # noqa: N801
    @staticmethod
    def sleep_ms(ms: int) -> None:
        global _noise
        _noise = (_noise * 75 + 74) % 65537  # its own generator, so as not to disturb the firmware's
        _pass_time(max(ms, 0) * 1000 + _noise * _jitter_us // 65537)

    sleep_us = staticmethod(_pass_time)
    ticks_us = staticmethod(lambda: (_clock() + _ticks_offset_us) % _TICKS)
    ticks_ms = staticmethod(lambda: (_clock() + _ticks_offset_us) // 1000 % _TICKS)
    ticks_add = staticmethod(lambda ticks, delta: (ticks + delta) % _TICKS)
    ticks_diff = staticmethod(lambda end, start: (end - start + _TICKS // 2) % _TICKS - _TICKS // 2)
    time_ns = staticmethod(lambda: _clock() * 1000)


class Pin:
    IN, OUT, PULL_UP = 1, 3, 2

    def __init__(
        self, number: int, mode: int = 0, pull: int = -1, value: "Any" = None, hold: "Any" = None
    ) -> None:
        if pull == Pin.PULL_UP and number >= 34 and not _is_s3:
            print("E gpio: an input-only pin has no pull-up")  # ESP-IDF logs it, and carries on
        self.number = number
        self._bit = 1 << number
        self.init(mode, value, hold)

    def init(self, mode: int = 0, value: "Any" = None, hold: "Any" = None) -> None:
        global _outputs, _held
        if hold is not None:
            _held &= ~self._bit
        if mode == Pin.OUT:
            _outputs |= self._bit
            if value is not None:
                self._drive(value, True)
        elif mode == Pin.IN and _outputs & self._bit:
            _outputs &= ~self._bit
            _tell(b"pin", self.number, -1)
        if hold:
            _held |= self._bit

    def value(self, level: "int | None" = None) -> int:
        global _busy_until
        if level is not None:
            if _outputs & self._bit:
                self._drive(level, self.number != _cs)  # the level of CS travels with each transfer
            return 0
        if _button_pins & self._bit:
            return 0 if _low_pins & self._bit else 1
        if self.number != _busy:
            return _ask(b"read", self.number)[0]
        if _busy_until < 0:
            _busy_until = _ask(b"busy")[0]
        return _clock() < _busy_until

    def _drive(self, level: int, tell: bool) -> None:
        global _levels, _busy_until
        if not _held & self._bit:
            _levels = _levels | self._bit if level else _levels & ~self._bit
            if tell:
                _busy_until = -1
                _tell(b"pin", self.number, level)


class SPI:
    def __init__(self, unit: int, *, baudrate: int, sck: Pin, mosi: Pin, miso: Pin) -> None:
        self._pins = sck.number | mosi.number << 8 | miso.number << 16

    def write_readinto(self, outgoing: bytes, incoming: bytearray) -> None:
        global _busy_until
        is_selected = (_outputs & ~_levels & ~_held) >> _cs & 1
        _busy_until, incoming[:] = _ask(b"spi", self._pins, is_selected, outgoing)


class I2C:
    def __init__(self, unit: int, *, sda: Pin, scl: Pin, freq: int) -> None:
        self._pins = sda.number | scl.number << 8

    def writeto(self, address: int, message: bytes) -> None:
        _ask(b"i2c", self._pins | address << 16, 0, message)

    def writeto_mem(self, address: int, register: int, data: bytes) -> None:
        self.writeto(address, bytes((register,)) + data)

    def readfrom_mem(self, address: int, register: int, length: int) -> bytes:
        return _ask(b"i2c", self._pins | address << 16, length, bytes((register,)))[1]


class ADC:
    ATTN_2_5DB, ATTN_11DB = 1250, 3100  # here, the mV at which each saturates

    def __init__(self, pin: Pin, *, atten: int) -> None:
        self._input = (pin.number, atten)

    def read_uv(self) -> int:
        return _ask(b"adc", *self._input)[0]


class UART:
    def __init__(self, unit: int, *, baudrate: int, rx: int, tx: int, rxbuf: int) -> None:
        self._line = (rx, baudrate)
        self._second = _now // 1_000_000
        Pin(tx, Pin.OUT, value=1)

    def any(self) -> bool:
        return _now // 1_000_000 > self._second

    def read(self) -> "bytes | None":
        self._second = _now // 1_000_000
        return _ask(b"uart", *self._line)[1] or None

    def deinit(self) -> None:
        """The TX pin stays as it is."""


class RTC:
    def memory(self, data: "bytes | None" = None) -> bytes:
        if data is not None and len(data) > 2048:
            raise ValueError("buffer too long")
        return _ask(b"rtc", data is not None, 0, data or b"")[1]


class WDT:
    def __init__(self, *, timeout: int) -> None:
        self._timeout_us = timeout * 1000
        self.feed()

    def feed(self) -> None:
        global _watchdog_at
        _watchdog_at = _clock() + self._timeout_us


class esp32:  # noqa: N801
    WAKEUP_ALL_LOW = False
    RTC_PINS = (1 << 22) - 1 if _is_s3 else 0xFF_0E00_F015
    HEAP_EXEC, HEAP_DATA = 1, 4
    wake_pin = -1

    idf_heap_info = staticmethod(lambda kind: [(0, 10_000, 0, 0)])  # no block that the heap could grow into

    @staticmethod
    def wake_on_ext0(pin: "Pin | None", level: bool) -> None:
        if pin and not esp32.RTC_PINS >> pin.number & 1:
            raise ValueError("invalid pin")
        esp32.wake_pin = pin.number if pin else -1


class WLAN:
    driver: "bytearray | None" = None
    is_active = False

    def __init__(self, interface: int) -> None:
        global _charged_bytes
        if WLAN.driver is None:
            _clock()
            WLAN.driver = bytearray(0 if _is_s3 else _WIFI_BYTES)
            _charged_bytes = _allocated()

    def active(self, is_active: bool) -> None:
        WLAN.is_active = is_active

    def scan(self) -> "list[tuple[bytes, bytes, int, int, int, bool]]":
        if not WLAN.is_active:
            raise OSError("STA must be active")
        data = _ask(b"scan")[1]
        rows = (struct.unpack_from("32s6sBb", data, at) for at in range(0, len(data), 40))
        return [(row[0].rstrip(b"\0"), row[1], row[2], row[3], 3, False) for row in rows]


class network:  # noqa: N801
    WLAN, STA_IF = WLAN, 0


def _wake_pin() -> int:
    """In sleep an S3's pad has the RTC's pulls. No board is trusted to have a stronger one of its own."""
    assert not WLAN.is_active, "a sleep with Wi-Fi on"
    pin = esp32.wake_pin
    if _is_s3 and pin >= 0:
        pulls = machine.mem32[_S3_FIRST_PAD_REGISTER + 4 * pin] & (_PAD_PULL_UP | _PAD_PULL_DOWN)
        return pin if pulls == _PAD_PULL_UP else _PAD_IS_LOW
    return pin


class machine:  # noqa: N801
    Pin, SPI, I2C, ADC, UART, RTC, WDT = Pin, SPI, I2C, ADC, UART, RTC, WDT
    PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET = 1, 2, 3, 4
    EXT0_WAKE = 2
    mem32 = {_DIG_ISO_REGISTER: _FORCE_UNHOLD}  # noqa: RUF012
    mem32.update({_S3_FIRST_PAD_REGISTER + 4 * pin: _PAD_PULL_DOWN for pin in range(22)})

    @staticmethod
    def lightsleep(ms: int) -> None:
        global _wake
        _tell(b"fall asleep", False, _held)
        _wake = _ask(b"light sleep", ms, _wake_pin())[0]

    @staticmethod
    def deepsleep(ms: int) -> None:
        holds_all = machine.mem32[_DIG_ISO_REGISTER] & (_AUTOHOLD | _FORCE_UNHOLD) == _AUTOHOLD
        _tell(b"fall asleep", True, _held if holds_all else _held & esp32.RTC_PINS)
        _ask(b"deep sleep", ms, _wake_pin())

    reset = staticmethod(lambda: _ask(b"reset"))
    reset_cause = staticmethod(lambda: _cause)
    unique_id = staticmethod(lambda: b"\xaa\xbb\xcc\0\0" + bytes((int(sys.argv[4]),)))
    wake_reason = staticmethod(lambda: _wake)


class _TimedPartition(Partition):
    """Writes go to the other side, which times them and can cut the power in the middle of one."""

    def readblocks(self, block: int, buffer: "Any", offset: int = 0) -> None:
        global _now, _reads
        memcpy(buffer, self.address + block * BLOCK_BYTES + offset, len(buffer))
        _now += _READ_US + len(buffer) // _READ_BYTES_PER_US
        _reads += 1

    def writeblocks(self, block: int, buffer: "Any", offset: int = 0) -> None:
        _ask(b"program", (self.first_block + block) * BLOCK_BYTES + offset, 0, buffer)

    def erase(self, block: int) -> None:
        _ask(b"erase", self.first_block + block)


_state = _TimedPartition(sys.argv[1], STATE)


class flashbdev:  # noqa: N801
    bdev = _TimedPartition(sys.argv[1], ROOT)


class _Vfs:
    """On an ESP32, state/ is a folder of the root. So it is mounted anew whenever the root is."""

    mount, umount = _real_vfs.mount, _real_vfs.umount

    @staticmethod
    def VfsLfs2(device: Partition, **options: int) -> object:  # noqa: N802
        _real_vfs.umount("/state")
        _real_vfs.mount(_real_vfs.VfsLfs2(_state, **options), "/state")
        return _real_vfs.VfsLfs2(device, **options)


class _Os:
    """The unix port has no `uname`, which flashing asks for the chip."""

    machine = "Generic module with " + ("ESP32S3" if _is_s3 else "ESP32")

    def uname(self) -> "_Os":
        return self

    def __getattr__(self, name: str) -> object:
        return getattr(os, name)


def _import(name: str, scope: "Any" = None, _: "Any" = None, names: "Any" = None, level: int = 0) -> "Any":
    """Once an ESP32's heap has grown twice, it has taken the memory that could hold machine code."""
    if name.endswith("kernel") and "chirpfix_core.kernel" not in sys.modules:
        gc.collect()
        if gc.mem_free() < _heap_bytes * (1 - _SHARE_BEFORE_SECOND_GROWTH):
            raise MemoryError("no executable memory is left")
    return _real_import(name, scope, None, names, level)


_heap_bytes, _real_import = int(sys.argv[3]), builtins.__import__
builtins.__import__ = _import  # type: ignore[assignment]
_root = _real_vfs.VfsPosix(sys.argv[1]) if _on_usb else _real_vfs.VfsLfs2(flashbdev.bdev)
_real_vfs.umount("/")
_real_vfs.mount(_real_vfs.VfsLfs2(_state), "/state")
_real_vfs.mount(_root, "/")
os.chdir("/")
sys.path[:] = [""]
random.seed(_seed)
_modules: "Any" = sys.modules
_modules.update(time=time, utime=time, machine=machine, umachine=machine, esp32=esp32)
_modules.update(flashbdev=flashbdev, vfs=_Vfs, os=_Os(), network=network)
# Each pool of interned names is twice the last. The stub's names would bring on one of 14 kB that an ESP32
# never needs. So that one is made now, and the firmware is charged for those that it fills on an ESP32.
for _number in range(_FILLER_NAMES):
    if _number % 50 == 0:
        gc.collect()  # or the pool would land behind the garbage, and cut the firmware's heap in two
    hasattr(os, f"_{_number}")
# On an ESP32 all of this is C. So the stub has heap of its own, and fills what it does not need of it.
gc.collect()
_ballast: "Any" = None
for _number in range((gc.mem_free() - _heap_bytes + _NAME_POOLS_BYTES) // _HEAP_BLOCK_BYTES):
    _ballast = (_ballast,)  # single blocks fill the gaps, so that what is left is in one piece
_charged_bytes = _allocated()
