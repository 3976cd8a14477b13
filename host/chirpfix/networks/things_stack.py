"""The Things Stack v3, on which The Things Network runs."""

import asyncio
import base64
import math
import re
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.times import DAY_S
from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.uplink_json import Event
from chirpfix.networks.broker import KEEPALIVE_S, Broker
from chirpfix.networks.clock import Clock
from chirpfix.networks.external import Downlink, ExternalSource
from chirpfix.networks.ledger import Ledger
from chirpfix.networks.options import THINGS_ID, NetworkOptions
from chirpfix.networks.things_api import Refused, ThingsApi

DOWNLINKS_A_DAY = 10  # for each device, under The Things Network's fair use policy
STORAGE_LAG_S = 60  # it is written in batches, so the end of a gap is fetched a second time
_UNNOTICED_S = 4 * KEEPALIVE_S  # how long a connection may have been dead before we notice


class _Route(NamedTuple):
    api: ThingsApi
    device_id: str


def application_keys(options: NetworkOptions, secret: str) -> dict[str, str]:
    """Each application's API key. The secret holds one key for all, or one each, separated by spaces."""
    applications, keys = options.applications or [""], secret.split(" ")
    if len(applications) == 1 or len(keys) == 1:
        return dict.fromkeys(applications, secret)
    if len(keys) != len(applications):
        raise ChirpfixError(
            f"{len(keys)} API keys for {len(applications)} applications; give one each, or one for all"
        )
    return dict(zip(applications, keys, strict=True))


def things_broker(options: NetworkOptions, application: str, key: str) -> Broker:
    """The application is the login, so each needs a connection of its own."""
    prefix = f"v3/{application}/devices/+"
    url = options.mqtt or f"mqtts://{options.server}"
    return Broker(url, [f"{prefix}/up"], [f"{prefix}/down/sent"], application, key, options.tls())


class ThingsStackSource(ExternalSource):
    name = "ttn"

    def __init__(self, options: NetworkOptions, secret: str, folder: Path, clock: Clock) -> None:
        keys = application_keys(options, secret)
        apis = [ThingsApi(options, application, key) for application, key in keys.items()]
        self._apis = {api.application: api for api in apis}
        brokers = [] if options.webhook_only else [things_broker(options, *login) for login in keys.items()]
        super().__init__(brokers, clock)
        self._sent = Ledger(folder / "downlinks.json", DAY_S, clock)
        self._last_uplink_time = math.inf  # by the server's clock
        self._lost_at = dict.fromkeys(brokers, clock.now())  # since when uplinks may have been missed
        self._gaps: asyncio.Queue[float] = asyncio.Queue()  # the times since which to ask the storage

    async def run(self) -> None:
        if not self._lost_at:
            self._fetch_later(self.clock.now() - STORAGE_LAG_S)
        try:
            await super().run()
        finally:
            for api in self._apis.values():
                await api.close()

    async def synchronise(self) -> None:
        await self._sent.save()

    def downlinks_left(self, device: str) -> int:
        return max(DOWNLINKS_A_DAY - self._sent.spent(device), 0)

    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        if queued := super().answer(uplink, port, payload):
            self._sent.spend(uplink.device, 1)
        return queued

    async def backfill(self, since: float) -> AsyncIterator[Uplink]:
        for api in self._apis.values():
            try:
                async for uplink in self._stored(api, since):
                    yield uplink
            except ChirpfixError as error:
                self._drop(
                    "backfill_failed", f"cannot fetch missed uplinks from the Storage Integration: {error}"
                )
                if not isinstance(error, Refused):
                    self._fetch_later(since)

    def _jobs(self) -> list[Coroutine[Any, Any, None]]:
        return [*super()._jobs(), self._fill_gaps()]

    def _route(self, event: Event, uplink: Uplink) -> _Route | None:
        self._last_uplink_time = uplink.time
        # Another application's webhook may point here, and its device have a namesake in ours.
        api = self._apis.get(event["end_device_ids"]["application_ids"]["application_id"])
        device_id = str(uplink.device_name)
        return _Route(api, device_id) if api and re.fullmatch(THINGS_ID, device_id) else None

    def _handle_sent(self, event: Event) -> str | None:
        return str(event["end_device_ids"]["dev_eui"]).lower() if "downlink_sent" in event else None

    async def _send(self, downlink: Downlink) -> None:
        """Over HTTP. Past its rate limit MQTT closes the connection, and with it the stream of uplinks."""
        payload = base64.b64encode(downlink.payload).decode()
        body = {"downlinks": [{"f_port": downlink.port, "frm_payload": payload, "priority": "NORMAL"}]}
        route = downlink.uplink.route
        await route.api.replace_downlinks(route.device_id, orjson.dumps(body))

    def _downlink_failed(self, device: str) -> None:
        super()._downlink_failed(device)
        self._sent.refund(device, 1)

    def _connection_changed(self, broker: Broker, fault: str | None) -> None:
        # Our own clock may be ahead of the server's, by which the storage is searched.
        now = min(self.clock.now(), self._last_uplink_time)
        if fault is None:  # MQTT replays nothing
            self._gaps.put_nowait(self._lost_at[broker])
            self._fetch_later(now - STORAGE_LAG_S)
        elif self._faults[broker] is None:
            self._lost_at[broker] = now - _UNNOTICED_S
        super()._connection_changed(broker, fault)

    def _fetch_later(self, since: float) -> None:
        self.clock.call_later(STORAGE_LAG_S, lambda: self._gaps.put_nowait(since))

    async def _fill_gaps(self) -> None:
        while True:
            since = await self._gaps.get()
            while not self._gaps.empty():
                since = min(since, self._gaps.get_nowait())
            async for uplink in self.backfill(since):
                self._hand_over(self._deliver, uplink)

    async def _stored(self, api: ThingsApi, since: float) -> AsyncIterator[Uplink]:
        async for line in api.stored_uplinks(since):
            uplink = None
            with suppress(ChirpfixError):
                uplink = self._read(line, live=False)
            if uplink:
                yield uplink
