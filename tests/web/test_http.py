import asyncio
import json
from datetime import UTC, datetime

from chirpfix.core.messages import Position
from chirpfix.site.messages.live import StoredPosition
from chirpfix_core.fingerprint import Fingerprint, reading
from tests.service.rig import START, Beacon, asynchronous, chirpstack_event, install_model, running

HEARD = [("west-stairs", -70, 9)]


@asynchronous
async def test_history_is_cut_by_time_and_count_under_any_name(hooked):
    name = "a/b <script>?"
    async with running(hooked) as rig:
        for count in range(5):
            await rig.post(chirpstack_event(HEARD, START - 5 + count, count, name))

        async def counts(device, **parameters):
            return [row["f_cnt"] for row in await rig.get(f"devices/{device}/history", **parameters)]

        after, before = (datetime.fromtimestamp(START - ago, UTC) for ago in (5, 2))
        assert await counts("a%2Fb%20%3Cscript%3E%3F", limit=2) == [3, 4]
        assert await counts("00000000000000AA", after=after.isoformat(), before=f"{before:%F %T}") == [1, 2]
        assert [row["device"] for row in await rig.get("devices")] == [name]
        assert (await rig.http.get("/api/devices/nobody")).status_code == 404


@asynchronous
async def test_geojson_draws_only_what_is_located_in_degrees(hooked):
    async with running(hooked) as rig:
        for status, eui in [("located", "1" * 16), ("unknown", "2" * 16)]:
            await rig.post(chirpstack_event(HEARD, START, 1, status, eui))
            rig.service.roster.states[eui].position = StoredPosition(status, latitude=51.2, longitude=4.4)
        features = (await rig.get("devices.geojson"))["features"]
        assert [f["geometry"] for f in features] == [{"type": "Point", "coordinates": [4.4, 51.2]}, None]
        assert len((await rig.get("devices/located/history.geojson"))["features"]) == 1


@asynchronous
async def test_the_stream_begins_with_the_present_and_follows_changes(site):
    parcel, other = Beacon(site, "parcel"), Beacon(site, "other")
    async with running(site) as rig:
        await rig.send(parcel)
        async with rig.http.stream("GET", "/api/stream?device=parcel") as response:
            events = (
                json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:")
            )
            assert (await anext(events))["f_cnt"] == 0
            await rig.send(other)
            await rig.send(parcel)
            assert (await anext(events))["f_cnt"] == 1
            rig.clock.advance(1000)
            assert (await anext(events))["presence"] == "stale"
            rig.service.roster.close()
            assert [event async for event in events] == []


@asynchronous
async def test_one_fingerprint_is_located_as_the_model_does(site, model):
    hz, heard = Beacon(site, "parcel").heard_at("B/B502/2")
    receptions = [
        {"gateway": site.gateways.get(name).eui.upper(), "rssi": r, "snr": s} for name, r, s in heard
    ]
    body = {"receptions": receptions, "sf": 7, "frequency_mhz": hz / 1e6}
    expected = model.position(
        Fingerprint([reading(model.card.gateways[n], r, s) for n, r, s in heard], 8681, 7)
    )
    async with running(site) as rig:
        assert (await rig.http.post("/api/locate", json=body)).status_code == 409
        install_model(site)
        await rig.service.settle()
        found = (await rig.http.post("/api/locate", json=body)).json()
        assert found == {name: getattr(expected, name) for name in Position._fields}
        unregistered = {"receptions": [{"gateway": "elsewhere", "rssi": -80}]}
        assert (await rig.http.post("/api/locate", json=unregistered)).json()["status"] == "unheard"
        site.gateways.remove("tower")
        await rig.service.settle()
        removed = {"receptions": [{"gateway": "tower", "rssi": -80}]}
        assert (await rig.http.post("/api/locate", json=removed)).json()["status"] == "unheard"


@asynchronous
async def test_openapi_describes_the_routes_and_no_page_loads_from_elsewhere(site):
    async with running(site) as rig:
        paths = (await rig.http.get("/openapi.json")).json()["paths"]
        assert {"/api/devices/{device}", "/api/stream", "/api/locate", "/api/health"} <= paths.keys()
        assert (await rig.http.get("/docs")).status_code == 404
        assert "default-src 'self'" in (await rig.http.get("/")).headers["content-security-policy"]


@asynchronous
async def test_other_web_pages_cannot_drive_it(site):
    async with running(site) as rig:

        async def status(method, headers):
            return (await rig.http.request(method, "/api/health", headers=headers)).status_code

        link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
        assert await status("GET", link) == await status("GET", {"origin": str(rig.http.base_url)}) == 200
        assert await status("POST", link) == 403
        assert await status("POST", {"origin": "null"}) == 403
        assert await status("GET", {"origin": "http://127.0.0.1:1"}) == 403
        assert await status("GET", {"sec-fetch-site": "same-site", "sec-fetch-dest": "script"}) == 403
        assert (await rig.get("health"))["drops"] == {"cross_site_request": 4}


@asynchronous
async def test_bad_requests_are_refused_and_counted(hooked, monkeypatch):
    bodies = [
        b"{",
        b"[" * 100_000,
        b'"\xff"',
        b'{"receptions": [{"gateway": "a", "rssi": NaN}]}',
        b'{"\\ud800": 1}',
    ]
    headers = {"content-type": "application/json"}

    async def raw(request):
        reader, writer = await asyncio.open_connection(rig.http.base_url.host, rig.http.base_url.port)
        writer.write(request)
        status = (await reader.readline()).split()[1]
        writer.close()
        return int(status)

    post = f"POST /api/locate?token={hooked.token} HTTP/1.1\r\nHost: localhost\r\n".encode()
    async with running(hooked) as rig:
        for body in bodies:
            assert (await rig.http.post("/api/locate", content=body, headers=headers)).status_code in (
                400,
                422,
            )
        assert (await rig.http.get("/api/devices/a/history?limit=10001")).status_code == 422
        assert "not JSON" in (await rig.http.post("/api/webhook", content=b"{", headers=headers)).text
        assert await raw(post + b"Content-Length: 9999999999\r\n\r\n") == 413
        assert await raw(post + b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + bytes(0x100001)) == 413
        with monkeypatch.context() as patch:
            patch.setattr("chirpfix.web.guard._BODY_TIMEOUT_S", 0.05)
            assert await raw(post + b"Content-Length: 5\r\n\r\n") == 408
        assert await raw(b"not HTTP\r\n\r\n") == 400
        assert (await rig.get("health"))["drops"] == {
            "malformed_request": 6,
            "malformed_message": 1,
            "oversized_request": 2,
            "unfinished_request": 1,
        }


@asynchronous
async def test_silent_connections_are_closed_and_streams_stay(site, monkeypatch):
    monkeypatch.setattr("chirpfix.web.server._FIRST_REQUEST_TIMEOUT_S", 0.5)
    monkeypatch.setattr("chirpfix.web.server.MAX_CONNECTIONS", 2)
    beacon = Beacon(site, "parcel")
    async with running(site) as rig, rig.http.stream("GET", "/api/stream") as stream:
        address = rig.http.base_url.host, rig.http.base_url.port
        reader, writer = await asyncio.open_connection(*address)
        assert await asyncio.wait_for(reader.read(), 30) == b""
        writer.close()
        async with rig.http.stream("GET", "/api/stream") as second:
            assert (second.status_code, (await rig.http.get("/api/health")).status_code) == (200, 503)
        await rig.send(beacon)
        assert '"parcel"' in await anext(line async for line in stream.aiter_lines() if "data" in line)


@asynchronous
async def test_unknown_query_parameters_are_refused(site):
    async with running(site) as rig:
        for path, cause in [
            (
                "devices?plaec=A",
                "query.plaec: no such parameter; this route takes search, place, zone, state",
            ),
            ("health?verbose=1", "this route takes none"),
            ("devices/a/stays?smooth=true", "this route takes after, before, limit"),
            ("events?kind=left", "zone_left"),
            ("devices?state=away&state=stale", "query.state: it can be given only once"),
        ]:
            response = await rig.http.get(f"/api/{path}")
            assert response.status_code == 422
            assert cause in response.json()["detail"]
        assert await rig.get("events", kind=["away", "back"]) == []
        assert (await rig.http.get("/?from=mail")).is_success
        backwards = {"place": "A", "at": "2027-01-02", "until": "2027-01-01"}
        assert "before it begins" in (await rig.http.get("/api/stays", params=backwards)).text
