from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.labels.register import import_devices
from chirpfix.site.registers.devices import number_devices
from chirpfix.site.registers.gateways import number_gateways
from chirpfix.site.registers.sessions import Session

EUI = "b827ebfffe000001"


def test_a_gateway_keeps_its_number_and_no_other_gets_it(site):
    first = site.gateways.add("Roof", "B8-27-EB-FF-FE-00-00-01", {"board": "ic880a"})
    assert site.gateways.get(f"eui-{EUI}") == site.gateways.get("roof") == first
    replaced = site.gateways.replace("roof")
    assert (replaced.number, replaced.options) == (1, {"board": "ic880a"})
    assert replaced.eui != EUI
    assert site.gateways.get(EUI) == replaced  # for old logs
    site.gateways.remove("roof")
    assert site.gateways.add("cellar", EUI).number == 2
    assert [gateway.name for gateway in site.gateways.all()] == ["cellar"]
    assert site.gateway_numbers() == {"Roof": 1, "cellar": 2}
    with pytest.raises(ChirpfixError, match="was removed"):
        site.gateways.add("roof")
    with pytest.raises(ChirpfixError, match="belongs to gateway cellar"):
        site.gateways.replace("roof", EUI)
    assert not site.gateways.replace("roof").removed


def test_naming_a_gateway_or_device_that_was_only_heard_keeps_its_number(site):
    with site.database.writing("registry") as connection:
        number_gateways(connection, ["other", EUI.upper()])
        number_devices(connection, [("other", None), (EUI, None)])
    assert site.gateways.add("roof", EUI).number == 2
    assert site.devices.add("parcel", dev_eui=EUI).number == 2


def test_gateway_numbers_end_where_an_echo_does(site, monkeypatch):
    monkeypatch.setattr("chirpfix.site.registers.gateways.MAX_GATEWAY_NUMBER", 2)
    with site.database.writing("registry") as connection:
        assert number_gateways(connection, ["a", "b", "c", "A"]) == {"a": 1, "b": 2, "A": 1}
    with pytest.raises(ChirpfixError, match="at most 2"):
        site.gateways.add("d")


def test_additions_at_the_same_time_get_different_numbers(site):
    with ThreadPoolExecutor(4) as pool:
        numbers = pool.map(lambda i: site.devices.add(f"beacon {i}").number, range(12))
    assert sorted(numbers) == list(range(1, 13))


def test_a_removed_device_loses_its_keys_and_session(site):
    device = site.devices.add("parcel")
    assert device.app_key not in repr(device)
    flashed = site.devices.flashed("parcel", chip_id="24:0a:c4", board="t-beam", model="abc")
    assert site.devices.with_chip("24:0a:c4") == flashed
    session = Session(device.dev_eui, 1, 2, 0xFFFFFFFF, bytes(16), bytes(range(16)))
    site.sessions.save([session])
    session.f_cnt_up = 2**32 - 1
    site.sessions.save([session, session])
    assert site.sessions.load() == {device.dev_eui: session}

    assert site.devices.remove(device.dev_eui.upper()).app_key is None
    assert (site.devices.all(), site.devices.with_chip("24:0a:c4"), site.sessions.load()) == ([], None, {})
    with pytest.raises(ChirpfixError, match="was removed"):
        site.devices.add("parcel")


def test_two_devices_that_a_network_names_alike_stay_apart(site):
    with site.database.writing("registry") as connection:
        reports = [("tag", "1" * 16), ("tag", "2" * 16), ("renamed", "1" * 16)]
        assert list(number_devices(connection, reports).values()) == [1, 2, 1]


def test_places_are_numbered_once_however_they_are_spaced(site):
    site.places.add("A/Ku\u0308che")
    moved = site.places.add(" A / Küche/", x=1, y=2)
    assert (moved.number, moved.x) == (1, 1)
    assert site.place_numbers() == {"A/Küche": 1}
    for path, coordinates in [
        ("/", {}),
        ("a\0", {}),
        ("b", {"x": 1}),
        ("b", {"latitude": 91, "longitude": 0}),
    ]:
        with pytest.raises(ChirpfixError):
            site.places.add(path, **coordinates)


@pytest.mark.parametrize(("taken", "wanted"), [("Ladder", "ladder"), ("Échelle", "éCHELLE")])
def test_two_devices_cannot_differ_only_in_letter_case(site, taken, wanted):
    site.devices.add(taken)
    tag = site.devices.add("tag")
    with pytest.raises(ChirpfixError, match=f"{taken} names another device"):
        site.devices.rename("tag", wanted)
    with pytest.raises(ChirpfixError, match=f"{taken} is already registered"):
        site.devices.add(wanted)
    with pytest.raises(ChirpfixError, match="row 2: device Bed is already registered"):
        site.devices.add_many({"row 1": {"name": "Bed"}, "row 2": {"name": "BED"}})
    for on_network in ("tag", wanted):
        site.devices.follow_network({tag.number: on_network}, datetime.now(UTC))
    site.devices.rename(taken, wanted)  # a device may change the case of its own name
    assert [device.name for device in site.devices.all()] == [wanted, f"{wanted} (2)"]


@pytest.mark.parametrize("live", [False, True])
def test_reported_names_that_differ_only_in_letter_case_are_told_apart_by_a_number(site, live):
    site.devices.add("Échelle")
    site.devices.add("tag (5)")
    reports = [("échelle", None), ("Tag", None), ("tag", None), ("TAG", "1" * 16)]
    for _ in range(2):
        with site.database.writing("registry") as connection:
            assert list(number_devices(connection, reports, live=live).values()) == [3, 4, 5, 6]
    assert [(device.name, device.id) for device in site.devices.all()[2:]] == [
        ("échelle (3)", "échelle"),
        ("Tag", "Tag"),
        ("tag (5) (5)", "tag"),
        ("TAG (6)", "1" * 16),
    ]


def test_a_device_that_is_reported_without_and_then_with_its_eui_keeps_the_eui(site):
    with site.database.writing("registry") as connection:
        number_devices(connection, [("tag", None), ("tag", EUI)])
    assert [(device.name, device.dev_eui) for device in site.devices.all()] == [("tag", EUI)]


def test_a_table_finds_its_devices_in_any_letter_case(site):
    site.devices.add("Pump 7")
    import_devices(site, {"line 2": {"name": "PUMP 7", "type": "Pump", "position": (51, 4)}})
    assert [(device.name, device.type) for device in site.devices.all()] == [("Pump 7", "Pump")]
