"""A register of fixed devices in a site: importing it, learning from it, and auditing it."""

import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.tables.devices import read_device_table
from chirpfix.simulation.city import START, City
from chirpfix.site.labels.register import import_devices
from chirpfix.site.labels.sources import label_sources, set_sensor, training_messages
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.audits import audit_site
from chirpfix.survey.surveys import site_survey
from chirpfix.training.register import with_logged_register
from tests.service.rig import asynchronous, running

CITY = City(6000, 3)
EUI = "70b3d57ed0000001"


@pytest.fixture
def city(create_site, tmp_path):
    with create_site(tmp_path / "city") as site:
        yield site


def register(site, text):
    (path := site.folder.parent / "register.csv").write_text(text)
    return import_devices(site, read_device_table(path))


def positions(site):
    return {source.device: (source.latitude, source.longitude) for source in label_sources(site)}


def devices_of(messages):
    return set(messages.table["device"])


def uplink(latitude, minute=0, **locations):
    locations["user"] = {"latitude": latitude, "longitude": 4.4, "source": "SOURCE_REGISTRY"}
    message = {
        "f_cnt": minute,
        "received_at": f"2026-06-01T00:{minute:02}:00Z",
        "rx_metadata": [{"gateway_ids": {"gateway_id": "roof"}, "rssi": -90}],
        "locations": locations,
    }
    return {"end_device_ids": {"device_id": "pump", "dev_eui": EUI}, "uplink_message": message}


def log_of(tmp_path, *events):
    (tmp_path / "log.json").write_text("\n".join(map(json.dumps, events)))
    return chirpfix.read(tmp_path / "log.json")


def test_the_commands_find_a_wrong_position_and_take_its_correction(city, cli, tmp_path):
    messages = CITY.meters(CITY.scatter(30, 1), 3, 1)
    table = messages.table.unique("device", maintain_order=True).select(
        name="device", lat="latitude", lon="longitude"
    )
    wrong = table.with_columns(pl.col("lat") + 0.02 * (pl.col("name") == "meter-1-7"))
    (tmp_path / "register.csv").write_text(wrong.write_csv() + "silent,50.9,4.4\n")
    assert "31" in cli("beacon", "import", tmp_path / "register.csv", "--site", city.folder).stderr
    import_messages(city, messages.with_columns(latitude=None, longitude=None))
    for name, latitude, longitude in CITY.gateways().rows():
        city.gateways.place(name, latitude=latitude, longitude=longitude)
    assert len(city.devices.all()) == 31 and not any(device.app_key for device in city.devices.all())
    assert training_messages(city).table["latitude"].count() == 90

    rows = pl.read_csv(io.StringIO(cli("audit", "--site", city.folder).stdout))
    assert rows["device", "verdict"][[0, -1]].rows() == [("meter-1-7", "misplaced"), ("silent", "unheard")]
    assert rows["distance_m"][0] == pytest.approx(2224, abs=rows["radius_m"][0])
    assert devices_of(site_survey(city, listen=False)[0]) == set(table["name"]) - {"meter-1-7"}
    register(city, table.write_csv())
    assert set(audit_site(city)["verdict"]) == {"ok", "unheard"}


def test_a_logs_registry_teaches_only_what_was_sent_from_the_registered_positions():
    homes = CITY.scatter(30, 1)
    now = homes.copy()
    now[:2] = (homes[:2] + 3000) % 6000
    names = [f"meter-{number}" for number in range(30)]
    log = CITY.record(np.vstack([homes] * 4 + [now] * 4), names * 8, 600 * np.arange(240), 1)
    registered = CITY.degrees(np.vstack([homes[0], now[1], (homes[2] + 3000) % 6000, homes[3:]]))
    log = replace(
        log.with_columns(latitude=None, longitude=None),
        device_positions=dict(zip(names, registered[:, ::-1].tolist(), strict=True)),
    )
    taught = with_logged_register(log, CITY.gateways()).table
    rounds = taught.group_by("device").agg((pl.col("message").cast(int) - 1) // 30)
    assert dict(rounds.rows()) == {name: [*range(8)] for name in names[3:]} | {
        "meter-0": [0, 1, 2, 3],  # it was moved away
        "meter-1": [4, 5, 6, 7],  # it was moved, and its position was corrected
    }


def test_a_table_with_keys_may_be_imported_again(city):
    head = f"name,dev_eui,app_key,latitude,longitude\npump,{EUI.upper()},{'AB' * 16},"
    assert [len(register(city, f"{head}{at},4.4\n")[0]) for at in (51, 52)] == [1, 0]
    assert positions(city) == {"pump": (52, 4.4)}
    register(city, f"DevEUI;Lat;Lon\n{EUI};53,5;4,4\n")
    assert positions(city) == {"pump": (53.5, 4.4)}
    assert city.devices.get("pump").app_key == "ab" * 16


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,lat\na,51\n", "both a latitude and a longitude"),
        ("name,lat,lon\na,51,4\nb,51,\n", "line 3.*no longitude"),
        ("name,lat,lon\na,51,4\nb,151,4\n", "line 3.*not a latitude"),
        ("name,lat,lon\na,51,4\na,52,4\n", "line 3.*twice"),
    ],
)
def test_a_bad_register_is_refused_whole(city, text, cause):
    with pytest.raises(ChirpfixError, match=cause):
        register(city, text)
    assert not city.devices.all()


def test_the_things_stacks_registry_counts_but_overrules_nobody(city, tmp_path):
    solved = {"latitude": 1.5, "longitude": 1.5, "source": "SOURCE_LORA_RSSI_GEOLOCATION"}
    log = log_of(tmp_path, uplink(51, other=solved))
    assert log.at_registered_positions().table["latitude", "longitude"].rows() == [(51, 4.4)]
    import_messages(city, log)
    assert positions(city) == {"pump": (51, 4.4)}
    register(city, "name,lat,lon\npump,52,4.4\n")
    import_messages(city, log_of(tmp_path, uplink(53, 1)))
    assert positions(city) == {"pump": (52, 4.4)}


def test_a_tracker_is_not_taught_to_be_where_it_was_registered(city, tmp_path):
    moving = uplink(51, 1)
    moving["uplink_message"]["decoded_payload"] = {"latitude": 51.2, "longitude": 4.5}
    log = log_of(tmp_path, uplink(51), moving)
    import_messages(city, log)
    for messages in (log.at_registered_positions(), training_messages(city)):
        assert messages.table["latitude"].to_list() == [None, 51.2]


@asynchronous
async def test_the_registry_is_followed_live(city):
    # A webhook takes either server's events, and this network needs no API.
    city.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    async with running(city, START.timestamp() + 120) as rig:
        for minute, latitude in enumerate((51, 52)):
            await rig.post(uplink(latitude, minute))
            await rig.service.settle()
            assert positions(city) == {"pump": (latitude, 4.4)}


def test_a_register_does_not_switch_pruning_off(city):
    import_messages(city, CITY.meters(CITY.scatter(2, 1), 3, 1).with_columns(latitude=None, longitude=None))
    register(city, "name,lat,lon\nmeter-1-0,51,4\n")
    set_sensor(city, "meter-1-1", degrees=(51, 4))
    list(city.prune(round(START.timestamp() + 86400) * 10**6))
    assert dict(city.messages().table["device"].value_counts().rows()) == {"meter-1-0": 1, "meter-1-1": 3}
