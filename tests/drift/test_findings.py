import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.core.paths import MODELS
from chirpfix.drift.findings import find_drift, last_days
from chirpfix.model.model import Model
from chirpfix.simulation.changed_floor import ChangedFloor
from chirpfix.site import Site
from tests.service.rig import START, asynchronous, chirpstack_event, install_model, running, until

DEMO = MODELS / "demo.cfx"
MODEL = chirpfix.load(DEMO)


def walk(day=7, **changes):
    return ChangedFloor(**changes).walk(24, 10, day).with_columns(place=None, x=None, y=None)


def told(messages, model=MODEL):
    return {finding.gateway: finding.change for finding in find_drift(model, messages).findings}


@pytest.mark.parametrize(("day", "beacon_db"), [(5, 0), (6, -4), (7, 4)])
def test_other_days_and_beacons_are_no_drift(day, beacon_db):
    drift = find_drift(MODEL, walk(day, gains=dict.fromkeys(MODEL.card.gateways, beacon_db)))
    assert not drift.findings
    assert len(drift.judged) >= 5


@pytest.mark.parametrize("where", [(1, 1), (12, 8.5), (23, 16)])
def test_a_resting_parcel_is_too_little_to_go_by(where):
    drift = find_drift(MODEL, ChangedFloor().record([(None, *where)], 300, 9, "parcel"))
    assert (drift.findings, drift.judged) == ([], [])


def test_two_steps_are_found_with_their_sizes():
    found = find_drift(MODEL, walk(gains={"library": -8, "east-stairs": 8})).findings
    assert {f.gateway: f.db for f in found} == pytest.approx({"library": -8, "east-stairs": 8}, abs=2.5)


@pytest.mark.parametrize(
    ("gateway", "position", "change"),
    [("library", None, "silent"), ("roof", (10, 30), "appeared")],
)
def test_silent_and_new_gateways(gateway, position, change):
    assert told(walk(moves={gateway: position})) == {gateway: change}


def test_a_moved_gateway_is_found_on_many_days_and_no_other_is_blamed():
    moves = [("west-stairs", (12, -6)), ("west-stairs", (30, 22)), ("library", (20, -30))]
    reports = [(name, told(walk(day, moves={name: to}))) for name, to in moves for day in range(7, 13)]
    assert all(report in ({}, {name: "moved"}) for name, report in reports)
    assert sum(bool(report) for _, report in reports) >= len(reports) / 3


def test_a_moved_gateway_is_not_hidden_by_the_scatter_that_it_causes_in_others():
    reports = [told(walk(day, moves={"west-stairs": (10, -15)})) for day in range(7, 13)]
    assert reports.count({"west-stairs": "moved"}) >= 4


def test_a_gateway_that_found_no_room_is_not_new():
    model = Model(MODEL.table, replace(MODEL.card, left_out=["Roof"]))
    assert not told(walk(moves={"roof": (10, 30)}), model)


def test_only_the_last_days_count():
    old, new = walk(3), walk(9)
    assert len(last_days(Messages.concat([new, old]))) == len(new)
    assert len(last_days(old.with_columns(time=None))) == len(old)


def test_nothing_to_check():
    assert find_drift(MODEL, walk()[np.zeros(0, int)]).spots == 0


def test_command_needs_no_training_library(tmp_path):
    walk(gains={"library": -8}).receptions().write_csv(tmp_path / "week.csv")
    command = [sys.executable, "-X", "importtime", "-m", "chirpfix", "drift", DEMO, tmp_path / "week.csv"]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert [(f["gateway"], f["change"]) for f in json.loads(done.stdout)["findings"]] == [
        ("library", "weaker")
    ]
    assert not {"tensorflow", "sklearn"} & set(done.stderr.split())


def test_command_on_a_site(tmp_path, cli):
    folder = tmp_path / "site"
    Site.create(folder, "EU868").close()
    assert "no model yet" in cli("drift", "--site", folder, check=False).stderr
    weak = walk(gains={"library": -8}).receptions()
    weak.with_columns(pl.col("time").dt.to_string("%FT%TZ")).write_csv(tmp_path / "week.csv")
    cli("import", tmp_path / "week.csv", "--site", folder)
    assert cli("drift", DEMO, "--site", folder).stdout.startswith("library hears")


@asynchronous
async def test_the_service_shows_drift_in_a_gateways_health(tmp_path):
    with Site.create(tmp_path / "site", "EU868") as site:
        for name in MODEL.card.gateways:
            site.gateways.add(name)
        for path in sorted(MODEL.card.places, key=MODEL.card.places.get):
            site.places.add(path)
        site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
        async with running(site) as rig:
            weak = walk(gains={"library": -8}).receptions()
            for count, heard in enumerate(weak.partition_by("message")):
                readings, hz = heard.select("gateway", "rssi", "snr").rows(), heard["frequency_mhz"][0] * 1e6
                await rig.post(chirpstack_event(readings, START - 1000 + count, count, hz=round(hz)))
            await rig.service.settle()
            install_model(site)
            await rig.service.settle()
            await until(lambda: rig.service.drift.advice("library"), "the check")
            advice = {g["name"]: g["drift"] for g in (await rig.get("health"))["gateways"] if g["drift"]}
    assert list(advice) == ["library"]
    assert "weaker" in advice["library"]
