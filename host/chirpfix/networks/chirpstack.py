"""ChirpStack v4, through its MQTT and HTTP integrations."""

import base64
import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.times import DAY_S
from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.uplink_json import Event
from chirpfix.networks.airtime import AirtimeEstimate
from chirpfix.networks.broker import Broker
from chirpfix.networks.clock import Clock
from chirpfix.networks.external import ECHO_LIFETIME_S, Downlink, ExternalSource
from chirpfix.networks.options import SECRET, UUID, NetworkOptions, options_of
from chirpfix.site import Site
from chirpfix_core.lorawan.regions import REGIONS

_BACKGROUND_LIFETIME_S = 2 * DAY_S  # a tracker's next uplink may be a day away
_CATCHING_UP_S = 60  # after connecting, the broker hands over what it has kept for us


class _Route(NamedTuple):
    topic: str
    accepts_expiry: bool


def chirpstack_broker(
    options: NetworkOptions, password: str | None, session_seed: str | None = None
) -> Broker | None:
    if not all(re.fullmatch(UUID, application) for application in options.applications):
        raise ChirpfixError("a ChirpStack application is named by its id, the UUID that its page shows")
    if options.webhook_only:
        return None
    prefixes = [f"application/{application}/device/+/event" for application in options.applications or ["+"]]
    return Broker(
        options.mqtt or f"mqtt://{options.server}",
        [f"{prefix}/up" for prefix in prefixes],
        [f"{prefix}/txack" for prefix in prefixes],
        options.user,
        password,
        options.tls(),
        session_seed,
    )


class ChirpStackSource(ExternalSource):
    name = "chirpstack"

    def __init__(self, site: Site, clock: Clock) -> None:
        # A restored copy has the same token, and must not take the session from the site that is served.
        session_seed = f"{site.token} {site.folder.resolve()}"
        self._broker = chirpstack_broker(options_of(site), site.secret(SECRET), session_seed)
        self._connected_at = -math.inf  # monotonic
        super().__init__([self._broker] if self._broker else [], clock)
        self._airtime = AirtimeEstimate(site.folder, REGIONS[site.settings.region], clock)

    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        # ChirpStack keeps no duty cycle itself.
        if background and not self._airtime.has_room(uplink, len(payload)):
            return False
        if queued := super().answer(uplink, port, payload, background=background):
            self._airtime.spend(uplink, len(payload))
        return queued

    async def synchronise(self) -> None:
        await self._airtime.save()

    def _connection_changed(self, broker: Broker, fault: str | None) -> None:
        self._connected_at = self.clock.monotonic()
        super()._connection_changed(broker, fault)

    def _route(self, event: Event, uplink: Uplink) -> _Route | None:
        application = event["deviceInfo"]["applicationId"]
        if not (self._broker and self._broker.connected and re.fullmatch(UUID, application)):
            return None
        # At other times an uplink that looks old more likely means that one of the clocks is wrong.
        catching_up = self.clock.monotonic() - self._connected_at < _CATCHING_UP_S
        if catching_up and self.clock.now() - uplink.time > ECHO_LIFETIME_S:
            return None
        # Versions before 4.6 reject a command with `expiresAt`, and it has an effect only from 4.14.
        # Events have had `regionConfigId` since 4.11.
        topic = f"application/{application}/device/{uplink.device}/command/down"
        return _Route(topic, accepts_expiry="regionConfigId" in event)

    def _handle_sent(self, event: Event) -> str | None:
        if "queueItemId" not in event or "txInfo" not in event:
            return None
        device = str(event["deviceInfo"]["devEui"]).lower()
        with suppress(KeyError, TypeError, ValueError):
            self._airtime.note_sent(
                device, str(event["gatewayId"]).lower(), int(event["txInfo"]["frequency"])
            )
        return device

    async def _send(self, downlink: Downlink) -> None:
        assert self._broker
        uplink = downlink.uplink
        command = {
            "devEui": uplink.device,
            "confirmed": False,
            "fPort": downlink.port,
            "data": base64.b64encode(downlink.payload).decode(),
        }
        # MQTT can only append to a queue, so what is not collected must expire.
        if uplink.route.accepts_expiry:
            lifetime_s = _BACKGROUND_LIFETIME_S if downlink.background else ECHO_LIFETIME_S
            command["expiresAt"] = datetime.fromtimestamp(uplink.time + lifetime_s, UTC)
        await self._broker.publish(uplink.route.topic, orjson.dumps(command))
