"""The registered devices and their sessions: in memory for speed, and in the site's database.

Neither a crash nor an old backup may make the server repeat a number that a device has seen. So both of
its numbers are made from ones that the device itself never repeats, and need no saved state to be fresh:
a downlink's counter from that of the uplink it answers, and a JoinNonce from the DevNonce and the date.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.builtin import join_frames
from chirpfix.site import Site
from chirpfix.site.sessions import Session
from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.crypto import Key

log = logging.getLogger(__name__)

_ADDRESS_BITS = 25  # under NetID 0, which is for private networks
_NONCE_EPOCH = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
_NONCE_MINUTES = (1 << 24) - (2 << 16)  # until 2056
# A frame carries 16 bits of its counter. A week at one uplink in two seconds passes five of their laps.
_LAPS_TRIED = 6


@dataclass(eq=False)
class Joined:
    """A device in one session. A new join makes a new one."""

    session: Session
    pending: bool = False  # whether its join-accept may not have arrived
    last_frame: bytes = b""
    last_heard: float = 0.0
    repeats: int = 0

    @cached_property
    def keys(self) -> frames.SessionKeys:
        return frames.SessionKeys(self.session.dev_addr, self.session.nwk_s_key, self.session.app_s_key)

    def open(self, frame: bytes) -> frames.Data:
        """Verify and decrypt an uplink, however far the device has come since its counter was saved."""
        for lap in range(_LAPS_TRIED):
            try:
                return frames.open_data(self.keys, frames.UP, frame, self.session.f_cnt_up + (lap << 16))
            except frames.MicError:
                continue
        raise frames.MicError


@dataclass
class _Snapshot:
    edits: int
    gateways: list[str]
    app_keys: dict[str, str] = field(repr=False)
    sessions: dict[str, Session]


class JoinedDevices:
    def __init__(self, site: Site, admit_gateways: Callable[[list[str]], None]) -> None:
        self._site, self._admit_gateways = site, admit_gateways
        self._worker = ThreadPoolExecutor(1, "sessions")  # one, so that writes land in order
        self._edits: int | None = None
        self._app_keys: dict[str, str] = {}
        self._by_eui: dict[str, Joined] = {}  # the session that is saved
        self._spare: dict[str, Joined] = {}  # the other, while one of them is pending
        self._stale: set[str] = set()
        self._failing = False
        self.by_address: dict[int, Joined] = {}
        self.unsaved: set[str] = set()

    def join(self, frame: bytes, accept: frames.JoinAccept, now: float) -> tuple[bytes, Future[None]] | None:
        """Start a session, filling in the nonce and address of `accept`. None for an unknown device.

        Gives the join-accept's frame, and the saving of the session, which must succeed before it is sent.
        """
        request = join_frames.parse_join_request(frame)
        eui = request.dev_eui.hex()
        if eui not in self._app_keys:
            return None
        key = Key(bytes.fromhex(self._app_keys[eui]))
        join_frames.verify_join_request(key, frame)
        last = self._by_eui.get(eui)
        if last and request.dev_nonce <= last.session.dev_nonce:
            raise frames.ReplayError
        minutes = int(now - _NONCE_EPOCH) // 60
        fresh = (minutes if 0 <= minutes < _NONCE_MINUTES else 0) + request.dev_nonce + 1
        accept.join_nonce = max(fresh, last.session.join_nonce + 1 if last else 0)
        while not accept.dev_addr or accept.dev_addr in self.by_address:
            accept.dev_addr = secrets.randbits(_ADDRESS_BITS)
        keys = frames.derive_keys(key, accept, request.dev_nonce)
        secret_keys = keys.network.secret, keys.application.secret
        session = Session(eui, request.dev_nonce, accept.join_nonce, accept.dev_addr, *secret_keys)
        # A device that misses the accept carries on in its old session, so that stays until the new is used.
        old = self._spare.get(eui) if last and last.pending else last
        self._end_sessions(eui)
        self._begin_session(Joined(session, pending=True))
        if old:
            old.session.dev_nonce, old.session.join_nonce = session.dev_nonce, session.join_nonce
            self._spare[eui] = self.by_address[old.session.dev_addr] = old
        self.unsaved.add(eui)
        return join_frames.build_join_accept(key, accept), self._worker.submit(
            self._site.sessions.save, [session]
        )

    def note_uplink(self, device: Joined, f_cnt: int) -> None:
        """An authentic uplink spends its counter, and shows which session the device is in."""
        eui = device.session.dev_eui
        device.session.f_cnt_up = f_cnt + 1
        if device.pending:
            device.pending = False
            self._end_sessions(eui)
            self._begin_session(device)
        elif self._spare.get(eui) is device:
            self._spare[eui], self._by_eui[eui] = self._by_eui[eui], device
        self.unsaved.add(eui)

    async def load(self) -> None:
        """Take over the registrations and removals that any process has made."""
        snapshot = await asyncio.wrap_future(self._worker.submit(self._read))
        if snapshot is None:
            return
        self._admit_gateways(snapshot.gateways)
        for eui, app_key in self._app_keys.items():
            if snapshot.app_keys.get(eui) != app_key:
                self._end_sessions(eui)
                self._stale.add(eui)  # we may have saved its session again just after the removal
        for eui, session in snapshot.sessions.items():
            if eui not in snapshot.app_keys:
                self._stale.add(eui)
            elif eui not in self._by_eui and eui not in self._stale:
                self._begin_session(Joined(session))
        self._edits, self._app_keys = snapshot.edits, snapshot.app_keys

    async def synchronise(self) -> None:
        """`load`, and save the counters. While the database is locked or away, serve from memory."""
        unsaved: set[str] = set()
        try:
            await self.load()
            unsaved, self.unsaved, stale = self.unsaved, set(), set(self._stale)
            sessions = [self._by_eui[eui].session for eui in unsaved | stale if eui in self._by_eui]
            await asyncio.wrap_future(self._worker.submit(self._write, sessions, stale))
            self._stale -= stale
            unsaved, self._failing = set(), False
        except ChirpfixError as error:
            if not self._failing:
                log.warning("cannot save the devices' sessions yet: %s", error)
            self._failing = True
        finally:
            self.unsaved |= unsaved

    async def close(self) -> None:
        await self.synchronise()
        self._worker.shutdown(wait=False)

    def _begin_session(self, device: Joined) -> None:
        self._by_eui[device.session.dev_eui] = self.by_address[device.session.dev_addr] = device

    def _end_sessions(self, eui: str) -> None:
        for sessions in self._by_eui, self._spare:
            if device := sessions.pop(eui, None):
                self.by_address.pop(device.session.dev_addr, None)

    def _read(self) -> _Snapshot | None:
        site = self._site
        if (edits := site.database.edits("registry")) == self._edits:
            return None
        gateways = [gateway.eui for gateway in site.gateways.all() if gateway.eui]
        app_keys = {d.dev_eui: d.app_key for d in site.devices.all() if d.dev_eui and d.app_key}
        return _Snapshot(edits, gateways, app_keys, site.sessions.load())

    def _write(self, sessions: list[Session], stale: set[str]) -> None:
        self._site.sessions.forget(stale)
        self._site.sessions.save(sessions)
