"""Running esptool and mpremote against one port, or only printing their command lines."""

import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.chips import Chip
from chirpfix.provision.beacon.ports import Port

_CORRUPT_FILES = "filesystem appears to be corrupted"  # the board prints this, in a loop


class Programs:
    def __init__(self, port: str, dry_run: bool = False) -> None:
        self.port = Port(port)
        self.dry_run = dry_run

    def esptool(self, chip: Chip, *arguments: str | Path) -> str:
        options = ["--chip", chip.name, "--port", self.port.name]
        return self._run("esptool", [*options, *arguments], 600, self.port.can_be_opened)

    def mpremote(self, *arguments: str | Path, seconds: float = 60) -> str:
        return self._run("mpremote", ["connect", f"port:{self.port}", *arguments], seconds, self.port.answers)

    def _run(
        self, program: str, arguments: list[str | Path], seconds: float, is_connected: Callable[[], bool]
    ) -> str:
        """Neither program's exit code tells a lost board from another failure, so `is_connected` is asked."""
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
            raise self.port.lost() from None
        if done.returncode == 0:
            return done.stdout
        if _CORRUPT_FILES in done.stdout:
            raise ChirpfixError(f"MicroPython on {self.port} cannot read its files. --erase starts afresh.")
        if not is_connected():
            raise self.port.lost()
        last_lines = (done.stderr.strip() or done.stdout.strip()).splitlines()[-2:]
        raise ChirpfixError(f"{program} failed on {self.port}: {' '.join(map(str.strip, last_lines))}")
