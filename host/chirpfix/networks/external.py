"""What The Things Stack and ChirpStack have in common: JSON events in by MQTT or webhook, downlinks out."""

import asyncio
import logging
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import aiomqtt
import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.uplink_json import Event, MalformedUplink, Parser
from chirpfix.networks.broker import Broker
from chirpfix.networks.clock import Clock
from chirpfix.networks.ghosts import GhostFilter
from chirpfix.networks.mqtt import stop_if_cancelled
from chirpfix.networks.source import MAX_MESSAGE_BYTES, Deliver, Source

log = logging.getLogger(__name__)

ECHO_LIFETIME_S = 120  # a beacon has stopped waiting by then
_MAX_RECENT_UPLINKS = 100_000  # older repeats are left to the database, which recognises them too
_MAX_WAITING_DOWNLINKS = 1000
_SAVE_INTERVAL_S = 1


class Downlink(NamedTuple):
    uplink: Uplink
    port: int
    payload: bytes
    background: bool
    created: float  # monotonic


class ExternalSource(Source):
    def __init__(self, brokers: Sequence[Broker], clock: Clock) -> None:
        super().__init__(clock)
        self._parser = Parser(self.drops)
        self._recent: OrderedDict[int, None] = OrderedDict()
        self._outbox: asyncio.Queue[Downlink] = asyncio.Queue(_MAX_WAITING_DOWNLINKS)
        self._held: set[str] = set()  # devices whose last answer the network has not reported as sent
        self._reports_sending = bool(brokers)  # a webhook does so only if the user has enabled that event
        self._logged_drops: set[str] = set()
        self._faults: dict[Broker, str | None] = {
            broker: f"{broker.url}: not connected yet" for broker in brokers
        }
        self.fault = next(iter(self._faults.values()), None)

    @abstractmethod
    def _route(self, event: Event, uplink: Uplink) -> object | None:
        """How to address a downlink to the device, checked so that it is safe in a topic or URL."""

    @abstractmethod
    def _handle_sent(self, event: Event) -> str | None:
        """If the event reports that a queued downlink was transmitted, note that and return the device."""

    @abstractmethod
    async def _send(self, downlink: Downlink) -> None:
        """Hand a downlink to the network, or raise ChirpfixError."""

    async def start(self, deliver: Deliver, answer_early: Deliver | None = None) -> None:
        self._deliver = deliver
        self._ghosts = GhostFilter(self.clock, self.drops, partial(self._hand_over, deliver))

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for job in self._jobs():
                    tasks.create_task(job)
        finally:
            self._ghosts.flush()
            await self.synchronise()

    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        if uplink.route is None:
            self.drops["downlink_no_route"] += 1
        elif self.downlinks_left(uplink.device) == 0:
            self.drops["downlink_over_budget"] += 1
        elif self._outbox.full():
            self.drops["downlink_failed"] += 1
        else:
            self._outbox.put_nowait(Downlink(uplink, port, payload, background, self.clock.monotonic()))
            self._held.add(uplink.device)
            return True
        return False

    def may_hold_downlink(self, device: str) -> bool:
        return self._reports_sending and device in self._held

    def webhook(self, body: bytes, event: str | None = None) -> None:
        if event not in (None, "up", "txack"):
            self.drops["not_an_uplink"] += 1
        elif uplink := self._read(body, live=True):
            self._ghosts.add(uplink)

    def _jobs(self) -> list[Coroutine[Any, Any, None]]:
        listening = [
            broker.listen(self._handle_message, partial(self._connection_changed, broker))
            for broker in self._faults
        ]
        return [self._send_all(), self._keep_saving(), *listening]

    def _connection_changed(self, broker: Broker, fault: str | None) -> None:
        if fault is None:
            log.info("listening for uplinks on %s", ", ".join(broker.uplink_topics))
        elif fault != self._faults[broker]:
            log.warning("%s; trying again", fault)
        self._faults[broker] = fault
        self.fault = next(filter(None, self._faults.values()), None)

    def _handle_message(self, message: aiomqtt.Message) -> None:
        with suppress(ChirpfixError):
            if uplink := self._read(message.payload, live=not message.retain):
                self._ghosts.add(uplink)

    def _read(self, body: bytes, live: bool) -> Uplink | None:
        """The uplink in a message, unless it has come before. Only a `live` one can be answered."""
        if len(body) > MAX_MESSAGE_BYTES:
            raise self._drop("oversized_message", f"a message is larger than {MAX_MESSAGE_BYTES} bytes")
        try:
            event = orjson.loads(body)
            if self._note_if_sent(event):
                return None
            uplink = self._parser.parse(event, self.clock.now())
        except orjson.JSONDecodeError:
            cause = "a message is not JSON; the integration must be set to JSON, not Protobuf"
            raise self._drop("malformed_message", cause) from None
        except MalformedUplink as error:
            raise self._drop("malformed_message", f"cannot read an uplink: {error}") from None
        if uplink is None:
            return None
        identity = hash((uplink.device, uplink.time, uplink.f_cnt, uplink.frequency_hz))
        if identity in self._recent:
            self.drops["repeated_uplink"] += 1
            return None
        self._recent[identity] = None
        if len(self._recent) > _MAX_RECENT_UPLINKS:
            self._recent.popitem(last=False)
        if live:
            with suppress(KeyError, TypeError):
                uplink.route = self._route(event, uplink)
        return uplink

    def _note_if_sent(self, event: Any) -> bool:
        with suppress(KeyError, TypeError):
            if device := self._handle_sent(event):
                self._held.discard(device)
                self._reports_sending = True
                return True
        return False

    async def _send_all(self) -> None:
        while True:
            downlink = await self._outbox.get()
            try:
                if self.clock.monotonic() - downlink.created > ECHO_LIFETIME_S:
                    raise ChirpfixError("the network takes them too slowly")
                await self._send(downlink)
            except ChirpfixError as error:
                self._downlink_failed(downlink.uplink.device)
                self._drop("downlink_failed", f"cannot send a downlink: {error}")
            stop_if_cancelled()

    def _downlink_failed(self, device: str) -> None:
        self._held.discard(device)

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_INTERVAL_S)
            await self.synchronise()

    def _drop(self, kind: str, cause: str) -> ChirpfixError:
        """Count a drop, and log the cause of the first of each kind."""
        self.drops[kind] += 1
        if kind not in self._logged_drops:
            self._logged_drops.add(kind)
            log.warning("%s (further cases are only counted, as %s)", cause, kind)
        return ChirpfixError(cause)
