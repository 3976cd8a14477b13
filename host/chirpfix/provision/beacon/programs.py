"""Running esptool and mpremote against one port, or only printing their command lines."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.ports import cable_pulled

_LINE_FAULT = re.compile(
    r"SerialException|Input/output error|failed to access|could not enter raw repl|timeout waiting"
    r"|[Ss]erial (data stream|exception)|stopped responding|transfer stopped|[Cc]ould not open"
)


@dataclass(frozen=True)
class Programs:
    port: str
    dry_run: bool = False

    def esptool(self, *arguments: str | Path) -> str:
        return self._run("esptool", ["--chip", "esp32", "--port", self.port, *arguments], seconds=600)

    def mpremote(self, *arguments: str | Path, seconds: float = 60) -> str:
        return self._run("mpremote", ["connect", f"port:{self.port}", *arguments], seconds)

    def _run(self, program: str, arguments: list[str | Path], seconds: float) -> str:
        if self.dry_run:
            print(shlex.join([program, *map(str, arguments)]).replace(" + ", " \\\n  + "))
            return ""
        try:
            done = subprocess.run(
                [sys.executable, "-m", program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,  # mpremote waits for ever for a board that has gone quiet
            )
        except subprocess.TimeoutExpired:
            raise cable_pulled(self.port) from None
        if done.returncode == 0:
            return done.stdout
        if "Failed to connect" in done.stderr:
            raise ChirpfixError(
                f"No ESP32 answers on {self.port}. Flash again while holding the board's BOOT or PRG button."
            )
        if "filesystem appears to be corrupted" in done.stdout:
            raise ChirpfixError(f"MicroPython on {self.port} cannot read its files. --erase starts afresh.")
        if _LINE_FAULT.search(done.stderr):
            raise cable_pulled(self.port)
        last_lines = (done.stderr.strip() or done.stdout.strip()).splitlines()[-2:]
        raise ChirpfixError(f"{program} failed on {self.port}: {' '.join(map(str.strip, last_lines))}")
