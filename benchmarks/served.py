"""`chirpfix serve` in a process of its own with the demo model, and traffic and history for it. Needs Linux.

Each copy of an uplink is a datagram of its own, which is the worst case: a busy forwarder packs up to eight.
"""

import base64
import io
import itertools
import json
import re
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.core.times import to_micros
from chirpfix.networks.builtin import semtech
from chirpfix.simulation.floor import CHANNELS_MHZ, ROOM_M, Floor
from chirpfix.site import Site
from chirpfix.site.labels.visits import Visit
from chirpfix.site.messages import live
from chirpfix.site.messages.receptions import pack
from chirpfix.site.registers.sessions import Session
from chirpfix_core import payloads
from chirpfix_core.lorawan import frames

SIZES = ((10, 1000, 48), (1000, 200_000, 4800))  # devices, messages and visits
SECONDS_APART = 300
KEY = bytes(range(16))
PACKET = (
    b'{"rxpk":[{"tmst":%d,"chan":0,"rfch":1,"freq":%.1f,"stat":1,"modu":"LORA","datr":"SF7BW125",'
    b'"codr":"4/5","lsnr":%.1f,"rssi":%d,"size":15,"data":"%b"}]}'
)

Hearing = tuple[float, list[tuple[str, float, float]]]
Traffic = list[tuple[bytes, Hearing]]


@dataclass
class Server:
    site: Site
    process: subprocess.Popen[str]
    udp: tuple[str, int]
    http: httpx.Client

    def health(self) -> Any:
        return self.http.get("/api/health").json()

    def wait_for(self, count: str, value: int) -> None:
        while self.health()[count] < value:
            time.sleep(0.1)

    def wait_until_idle(self) -> None:
        """Until no more uplinks are handled, and none waits for the database."""
        before, health = None, self.health()
        while health["uplinks"] != before or health["waiting"]:
            time.sleep(1)
            before, health = health["uplinks"], self.health()

    def send(self, traffic: Traffic, rate: int, before: Callable[[int], object] = lambda _: None) -> None:
        """`before` is told of each uplink as it is due, and may return true to stop."""
        header = bytes((semtech.VERSION, 0, 0, semtech.PUSH_DATA))
        headers = {each.name: header + bytes.fromhex(each.eui or "") for each in self.site.gateways.all()}
        with socket.socket(type=socket.SOCK_DGRAM) as link:
            link.connect(self.udp)
            start = time.monotonic()
            for i, (frame, (mhz, heard)) in enumerate(traffic):
                if (early := start + i / rate - time.monotonic()) > 0:
                    time.sleep(early)
                if before(i):
                    return
                data, counter = base64.b64encode(frame), round(time.monotonic() * 1e6) % semtech.COUNTER_WRAP
                for name, rssi, snr in heard:
                    link.send(headers[name] + PACKET % (counter, mhz, snr, rssi, data))

    def cpu_seconds(self) -> float:
        """Of the service's own process."""
        return cpu_seconds(psutil.Process(self.process.pid))

    def receiver(self) -> psutil.Process:
        """The process that reads the gateways' datagrams."""
        (child,) = psutil.Process(self.process.pid).children()
        return child

    def megabytes(self) -> int:
        service = psutil.Process(self.process.pid)
        return sum(process.memory_info().rss for process in (service, *service.children())) >> 20


def cpu_seconds(process: psutil.Process) -> float:
    used = process.cpu_times()
    return used.user + used.system


def dev_eui(device: int) -> str:
    return f"{device + 1:016x}"


def _test_servers() -> Any:
    return runpy.run_path(str(Path(__file__).parents[1] / "tests" / "servers.py"))


@contextmanager
def temporary_postgres() -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        server = _test_servers()["Postgres"](Path(folder))
        server.start(fsync="on")
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def temporary_mosquitto() -> Iterator[Any]:
    """Set up as docs/networks.md advises."""
    with tempfile.TemporaryDirectory() as folder:
        broker = _test_servers()["Mosquitto"](Path(folder))
        broker.start("allow_anonymous true", "queue_qos0_messages true", "max_queued_messages 1000000")
        try:
            yield broker
        finally:
            broker.stop()


@contextmanager
def empty_database(postgres: bool) -> Iterator[str | None]:
    """What `new_site` takes: the URL of a database on a temporary PostgreSQL server, or None for SQLite."""
    with temporary_postgres() if postgres else nullcontext() as server:
        yield server and server.new_database()


@contextmanager
def new_site(devices: int, database: str | None = None) -> Iterator[Site]:
    """With the demo's model, gateways and places, and devices that have all joined."""
    with tempfile.TemporaryDirectory() as folder, Site.create(folder, "EU868", database) as site:
        card = chirpfix.load(shutil.copy(MODELS / "demo.cfx", site.model_path)).card
        for name in sorted(card.gateways, key=card.gateways.__getitem__):
            site.gateways.add(name)
        for path in sorted(card.places, key=card.places.__getitem__):
            site.places.add(path)
        rows = {
            str(i): {"name": f"tag-{i}", "dev_eui": dev_eui(i), "app_key": KEY.hex()} for i in range(devices)
        }
        site.devices.add_many(rows)
        site.sessions.save(Session(dev_eui(i), 0, 1, i + 1, KEY, KEY) for i in range(devices))
        yield site


@contextmanager
def serving(devices: int, database: str | None = None, *, webhook: bool = False) -> Iterator[Server]:
    """A `new_site`, being served. With `webhook` it takes ChirpStack's events."""
    with new_site(devices, database) as site:
        if webhook:
            site.configure(
                network="chirpstack", network_options={"server": "localhost", "webhook_only": True}
            )
        with serve(site) as server:
            yield server


@contextmanager
def serve(site: Site) -> Iterator[Server]:
    command = ["-m", "chirpfix", "serve", "--site", str(site.folder), "--udp", "127.0.0.1:0", "--http", ":0"]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            said = ""
            while "HTTP: " not in said:
                said += process.stderr.readline() or sys.exit(said)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            *udp, http = map(int, re.findall(r"://127\.0\.0\.1:(\d+)", said))
            with httpx.Client(
                base_url=f"http://127.0.0.1:{http}",
                timeout=60,
                trust_env=False,
                headers={"authorization": f"Bearer {site.token}"},
            ) as client:
                yield Server(site, process, ("127.0.0.1", udp[0] if udp else 0), client)
        finally:
            process.terminate()
            process.wait()


def add_zones(site: Site) -> None:
    """A sector, a room, and another room drawn as a polygon along its walls."""
    zones = site.zones
    zones.add_place("Sector A", "A")
    zones.add_place("Lab", "B/B502")
    (left, bottom), (width, depth) = Floor().rooms["B/B503"], ROOM_M
    right, top = left + width, bottom + depth
    ring = [[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]]
    zones.add_polygon("Exit", json.dumps({"type": "Polygon", "coordinates": [ring]}), geographic=False)


def hearings() -> list[Iterator[Hearing]]:
    """Endless packets from each point of the floor, which all six gateways hear where they can."""
    floor, rng = Floor(), np.random.default_rng(0)
    points = []
    for x, y in floor.points.values():
        tried = [
            (mhz, floor.hear(x, y, frequency_mhz=mhz, sf=7, day=0, beacon="tag", rng=rng))
            for mhz in CHANNELS_MHZ * 10
        ]
        most = max(len(heard) for _, heard in tried)
        points.append(itertools.cycle([(mhz, heard) for mhz, heard in tried if len(heard) == most]))
    return points


def uplinks(count: int, devices: int, asking_one_in: int = 0) -> Traffic:
    """The devices send in turn, each from a point of its own."""
    points = hearings()
    keys = [frames.SessionKeys(device + 1, KEY, KEY) for device in range(devices)]
    traffic = []
    for i in range(count):
        kind = payloads.ECHO_REQUEST if asking_one_in and i % asking_one_in == 0 else payloads.PLAIN
        data = frames.Data(i // devices, payloads.PORT, payloads.encode_uplink(payloads.Uplink(kind)))
        frame = frames.build_data(keys[i % devices], frames.UP, data)
        traffic.append((frame, next(points[i % devices % len(points)])))
    return traffic


def plan_picture(width: int = 2400) -> bytes:
    Image.new("RGB", (width, width * 17 // 24), "white").save(picture := io.BytesIO(), "PNG")
    return picture.getvalue()


def fill(site: Site, devices: int, messages: int, visits: int) -> None:
    """A plan, each device's history, and visits of 20 messages. A device moves on after each 20."""
    plan = site.plans.add("Floor", plan_picture(), width_m=24)
    points, numbers, packets = list(Floor().points.items()), site.gateway_numbers(), hearings()
    for path, (x, y) in points:
        site.places.add(path, x=x, y=y, plan=plan.number)
    places = site.place_numbers()
    rounds, step = messages // devices, timedelta(seconds=SECONDS_APART)
    began = datetime.now(UTC) - rounds * step

    def point_of(device: int, turn: int) -> int:
        return (device + turn // 20 * 7) % len(points)

    for turn in range(rounds):
        records, micros = [], to_micros(began + turn * step)
        for device in range(devices):
            (path, (x, y)), (mhz, heard) = points[point := point_of(device, turn)], next(packets[point])
            packed = pack((numbers[name], rssi, snr) for name, rssi, snr in heard)
            at = live.StoredPosition("located", places[path], 0.9, None, None, x, y, 3.0, "survey")
            records.append(live.Record(device + 1, micros, None, 7, mhz, packed, (), (), at, None))
        site.located.store(records)
    surveyed = []
    for turn, device in (divmod(i, devices) for i in range(visits)):
        start, place = began + 20 * turn * step, places[points[point_of(device, 20 * turn)][0]]
        surveyed.append(Visit.new(device + 1, place, to_micros(start), to_micros(start + 19 * step)))
    site.visits.put(surveyed)
