"""Finding the fixed devices that are not where they are registered."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.drift.register.audit import audit
from chirpfix.simulation.city import START, City, misregistered
from chirpfix.training.ground.gateway_positions import gateway_points

CITY = City()
GATEWAYS = gateway_points(CITY.gateways())


def test_wrong_positions_lead_by_signal_strength_alone():
    wrong = [f"meter-1-{number}" for number in range(40)]
    rows = audit(misregistered(CITY.meters(CITY.scatter(2000, 1), 4, 1, stamps=False), wrong, 2000), {})
    assert rows["device"][:40].is_in(wrong).sum() >= 30
    right = rows.filter(~pl.col("device").is_in(wrong))
    assert (right["verdict"] == "ok").mean() > 0.99
    assert 0.85 < (right["distance_m"] <= right["radius_m"]).mean() < 0.97


def test_no_device_is_judged_by_its_own_position():
    messages = CITY.meters(CITY.scatter(100, 1), 3, 1, stamps=False)
    found = [
        audit(misregistered(messages, ["meter-1-0"], metres), {}).filter(device="meter-1-0")
        for metres in (0, 1, 50, 5_000_000)
    ]
    assert np.ptp([row["found_latitude"][0] for row in found]) < 0.002
    assert [row["verdict"][0] for row in found] == ["ok", "ok", "ok", "misplaced"]


@pytest.mark.parametrize("right", [0, 10])
def test_devices_at_a_placeholder_do_not_vouch_for_each_other(right):
    is_right = pl.col("device").is_in([f"meter-1-{number}" for number in range(right)])
    messages = CITY.meters(CITY.scatter(100, 1), 3, 1).with_columns(
        latitude=pl.when(is_right).then("latitude").otherwise(50.9),
        longitude=pl.when(is_right).then("longitude").otherwise(4.42),
    )
    rows = audit(messages, GATEWAYS)
    assert (rows.filter(~is_right)["verdict"] == "misplaced").mean() > 0.9
    assert (rows.filter(is_right)["verdict"] == "ok").sum() == right


@pytest.mark.parametrize("has_rssi", [True, False])
def test_a_move_is_dated(has_rssi):
    homes = CITY.scatter(60, 1)
    points = np.tile(homes, (10, 1, 1))
    points[6:, :3] = np.abs(homes[:3] - 1500)
    days = np.repeat(range(10), 60)
    messages = CITY.record(points.reshape(-1, 2), [f"m{i}" for i in range(60)] * 10, days * 86400, 1)
    registered = np.tile(CITY.degrees(homes), (10, 1))
    registered[2::60] = CITY.degrees(points[-1, 2])  # its move is in the register already
    messages = messages.with_columns(longitude=registered[:, 0], latitude=registered[:, 1])
    rows = audit(messages if has_rssi else replace(messages, rssi=messages.rssi * np.nan), GATEWAYS)
    then = START + timedelta(days=6)
    assert set(rows.drop_nulls("moved")["device", "verdict", "moved", "messages"].rows()) == {
        ("m0", "moved", then, 4),
        ("m1", "moved", then, 4),
        ("m2", "ok", then, 4),
    }
    assert set(rows["device"][:2]) == {"m0", "m1"}


def test_a_device_that_nothing_locates_is_not_accused():
    rows = audit(CITY.meters(CITY.scatter(3, 1), 2, 1), {})
    assert rows["verdict", "distance_m", "source"].unique().rows() == [("unknown", None, None)]


def test_a_real_register_with_a_tenth_wrong(real_data):
    messages = chirpfix.read(real_data / "albany.csv.gz")
    counts = messages.table["device"].value_counts().sort("device")
    wrong = counts.gather_every(10)
    gateways = gateway_points(pl.read_csv(real_data / "albany-gateways.csv"))
    rows = audit(misregistered(messages, wrong["device"].to_list(), 5000), gateways)
    leading = rows["device"][: len(wrong)].to_list()
    assert wrong.filter(pl.col("count") >= 4)["device"].is_in(leading).mean() >= 0.8
