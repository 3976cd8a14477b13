"""What happens at and past the limits that the manual states. Needs Linux.

Run by itself, it measures only the limit on devices.
"""

import gzip
import select
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from processes import run
from rows import row
from served import Server, add_zones, serving, uplinks

from chirpfix.formats import gpx
from chirpfix.service.uplinks.admission import MAX_DEVICES
from chirpfix.service.uplinks.recorder import MAX_WAITING
from chirpfix.web.server import MAX_CONNECTIONS

_RATE = 2000  # uplinks a second
_BURST_RATE = 4000


def main(data: Path) -> None:
    """`data` is not needed: all input is made up."""
    with tempfile.TemporaryDirectory() as folder:
        _files(Path(folder))
    _connections()
    _devices()
    _backlog()


def _files(folder: Path) -> None:
    table, track, site = folder / "table.csv", folder / "track.gpx", ("--site", folder / "site")
    header = ",".join(f"gw{i}" for i in range(9000)).encode() + b"\n"
    sparse = b",".join([b"-90"] * 10 + [b"-200"] * 8990) + b"\n"
    for what, content, refused in (
        ("9,000 columns and 5,000 rows", lambda: header + sparse * 5000, None),
        ("50 million empty rows", lambda: b"gw1,gw2\n-90,-80" + b"\n" * 50_000_000, None),
        ("9,000 columns and 50 million empty rows", lambda: header + sparse + b"\n" * 50_000_000, "cells"),
        ("10 GB of rows, gzipped", lambda: gzip.compress(b"-90,-80\n" * 2**17) * 10_000, "Split the file"),
        ("a line of 10 GB, gzipped", lambda: gzip.compress(b"-90," * 2**18) * 10_000, "a line is longer"),
    ):
        table.write_bytes(content())
        row(f"{'Refusing' if refused else 'Reading'} {what}", str(run("convert", table, refused=refused)))
    table.write_text("time,device,gateway,rssi\n2027-01-01T00:00:05Z,van,roof,-90\n")
    run("init", site[1], "--region", "EU868")
    run("import", table, *site)
    with track.open("w") as file:
        file.write('<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>\n')
        moment = datetime(2027, 1, 1, tzinfo=UTC)
        for _ in range(gpx.MAX_BYTES // 90):
            file.write(f'<trkpt lat="51.212345" lon="4.412345"><time>{moment.isoformat()}</time></trkpt>\n')
            moment += timedelta(seconds=1)
        file.write("</trkseg></trk></gpx>")
    label = ("label", track, "--device", "van", *site)
    row(f"Labelling from {track.stat().st_size >> 20} MB of GPX", str(run(*label)))
    track.write_bytes(2 * track.read_bytes())
    row("Refusing twice that", str(run(*label, refused="Split the file")))


def _connections() -> None:
    with serving(1000) as server, ExitStack() as stack:
        address = server.http.base_url.host, server.http.base_url.port or 0

        def connect(count: int, request: bytes) -> list[socket.socket]:
            links = [stack.enter_context(socket.create_connection(address)) for _ in range(count)]
            for link in links:
                link.sendall(request)
            return links

        def read_all() -> None:
            while not done.is_set():
                for link in select.select(streams, [], [], 0.1)[0]:
                    link.recv(1 << 20)

        stream = f"GET /api/stream?token={server.site.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        done = threading.Event()
        server.send(uplinks(1000, 1000), _RATE)
        server.wait_for("stored", 1000)
        streams = connect(MAX_CONNECTIONS - 10, stream)
        (reader := threading.Thread(target=read_all)).start()
        with _answering(server) as waits:
            cpu = server.cpu_seconds()
            server.send(uplinks(2000, 1000)[1000:], 50)
            busy = (server.cpu_seconds() - cpu) / 20
        row(
            f"{len(streams)} streams of 1,000 devices, at 50 uplinks a second",
            f"{busy:.0%} of a core, {server.megabytes()} MB; other requests wait {max(waits):.2f} s at most",
        )
        start = time.perf_counter()
        refused = sum(link.recv(12).endswith(b"503") for link in connect(100, stream))
        row("100 streams more", f"{refused} refused with 503, in {time.perf_counter() - start:.2f} s in all")
        done.set()
        reader.join()
        stack.close()
        connect(MAX_CONNECTIONS, b"")
        start = time.perf_counter()
        time.sleep(1)
        while server.http.get("/api/health").is_error and time.perf_counter() < start + 60:
            time.sleep(0.2)
        row(
            f"{MAX_CONNECTIONS} connections that say nothing",
            f"Others wait {time.perf_counter() - start:.0f} s",
        )


def _devices() -> None:
    devices = MAX_DEVICES + 1000
    with serving(devices) as server:
        add_zones(server.site)
        traffic = uplinks(devices + 500, devices)
        cpu = server.cpu_seconds()
        server.send(traffic[:devices], _BURST_RATE)
        server.wait_until_idle()
        health, cpu = server.health(), server.cpu_seconds() - cpu
        row(
            f"{devices:,} devices send their first uplink, {_BURST_RATE:,} a second",
            f"{health['stored']:,} stored, drops {health['drops']}, {server.megabytes()} MB, "
            f"{cpu / devices * 1e6:.0f} µs each",
        )
        _register_changes(server)
        with _answering(server) as waits:
            cpu = server.cpu_seconds()
            for device in range(0, 500, 25):
                server.http.post("/api/survey/start", json={"device": f"tag-{device}", "place": "Hall"})
            server.send(traffic[devices:], 50)
            busy = (server.cpu_seconds() - cpu) / 10
        row(
            "Then a survey, at 50 uplinks a second",
            f"{busy:.0%} of a core; requests wait {max(waits):.2f} s at most",
        )
        for path in ("/api/devices", "/api/site"):
            with _answering(server) as waits:
                seconds = server.http.get(path).raise_for_status().elapsed.total_seconds()
            row(f"Then `GET {path}`", f"{seconds:.1f} s; other requests wait {max(waits):.2f} s at most")
        row("Then `beacon export`", str(run("beacon", "export", "--site", server.site.folder)))


def _register_changes(server: Server) -> None:
    site, zones = server.site, server.site.zones
    table = site.folder / "things.csv"
    table.write_text("name\n" + "".join(f"thing-{i}\n" for i in range(10_000)))
    changes: dict[str, Callable[[], object]] = {
        "a place is added": lambda: site.places.add("Hall"),
        "a place is renamed": lambda: site.places.edit(1, "A/A501/door"),
        "a zone is added": lambda: zones.add_place("Sector B", "B"),
        "a device is renamed": lambda: site.devices.rename("tag-1", "Pump 7"),
        "a gateway is added": lambda: site.gateways.add("roof"),
        "10,000 devices are imported": lambda: run("beacon", "import", table, "--site", site.folder),
    }
    for what, change in changes.items():
        with _answering(server) as waits:
            change()
            time.sleep(3)
        row(f"Then {what}", f"Requests wait {max(waits):.2f} s at most")


def _backlog() -> None:
    with serving(1000) as server:
        traffic = uplinks(MAX_WAITING + 5000, 1000)
        with server.site.database.writing():
            server.send(traffic, _BURST_RATE)
            time.sleep(3)
            health, megabytes = server.health(), server.megabytes()
        start = time.perf_counter()
        server.wait_for("stored", health["waiting"])
        row(
            f"{len(traffic):,} uplinks while the database is locked",
            f"{health['waiting']:,} wait in {megabytes} MB, drops {health['drops']}; "
            f"stored {time.perf_counter() - start:.0f} s after it opens",
        )


@contextmanager
def _answering(server: Server) -> Iterator[list[float]]:
    """How long a small request takes meanwhile. An echo is held up as long."""
    waits: list[float] = []
    done = threading.Event()

    def ask() -> None:
        while not done.wait(0.02):
            waits.append(server.http.get("/api/health").raise_for_status().elapsed.total_seconds())

    (asker := threading.Thread(target=ask)).start()
    try:
        yield waits
    finally:
        time.sleep(0.1)
        done.set()
        asker.join()


if __name__ == "__main__":
    _devices()
