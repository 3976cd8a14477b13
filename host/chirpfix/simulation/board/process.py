"""One run of MicroPython, from a reset to the next, and the calls that its stub makes."""

import socket
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from chirpfix.core.micropython.compiler import Target, compile_firmware
from chirpfix.core.micropython.runtime import find_micropython

_CALL = struct.Struct("<12sqqqqIH")
_REPLY = struct.Struct("<qqqqH")
_TIMEOUT_S = 60
_STUB_ROOM_BYTES = 80_000


class FirmwareStopped(RuntimeError):
    """The firmware ended or spun without touching the board. The text is the end of its serial output."""


class Call(NamedTuple):
    operation: str
    at_us: int  # by the board's own clock
    watchdog_at_us: int  # 0 if it is not running
    a: int
    b: int
    flash_reads: int
    data: bytes


@cache
def host_target() -> Target:
    """What to compile the firmware for, to run it on a simulated board."""
    return Target.of_program(find_micropython())


def compiled_stub() -> str:
    """The folder of the compiled modules of unix-port/."""
    return _compile_stub().name


@cache
def _compile_stub() -> tempfile.TemporaryDirectory[str]:
    """Compiled, so that the firmware's heap never holds the stub's parse tree."""
    folder = tempfile.TemporaryDirectory(prefix="chirpfix-")
    compile_firmware(Path(folder.name), host_target(), Path(__file__).with_name("unix-port"))
    return folder


class Process:
    def __init__(
        self,
        folder: Path,
        program: str,
        heap_bytes: int,
        serial_number: int,
        console: IO[bytes],
        terminal: int | None,
    ) -> None:
        self._socket, theirs = socket.socketpair()
        # A timeout set in Python would cost a poll before every read.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", _TIMEOUT_S, 0))
        self._reader = self._socket.makefile("rb")
        options = ["-X", f"heapsize={heap_bytes + _STUB_ROOM_BYTES}", "-c", f"import esp32_stub\n{program}"]
        if terminal is not None:
            options.insert(0, "-i")
        with theirs:
            self._process = subprocess.Popen(
                [
                    find_micropython(),
                    *options,
                    folder,
                    str(theirs.fileno()),
                    str(heap_bytes),
                    str(serial_number),
                ],
                cwd=compiled_stub(),
                stdin=subprocess.DEVNULL if terminal is None else terminal,
                stdout=console if terminal is None else terminal,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
            )

    def next_call(self) -> Call | None:
        """None once the program has ended."""
        header = self._reader.read(_CALL.size)
        if not header:
            return None
        operation, at_us, watchdog_at_us, a, b, reads, length = _CALL.unpack(header)
        name = operation.rstrip(b"\0").decode()
        return Call(name, at_us, watchdog_at_us, a, b, reads, self._reader.read(length))

    def reply(self, now_us: int, horizon_us: int, low_pins: int, result: int, data: bytes) -> None:
        """A negative `result` is raised there as an OSError."""
        self._socket.sendall(_REPLY.pack(now_us, horizon_us, low_pins, result, len(data)) + data)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._reader.close()
        self._socket.close()
