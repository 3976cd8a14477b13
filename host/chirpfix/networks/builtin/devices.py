"""The registered devices and their sessions, held in memory and saved to the site's database.

Neither a crash nor an old backup may make the server repeat a number that a device has seen. So the server
derives its numbers instead of counting them: a downlink's counter is that of the uplink it answers, and a
JoinNonce comes from the DevNonce and the date.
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
from chirpfix.networks.builtin.adr import LinkControl
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.sessions import Session
from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.crypto import Key

log = logging.getLogger(__name__)

ADDRESS_BITS = 25  # under NetID 0, which is for private networks
# A LoRaWAN 1.0.4 device counts its DevNonces from 0, and seldom gets this far. Older ones are random.
_COUNTED_NONCES = 256
# A tag that cannot hear its join-accepts would use up all 65,536 within days, and be locked out for good.
_MAX_USED_NONCES = 16_384
_NONCE_EPOCH = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
_NONCE_MINUTES = (1 << 24) - (2 << 16)  # until 2056
# A frame carries 16 bits of its counter. A week at one uplink in two seconds rolls them over five times.
_MAX_ROLLOVERS = 5


@dataclass(eq=False)
class LiveSession:
    """A saved session, and what the server remembers of it only while it runs."""

    saved: Session
    last_frame: bytes = b""
    last_heard: float = 0.0  # monotonic
    repeats: int = 0

    @cached_property
    def link(self) -> LinkControl:
        return LinkControl(is_version_1_0_4=self.saved.dev_nonce < _COUNTED_NONCES)

    @cached_property
    def keys(self) -> frames.SessionKeys:
        return frames.SessionKeys(self.saved.dev_addr, self.saved.nwk_s_key, self.saved.app_s_key)

    def open(self, frame: bytes) -> frames.Data:
        """Verify and decrypt an uplink, even if the saved counter is far behind the device's."""
        for rollovers in range(_MAX_ROLLOVERS + 1):
            try:
                return frames.open_data(self.keys, frames.UP, frame, self.saved.f_cnt_up + (rollovers << 16))
            except frames.MicError:
                continue
        raise frames.MicError


@dataclass
class _Changes:
    """What has changed in the registry. Sessions are read only once, since only the server makes them."""

    edits: int
    gateways: list[str]
    devices: list[Device]
    active: dict[str, Session] = field(default_factory=dict)
    pending: dict[str, Session] = field(default_factory=dict)
    used_nonces: dict[str, list[int]] = field(default_factory=dict)


class DeviceSessions:
    """A device that misses a join-accept carries on in its old session, so it may have two.

    The new session is pending until an uplink arrives in it. Only then does it replace the active one.
    """

    def __init__(self, site: Site, admit_gateways: Callable[[list[str]], None]) -> None:
        self._site, self._admit_gateways = site, admit_gateways
        self._worker = ThreadPoolExecutor(1, "sessions")  # one, so that writes land in order
        self._edits: int | None = None
        self._active: dict[str, LiveSession] = {}
        self._pending: dict[str, LiveSession] = {}
        self._used_nonces: dict[str, list[int]] = {}
        self._stale: set[str] = set()  # devices whose saved sessions are to be deleted
        self._failing = False
        self.registered: dict[str, Device] = {}  # those with a key, by DevEUI
        self.by_address: dict[int, LiveSession] = {}
        self.unsaved: set[str] = set()

    def join(self, frame: bytes, accept: frames.JoinAccept, now: float) -> tuple[bytes, Future[None]]:
        """Start a session for a registered device, filling in the nonce and address of `accept`.

        Returns the join-accept's frame, and the database write that must succeed before it is sent.
        """
        request = join_frames.parse_join_request(frame)
        eui = request.dev_eui.hex()
        key = Key(bytes.fromhex(str(self.registered[eui].app_key)))
        join_frames.verify_join_request(key, frame)
        latest = self._pending.get(eui) or self._active.get(eui)
        used_nonces = self._use_nonce(eui, request.dev_nonce, latest)
        minutes = int(now - _NONCE_EPOCH) // 60
        fresh = (minutes if 0 <= minutes < _NONCE_MINUTES else 0) + request.dev_nonce + 1
        accept.join_nonce = max(fresh, latest.saved.join_nonce + 1 if latest else 0)
        while not accept.dev_addr or accept.dev_addr in self.by_address:
            accept.dev_addr = secrets.randbits(ADDRESS_BITS)
        keys = frames.derive_keys(key, accept, request.dev_nonce)
        secret_keys = keys.network.secret, keys.application.secret
        session = Session(eui, request.dev_nonce, accept.join_nonce, accept.dev_addr, *secret_keys)
        pending = eui in self._active
        self._put(self._pending if pending else self._active, LiveSession(session))
        self.unsaved.add(eui)
        saving = self._worker.submit(self._site.sessions.save_join, session, used_nonces, pending=pending)
        return join_frames.build_join_accept(key, accept), saving

    def note_uplink(self, session: LiveSession, f_cnt: int) -> None:
        """An authentic uplink uses up its counter, and shows which session the device is in."""
        eui = session.saved.dev_eui
        session.saved.f_cnt_up = f_cnt + 1
        if self._pending.get(eui) is session:
            self._put(self._active, self._pending.pop(eui))
        self.unsaved.add(eui)

    async def load(self) -> None:
        """Apply the registrations and removals that any process has made."""
        changes = await asyncio.wrap_future(self._worker.submit(self._read))
        if changes is None or changes.edits == self._edits:
            return
        self._edits = changes.edits
        self._admit_gateways(changes.gateways)
        for device in changes.devices:
            eui = str(device.dev_eui)
            known = self.registered.pop(eui, None)
            if known and known.app_key != device.app_key:
                self._forget(eui)
            if device.app_key and not device.removed:
                self.registered[eui] = device
        for eui, session in changes.active.items():
            if eui not in self.registered:
                self._stale.add(eui)
                continue
            self._put(self._active, LiveSession(session))
            if eui in changes.pending:
                self._put(self._pending, LiveSession(changes.pending[eui]))
            self._used_nonces[eui] = changes.used_nonces.get(eui, [session.dev_nonce])

    async def synchronise(self) -> None:
        """`load`, and save the counters. While the database is unavailable, serve from memory."""
        unsaved: set[str] = set()
        try:
            await self.load()
            unsaved, self.unsaved = self.unsaved, set()
            stale = set(self._stale)
            sessions = [self._active[eui].saved for eui in unsaved | stale if eui in self._active]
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

    def _use_nonce(self, eui: str, dev_nonce: int, latest: LiveSession | None) -> list[int]:
        """Record a DevNonce and return all that the device has used, or raise ReplayError."""
        used = self._used_nonces.get(eui, [])
        # This also catches a counting device's earlier request that we never heard. A device that draws its
        # nonces falls in this range once in 256 joins, and then draws another.
        is_just_behind = latest is not None and 0 <= latest.saved.dev_nonce - dev_nonce < _COUNTED_NONCES
        if is_just_behind or dev_nonce in used:
            raise frames.ReplayError
        self._used_nonces[eui] = [*used, dev_nonce][-_MAX_USED_NONCES:]
        return self._used_nonces[eui]

    def _put(self, sessions: dict[str, LiveSession], session: LiveSession) -> None:
        if replaced := sessions.get(session.saved.dev_eui):
            del self.by_address[replaced.saved.dev_addr]
        sessions[session.saved.dev_eui] = self.by_address[session.saved.dev_addr] = session

    def _forget(self, eui: str) -> None:
        for sessions in self._active, self._pending:
            if session := sessions.pop(eui, None):
                del self.by_address[session.saved.dev_addr]
        self._used_nonces.pop(eui, None)
        self._stale.add(eui)  # we may have saved its session again just after the removal

    def _read(self) -> _Changes | None:
        site, known_edits = self._site, self._edits
        if (edits := site.edits("registry")) == known_edits:
            return None
        gateways = [gateway.eui for gateway in site.gateways.all() if gateway.eui]
        if known_edits is not None:
            return _Changes(edits, gateways, site.devices.changed_since(known_edits))
        sessions = site.sessions
        saved = sessions.load(), sessions.load(pending=True), sessions.used_nonces()
        return _Changes(edits, gateways, site.devices.all(), *saved)

    def _write(self, sessions: list[Session], stale: set[str]) -> None:
        self._site.sessions.forget(stale)
        self._site.sessions.save(sessions)
