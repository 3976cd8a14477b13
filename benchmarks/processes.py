"""Measuring a command in a fresh process. Needs Linux."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between the two.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss >> 10, file=sys.stderr)
"""


class Usage(NamedTuple):
    seconds: float  # by the clock
    processor_seconds: float
    megabytes: int

    @property
    def gigabytes(self) -> float:
        return self.megabytes * 2**20 / 1e9

    def __str__(self) -> str:
        return f"{self.processor_seconds:.{1 + (self.processor_seconds < 1)}f} s, {self.megabytes:,} MB"


def run(*arguments: object, output: Path = Path(os.devnull), refused: str | None = None) -> Usage:
    """It must succeed, or else be `refused` with these words."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "chirpfix", *map(str, arguments)]
    with output.open("wb") as file:
        start = time.perf_counter()
        said = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=True).stderr
    code, processor_seconds, megabytes = said.split()[-3:]
    if (code != "0") != bool(refused) or (refused or "") not in said or "Traceback" in said:
        raise RuntimeError(f"{arguments}: {said}")
    return Usage(time.perf_counter() - start, float(processor_seconds), int(megabytes))
