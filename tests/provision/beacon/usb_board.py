"""A simulated board at the end of a serial port, where the real esptool and mpremote can reach it.

The REPL is MicroPython's own. A pseudo-terminal has no reset lines, so the board goes by what it is sent: the
bootloader answers esptool's greeting, and MicroPython, if installed, answers everything else.
A board with `native` USB gets a new port whenever it enters or leaves the bootloader.
"""

import os
import pty
import select
import shutil
import threading
import tty
from contextlib import suppress
from types import SimpleNamespace

from chirpfix.provision.beacon import ports
from chirpfix.provision.beacon.boards import load_board
from chirpfix.simulation.board import FirmwareStopped, SimulatedBoard
from tests.provision.beacon.bootloader import SYNC_START, Bootloader


class UsbBoard:
    def __init__(self, scratch, monkeypatch, kind, *, blank=False, files=None, native=False, serial_number=1):
        self.folder = files or scratch / "files"
        (scratch / "files").mkdir(parents=True)
        self.bootloader = Bootloader(self.wipe, load_board(kind).chip)
        self._native, self._old_ends = native, []
        if native:
            monkeypatch.setattr(ports, "comports", self._list_ports)
        self.answers = not blank
        self.bytes_until_unplugged = float("inf")
        self.received = b""
        self._closed = self._in_bootloader = self._soft_reset = False
        self._repl, self._terminal = _raw_terminal()
        self.plug_in()

        (self.folder / "board.json").write_text(load_board(kind).model_dump_json(exclude_none=True))
        self.chips = SimulatedBoard(
            self.folder, program="pass", terminal=self._terminal, serial_number=serial_number
        )
        (self.folder / "board.json").unlink()  # it was there only to wire the chips up
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._run, self._carry)]
        for thread in self._threads:
            thread.start()

    def plug_in(self):
        self._cable, self._port = _raw_terminal()
        self.port = os.ttyname(self._port)

    def _list_ports(self):
        interface = "1.0" if self._in_bootloader else "1.1"
        product = 0x4001 if self.answers and not self._in_bootloader else 0x1001
        return [SimpleNamespace(device=self.port, vid=0x303A, pid=product, location=f"1-4:{interface}")]

    def wipe(self):
        for path in self.folder.iterdir():
            if path.name != "state":  # the simulated flash chip is open
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def close(self):
        if not self._closed:
            self._closed = True
            while self._threads[0].is_alive():
                os.write(self._repl, b"\x04")
                self._threads[0].join(0.05)
            self._threads[1].join()
            self.chips.close()
            for descriptor in filter(
                None, (self._repl, self._terminal, self._cable, self._port, *self._old_ends)
            ):
                os.close(descriptor)

    def _run(self):
        while not self._closed:
            with suppress(FirmwareStopped):
                self.chips.run(1e6)
            if not self._closed:  # where an ESP32 would reset softly, the unix port ends
                self._soft_reset = True
                self.chips.power_on()

    def _carry(self):
        while not self._closed:
            ready = select.select(list(filter(None, (self._repl, self._cable))), [], [], 0.05)[0]
            if self._repl in ready:
                self._from_repl(os.read(self._repl, 4096))
            if self._cable in ready:
                self._from_host(os.read(self._cable, 65536))

    def _from_repl(self, data):
        if self._soft_reset and data.endswith(b">>> "):
            self._soft_reset, data = False, b"MPY: soft reboot\r\n"
            os.write(self._repl, b"\x01")  # which leaves an ESP32 in its raw REPL
        if self._cable and self.answers and not self._in_bootloader:
            os.write(self._cable, data)

    def _from_host(self, data):
        self.received += data
        self.bytes_until_unplugged -= len(data)
        if self.bytes_until_unplugged < 0:
            os.close(self._cable)
            os.close(self._port)
            self._cable, self._port, self.bytes_until_unplugged = None, None, float("inf")
            self._soft_reset = True
            self.chips._process._process.kill()  # the cable was also its power
            return
        if SYNC_START in data and self._native and not self._in_bootloader:
            old_ends, self._in_bootloader = (self._cable, self._port), True
            self.plug_in()
            for end in old_ends:
                os.close(end)
            return
        if SYNC_START in data:
            self._in_bootloader = True
        elif data.startswith(b"\r\x03\x02") and self._in_bootloader:
            self._in_bootloader, self.answers = False, self.bootloader.writes > 0
        if self._in_bootloader:
            os.write(self._cable, self.bootloader.receive(data))
            if self._native and self.bootloader.is_leaving:
                self.bootloader.is_leaving = False
                self._old_ends += [self._cable, self._port]  # silent from now on
                self.plug_in()
        elif self.answers:
            os.write(self._repl, data)


def _raw_terminal():
    ends = pty.openpty()
    tty.setraw(ends[1])
    return ends
