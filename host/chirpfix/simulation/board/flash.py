"""NOR flash, kept in a file. It counts its wear, and a power cut leaves a write or an erase half done."""

import math
import mmap
import random
from collections import Counter
from pathlib import Path

BLOCK_BYTES = 4096
BLOCKS = 512  # as in the file system of a 4 MB board; unix-port/partitions.py divides them
_ERASE_S = 0.045
_PROGRAM_S = 0.0007  # for each page
_PAGE_BYTES = 256


class Flash:
    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._cells = mmap.mmap(file.fileno(), 0)
        self.erases: Counter[int] = Counter()
        self.reads = 0  # since the last start
        self.torn = 0
        self.busy_until_s = 0.0
        self._before = (0, b"")

    def _read(self, address: int, length: int) -> bytes:
        return self._cells[address : address + length]

    def program(self, now_s: float, address: int, data: bytes) -> None:
        cleared = int.from_bytes(self._read(address, len(data))) & int.from_bytes(data)
        self._change(
            address, cleared.to_bytes(len(data)), now_s + _PROGRAM_S * math.ceil(len(data) / _PAGE_BYTES)
        )

    def erase(self, now_s: float, block: int) -> None:
        self.erases[block] += 1
        self._change(block * BLOCK_BYTES, b"\xff" * BLOCK_BYTES, now_s + _ERASE_S)

    def lose_power(self, now_s: float, rng: random.Random) -> None:
        """Of the bits that were changing, a random half have."""
        if now_s < self.busy_until_s:
            address, before = self._before
            after = int.from_bytes(self._read(address, len(before)))
            undone = (after ^ int.from_bytes(before)) & rng.getrandbits(8 * len(before))
            self._change(address, (after ^ undone).to_bytes(len(before)), 0)
            self.torn += 1

    def close(self) -> None:
        self._cells.close()

    def _change(self, address: int, data: bytes, done_s: float) -> None:
        self._before, self.busy_until_s = (address, self._read(address, len(data))), done_s
        self._cells[address : address + len(data)] = data
