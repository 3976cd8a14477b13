"""Getting the solver for arrival times ready beside the uplinks. Numba compiles it once after installing."""

import asyncio
import sys

from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.tracker import DeviceTracker
from chirpfix_core.fingerprint import Fingerprint

# Numba's compiler is Python. By default it would keep the event loop waiting for 5 ms after each system call.
_SWITCH_INTERVAL_S = 0.0001


class ArrivalSolver:
    """It is loaded when the first arrival time comes, since most sites never have one.

    `is_ready` may be true from the start, where nothing is harmed by waiting for the compiler.
    """

    def __init__(self, *, is_ready: bool) -> None:
        self.is_ready = is_ready
        # For each device's id, the time of its first uplink that was located without its arrival times.
        self.missed: dict[str, float] = {}
        self._loading: asyncio.Task[None] | None = None

    def prepare(self) -> asyncio.Task[None]:
        self._loading = self._loading or asyncio.create_task(self._load())
        return self._loading

    async def wait(self) -> None:
        if not self.is_ready:
            await asyncio.shield(self.prepare())

    def note_missed(self, device_id: str, time: float) -> None:
        self.missed[device_id] = min(time, self.missed.get(device_id, time))
        self.prepare()

    async def _load(self) -> None:
        usual_s = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            await asyncio.to_thread(_solve_an_example)
        finally:
            sys.setswitchinterval(usual_s)
            self.is_ready = True


def _solve_an_example() -> None:
    gateways = GatewayMap({1: (0, 0), 2: (1000, 0), 3: (0, 1000)}, geographic=False)
    DeviceTracker(None, gateways).update(Fingerprint([]), -1, [(1, 0), (2, 0), (3, 0)])
