"""Forwarding the stored positions to Traccar, by its OsmAnd protocol."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from typing import Any

import httpx

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.phrases import counted
from chirpfix.service.outputs.postponed import CLOSED_TO_ALL, Postponed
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
        self._fault: str | None = None  # why all positions are waiting
        self._postponed = Postponed(site, "positions for Traccar")
        self._url = site.settings.traccar.url
        self._site = site
        self._registry = registry
        self._roster = roster
        self._recorder = recorder
        self._drops = drops
        self._unknown_devices: set[str] = set()
        self._unsaved: list[LocatedMessage] = []  # those that were handled, until that is saved
        site.state.begin_forwarding()

    @property
    def warning(self) -> str | None:
        if self._postponed and not self._fault:
            return f"Traccar has refused {counted(len(self._postponed), 'position')}, to be sent again."
        return self._fault

    async def run(self) -> None:
        async with httpx.AsyncClient(timeout=_TIMEOUT_S, trust_env=False) as client:
            while True:
                stored = self._recorder.stored
                try:
                    while await self._forward_some(client) or await self._forward_postponed(client):
                        pass
                except ChirpfixError as error:
                    self._warn(f"Positions for Traccar are waiting: {error}.")
                    await asyncio.sleep(RETRY_S)
                    continue
                self._fault = None
                while self._recorder.stored == stored and not self._postponed.first_due():
                    await asyncio.sleep(_POLL_S)

    async def _forward_some(self, client: httpx.AsyncClient) -> bool:
        """Returns False if there was nothing to forward."""
        await self._save_progress()
        if self._postponed.is_full:
            return False
        erasures = self._registry.erasures.total()
        messages = await asyncio.to_thread(self._site.state.unforwarded, _READ_AT_ONCE)
        try:
            for message in messages:
                if self._registry.erasures.total() != erasures:  # the rest must be read again
                    break
                if message.device not in self._registry.devices:  # a new one is read within a second
                    await asyncio.sleep(_POLL_S)
                    break
                await self._forward(client, message)
                self._unsaved.append(message)
                if self._postponed.is_full:
                    break
        finally:
            with suppress(DatabaseUnavailable):  # the next turn saves it before it reads
                await self._save_progress()
        return bool(messages)

    async def _forward_postponed(self, client: httpx.AsyncClient) -> bool:
        """Returns False if none was due."""
        if (due := self._postponed.first_due()) is None:
            return False
        message = await asyncio.to_thread(self._site.state.live_message, due)
        if message and message.device in self._registry.devices:
            await self._forward(client, message)
        else:
            self._postponed.discard(due)
        return True

    async def _forward(self, client: httpx.AsyncClient, message: LocatedMessage) -> None:
        is_wanted = message.position.status == "located" and message.position.latitude is not None
        if not is_wanted or await self._send(client, self._report(message)):
            self._postponed.discard(message.id)
        elif not self._postponed.add_try(message.id):
            self._drops["traccar_refused"] += 1

    async def _save_progress(self) -> None:
        await asyncio.to_thread(self._postponed.save)  # first, so that a crash in between loses none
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

    async def _send(self, client: httpx.AsyncClient, report: dict[str, Any]) -> bool:
        """Returns False if this report must be sent again. Raises ChirpfixError if none gets through."""
        try:
            response = await client.post(self._url, data=report)
        except (httpx.HTTPError, httpx.InvalidURL):
            raise ChirpfixError(f"{self._url} cannot be reached") from None
        status = response.status_code
        if status in CLOSED_TO_ALL or response.is_redirect:
            raise ChirpfixError(f"{self._url} answered with the HTTP status {status}")
        self._fault = None
        if status == httpx.codes.BAD_REQUEST:
            self._drops["traccar_unknown_device"] += 1
            if report["id"] not in self._unknown_devices:
                self._unknown_devices.add(report["id"])
                log.warning("Traccar has no device with the identifier %s. Add it there.", report["id"])
        elif not response.is_success:
            if not self._postponed:
                log.warning(
                    "Traccar answered a position of %s with the HTTP status %d.", report["id"], status
                )
            return False
        return True

    def _warn(self, fault: str) -> None:
        if fault != self._fault:
            log.warning("%s", fault)
        self._fault = fault
