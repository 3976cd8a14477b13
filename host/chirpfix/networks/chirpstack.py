"""ChirpStack v4, through its MQTT and HTTP integrations."""

import base64
import re
from datetime import UTC, datetime

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.formats.uplink_json import Event
from chirpfix.networks.broker import Broker
from chirpfix.networks.clock import Clock
from chirpfix.networks.external import ExternalSource
from chirpfix.networks.options import UUID, NetworkOptions

# MQTT can only append to a device's queue, so an echo that is not collected has to expire.
ECHO_LIFETIME_S = 120


def chirpstack_broker(options: NetworkOptions, password: str | None) -> Broker | None:
    if options.application and not re.fullmatch(UUID, options.application):
        raise ChirpfixError("ChirpStack's application is named by its id, a UUID that its page shows")
    if options.webhook_only:
        return None
    topic = f"application/{options.application or '+'}/device/+/event/up"
    return Broker(options.mqtt or f"mqtt://{options.server}", topic, options.user, password, options.tls())


class ChirpStackSource(ExternalSource):
    name = "chirpstack"

    def __init__(self, options: NetworkOptions, password: str | None, clock: Clock) -> None:
        super().__init__(chirpstack_broker(options, password), clock)

    def _route(self, event: Event, uplink: Uplink) -> str | None:
        application = event["deviceInfo"]["applicationId"]
        if self._broker and self._broker.connected and re.fullmatch(UUID, application):
            return f"application/{application}/device/{uplink.device}/command/down"
        return None

    async def _send(self, uplink: Uplink, port: int, payload: bytes) -> None:
        assert self._broker
        command = {
            "devEui": uplink.device,
            "confirmed": False,
            "fPort": port,
            "data": base64.b64encode(payload).decode(),
            "expiresAt": datetime.fromtimestamp(uplink.time + ECHO_LIFETIME_S, UTC),
        }
        await self._broker.publish(uplink.route, orjson.dumps(command))
