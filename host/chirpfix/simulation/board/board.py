"""The ESP32 of a simulated board: its clock, resets and sleep, and what a person can do to it."""

import io
import json
import math
import random
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

from PIL import Image

from chirpfix.simulation.board.flash import Flash
from chirpfix.simulation.board.process import Call, FirmwareStopped, Process
from chirpfix.simulation.board.sx1276 import Packet
from chirpfix.simulation.board.wiring import Wiring

LONG_PRESS_S = 0.9
# An ESP32 is assumed to have 166 kB. Objects are larger on a 64-bit host; docs/beacon.md derives this size.
HEAP_BYTES = 215 * 1024

POWER_ON, HARD_RESET, WATCHDOG, DEEP_SLEEP = 1, 2, 3, 4  # as machine.reset_cause() has them
_BY_BUTTON, _BY_TIMER = 2, 4
_BOOT_S = 0.5
_I2C_BYTE_S = 9 / 400_000
_TICKS_WRAP_US = 1000 << 30
_SCREEN_PREFIX = "[screen] "


class SimulatedBoard:
    """A board that has just been given power. Nothing happens except within `run` and the calls that use it.

    `folder` holds the device's files, and its flash chip as state/flash.img. Times are true seconds from
    `now_s`; boards share nothing, so any number can run side by side. The board's own clock gains
    `clock_error` (0.01 is 1%), each sleep lasts up to `jitter_s` too long, and its millisecond ticks wrap
    `ticks_wrap_s` after every start. Computing takes no time, but for `spi_s` with each transfer to the
    radio. `program` runs in place of main.py, and finds `heap_bytes` free.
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
    ) -> None:
        self.now_s = now_s
        self.wiring = Wiring(json.loads((folder / "board.json").read_bytes()), power_chip)
        self.flash = Flash(folder / "state" / "flash.img")
        self.starts: list[int] = []  # the cause of each
        self.on_transmission: Callable[[Packet], object] | None = None  # called as each begins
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
        return self._call is not None and self._call.operation == "deep"

    def run(self, seconds: float, until: Callable[[], object] | None = None) -> bool:
        """Let time pass. `until` is asked after each thing the firmware does; True if it ended the run."""
        end_s = self.now_s + seconds
        while call := self._next_call(end_s):
            due_s = self._due_s(call)
            watchdog_s = self._true_s(call.watchdog_at_us) if call.watchdog_at_us else math.inf
            bitten = watchdog_s < due_s and call.operation != "deep"
            if (watchdog_s if bitten else due_s) > end_s:
                break
            self.now_s, self._call = max(self.now_s, watchdog_s if bitten else due_s), None
            if bitten:
                self._start(WATCHDOG)
            else:
                self._serve(call)
            if until and self._reply and until():  # with the reply held, the firmware cannot run ahead
                return True
        self.now_s = end_s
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
        self.wiring.lose_power()

    def power_on(self) -> None:
        self._rtc_memory = b""
        self._powered_at_s = self.now_s
        self._start(POWER_ON)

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
        self._stop()
        self.starts.append(cause)
        self._wake = wake
        self._process = Process(self._folder, self._program, self._heap_bytes, self._console)

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
        self._process = self._call = self._reply = None
        self._is_hung = False
        self.wiring.release_pins()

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
        if self._is_hung and call.operation != "deep":
            return math.inf
        if call.operation in ("doze", "deep") and not self._button_wakes(call):
            return self._true_s(call.at_us + 1000 * call.a)
        return self._true_s(call.at_us)

    def _button_wakes(self, sleep: Call) -> bool:
        return sleep.b >= 0 and bool(self._low_pins >> sleep.b & 1)

    def _serve(self, call: Call) -> None:
        wiring, flash, now_s = self.wiring, self.flash, self.now_s
        done_s, result, data = now_s, 0, b""
        match call.operation:
            case "pin ":
                return wiring.drive(call.a, call.b)  # the firmware does not wait for these
            case "spi ":
                count = len(self.transmissions)
                data = wiring.spi(now_s, call.a, call.data)
                done_s += self._spi_s
                if self.on_transmission and len(self.transmissions) > count:
                    self.on_transmission(self.transmissions[-1])
            case "i2c ":
                result, data = wiring.i2c(call.a, call.data, call.b)
                done_s += _I2C_BYTE_S * (1 + len(call.data) + call.b)
            case "prog":
                flash.program(now_s, call.a, call.data)
                done_s = flash.busy_until_s
            case "wipe":
                flash.erase(now_s, call.a)
                done_s = flash.busy_until_s
            case "new?":
                result = not self.transmissions  # a file system that is lost later must not pass for new
            case "adc ":
                result = wiring.microvolts(call.a)
            case "uart":
                data = wiring.uart(call.a, call.b)
            case "rtc " if call.a:
                self._rtc_memory = call.data
            case "rtc ":
                data = self._rtc_memory
            case "doze":
                result = _BY_BUTTON if self._button_wakes(call) else _BY_TIMER
                done_s += self._rng.uniform(0, self._jitter_s)
            case "deep":
                return self._start(DEEP_SLEEP, _BY_BUTTON if self._button_wakes(call) else _BY_TIMER)
            case "rset":
                return self._start(HARD_RESET)
            case "boot":
                done_s += _BOOT_S
                ticks_offset_us = _TICKS_WRAP_US - self._own_us(done_s + self._ticks_wrap_s)
                jitter_us, seed = round(self._jitter_s * 1e6), self._rng.getrandbits(31)
                data = struct.pack("<5q", self.starts[-1], self._wake, jitter_us, ticks_offset_us, seed)
        self._reply = (done_s, result, data)
        return None

    def _own_us(self, true_s: float) -> int:
        return round((true_s - self._powered_at_s) * self._rate * 1e6)

    def _true_s(self, own_us: int) -> float:
        return self._powered_at_s + own_us / 1e6 / self._rate
