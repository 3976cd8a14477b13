import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.core.payloads import decode_report
from chirpfix.simulation.buttons import hold, shown, turn_to
from chirpfix_core import reports
from tests.firmware.beacon.network import Network
from tests.firmware.listen.rig import FLOOR, HERE, begin_visit


def reports_to(network):
    return [decode_report(data.payload) for _, data in network.uplinks if data.port]


@pytest.mark.parametrize("region", ["EU868", "US915", "AU915"])
def test_it_follows_without_sending(building, region):
    beacon = building.listener(region=region)
    beacon.run(20)
    assert beacon.screen_text()[0] == "B502"
    building.place = "A/A501/1"
    beacon.run(15)
    assert beacon.screen_text()[0] == "A501"
    turn_to(beacon, f"Listening {region}")
    hold(beacon)
    beacon.run(30)
    assert "1: -" in shown(beacon) and not beacon.transmissions


def test_it_carries_on_without_one_anchor_and_drops_the_room_without_all(building):
    beacon = building.listener()
    beacon.run(20)
    first, *others = building.anchors
    building.air.switch_off(first)
    beacon.run(30)
    assert beacon.screen_text()[0] == "B502"
    for name in others:
        building.air.switch_off(name)
    beacon.run(7)
    for _ in range(10):
        assert beacon.screen_text()[0] == "No anchors" and "B502" not in shown(beacon)
        beacon.run(3)


def test_a_dark_screen_rests_the_radio_and_wakes_to_no_old_room(building):
    beacon = building.listener(mode="handheld")
    beacon.run(20)
    assert beacon.run(900, lambda: not beacon.wiring.display.is_lit)
    beacon.run(2)
    assert beacon.wiring.radio.is_asleep
    building.place = "A/A501/1"
    beacon.run(300)
    beacon.press()
    assert beacon.screen_text()[0] == "Listening"
    beacon.run(10)
    assert beacon.screen_text()[0] == "A501"


def test_another_sites_anchors_are_ignored(building):
    beacon = building.listener(anchors_key="ff" * 16)
    beacon.run(10)
    assert beacon.wiring.radio.received
    assert shown(beacon).startswith("No anchors Pings have another key")


def test_a_model_of_the_other_mode_is_never_run(building, model):
    listening = building.listener(table=chirpfix.load(MODELS / "demo.cfx").table)
    echoing = building.board("echo", table=model.table)
    Network(echoing)
    for board in (listening, echoing):
        board.run(20)
        assert board.screen_text()[0] == "Unusable model"


@pytest.mark.parametrize("network_name", ["chirpstack", "ttn"])
def test_a_long_press_reports_once(building, model, network_name):
    beacon = building.listener(network=network_name)
    network = Network(beacon, timing=network_name)
    network.commands = b"\x06"  # so that the handlers of MAC commands must fit in the heap too
    beacon.run(20)
    hold(beacon)
    beacon.run(25)
    assert beacon.screen_text()[-1] == "Report sent"
    begin_visit(beacon, HERE)
    beacon.run(10)
    turn_to(beacon, "Hold: report")
    beacon.run(200)
    ((status, place, _, (unit, x, y, _)),) = reports_to(network)
    assert (status, unit) == (0, reports.CENTIMETRES) and place in [
        model.card.places[f"B/B502/{n}"] for n in "1234"
    ]
    assert (x / 100, y / 100) == pytest.approx(FLOOR.points[HERE], abs=4.5)
    assert len(beacon.transmissions) == 2 and beacon.screen_text()[0] == "B502"


def test_without_a_network_it_tries_once_and_goes_on_following(building):
    beacon = building.listener()
    beacon.run(10)
    hold(beacon)
    beacon.run(15)
    assert beacon.screen_text()[-1] == "No network here"
    beacon.run(100)
    assert len(beacon.transmissions) == 1 and beacon.screen_text()[0] == "B502"


@pytest.mark.parametrize("mode", ["handheld", "tracker"])
def test_reports_at_an_interval_go_on_in_the_dark(building, model, mode):
    beacon = building.listener(report=True, interval_s=100, mode=mode)
    network = Network(beacon)
    beacon.run(450)
    building.place = "A/A501/1"
    assert not beacon.screen_text()
    beacon.run(130)
    paths = {number: path for path, number in model.card.places.items()}
    found = reports_to(network)
    assert 5 <= len(found) <= 7 and network.joins == [0]
    assert paths[found[0][1]].startswith("B/B502") and paths[found[-1][1]].startswith("A/A501")
    assert (len(beacon.starts) > 1) == (mode == "tracker")
