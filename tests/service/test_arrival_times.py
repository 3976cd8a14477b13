"""Arrival times in a site: stored, exported, backed up, and used live."""

import io
import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.geometry import distance_m
from chirpfix.model.tracks import latest_positions
from chirpfix.networks.clock import VirtualClock
from chirpfix.service.positions import arrival_solver
from chirpfix.simulation.city import START, City
from chirpfix.site import Site
from chirpfix.site.backup import back_up, restore
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages
from tests.service.rig import asynchronous, chirpstack_event, running

CITY = City(6000, 3)
NOW = START.timestamp() + 3 * 86400


@pytest.fixture
def city(create_site, tmp_path, database_url):
    with create_site(tmp_path / "city", database=database_url) as site:
        site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
        yield site


def unlabelled(messages):
    return messages.with_columns(latitude=None, longitude=None)


def receptions(messages):
    return messages.receptions().select("time", "device", "gateway", "rssi", "arrival_ns").sort(pl.all())


def events(messages, gateways):
    """ChirpStack's, with the gateways' coordinates."""
    located = messages.receptions().join(gateways, "gateway", suffix="_of_gateway")
    for f_cnt, (_, rows) in enumerate(located.sort("time").group_by("time", maintain_order=True)):
        event = chirpstack_event([], NOW + f_cnt, f_cnt)
        event["rxInfo"] = [
            {
                "gatewayId": row["gateway"],
                "rssi": row["rssi"],
                "fineTimeSinceGpsEpoch": f"1400000000.{row['arrival_ns']:09}s",
                "location": {
                    "latitude": row["latitude_of_gateway"],
                    "longitude": row["longitude_of_gateway"],
                },
            }
            for row in rows.iter_rows(named=True)
        ]
        yield event


def error_m(position, point):
    return distance_m(np.array([position["longitude"], position["latitude"]]), CITY.degrees(point), True)


def test_stamps_go_through_store_export_and_backup(city, tmp_path):
    messages = unlabelled(CITY.meters(CITY.scatter(5, 1), 2, 1))
    early = replace(messages[:2], arrival_ns=None)
    mixed = replace(
        messages,
        rssi=np.where(
            (messages.owner > 7) | ((messages.owner > 1) & (messages.gateway == 4)), np.nan, messages.rssi
        ),
        arrival_ns=np.where((messages.gateway == 1) & (messages.owner < 8), np.nan, messages.arrival_ns),
    )
    assert import_messages(city, early).added == 2
    assert [import_messages(city, mixed).added for _ in range(2)] == [8, 0]
    export_csv(city, stream := io.BytesIO())
    (tmp_path / "export.csv").write_bytes(stream.getvalue())
    assert receptions(chirpfix.read(tmp_path / "export.csv")).equals(receptions(mixed))
    back_up(city, tmp_path / "city.backup")

    with restore(tmp_path / "city.backup", tmp_path / "restored") as restored:
        assert receptions(restored.messages()).equals(receptions(mixed))


@asynchronous
async def test_a_site_without_survey_or_model_locates_by_arrival_times(city):
    point = np.array([2500.0, 3300.0])
    sent = CITY.meters(point[None], 4, 1)
    sent = replace(sent, rssi=np.where(sent.gateway % 2, np.nan, sent.rssi))
    async with running(city, NOW) as rig:
        for event in events(sent, CITY.gateways()):
            await rig.post(event)
            await rig.service.settle()
        found = await rig.get("devices/tracker")
        assert found["source"] == "tdoa" and error_m(found, point) < 300
        heard = sent[:1].receptions().select("gateway", pl.col("arrival_ns") + 1_400_000_000 * 10**9)
        asked = (await rig.http.post("/api/locate", json={"receptions": heard.to_dicts()})).json()
        assert asked["source"] == "tdoa" and error_m(asked, point) < 300
        refused = await rig.http.post("/api/locate", json={"receptions": [{"gateway": "roof-1"}]})
        assert refused.status_code == 422 and "rssi or an arrival_ns" in refused.text
    assert (
        receptions(city.messages())
        .drop("time", "device")
        .sort(pl.all())
        .equals(receptions(sent).drop("time", "device").sort(pl.all()))
    )


@asynchronous
async def test_no_uplink_waits_for_the_solver_and_its_position_is_mended_afterwards(tmp_path, monkeypatch):
    compiled, solve = threading.Event(), arrival_solver._solve_an_example
    monkeypatch.setattr(arrival_solver, "_solve_an_example", lambda: compiled.wait(60) and solve())
    monkeypatch.setattr("chirpfix.service.watches.timing._SOLVER_WAIT_S", 0)
    monkeypatch.setattr(VirtualClock, "is_real", True)
    with Site.create(tmp_path / "city", "EU868") as city:
        city.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
        for name, latitude, longitude in CITY.gateways().rows():
            city.gateways.add(name)
            city.gateways.place(name, latitude=latitude, longitude=longitude)

        async def sources():
            return [position["source"] for position in await rig.get("devices/tracker/history")]

        async with running(city, NOW + 10) as rig:
            for event in events(CITY.meters(np.array([[2500.0, 3300.0]]), 2, 1), CITY.gateways()):
                await rig.post(event)
            await rig.service.settle()
            assert await sources() == ["gateways", "gateways"]
            compiled.set()
            await rig.service._live.solver.wait()
            await rig.service.settle()
            await rig.service.relocation.finish()
            assert await sources() == ["tdoa", "tdoa"]
            assert (await rig.get("devices/tracker"))["source"] == "tdoa"


@asynchronous
async def test_faulty_gateways_are_named_in_health_and_drift_until_they_are_mended(city, cli):
    log = unlabelled(CITY.meters(CITY.scatter(60, 1), 4, 1))
    random = np.random.default_rng(0).integers(10**9, size=len(log.rssi))
    import_messages(city, replace(log, arrival_ns=np.where(log.gateway == 0, random, log.arrival_ns)))
    for name, latitude, longitude in CITY.gateways().rows():
        city.gateways.place(name, latitude=latitude + 0.03 * (name == "roof-5"), longitude=longitude)
    city.gateways.place("roof-9", latitude=10, longitude=20)

    async def advice():
        return {
            each["name"]: each["drift"] for each in (await rig.get("health"))["gateways"] if each["drift"]
        }

    async with running(city, NOW) as rig:
        found = await advice()
        assert found.keys() == {"roof-1", "roof-5", "roof-9"} and "PPS" in found["roof-1"]
        assert sorted(cli("drift", "--site", city.folder).stdout.splitlines()) == sorted(found.values())
        lone = {"receptions": [{"gateway": "roof-9", "rssi": -90}]}
        assert (await rig.http.post("/api/locate", json=lone)).json()["latitude"] is None
        errors = [
            error_m(await rig.get(f"devices/meter-1-{i}"), at)
            for i, at in enumerate(CITY.scatter(60, 1)[:15])
        ]
        healthy = CITY.gateways().filter(~pl.col("gateway").is_in(list(found)))
        expected = latest_positions(chirpfix.train(log, gateways=healthy).locate(log, track=True))
        rows = [expected.filter(device=f"meter-1-{i}").row(0, named=True) for i in range(15)]
        assert np.median(errors) < 1.1 * np.median(list(map(error_m, rows, CITY.scatter(60, 1))))
        for name, latitude, longitude in CITY.gateways().rows():
            city.gateways.place(name, latitude=latitude, longitude=longitude)
        assert (await advice()).keys() == {"roof-1"}
