"""What is queued for which beacon, through Python and the commands. No firmware runs here."""

import json
import random

import pytest

from benchmarks.fleet_update import make_site
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.updates import Status
from chirpfix.model.model_file import model_id
from chirpfix.provision.beacon import push as pushing
from chirpfix.provision.beacon.contents import site_places
from chirpfix.provision.beacon.push import beacon_states, cancel_push, change_settings, push
from chirpfix.site import schema
from chirpfix_core import updates
from tests.service.rig import asynchronous, running
from tests.updates.rig import OLD_MODEL, register, retrain


def package_for(site, device):
    return site.updates.all()[device.number].package


def states(site):
    return {state.name: state.state for state in beacon_states(site)}


def test_a_transfer_as_the_database_sees_it(tmp_path, database_url):
    with make_site(tmp_path / "site", database=database_url) as site:
        first, second = register(site, "first"), register(site, "second", interval_s=60)
        model = model_id(retrain(site))
        assert states(site) == {"first": "outdated", "second": "outdated"}
        push(site)
        change_settings(site, ["second"], {"interval_s": 600})
        package = package_for(site, first)
        assert package == package_for(site, second)  # it is stored once

        edits = site.edits("registry")
        site.updates.record_statuses(
            {first.number: Status(package.id, updates.RECEIVING, 213, OLD_MODEL, {})}
        )
        assert site.edits("registry") == edits
        assert states(site) == {"first": "sending", "second": "waiting"}
        assert push(site)[0].received_bytes == 213  # pushing again loses nothing

        site.updates.record_statuses(
            {
                first.number: Status(package.id, updates.INSTALLED, 0, model, {}),
                second.number: Status(package.id, updates.NO_SPACE, 0, OLD_MODEL, {"interval_s": 600}),
            },
        )
        done, failed = beacon_states(site)
        assert (done.state, done.model, failed.state, failed.model) == (
            "up to date",
            model,
            "failed",
            OLD_MODEL,
        )
        assert "flash is full" in failed.note
        assert (failed.settings["interval_s"], failed.pending_settings) == (600, {})
        assert not site.database.rows(schema.packages.select())

        push(site)
        site.updates.record_statuses({second.number: Status(package.id, updates.NO_SPACE, 0, OLD_MODEL, {})})
        assert states(site) == {
            "first": "up to date",
            "second": "waiting",
        }  # that refusal was the last push's


def test_only_what_a_beacon_lacks_is_sent(site):
    device = register(site, "parcel")
    assert push(site)[0].state == "up to date"
    site.places.add("Annexe/Store")
    assert 0 < push(site)[0].total_bytes < 300 and package_for(site, device).model is None

    table = retrain(site)
    assert beacon_states(site)[0].needs_push
    push(site)
    assert package_for(site, device).model == model_id(table)
    assert cancel_push(site)[0].state == "outdated" and not site.database.rows(schema.packages.select())


def test_going_back_during_a_transfer_sends_the_old_model_again(site):
    device, old = register(site, "parcel"), site.model_path.read_bytes()
    retrain(site)
    push(site)
    site.model_path.write_bytes(old)
    push(site)
    assert package_for(site, device).model == OLD_MODEL  # the other may be installed at any moment


def test_flashing_ends_a_transfer_and_keeps_the_settings_that_it_did_not_choose(site):
    device = register(site, "parcel")
    retrain(site)
    push(site)
    change_settings(site, ["parcel"], {"interval_s": 600, "mode": "tracker"})
    site.updates.note_flashed(device.number, site_places(site), {"interval_s": 60}, ["interval_s"])
    (state,) = beacon_states(site)
    assert (state.total_bytes, state.pending_settings) == (0, {"mode": "tracker"})


@pytest.mark.parametrize(
    ("names", "changes", "cause"),
    [
        (["parcel"], {}, "at least one beacon and one setting"),
        (["parcel"], {"interval_s": 5}, "from 10 to 86400"),
        (["parcel"], {"mode": "asleep"}, "handheld or tracker"),
        (["parcel"], {"sub_band": 1}, "only by flashing"),
        (["parcel"], {"report": True}, "Only a listening beacon"),
        (["parcel", "nobody"], {"burst": 5}, "no device 'nobody'"),
        (["parcel", "tag"], {"burst": 5}, "tag was not flashed"),
        (["parcel", "anchor"], {"burst": 5}, "is an anchor"),
        (["parcel", "old"], {"burst": 5}, "old: .* USB once"),
    ],
)
def test_bad_settings_queue_nothing(site, names, changes, cause):
    register(site, "parcel")
    register(site, "anchor", role="anchor")
    register(site, "old", takes_updates=False)
    site.devices.add("tag")
    with pytest.raises(ChirpfixError, match=cause):
        change_settings(site, names, changes)
    assert not any(state.pending_settings for state in beacon_states(site))


def test_what_cannot_be_sent_is_refused_with_the_reason(site, monkeypatch):
    with pytest.raises(ChirpfixError, match="no beacons yet"):
        push(site)
    register(site, "parcel", model=None)
    site.configure(network="ttn", network_options={"server": "127.0.0.1", "application": "beacons@ttn"})
    with pytest.raises(ChirpfixError, match=r"10 downlinks a day.* at least \d{2,3}\. Flash"):
        push(site)
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    with pytest.raises(ChirpfixError, match="only through MQTT"):
        push(site)
    site.configure(network="builtin", network_options={})
    monkeypatch.setattr(
        pushing, "site_places", lambda _: random.Random(0).randbytes(pushing.MAX_PACKAGE_BYTES)
    )
    with pytest.raises(ChirpfixError, match="at most 131,072"):
        push(site)
    assert not site.database.rows(schema.packages.select())


def test_the_commands(site, run, caplog):
    def beacon(*arguments):
        return run("beacon", *arguments, "--site", site.folder)

    register(site, "parcel")
    register(site, "old", takes_updates=False)
    retrain(site)
    assert "waiting" in beacon("push") and "old: Its firmware takes no updates" in caplog.text
    (changed,) = json.loads(beacon("set", "parcel", "--interval", "600", "--no-report", "--json"))
    assert changed["pending_settings"] == {"interval_s": 600, "report": False}
    beacon("push", "parcel", "--cancel")
    listed = {row["name"]: row["state"] for row in json.loads(beacon("updates", "--json"))}
    assert listed == {"parcel": "outdated", "old": "needs flashing"}
    assert {row["name"]: row["state"] for row in json.loads(beacon("list", "--json"))} == listed


@asynchronous
async def test_the_routes(site):
    register(site, "parcel")
    retrain(site)
    async with running(site) as rig:
        changed = await rig.http.post(
            "/api/updates/settings", json={"beacons": ["parcel"], "interval_s": 600}
        )
        assert (changed.status_code, changed.json()[0]["pending_settings"]) == (202, {"interval_s": 600})
        assert (await rig.http.post("/api/updates/push", json={"beacons": ["parcel"]})).status_code == 202
        (state,) = await rig.get("updates")
        assert (state["state"], state["model"]) == ("waiting", OLD_MODEL) and state["total_bytes"] > 1000
        for body, code in [({"interval_s": 5}, 400), ({"interval": 600}, 422), ({"burst": True}, 422)]:
            refused = await rig.http.post("/api/updates/settings", json={"beacons": ["parcel"], **body})
            assert refused.status_code == code
