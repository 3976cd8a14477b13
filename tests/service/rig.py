"""A site on the simulated floor, with beacons that speak LoRaWAN frames to the service."""

import asyncio
import base64
import functools
import re
import shutil
import ssl
import subprocess
import sys
import zlib
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime

import httpx
import numpy as np

from chirpfix.core.paths import MODELS
from chirpfix.networks.clock import VirtualClock
from chirpfix.service import Service
from chirpfix.simulation.floor import CHANNELS_MHZ, FIRST_DAY, Floor
from chirpfix.simulation.gateways import SimulatedGateways
from chirpfix.site.registers.sessions import Session
from chirpfix.web.server import serving_http
from chirpfix_core import payloads
from chirpfix_core.lorawan import frames
from tests.servers import wait_until

FLOOR = Floor()
DEMO_MODEL = MODELS / "demo.cfx"
ANY_PORT = ("127.0.0.1", 0)
START = FIRST_DAY.timestamp()
APPLICATION = "17c82e96-be03-4f38-aef3-f83d48582d97"
# Plain HTTP needs no certificates, and httpx would load them all for each client.
CLIENT = {"timeout": 60, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


async def until(condition, what="the condition"):
    return await asyncio.to_thread(wait_until, condition, what)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def install_model(site):
    shutil.copy(DEMO_MODEL, site.model_path)


def room(place):
    return place.rpartition("/")[0]


class Beacon:
    """A registered device that has joined already."""

    def __init__(self, site, name):
        self.name = name
        device = site.devices.add(name)
        self.eui, self.f_cnt, self.f_cnt_down = device.dev_eui, 0, 0
        secret = bytes.fromhex(device.app_key)
        site.sessions.save([Session(self.eui, 0, 1, device.number, secret, secret[::-1])])
        self.keys = frames.SessionKeys(device.number, secret, secret[::-1])
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def frame(self, kind=payloads.PLAIN, **fields):
        payload = payloads.encode_uplink(payloads.Uplink(kind, **fields))
        self.f_cnt += 1
        return frames.build_data(self.keys, frames.UP, frames.Data(self.f_cnt - 1, payloads.PORT, payload))

    def heard_at(self, place):
        """The frequency in Hz of its next uplink, and each gateway's name, RSSI and SNR."""
        mhz = CHANNELS_MHZ[self.f_cnt % len(CHANNELS_MHZ)]
        heard = FLOOR.hear(
            *FLOOR.points[place], frequency_mhz=mhz, sf=7, day=0, beacon="beacon-1", rng=self.rng
        )
        return round(mhz * 1e6), heard

    def echo(self, transmission):
        data = frames.open_data(self.keys, frames.DOWN, transmission.frame, self.f_cnt_down)
        self.f_cnt_down = data.f_cnt + 1
        return payloads.decode_echo(data.payload)


class Rig:
    def __init__(self, service, http, gateways):
        self.service, self.clock, self.http, self.gateways = service, service.clock, http, gateways

    async def send(self, beacon, at="A/A501/1", kind=payloads.PLAIN, without=(), seconds=10, **fields):
        """One uplink, `seconds` after the last. Gives the downlinks that answer it."""
        self.clock.advance(seconds)
        hz, heard = beacon.heard_at(at)
        heard = [reception for reception in heard if reception[0] not in without]
        return await self.gateways.exchange(beacon.frame(kind, **fields), hz, 7, heard)

    async def post(self, event):
        """Deliver an event by webhook."""
        (await self.http.post("/api/webhook?event=up", json=event)).raise_for_status()

    async def get(self, path, **parameters):
        await self.service.settle()
        response = await self.http.get(f"/api/{path}", params=parameters)
        if path == "health":
            assert response.status_code == (200 if response.json()["ok"] else 503)
        else:
            assert response.is_success, response.text
        return response.json()

    async def rest(self, beacon, at, count=6, seconds=60, **fields):
        """Enough uplinks from one point for a stay to be confirmed."""
        for _ in range(count):
            await self.send(beacon, at, seconds=seconds, **fields)

    async def events(self, *fields, **parameters):
        return [tuple(event[name] for name in fields) for event in await self.get("events", **parameters)]


@asynccontextmanager
async def running(site, now=START):
    """The service and its API in this process, on a virtual clock."""
    clock = VirtualClock(now)
    async with (
        Service(site, ANY_PORT, clock) as service,
        serving_http(service, ANY_PORT) as (host, port),
        httpx.AsyncClient(base_url=f"http://{host}:{port}", headers=bearer(site.token), **CLIENT) as http,
    ):
        builtin = site.settings.network == "builtin"
        euis = {gateway.name: gateway.eui for gateway in site.gateways.all() if builtin}
        with closing(
            SimulatedGateways(euis, getattr(service.source, "address", None), "EU868", clock)
        ) as gateways:
            yield Rig(service, http, gateways)


def chirpstack_event(heard, time, f_cnt, name="tracker", eui="00000000000000aa", hz=868_100_000, payload=b""):
    return {
        "time": datetime.fromtimestamp(time, UTC).isoformat(),
        "deviceInfo": {"applicationId": APPLICATION, "deviceName": name, "devEui": eui},
        "fCnt": f_cnt,
        "fPort": payloads.PORT,
        "data": base64.b64encode(payload).decode(),
        "rxInfo": [{"gatewayId": gateway, "rssi": rssi, "snr": snr} for gateway, rssi, snr in heard],
        "txInfo": {"frequency": hz, "modulation": {"lora": {"spreadingFactor": 7}}},
    }


class Served:
    """`chirpfix serve` in a process of its own."""

    def __init__(self, site):
        self.headers = bearer(site.token)
        self.log = site.folder.with_name(f"{site.folder.name}.log")
        command = ["-m", "chirpfix", "serve", "--site", site.folder, "--udp", "127.0.0.1:0", "--http", ":0"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen([sys.executable, *command], stderr=log)

    def __enter__(self):
        wait_until(lambda: "HTTP: " in self.log.read_text() or self.process.poll() is not None, "the server")
        text = self.log.read_text()
        assert self.process.poll() is None, text
        if gateways := re.search(r"udp://.*:(\d+)", text):
            self.udp = "127.0.0.1", int(gateways[1])
        self.http = httpx.Client(base_url=re.search(r"http://\S+", text)[0], headers=self.headers, **CLIENT)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.kill()
        self.process.wait()

    def health(self):
        return self.http.get("/api/health").json()
