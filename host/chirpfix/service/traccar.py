"""Forwarding positions to Traccar, by its OsmAnd protocol."""

import asyncio
import logging
from collections import Counter, deque
from typing import Any

import httpx

from chirpfix.service.presence import Roster

MAX_WAITING = 100_000  # positions kept in memory while Traccar is down; the oldest are dropped first
RETRY_S = 5.0
_TIMEOUT_S = 10
# Traccar's names for the fields of a device. It keeps those that it does not know as attributes.
_PARAMETERS = {
    "id": "id",
    "lat": "latitude",
    "lon": "longitude",
    "accuracy": "radius_m",
    "batt": "battery_percent",
    "place": "place",
    "source": "source",
}

log = logging.getLogger(__name__)


class TraccarForwarder:
    def __init__(self, url: str, roster: Roster, drops: Counter[str]) -> None:
        self.warning: str | None = None
        self._url = url
        self._roster = roster
        self._drops = drops
        self._waiting: deque[dict[str, Any]] = deque()
        self._has_waiting = asyncio.Event()
        self._unknown_devices: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._collect())
            tasks.create_task(self._send_all())

    async def _collect(self) -> None:
        # The positions that are known at the start were forwarded before the restart.
        forwarded = {state.id: state.time for state in self._roster.states.values()}
        with self._roster.watching() as watcher:
            while True:
                for state in await watcher.changes():
                    if forwarded.get(state.id) == state.time:
                        continue  # only its name or presence has changed
                    device = self._roster.describe(state)
                    if device["status"] == "located" and device["latitude"] is not None:
                        forwarded[state.id] = state.time
                        self._queue(device)

    def _queue(self, device: dict[str, Any]) -> None:
        if len(self._waiting) == MAX_WAITING:
            self._waiting.popleft()
            self._drops["traccar_backlog_full"] += 1
        report = {name: device[field] for name, field in _PARAMETERS.items() if device[field] is not None}
        self._waiting.append(report | {"timestamp": round(device["time"].timestamp() * 1000)})
        self._has_waiting.set()

    async def _send_all(self) -> None:
        async with httpx.AsyncClient(timeout=_TIMEOUT_S, trust_env=False) as client:
            while True:
                await self._has_waiting.wait()
                report = self._waiting.popleft()
                if not self._waiting:
                    self._has_waiting.clear()
                while cause := await self._send(client, report):
                    self._warn(f"Positions for Traccar are waiting: {cause}.")
                    await asyncio.sleep(RETRY_S)
                self.warning = None

    async def _send(self, client: httpx.AsyncClient, report: dict[str, Any]) -> str | None:
        """Returns why the report must be sent again, if it must."""
        try:
            response = await client.post(self._url, data=report)
        except (httpx.HTTPError, httpx.InvalidURL):
            return f"{self._url} cannot be reached"
        if response.status_code == httpx.codes.BAD_REQUEST:
            self._drops["traccar_unknown_device"] += 1
            if report["id"] not in self._unknown_devices:
                self._unknown_devices.add(report["id"])
                log.warning("Traccar has no device with the identifier %s. Add it there.", report["id"])
        elif not response.is_success:
            return f"{self._url} answered with the HTTP status {response.status_code}"
        return None

    def _warn(self, warning: str) -> None:
        if warning != self.warning:
            log.warning("%s", warning)
        self.warning = warning
