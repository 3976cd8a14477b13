"""The Things Stack v3, on which The Things Network runs."""

import asyncio
import base64
import logging
import re
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.formats.uplink_json import Event
from chirpfix.networks.broker import KEEPALIVE_S, Broker
from chirpfix.networks.clock import Clock
from chirpfix.networks.external import ExternalSource
from chirpfix.networks.ledger import Ledger
from chirpfix.networks.options import THINGS_ID, NetworkOptions
from chirpfix.networks.things_api import Refused, ThingsApi

log = logging.getLogger(__name__)

DOWNLINKS_A_DAY = 10  # for each device, under The Things Network's fair use policy
STORAGE_LAG_S = 60  # it is written in batches, so the end of a gap is asked for again
_DAY_S = 86_400
_UNNOTICED_S = 4 * KEEPALIVE_S  # how long a connection may have been dead before we knew


def things_broker(options: NetworkOptions, key: str) -> Broker | None:
    if options.webhook_only:
        return None
    url, user = options.mqtt or f"mqtts://{options.server}", options.application
    return Broker(url, f"v3/{user}/devices/+/up", user, key, options.tls())


class ThingsStackSource(ExternalSource):
    name = "ttn"

    def __init__(self, options: NetworkOptions, key: str, folder: Path, clock: Clock) -> None:
        self._api = ThingsApi(options, key)
        super().__init__(things_broker(options, key), clock)
        self._user = options.application
        self._sent = Ledger(folder / "downlinks.json", _DAY_S, clock)
        self._lost_at = clock.now()  # since when the broker may have been out of reach
        self._gaps: asyncio.Queue[float] = asyncio.Queue()  # the times since which to ask the storage

    async def run(self) -> None:
        if not self._broker:
            self._fetch_later(self.clock.now() - STORAGE_LAG_S)
        try:
            await super().run()
        finally:
            await self._sent.save()
            await self._api.close()

    def downlinks_left(self, device: str) -> int:
        return max(DOWNLINKS_A_DAY - self._sent.spent(device), 0)

    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        if queued := super().answer(uplink, port, payload):
            self._sent.spend(uplink.device, 1)
        return queued

    async def backfill(self, since: float) -> AsyncIterator[Uplink]:
        try:
            async for uplink in self._stored(since):
                yield uplink
        except ChirpfixError as error:
            self._refusal(
                "backfill_failed", f"cannot fetch what was missed from the Storage Integration: {error}"
            )
            if not isinstance(error, Refused):
                self._fetch_later(since)

    def _jobs(self) -> list[Coroutine[Any, Any, None]]:
        return [*super()._jobs(), self._fill_gaps(), self._keep_saving()]

    def _route(self, event: Event, uplink: Uplink) -> str | None:
        # Another application's webhook may point here, and its device have a namesake in ours.
        is_ours = event["end_device_ids"]["application_ids"]["application_id"] == self._api.application
        return uplink.device_name if is_ours and re.fullmatch(THINGS_ID, str(uplink.device_name)) else None

    async def _send(self, uplink: Uplink, port: int, payload: bytes) -> None:
        downlink = {"f_port": port, "frm_payload": base64.b64encode(payload).decode(), "priority": "NORMAL"}
        body = orjson.dumps({"downlinks": [downlink]})
        try:
            if self._broker and self._broker.connected:
                await self._broker.publish(f"v3/{self._user}/devices/{uplink.route}/down/replace", body)
            else:
                await self._api.replace_downlinks(uplink.route, body)
        except ChirpfixError:
            self._sent.refund(uplink.device, 1)
            raise

    def _connection_changed(self, fault: str | None) -> None:
        if fault is None:  # MQTT replays nothing
            self._gaps.put_nowait(self._lost_at)
            self._fetch_later(self.clock.now() - STORAGE_LAG_S)
        elif self.fault is None:
            self._lost_at = self.clock.now() - _UNNOTICED_S
        super()._connection_changed(fault)

    def _fetch_later(self, since: float) -> None:
        self.clock.call_later(STORAGE_LAG_S, lambda: self._gaps.put_nowait(since))

    async def _fill_gaps(self) -> None:
        while True:
            since = await self._gaps.get()
            while not self._gaps.empty():
                since = min(since, self._gaps.get_nowait())
            async for uplink in self.backfill(since):
                self._hand_over(self._deliver, uplink)

    async def _stored(self, since: float) -> AsyncIterator[Uplink]:
        async for line in self._api.stored_uplinks(since):
            uplink = None
            with suppress(ChirpfixError):
                uplink = self._read(line, live=False)
            if uplink:
                yield uplink

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._sent.save()
