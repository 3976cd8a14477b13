"""Runs in MicroPython: the two partitions of the flash chip in state/flash.img, as block devices.

An ESP32 has one file system. Here state/ has its own, so that it can also be used beside a host folder.
"""

import ffi  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BLOCK_BYTES = 4096
STATE, ROOT = (0, 128), (128, 384)  # the first block, and how many; flash.py has their sum
_BLOCK_COUNT, _BLOCK_SIZE, _ERASE = 4, 5, 6
_READ_AND_WRITE, _SHARED = 3, 1

# The image is mapped into memory, since a start makes thousands of reads.
_libc = ffi.open(None)
_mmap = _libc.func("p", "mmap", "pliiil")
memcpy = _libc.func("v", "memcpy", "ppl")


class Partition:
    def __init__(self, folder: str, extent: "tuple[int, int]") -> None:
        self.first_block, self._blocks = extent
        with open(folder + "/state/flash.img", "r+b") as file:  # noqa: PTH123
            start = _mmap(0, sum(extent) * BLOCK_BYTES, _READ_AND_WRITE, _SHARED, file.fileno(), 0)
        self.address: int = start + self.first_block * BLOCK_BYTES

    def readblocks(self, block: int, buffer: "Any", offset: int = 0) -> None:
        memcpy(buffer, self.address + block * BLOCK_BYTES + offset, len(buffer))

    def writeblocks(self, block: int, buffer: "Any", offset: int = 0) -> None:
        memcpy(self.address + block * BLOCK_BYTES + offset, buffer, len(buffer))

    def erase(self, block: int) -> None:
        self.writeblocks(block, b"\xff" * BLOCK_BYTES)

    def ioctl(self, operation: int, block: int) -> int:
        if operation == _ERASE:
            self.erase(block)
        return {_BLOCK_COUNT: self._blocks, _BLOCK_SIZE: BLOCK_BYTES}.get(operation, 0)
