"""The ESP32 of a simulated board: its clock, resets and sleep, and what a person can do to it."""

import errno
import io
import json
import math
import random
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self

from PIL import Image

from chirpfix.simulation.access_points import Network
from chirpfix.simulation.board.files import Files
from chirpfix.simulation.board.flash import Flash
from chirpfix.simulation.board.process import Call, FirmwareStopped, Process
from chirpfix.simulation.board.radio import Packet
from chirpfix.simulation.board.wiring import Wiring

LONG_PRESS_S = 0.9
# This leaves the fullest setup as much free heap as an emulated ESP32 does: docs/reference/simulator.md.
HEAP_BYTES = 212 * 1024

POWER_ON, HARD_RESET, WATCHDOG, DEEP_SLEEP = 1, 2, 3, 4  # as machine.reset_cause() has them
_BY_BUTTON, _BY_TIMER = 2, 4
_PAD_IS_LOW = -2  # in place of the pin that is to end a sleep
_BOOT_S, _WAKE_UP_S = 0.85, 0.18  # until main.py runs. After a deep sleep the bootloader checks no image.
_I2C_BYTE_S = 9 / 400_000
_TICKS_WRAP_US = 1000 << 30
_SPI_BYTE_S = 8 / 4_000_000
_MAX_BUSY_S = 1e6
# From the data sheets, at 160 MHz. The screen's is assumed.
_PROCESSOR_MA = {
    "esp32": {"awake": 44, "light sleep": 0.8, "deep sleep": 0.01},
    "esp32s3": {"awake": 40, "light sleep": 0.24, "deep sleep": 0.008},
}
_LIT_SCREEN_MA = 10
_SCAN_S = 2.5  # 120 ms on each of eleven channels, and 360 ms on three more
_SCANNING_MA = 110  # an ESP32 that receives, with its processor. The S3 is assumed to draw the same.
_SCREEN_PREFIX = "[screen] "


class SimulatedBoard:
    """A board that has just been given power. Nothing happens except within `run` and the calls that use it.

    Times are true seconds. Boards share nothing, so any number can run side by side.

    Args:
        folder: The device's files. Those that have changed are copied to the flash chip at each power-on.
            The chip is kept in the same folder, as state/flash.img.
        now_s: The time at which it is given power.
        seed: For its random numbers, the jitter and the damage that power cuts do.
        clock_error: How much the board's own clock gains; 0.01 is 1%.
        jitter_s: Each sleep lasts up to this much too long.
        spi_s: An extra delay for each transfer to the radio.
        ticks_wrap_s: How long after each start the millisecond ticks wrap around.
        heap_bytes: The heap that the firmware finds free.
        power_chip: A T-Beam's: "AXP192" or "AXP2101".
        program: Python to run in place of main.py.
        serial_number: The last byte of the chip's unique id.
        terminal: A file descriptor on which MicroPython then gives its prompt, as over USB. The board's root
            is `folder` itself in that case, so that what is copied to the board appears there.

    Example:
        >>> with SimulatedBoard(folder) as board:
        ...     join_request = board.next_transmission(60)
    """

    def __init__(
        self,
        folder: Path,
        *,
        now_s: float = 0.0,
        seed: int = 0,
        clock_error: float = 0.0,
        jitter_s: float = 0.0,
        spi_s: float = 0.0,
        ticks_wrap_s: float = 3.0,
        heap_bytes: int = HEAP_BYTES,
        power_chip: str = "AXP2101",
        program: str = "import main",
        serial_number: int = 1,
        terminal: int | None = None,
    ) -> None:
        self.now_s = now_s
        self.wiring = Wiring(json.loads((folder / "board.json").read_bytes()), power_chip)
        self._files = Files(folder.resolve())
        self.flash = Flash(self._files.image)
        self.charge_mas = 0.0  # what the processor, radio and screen have drawn
        self._serial_number, self._terminal = serial_number, terminal
        self._state: Literal["off", "awake", "light sleep", "deep sleep"] = "off"
        self._held_pins = 0  # a bit mask
        self._floating: dict[int, int] = {}  # in light sleep: the levels that come back at its end
        self.starts: list[int] = []  # the cause of each
        self.on_transmission: Callable[[Packet], object] | None = None  # called as each begins
        # What a Wi-Fi scan finds. An OSError from it is raised in the firmware.
        self.networks: Callable[[], list[Network]] = list
        self.scans: list[tuple[float, float]] = []  # the start and end of each
        self._folder, self._program, self._heap_bytes = folder.resolve(), program, heap_bytes
        self._rate, self._jitter_s, self._ticks_wrap_s = 1 + clock_error, jitter_s, ticks_wrap_s
        self._spi_s, self._rng = spi_s, random.Random(seed)
        self._console = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._process: Process | None = None
        self._call: Call | None = None  # what the firmware waits on
        self._reply: tuple[float, int, bytes] | None = None  # held back until time moves on
        self._low_pins = 0
        self._is_hung = False
        self.power_on()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.cut_power()
        self.flash.close()
        self._console.close()

    @property
    def transmissions(self) -> list[Packet]:
        return self.wiring.radio.sent

    @property
    def is_deep_asleep(self) -> bool:
        return self._call is not None and self._call.operation == "deep sleep"

    def run(self, seconds: float, until: Callable[[], object] | None = None) -> bool:
        """Let time pass. `until` is asked after each thing the firmware does; True if it ended the run."""
        end_s = self.now_s + seconds
        while call := self._next_call(end_s):
            due_s = self._due_s(call)
            watchdog_s = self._true_s(call.watchdog_at_us) if call.watchdog_at_us else math.inf
            times_out = watchdog_s < due_s and call.operation != "deep sleep"
            if (watchdog_s if times_out else due_s) > end_s:
                break
            self._pass_time(watchdog_s if times_out else due_s)
            self._call = None
            if times_out:
                self._start(WATCHDOG)
            else:
                self._serve(call)
            if until and self._reply and until():  # with the reply held, the firmware cannot run ahead
                return True
        self._pass_time(end_s)
        return False

    def next_transmission(self, seconds: float) -> Packet | None:
        """Run until the beacon begins to send, or for `seconds` if it does not."""
        sent, count = self.transmissions, len(self.transmissions)
        return sent[-1] if self.run(seconds, lambda: len(sent) > count) else None

    def offer(self, packet: Packet) -> None:
        """Put a packet on the air, now or later. It arrives only if the radio listens rightly then."""
        self.wiring.radio.on_air.append(packet)

    def set_button(self, down: bool, button: int = 0) -> None:
        bit = 1 << self.wiring.button_pins[button]
        self._low_pins = self._low_pins | bit if down else self._low_pins & ~bit

    def press(self, seconds: float = 0.15, button: int = 0) -> None:
        """Press, release and pause. The beacon may send meanwhile: see `on_transmission`."""
        for down, span_s in ((True, seconds), (False, 0.15)):
            self.set_button(down, button)
            self.run(span_s)

    def hang(self) -> None:
        """Freeze the firmware where it is, until the next reset."""
        self._is_hung = True

    def cut_power(self) -> None:
        self._stop()
        self.flash.lose_power(self.now_s, self._rng)
        self.wiring.lose_power(self.now_s)
        self._state = "off"

    def power_on(self) -> None:
        self._rtc_memory = b""
        self._powered_at_s = self.now_s
        self._start(POWER_ON)

    def read_file(self, name: str) -> bytes | None:
        """A file as the board's flash has it now, such as "lookup.bin" or "state/beacon.json"."""
        return self._files.read(name)

    def serial_output(self) -> str:
        self._console.seek(0)
        return self._console.read().decode(errors="replace")

    def screen_text(self) -> list[str]:
        """The texts on the screen in the order drawn, as the firmware copies them to its serial port."""
        if not self.wiring.display.is_lit:
            return []
        self._console.seek(max(self._console.seek(0, io.SEEK_END) - 4096, 0))
        tail = self._console.read().decode(errors="replace")
        return tail.rpartition(_SCREEN_PREFIX)[2].partition("\n")[0].split("\t")

    def screen_png(self, scale: int = 2) -> bytes:
        """What the display chip shows, white on black within a margin."""
        image = Image.new("1", (136, 72))
        image.paste(Image.fromarray(self.wiring.display.pixels()), (4, 4))
        png = io.BytesIO()
        image.resize((image.width * scale, image.height * scale)).save(png, "PNG", optimize=True)
        return png.getvalue()

    def _start(self, cause: int, wake: int = 0) -> None:
        self._stop(keeps_held_pins=cause == DEEP_SLEEP)
        self.starts.append(cause)
        self._wake, self._state = wake, "awake"
        self._process = Process(
            self._folder, self._program, self._heap_bytes, self._serial_number, self._console, self._terminal
        )

    def _stop(self, keeps_held_pins: bool = False) -> None:
        if self._process:
            self._process.kill()
        self._process = self._call = self._reply = None
        self._is_hung = False
        if not keeps_held_pins:
            self._held_pins = 0
        self.wiring.float_pins(self.now_s, self._held_pins)

    def _pass_time(self, until_s: float) -> None:
        if until_s <= self.now_s:
            return
        if self._state != "off":
            wiring = self.wiring
            current_ma = _PROCESSOR_MA[wiring.chip][self._state] + _LIT_SCREEN_MA * wiring.display.is_lit
            self.charge_mas += current_ma * (until_s - self.now_s) + wiring.radio.charge_mas(
                self.now_s, until_s
            )
        self.now_s = until_s

    def _next_call(self, end_s: float) -> Call | None:
        if self._process and not self._call:
            if self._reply:
                done_s, result, data = self._reply
                self._process.reply(self._own_us(done_s), self._own_us(end_s), self._low_pins, result, data)
                self._reply = None
            self._call = self._process.next_call()
            if not self._call:
                self._stop()
                raise FirmwareStopped(self.serial_output()[-2000:])
        return self._call

    def _due_s(self, call: Call) -> float:
        if self._is_hung and call.operation != "deep sleep":
            return math.inf
        if call.operation in ("light sleep", "deep sleep") and not self._button_wakes(call):
            return self._true_s(call.at_us + 1000 * call.a)
        return self._true_s(call.at_us)

    def _button_wakes(self, sleep: Call) -> bool:
        return sleep.b == _PAD_IS_LOW or (sleep.b >= 0 and bool(self._low_pins >> sleep.b & 1))

    def _serve(self, call: Call) -> None:
        wiring, flash, now_s = self.wiring, self.flash, self.now_s
        done_s, result, data = now_s, 0, b""
        flash.reads = call.flash_reads
        match call.operation:
            case "pin":
                return wiring.drive(now_s, call.a, None if call.b < 0 else call.b)  # no reply is awaited
            case "fall asleep":
                return self._fall_asleep(deep=bool(call.a), held_pins=call.b)
            case "read":
                result = wiring.level(call.a)
            case "busy":
                result = self._busy_until_us()
            case "spi":
                count = len(self.transmissions)
                data = wiring.spi(now_s, call.a, bool(call.b), call.data)
                result = self._busy_until_us()
                done_s += self._spi_s + _SPI_BYTE_S * len(data)
                if self.on_transmission and len(self.transmissions) > count:
                    self.on_transmission(self.transmissions[-1])
            case "i2c":
                result, data = wiring.i2c(call.a, call.data, call.b)
                done_s += _I2C_BYTE_S * (1 + len(call.data) + call.b)
            case "program":
                flash.program(now_s, call.a, call.data)
                done_s = flash.busy_until_s
            case "erase":
                flash.erase(now_s, call.a)
                done_s = flash.busy_until_s
            case "adc":
                result = wiring.microvolts(call.a, call.b)
            case "uart":
                data = wiring.uart(call.a, call.b)
            case "scan":
                done_s += _SCAN_S
                result, data = self._scan(done_s)
            case "rtc" if call.a:
                self._rtc_memory = call.data
            case "rtc":
                data = self._rtc_memory
            case "light sleep":
                result = _BY_BUTTON if self._button_wakes(call) else _BY_TIMER
                done_s += self._rng.uniform(0, self._jitter_s)
                self._state = "awake"
                for pin, level in self._floating.items():
                    wiring.drive(now_s, pin, level)
            case "deep sleep":
                return self._start(DEEP_SLEEP, _BY_BUTTON if self._button_wakes(call) else _BY_TIMER)
            case "reset":
                return self._start(HARD_RESET)
            case "boot":
                done_s += _WAKE_UP_S if self.starts[-1] == DEEP_SLEEP else _BOOT_S
                data = self._boot(done_s)
        self._reply = (done_s, result, data)
        return None

    def _scan(self, done_s: float) -> tuple[int, bytes]:
        self.scans.append((self.now_s, done_s))
        self.charge_mas += (_SCANNING_MA - _PROCESSOR_MA[self.wiring.chip]["awake"]) * _SCAN_S
        try:
            return 0, b"".join(struct.pack("32s6sBb", *network) for network in self.networks())
        except OSError:
            return -errno.EIO, b""

    def _fall_asleep(self, deep: bool, held_pins: int) -> None:
        self._state = "deep sleep" if deep else "light sleep"
        self._held_pins = held_pins
        if deep or self.wiring.chip == "esp32s3":
            self._floating = self.wiring.float_pins(self.now_s, held_pins)

    def _boot(self, done_s: float) -> bytes:
        """Install what has changed in the folder, and give the stub the facts that it starts with."""
        on_usb, wiring = self._terminal is not None, self.wiring
        if self.starts[-1] == POWER_ON and not on_usb:
            self._files.install_changes()
        facts = (
            self.starts[-1],
            self._wake,
            round(self._jitter_s * 1e6),
            _TICKS_WRAP_US - self._own_us(done_s + self._ticks_wrap_s),
            self._rng.getrandbits(31),
            wiring.chip == "esp32s3",
            on_usb,
            sum(1 << pin for pin in wiring.button_pins),
            wiring.radio_pins["cs"],
            wiring.radio_pins.get("busy", -1),
            self._held_pins,
        )
        return struct.pack(f"<{len(facts)}q", *facts)

    def _busy_until_us(self) -> int:
        return self._own_us(self.now_s + min(self.wiring.radio_busy_s(self.now_s), _MAX_BUSY_S))

    def _own_us(self, true_s: float) -> int:
        return round((true_s - self._powered_at_s) * self._rate * 1e6)

    def _true_s(self, own_us: int) -> float:
        return self._powered_at_s + own_us / 1e6 / self._rate
