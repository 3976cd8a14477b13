"""Compiling the firmware to .mpy files, which load without the compiler's use of the heap."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import mpy_cross

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.constants import inline_constants
from chirpfix.core.paths import FIRMWARE

MPY_VERSION = "6.3"  # MicroPython 1.23 and later

# In the order of MicroPython's py/persistentcode.h.
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)


@dataclass(frozen=True)
class Target:
    """The machine code and .mpy version that an interpreter loads."""

    architecture: str
    mpy_version: str = MPY_VERSION

    @classmethod
    def reported_as(cls, mpy: int) -> Self:
        """From an interpreter's `sys.implementation._mpy`."""
        architecture = dict(enumerate(_ARCHITECTURES)).get(mpy >> 10 & 0xF)
        if architecture is None:
            raise ChirpfixError("This MicroPython cannot load machine code, which the lookup needs.")
        return cls(architecture, f"{mpy & 0xFF}.{mpy >> 8 & 3}")

    @classmethod
    def of_program(cls, micropython: Path) -> Self:
        """The target of a unix-port executable."""
        script = "import sys; print(sys.implementation._mpy)"
        return cls.reported_as(int(subprocess.check_output([micropython, "-c", script])))


ESP32 = Target("xtensawin")


def compile_firmware(folder: Path, target: Target, source: Path = FIRMWARE) -> list[Path]:
    """Fill `folder` with the firmware as the device holds it, and return the files written.

    main.py stays source, because MicroPython boots from no other name.
    """
    sources = tuple(
        (path.relative_to(source).as_posix(), path.read_bytes()) for path in sorted(source.rglob("*.py"))
    )
    written = []
    # Only a whole program can do without its constants' names: a library's users may import them.
    for name, content in _inlined(sources) if (source / "main.py").exists() else sources:
        output = folder / name
        if name != "main.py":
            output, content = output.with_suffix(".mpy"), _compile(content, name, target)
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
        written.append(output)
    return written


@cache  # like the next: a box of boards needs the same files many times
def _inlined(sources: tuple[tuple[str, bytes], ...]) -> tuple[tuple[str, bytes], ...]:
    return tuple(inline_constants(dict(sources)).items())


@cache
def _compile(source: bytes, name: str, target: Target) -> bytes:
    # The package's launcher picks an older compiler, but starts a Python for each file.
    compiler = (
        [mpy_cross.mpy_cross]
        if target.mpy_version == MPY_VERSION
        else [sys.executable, "-m", "mpy_cross", "--bytecode", target.mpy_version.removesuffix(".0")]
    )
    with TemporaryDirectory(prefix="chirpfix-") as folder:
        module = Path(folder, "module.py")
        module.write_bytes(source)
        # -s keeps this machine's paths out of the file, so that equal source gives equal bytes.
        options = [f"-march={target.architecture}", "-s", name, str(module)]
        done = subprocess.run([*compiler, *options], capture_output=True, text=True)
        if done.returncode:
            raise ChirpfixError(
                f"mpy-cross cannot compile {name} for {target.architecture}, "
                f".mpy {target.mpy_version}: {(done.stderr or done.stdout).strip()}"
            )
        return module.with_suffix(".mpy").read_bytes()
