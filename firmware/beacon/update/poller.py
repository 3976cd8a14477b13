"""When to send the status that asks the host for the next fragment, and when to restart."""

import hashlib
import random

import machine
from micropython import const

from chirpfix_core import updates
from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.settings import SETTINGS_FILE

from ..documents import read_json
from ..hardware import Hardware
from ..link import Link
from ..position import Position
from ..store import Store
from . import files, receiver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..job import Job

_SF = const(7)
_SPARED_AIRTIME_MS = const(750)  # of fair use
# How often one status is sent while no answer comes: for a fragment, over about an hour and a half.
_DOWNLOAD_ATTEMPTS = const(13)
_REPORT_ATTEMPTS = const(3)
_GAP_MS = const(5000)
_QUICK_ATTEMPTS = const(3)  # after these, the gap doubles each time
_ROUTINE_AFTER_RESTART_MS = const(60_000)


class Poller:
    def __init__(self, hardware: Hardware, mac: Mac, store: Store, link: Link, position: Position) -> None:
        self._hardware = hardware
        self._mac = mac
        self._store = store
        self._link = link
        self._position = position
        self._status = b""
        self._due_ms = self._attempts = self._max_attempts = 0
        self._needs_restart = False
        # A tracker that has given up on a download must not try again each time that it wakes.
        resumes = machine.reset_cause() != machine.DEEPSLEEP_RESET and files.exists(updates.PARTIAL_FILE)
        if resumes or files.exists(updates.UNREPORTED_FILE):
            self._prepare_status()

    def is_busy(self) -> bool:
        """Whether a deep sleep would lose something."""
        return self._needs_restart or self._wants_to_poll()

    def next_job(self, now_ms: int, is_dark: bool) -> "Job | None":
        """Ask only while there is no echo or survey to send. A restart also waits for a dark screen."""
        if self._needs_restart and is_dark:
            return now_ms, self._restart
        if not self._wants_to_poll():
            return None
        ready_ms = self._mac.send_ready_ms(now_ms, len(self._status), _SF, _SPARED_AIRTIME_MS)
        return max(ready_ms, self._due_ms), self._poll

    def take_downlink(self) -> None:
        """Call it after every exchange."""
        downlink = self._mac.downlink
        if not (downlink and downlink.port == updates.PORT and downlink.payload):
            return
        payload = downlink.payload
        kind, wait_s = payload[0], 0
        try:
            if kind == updates.FRAGMENT:
                receiver.store_fragment(*updates.decode_fragment(payload))
            elif kind == updates.WAIT:
                wait_s = updates.decode_wait(payload)
            elif kind == updates.SETTINGS and receiver.store_settings(updates.unpack_settings(payload[1:])):
                self._plan_restart()
        except (ValueError, OSError):
            pass  # the status tells the host that nothing has changed
        self._prepare_status()
        self._due_ms = self._store.now_ms() + 1000 * wait_s
        if kind == updates.WAIT:  # the host has a package, of which there may be no fragment here yet
            self._max_attempts = _DOWNLOAD_ATTEMPTS

    def _wants_to_poll(self) -> bool:
        return self._attempts < self._max_attempts and self._mac.session is not None

    def _prepare_status(self) -> None:
        if receiver.finish_download():
            self._plan_restart()
        package, state, received, _ = receiver.progress()
        if self._position.failure and state in (updates.IDLE, updates.INSTALLED):
            state = self._position.failure
        lookup = self._position.lookup
        model = hashlib.sha256(lookup.table).digest() if lookup else b""
        self._status = updates.encode_status(package, state, received, model, read_json(SETTINGS_FILE))
        self._attempts = 0
        self._max_attempts = _DOWNLOAD_ATTEMPTS if state == updates.RECEIVING else _REPORT_ATTEMPTS

    def _poll(self) -> None:
        mac, now_ms = self._mac, self._store.now_ms()
        if mac.answers_need_a_frame:
            self._link.exchange(mac.send(now_ms, 0, b"", _SF))
        else:
            if not (self._attempts or self._needs_restart):
                files.remove(updates.UNREPORTED_FILE)
            self._attempts += 1
            gap_ms = _GAP_MS << max(self._attempts - _QUICK_ATTEMPTS, 0)
            self._due_ms = now_ms + gap_ms + random.randrange(gap_ms // 4)
            self._link.exchange(mac.send(now_ms, updates.PORT, self._status, _SF))
        self.take_downlink()

    def _plan_restart(self) -> None:
        self._needs_restart = True
        self._store.save(True)  # with the downlink counter, so that no earlier update can be replayed

    def _restart(self) -> None:
        """By way of a deep sleep, which leaves the screen dark."""
        store = self._store
        # The next routine uplink was planned with the old interval, which may be a day.
        store.next_uplink_ms = min(store.next_uplink_ms, store.now_ms() + _ROUTINE_AFTER_RESTART_MS)
        store.save()
        self._hardware.deep_sleep(1)
