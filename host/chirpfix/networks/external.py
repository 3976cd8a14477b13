"""What The Things Stack and ChirpStack have in common: JSON events in by MQTT or webhook, downlinks out."""

import asyncio
import logging
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.formats.uplink_json import Event, MalformedUplink, Parser
from chirpfix.networks.broker import Broker
from chirpfix.networks.clock import Clock
from chirpfix.networks.mqtt import stop_if_cancelled
from chirpfix.networks.source import MAX_MESSAGE_BYTES, Deliver, Source

log = logging.getLogger(__name__)

_REMEMBERED_UPLINKS = 100_000  # older repeats are left to the store, which knows them too
_MAX_WAITING_DOWNLINKS = 1000


class ExternalSource(Source):
    def __init__(self, broker: Broker | None, clock: Clock) -> None:
        super().__init__(clock)
        self._broker = broker
        self._parser = Parser(self.drops)
        self._recent: OrderedDict[int, None] = OrderedDict()
        self._outbox: asyncio.Queue[tuple[Uplink, int, bytes]] = asyncio.Queue(_MAX_WAITING_DOWNLINKS)
        self._complaints: set[str] = set()
        if broker:
            self.fault = f"{broker.url}: not connected yet"

    @abstractmethod
    def _route(self, event: Event, uplink: Uplink) -> str | None:
        """What addresses a downlink to the device, checked so that it is safe in a topic or URL."""

    @abstractmethod
    async def _send(self, uplink: Uplink, port: int, payload: bytes) -> None:
        """Hand a downlink to the network, or raise ChirpfixError."""

    async def start(self, deliver: Deliver, answer_early: Deliver | None = None) -> None:
        self._deliver = deliver

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for job in self._jobs():
                tasks.create_task(job)

    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        if uplink.route is None:
            self.drops["downlink_no_route"] += 1
        elif self.downlinks_left(uplink.device) == 0:
            self.drops["downlink_over_budget"] += 1
        elif self._outbox.full():
            self.drops["downlink_failed"] += 1
        else:
            self._outbox.put_nowait((uplink, port, payload))
            return True
        return False

    def webhook(self, body: bytes, event: str | None = None) -> None:
        if event not in (None, "up"):
            self.drops["not_an_uplink"] += 1
        elif uplink := self._read(body, live=True):
            self._hand_over(self._deliver, uplink)

    def _jobs(self) -> list[Coroutine[Any, Any, None]]:
        listening = [self._broker.listen(self._published, self._connection_changed)] if self._broker else []
        return [self._send_all(), *listening]

    def _connection_changed(self, fault: str | None) -> None:
        if fault is None:
            log.info("listening for uplinks from %s", self.name)
        elif fault != self.fault:
            log.warning("%s; trying again", fault)
        self.fault = fault

    def _published(self, body: bytes, retained: bool) -> None:
        with suppress(ChirpfixError):
            if uplink := self._read(body, live=not retained):
                self._hand_over(self._deliver, uplink)

    def _read(self, body: bytes, live: bool) -> Uplink | None:
        """The uplink in a message, unless it has come before. Only a `live` one can be answered."""
        if len(body) > MAX_MESSAGE_BYTES:
            raise self._refusal("oversized_message", f"a message is larger than {MAX_MESSAGE_BYTES} bytes")
        try:
            event = orjson.loads(body)
            uplink = self._parser.parse(event, self.clock.now())
        except orjson.JSONDecodeError:
            cause = "a message is not JSON; the integration must be set to JSON, not Protobuf"
            raise self._refusal("malformed_message", cause) from None
        except MalformedUplink as error:
            raise self._refusal("malformed_message", f"cannot read an uplink: {error}") from None
        if uplink is None:
            return None
        identity = hash((uplink.device, uplink.time, uplink.f_cnt))
        if identity in self._recent:
            self.drops["repeated_uplink"] += 1
            return None
        self._recent[identity] = None
        if len(self._recent) > _REMEMBERED_UPLINKS:
            self._recent.popitem(last=False)
        if live:
            with suppress(KeyError, TypeError):
                uplink.route = self._route(event, uplink)
        return uplink

    async def _send_all(self) -> None:
        while True:
            try:
                await self._send(*await self._outbox.get())
            except ChirpfixError as error:
                self._refusal("downlink_failed", f"cannot send a downlink: {error}")
            stop_if_cancelled()

    def _refusal(self, kind: str, cause: str) -> ChirpfixError:
        """Count a drop, and say why the first of each kind happened."""
        self.drops[kind] += 1
        if kind not in self._complaints:
            self._complaints.add(kind)
            log.warning("%s (further cases are only counted, as %s)", cause, kind)
        return ChirpfixError(cause)
