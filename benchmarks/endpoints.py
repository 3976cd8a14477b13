"""Every HTTP route, on a small site and on ten times a usual one. Needs Linux.

Figures are by the clock, over loopback: the median of several requests where they can be repeated.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from made_up import METERS, city_site
from rows import rows_by_size
from served import SIZES, Server, dev_eui, fill, plan_picture, serve, serving, uplinks

_READ = (
    "/", "/openapi.json", "/api/health", "/api/pulse", "/api/site", "/api/plans/1/image",
    "/api/devices", "/api/devices.geojson", "/api/devices/tag-1", "/api/devices/tag-1/history",
    "/api/devices/tag-1/history.geojson", "/api/devices/tag-1/history?smooth=true",
    "/api/stays?place=A", "/api/events", "/api/zones", "/api/rules", "/api/updates", "/metrics",
    "/api/devices/tag-1/stays", "/api/survey/progress", "/api/visits",
    "/api/usage", "/api/usage/idle", "/api/usage/now", "/api/zones.geojson", "/api/gateways.geojson",
    "/api/visits/signals?device=tag-1&first=0&last=4000000000000000",
)  # fmt: skip
_REPEATS = 20

Figures = Iterator[tuple[str, str]]


def main(data: Path) -> None:
    """`data` is not needed: all input is made up."""
    rows_by_size(*(_measured(*size) for size in SIZES))
    rows_by_size(*map(_audited, METERS))


def _audited(meters: int) -> Figures:
    with city_site(meters) as site, serve(site) as server:
        yield _request(server, "GET", "/api/audit")
        yield "`GET /api/audit`, again", _request(server, "GET", "/api/audit", repeats=_REPEATS)[1]


def _measured(devices: int, messages: int, visits: int) -> Figures:
    with serving(devices) as server:
        fill(server.site, devices, messages, visits)
        server.send(uplinks(devices, devices), 1000)
        server.wait_for("stored", devices)
        for path in _READ:
            yield _request(server, "GET", path, repeats=_REPEATS)
        yield "`GET /api/stream`, until every device has come", _timed(lambda: _stream(server, devices))
        yield from _changes(server)
        yield from _training(server)
        yield "`serve`, after these", f"{server.megabytes()} MB"
    with serving(devices, webhook=True) as server:
        fill(server.site, devices, messages, visits)
        yield "`POST /api/webhook`", _timed(_webhook(server), 200)


def _changes(server: Server) -> Figures:
    heard = [{"gateway": gateway.name, "rssi": -90} for gateway in server.site.gateways.all()]
    places = server.site.places.all()
    yield _request(server, "POST", "/api/locate", {"receptions": heard}, _REPEATS)
    yield _request(server, "POST", "/api/survey/start", {"device": "tag-1", "place": places[0].path})
    yield _request(server, "POST", "/api/survey/stop", {"device": "tag-1"})
    yield _request(server, "POST", "/api/gateways", {"name": heard[0]["gateway"]})
    yield _request(server, "POST", "/api/plans?name=Cellar", plan_picture())
    yield _request(server, "PUT", "/api/plans/2", {"width_m": 25})
    yield _request(server, "DELETE", "/api/plans/2")
    yield _request(server, "POST", "/api/places", {"path": "new"})
    yield _request(server, "PUT", f"/api/places/{len(places) + 1}", {"path": "renamed"})
    yield _request(server, "DELETE", f"/api/places/{len(places) + 1}")
    visit = server.http.get("/api/visits").json()["visits"][0]
    edit = {name: visit[name] for name in ("id", "device", "first", "place", "start", "end")}
    yield _request(server, "PUT", "/api/visits", edit | {"undone": True})
    yield "`GET /api/visits`, after a change", _request(server, "GET", "/api/visits")[1]


def _training(server: Server) -> Figures:
    def train() -> None:
        server.http.post("/api/model/train").raise_for_status()
        while (training := server.http.get("/api/pulse").json()["training"])["running"]:
            time.sleep(0.2)
        assert not training["error"], training

    yield "`POST /api/model/train`, until the model is there", _timed(train)
    yield _request(server, "POST", "/api/model/back")


def _stream(server: Server, devices: int) -> None:
    with server.http.stream("GET", "/api/stream") as stream:
        for line in stream.iter_lines():
            if not (devices := devices - line.startswith("data:")):
                return


def _webhook(server: Server) -> Callable[[], object]:
    heard = [{"gatewayId": gateway.eui, "rssi": -90, "snr": 5} for gateway in server.site.gateways.all()]

    def post() -> None:
        event = {"time": datetime.now(UTC).isoformat(), "deviceInfo": {"devEui": dev_eui(1)}, "rxInfo": heard}
        server.http.post("/api/webhook", json=event).raise_for_status()

    return post


def _request(server: Server, method: str, path: str, body: Any = None, repeats: int = 1) -> tuple[str, str]:
    content: Any = {"content" if isinstance(body, bytes) else "json": body}
    figure = _timed(lambda: server.http.request(method, path, **content).raise_for_status(), repeats)
    route = path if path.endswith("smooth=true") else path.partition("?")[0]
    return f"`{method} {route}`", figure


def _timed(action: Callable[[], object], repeats: int = 1) -> str:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(seconds):,.0f} ms"
