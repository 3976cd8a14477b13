"""Sending queued packages and settings to beacons, one downlink for each uplink.

A beacon's status says which byte it needs next, so a restart of the service loses nothing.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from chirpfix.core.errors import DatabaseUnavailable
from chirpfix.core.updates import Status, decode_status, encode_fragment, encode_settings, encode_wait
from chirpfix.core.uplink import Uplink
from chirpfix.networks.source import Source
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.updates import Package, Update
from chirpfix_core import payloads, reports, scans, updates

_ROUTINE_KINDS = [
    bytes([payloads.VERSION << 4 | payloads.PLAIN]),
    bytes([scans.VERSION_WITH_SCAN << 4 | payloads.PLAIN]),
    bytes([payloads.VERSION << 4 | reports.REPORT]),
]
_ROUTINE_SF = 7
_SPARED_DOWNLINKS = 3  # of a daily allowance, for echoes
# A beacon that makes no progress is offered its update again after this time, which doubles up to the limit.
_FIRST_RETRY_S = 60
_MAX_RETRY_S = 4 * 3600
# While the gateways have no airtime left, the site sends about two waits a minute, whatever its size.
_MIN_WAIT_S = 300
_WAIT_PER_BEACON_S = 30


@dataclass(slots=True)
class _Conversation:
    """What is remembered of the latest exchanges with one beacon."""

    status: Status | None = None
    was_status: bool = False  # whether its last uplink was a status
    was_answered: bool = False  # and whether that uplink was answered
    offer_at: float = 0  # until then its routine uplinks are not answered
    retry_s: float = _FIRST_RETRY_S


class UpdateSender:
    def __init__(self, site: Site, source: Source) -> None:
        self._site = site
        self._source = source
        self._edits: int | None = None
        self._pending: dict[int, Update] = {}  # like the next two, by device number
        self._conversations: dict[int, _Conversation] = defaultdict(_Conversation)
        self._unsaved: dict[int, Status] = {}

    def handle(self, uplink: Uplink, device: Device | None) -> bool:
        """Answer the uplink if its device has an update coming.

        Returns True for a beacon's status, which is no message to locate or store.
        """
        if device is None or not device.board:
            return False
        status = decode_status(uplink.payload) if uplink.port == updates.PORT else None
        if uplink.route is not None:  # otherwise it comes from the network's storage, and may be old
            if status:
                self._unsaved[device.number] = status
            if not uplink.answered and (update := self._pending.get(device.number)):
                self._converse(uplink, status, update, self._conversations[device.number])
        return status is not None

    async def synchronise(self) -> None:
        """Store the beacons' statuses, and take up what has been queued since the last call."""
        with suppress(DatabaseUnavailable):  # the recorder reports it
            if statuses := dict(self._unsaved):
                await asyncio.to_thread(self._site.updates.record_statuses, statuses)
                self._unsaved = {
                    n: status for n, status in self._unsaved.items() if status != statuses.get(n)
                }
            edits = await asyncio.to_thread(self._site.edits, "registry")
            if edits != self._edits:
                self._use(await asyncio.to_thread(self._site.updates.all))
                self._edits = edits

    def _use(self, stored: dict[int, Update]) -> None:
        before = self._pending
        self._pending = {
            number: update for number, update in stored.items() if update.package or update.pending_settings
        }
        for number in list(self._conversations):
            if number not in self._pending:
                del self._conversations[number]
            elif _to_send(self._pending[number]) != _to_send(before[number]):
                self._conversations[number].offer_at = 0
                self._conversations[number].retry_s = _FIRST_RETRY_S

    def _converse(self, uplink: Uplink, status: Status | None, update: Update, talk: _Conversation) -> None:
        # A network with a queue may deliver the last answer only now. A second one would be a wasted copy,
        # and would stand in the queue ahead of the next echo.
        took_answer = status is not None and (not talk.was_status or status != talk.status)
        may_be_queued = self._source.queues_downlinks and talk.was_answered and not took_answer
        talk.was_status, talk.was_answered = status is not None, False
        now = self._source.clock.monotonic()
        if status:
            if status != talk.status:
                talk.status, talk.retry_s, talk.offer_at = status, _FIRST_RETRY_S, 0
            talk.offer_at = max(talk.offer_at, now + _FIRST_RETRY_S)
        left = self._source.downlinks_left(uplink.device)
        if may_be_queued or (left is not None and left <= _SPARED_DOWNLINKS):
            return
        # The site may have moved to a network with a daily allowance since the package was queued.
        package = update.package if left is None else None
        if status:
            if not update.pending_settings.items() <= status.settings.items():
                talk.was_answered = self._send(uplink, encode_settings(update.pending_settings))
            elif package:
                self._send_fragment(uplink, status, package, talk)
        elif _is_routine(uplink) and now >= talk.offer_at and (package or update.pending_settings):
            offer = encode_settings(update.pending_settings) if update.pending_settings else encode_wait(0)
            talk.was_answered = self._send(uplink, offer)
            if talk.was_answered:
                talk.offer_at = now + talk.retry_s
                talk.retry_s = min(2 * talk.retry_s, _MAX_RETRY_S)

    def _send_fragment(self, uplink: Uplink, status: Status, package: Package, talk: _Conversation) -> None:
        if status.package == package.id and status.state != updates.RECEIVING:
            return
        offset = status.received if status.package == package.id else 0
        talk.was_answered = self._send(uplink, encode_fragment(package.id, package.content, offset))
        if not talk.was_answered:
            wait_s = max(_MIN_WAIT_S, _WAIT_PER_BEACON_S * len(self._pending))
            talk.was_answered = self._source.answer(uplink, updates.PORT, encode_wait(wait_s))
            talk.offer_at = self._source.clock.monotonic() + wait_s + _FIRST_RETRY_S

    def _send(self, uplink: Uplink, payload: bytes) -> bool:
        return self._source.answer(uplink, updates.PORT, payload, background=True)


def _to_send(update: Update) -> object:
    return update.package, update.pending_settings


def _is_routine(uplink: Uplink) -> bool:
    """The windows of other uplinks belong to echoes, and a survey needs gateways that are listening."""
    return uplink.port == payloads.PORT and uplink.payload[:1] in _ROUTINE_KINDS and uplink.sf == _ROUTINE_SF
