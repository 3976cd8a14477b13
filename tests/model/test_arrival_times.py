"""Positions from arrival times."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.geometry import coordinates, distance_m
from chirpfix.core.messages import Position
from chirpfix.model.geolocation.estimates import NO_ESTIMATE, Estimate
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.positions import combine
from chirpfix.model.geolocation.timing import Timing
from chirpfix.model.tracker import DeviceTracker
from chirpfix.simulation.city import City
from chirpfix.training.scoring.scores import score
from chirpfix_core.fingerprint import NO_SNR, Fingerprint

CITY = City()
SQUARE = {1: (0.0, 0.0), 2: (4000.0, 0.0), 3: (0.0, 4000.0), 4: (4000.0, 4000.0), 5: (2000.0, -1000.0)}
PRECISE = Timing(10, 10)


def stamps(x, y, sent_ns=0, points=SQUARE):
    return [
        (gateway, round(sent_ns + np.hypot(x - east, y - north) / 0.299702) % 10**9)
        for gateway, (east, north) in points.items()
    ]


def locate(arrivals, points=SQUARE, geographic=False):
    return DeviceTracker(None, GatewayMap(points, geographic, PRECISE)).update(Fingerprint([]), -1, arrivals)


def timed(messages):
    return replace(messages, rssi=np.full(len(messages.rssi), np.nan))


def unlabelled(messages):
    return messages.with_columns(latitude=None, longitude=None)


def errors_m(located, messages):
    return distance_m(coordinates(located, True), coordinates(messages.table, True), True)


@pytest.fixture(scope="module")
def known():
    return timed(CITY.meters(CITY.scatter(150, 1), 5, 1))


@pytest.fixture(scope="module")
def others():
    return timed(CITY.meters(CITY.scatter(150, 2), 5, 2))


@pytest.fixture(scope="module")
def learnt(known):
    return chirpfix.train(known, gateways=CITY.gateways())


@pytest.mark.parametrize("sent_ns", [0, 999_990_000])  # the second reaches some gateways in the next second
@pytest.mark.parametrize("gateways", [3, 5])
def test_exact_stamps_give_the_position(sent_ns, gateways):
    position = locate(stamps(1234, 777, sent_ns)[:gateways])
    assert (position.status, position.source) == ("located", "tdoa")
    assert np.hypot(position.x - 1234, position.y - 777) < 3
    assert 10 < position.radius_m < 50


def test_distances_are_those_on_the_ellipsoid():
    # A degree of the equator is 111,319.49 m, and one of a meridian there 110,574.3 m.
    points = {1: (179.9, 0.0), 2: (-179.8, 0.0), 3: (180.0, 0.3), 4: (180.0, -0.05)}
    metres = {1: 11_131.9, 2: 22_263.9, 3: 33_172.3, 4: 5_528.7}
    position = locate([(n, round(m / 0.299702)) for n, m in metres.items()], points, geographic=True)
    assert (abs(position.longitude), position.latitude) == pytest.approx((180, 0), abs=3e-5)


@pytest.mark.parametrize("wrong_ns", [3_000, 40_000, 400_000_000])
def test_one_wrong_stamp_does_no_harm(wrong_ns):
    (gateway, ns), *right = stamps(1234, 777)
    position = locate([(gateway, ns + wrong_ns), *right])
    assert np.hypot(position.x - 1234, position.y - 777) < 10


def test_too_few_possible_stamps_give_no_position():
    assert locate(stamps(1234, 777)[:2]).status == "no_model"
    assert locate([*stamps(1234, 777)[:2], (3, 400_000_000)]).status == "no_model"
    assert locate([(1, 0), (2, 0), (3, 0)]).status == "no_model"


def test_the_radius_admits_a_mirror_solution():
    line = {1: (0.0, 0.0), 2: (2000.0, 0.0), 3: (4000.0, 0.0)}
    position = locate(stamps(1500, 900, points=line), line)
    assert np.hypot(position.x - 1500, abs(position.y) + 900) < 1.1 * position.radius_m


def test_a_track_averages_at_rest_and_follows_a_jump_at_once():
    rng, tracker = np.random.default_rng(1), DeviceTracker(None, GatewayMap(SQUARE, False, Timing(100, 10)))

    def error_m(x, y):
        noisy = [(gateway, ns + 5000 + int(rng.normal(0, 333))) for gateway, ns in stamps(x, y)]
        position = tracker.update(Fingerprint([]), 600, noisy)
        return np.hypot(position.x - x, position.y - y), position.radius_m

    errors, radii = np.array([error_m(1000, 1000) for _ in range(80)]).T
    assert np.median(errors[-30:]) < 30 and np.median(radii[-30:]) < radii[0] / 3
    assert error_m(2500, 1000)[0] < 250


def test_live_and_from_a_table_the_answers_are_the_same(learnt):
    points = np.repeat(CITY.scatter(3, 3), [70, 1, 9], axis=0)
    trip = CITY.record(points, ["van"] * 80, np.arange(80) * 60, 3)
    trip = replace(trip, snr=trip.snr * np.nan, arrival_ns=np.where(trip.owner % 7, trip.arrival_ns, np.nan))
    tracker, live = learnt.tracker(), []
    for _, rows in trip.receptions().group_by("message", maintain_order=True):
        heard = [
            (learnt.card.gateways[name], *rest)
            for name, *rest in rows["gateway", "rssi", "arrival_ns"].rows()
        ]
        seen = Fingerprint([(number, int(rssi), NO_SNR) for number, rssi, _ in heard])
        live.append(tracker.update(seen, 60, [(number, ns) for number, _, ns in heard if ns is not None]))
    assert {position.source for position in live} == {"tdoa", "gateways"}
    table = learnt.locate(trip, track=True).drop("message", "time", "device").rows()
    assert [row for row in table if row[-1] == "tdoa"] == [row for row in live if row.source == "tdoa"]


def test_the_survey_keeps_its_place_where_arrival_times_agree():
    gateways = GatewayMap(SQUARE, False)
    surveyed = Position("located", "Yard", 0.7, x=0, y=0, radius_m=100, source="survey")
    sharper = surveyed._replace(x=35.2, radius_m=50, source="tdoa")
    assert combine(surveyed, NO_ESTIMATE, Estimate(44, 0, 50), gateways) == sharper
    assert combine(surveyed, NO_ESTIMATE, Estimate(500, 0, 20), gateways)[1:3] == (None, None)
    named = Position("located", "Yard", 0.7, source="survey")
    assert combine(named, NO_ESTIMATE, Estimate(35.2, 0, 50), gateways) == sharper


def test_delays_are_learnt_from_known_positions_though_some_are_wrong(known, others, learnt):
    slow = [replace(m, arrival_ns=(m.arrival_ns + 2000 * (m.gateway % 3)) % 1e9) for m in (known, others)]
    wrong = pl.col("device").str.ends_with("7") * 0.03
    model = chirpfix.train(
        slow[0].with_columns(latitude=pl.col("latitude") + wrong), gateways=CITY.gateways()
    )
    best, found = (score(m.locate(t), t.table) for m, t in ((learnt, others), (model, slow[1])))
    assert found["median_m"] < 1.1 * best["median_m"] < 130
    assert 0.85 < found["radius_coverage"] < 0.99
    blind = chirpfix.train(unlabelled(slow[0]), gateways=CITY.gateways())
    assert score(blind.locate(slow[1]), others.table)["median_m"] < 1.3 * best["median_m"]
    assert score(learnt.locate(slow[1]), others.table)["median_m"] > 2 * best["median_m"]
    assert not (model.card.timing.faults or blind.card.timing.faults)


@pytest.mark.parametrize("labels", [lambda messages: messages, unlabelled])
@pytest.mark.parametrize(("degrees", "lost_pps"), [(0.02, False), (0.1, False), (40, False), (0, True)])
def test_a_faulty_gateway_is_named_and_does_no_harm(known, others, learnt, caplog, labels, degrees, lost_pps):
    def spoiled(messages):
        random = np.random.default_rng(0).integers(10**9, size=len(messages.rssi))
        return replace(
            messages, arrival_ns=np.where((messages.gateway == 5) & lost_pps, random, messages.arrival_ns)
        )

    gateways = CITY.gateways().with_columns(pl.col("latitude") - degrees * (pl.col("gateway") == "roof-6"))
    model = chirpfix.train(labels(spoiled(known)), gateways=gateways)
    assert list(model.card.timing.faults) == ["roof-6"] and "roof-6" in caplog.text
    without = np.nanmedian(errors_m(learnt.locate(others, down=["roof-6"]), others))
    assert np.nanmedian(errors_m(model.locate(spoiled(others)), others)) < 1.25 * without


def test_the_timing_survives_the_model_file(learnt, others, tmp_path):
    learnt.save(tmp_path / "model.cfx")
    assert chirpfix.load(tmp_path / "model.cfx").locate(others).equals(learnt.locate(others))
    assert learnt.card.scores["median_m"] < 200


def test_a_real_network_by_the_commands(cli, real_data, tmp_path):
    log, gateways = real_data / "albany.csv.gz", real_data / "albany-gateways.csv"
    blind = ("--column", "latitude=")
    assert "gw06" in cli("train", log, *blind, "--gateways", gateways, cwd=tmp_path).stderr
    located = pl.read_csv(io.StringIO(cli("locate", "model.cfx", log, "--track", cwd=tmp_path).stdout))
    labels = chirpfix.read(log)
    errors = errors_m(located, labels)
    assert (located["source"] == "tdoa").mean() > 0.99
    assert np.nanmedian(errors) < 600
    assert 0.85 < np.mean(errors <= located["radius_m"].to_numpy()) < 0.97
