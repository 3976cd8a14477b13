"""Forwarding the stored positions to Traccar, by its OsmAnd protocol."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from typing import Any

import httpx

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.service.positions.presence import HeardDevices
from chirpfix.service.registry import Registry
from chirpfix.service.uplinks.recorder import Recorder
from chirpfix.site import Site
from chirpfix.site.messages.live import LocatedMessage

RETRY_S = 5.0
_POLL_S = 0.25
_TIMEOUT_S = 10
_READ_AT_ONCE = 500

log = logging.getLogger(__name__)


class TraccarForwarder:
    """It saves how far it has come, so positions wait in the database while Traccar is down."""

    def __init__(
        self, site: Site, registry: Registry, roster: HeardDevices, recorder: Recorder, drops: Counter[str]
    ) -> None:
        assert site.settings.traccar
        self.warning: str | None = None
        self._url = site.settings.traccar.url
        self._site = site
        self._registry = registry
        self._roster = roster
        self._recorder = recorder
        self._drops = drops
        self._unknown_devices: set[str] = set()
        self._unsaved: list[LocatedMessage] = []  # those that were handled, until that is saved
        site.state.begin_forwarding()

    async def run(self) -> None:
        async with httpx.AsyncClient(timeout=_TIMEOUT_S, trust_env=False) as client:
            while True:
                stored = self._recorder.stored
                try:
                    while await self._forward_some(client):
                        pass
                except ChirpfixError as error:
                    self._warn(f"Positions for Traccar are waiting: {error}.")
                    await asyncio.sleep(RETRY_S)
                    continue
                self.warning = None
                while self._recorder.stored == stored:
                    await asyncio.sleep(_POLL_S)

    async def _forward_some(self, client: httpx.AsyncClient) -> bool:
        """Returns False if there was nothing to forward."""
        await self._save_progress()
        erasures = self._registry.erasures.total()
        messages = await asyncio.to_thread(self._site.state.unforwarded, _READ_AT_ONCE)
        try:
            for message in messages:
                if self._registry.erasures.total() != erasures:  # the rest must be read again
                    break
                if message.device not in self._registry.devices:  # a new one is read within a second
                    await asyncio.sleep(_POLL_S)
                    break
                if message.position.status == "located" and message.position.latitude is not None:
                    await self._send(client, self._report(message))
                self._unsaved.append(message)
        finally:
            with suppress(DatabaseUnavailable):  # the next turn saves it before it reads
                await self._save_progress()
        return bool(messages)

    async def _save_progress(self) -> None:
        if self._unsaved:
            await asyncio.to_thread(self._site.state.mark_forwarded, self._unsaved)
            self._unsaved = []

    def _report(self, message: LocatedMessage) -> dict[str, Any]:
        """Traccar keeps the fields that it does not know, such as `place`, as attributes."""
        device, position = self._registry.devices[message.device], message.position
        state = self._roster.states.get(device.id)
        report = {
            "id": device.id,
            "timestamp": round(message.time / 1000),
            "lat": position.latitude,
            "lon": position.longitude,
            "accuracy": position.radius_m,
            "batt": state.history.battery_percent if state else None,
            "place": self._registry.places.paths.get(position.place),
            "source": position.source,
        }
        return {name: value for name, value in report.items() if value is not None}

    async def _send(self, client: httpx.AsyncClient, report: dict[str, Any]) -> None:
        """Raises ChirpfixError if the report must be sent again."""
        try:
            response = await client.post(self._url, data=report)
        except (httpx.HTTPError, httpx.InvalidURL):
            raise ChirpfixError(f"{self._url} cannot be reached") from None
        if response.status_code == httpx.codes.BAD_REQUEST:
            self._drops["traccar_unknown_device"] += 1
            if report["id"] not in self._unknown_devices:
                self._unknown_devices.add(report["id"])
                log.warning("Traccar has no device with the identifier %s. Add it there.", report["id"])
        elif not response.is_success:
            raise ChirpfixError(f"{self._url} answered with the HTTP status {response.status_code}")
        self.warning = None

    def _warn(self, warning: str) -> None:
        if warning != self.warning:
            log.warning("%s", warning)
        self.warning = warning
