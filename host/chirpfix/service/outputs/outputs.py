"""The outputs that a site's settings and rules ask for, as one part of the service."""

from collections.abc import Coroutine
from typing import Any

from chirpfix.service.live_site import LiveSite
from chirpfix.service.outputs.mqtt import Publisher
from chirpfix.service.outputs.notifications import Notifier
from chirpfix.service.outputs.traccar import TraccarForwarder


class Outputs:
    def __init__(self, live: LiveSite) -> None:
        site = live.site
        self.notifier = Notifier(live)
        self._mqtt = site.settings.mqtt and Publisher(site, live.roster, live.registry, live.events)
        self._traccar = site.settings.traccar and TraccarForwarder(
            site, live.registry, live.roster, live.recorder, live.drops
        )

    def jobs(self) -> list[Coroutine[Any, Any, None]]:
        return [output.run() for output in (self._mqtt, self._traccar) if output]

    def faults(self) -> dict[str, str | None]:
        return {"mqtt": self._mqtt.fault if self._mqtt else None}

    def warnings(self) -> dict[str, str | None]:
        return {
            "notifications": self.notifier.warning(),
            "traccar": self._traccar.warning if self._traccar else None,
        }
