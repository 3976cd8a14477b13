"""The survey log. littlefs keeps an appended record wholly or not at all, whenever the power is cut."""

import os

from chirpfix_core.records import RECORD_BYTES

MAX_RECORDS = 4096  # an eighth of the file system, so that saved state and updates always have room


class Log:
    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self.count = os.stat(path)[6] // RECORD_BYTES
        except OSError:
            self.count = 0
        self.is_full = self.count >= MAX_RECORDS

    def append(self, record: bytes) -> bool:
        """Whether it was kept."""
        if self.is_full:
            return False
        folder = self._path.partition("/")[0]
        try:
            if folder not in os.listdir():
                os.mkdir(folder)
            with open(self._path, "ab") as file:
                file.write(record)
        except OSError:
            self.is_full = True
            return False
        self.count += 1
        self.is_full = self.count >= MAX_RECORDS
        return True
