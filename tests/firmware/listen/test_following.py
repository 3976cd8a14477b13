import statistics

import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.core.payloads import decode_report
from chirpfix.simulation.board import Packet
from chirpfix.simulation.buttons import hold, shown, turn_to
from chirpfix_core import reports
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.pings import encode_ping
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import PING_KEY, START_S, both_radios
from tests.firmware.listen.rig import FLOOR, HERE, begin_visit


def usual_headline(beacon):
    """Over five fixes. The floor is noisy, so any single one may name the room next door."""
    headlines = []
    for _ in range(5):
        beacon.run(3)
        headlines.append(beacon.screen_text()[0])
    return statistics.mode(headlines)


def reports_to(network):
    return [decode_report(data.payload) for _, data in network.uplinks if data.port]


@pytest.mark.parametrize(
    ("region", "kind"),
    [
        ("EU868", "heltec-lora32-v2"),
        ("US915", "ttgo-lora32-v2-tcxo"),
        ("AU915", "ttgo-lora32-v3-tcxo"),
        ("EU868", "heltec-lora32-v3"),
        ("US915", "xiao-s3-wio"),
        ("AU915", "lilygo-t3-s3"),
        ("EU868", "t-beam-sx1262"),
    ],
)
def test_it_follows_without_sending(building, region, kind):
    beacon = building.listener(region=region, board=kind)
    beacon.run(12)
    assert usual_headline(beacon) == "B502"
    building.place = "A/A501/1"
    beacon.run(6)
    assert usual_headline(beacon) == "A501"
    turn_to(beacon, f"Listening {region}")
    hold(beacon)
    beacon.run(10)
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


def test_a_dark_screen_puts_the_radio_to_sleep_and_wakes_to_no_old_room(building):
    beacon = building.listener(mode="handheld")
    beacon.run(20)
    assert beacon.run(900, lambda: not beacon.wiring.display.is_lit)
    beacon.run(2)
    assert beacon.wiring.radio.is_asleep
    building.place = "A/A501/1"
    beacon.run(30)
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
        board.may_crash = True
        board.run(20)
        assert board.screen_text()[0] == "Unusable model"


@pytest.mark.parametrize(("network_name", "kind"), [("chirpstack", "t-beam-sx1262"), ("ttn", "t-beam")])
def test_a_long_press_reports_once(building, model, network_name, kind):
    beacon = building.listener(network=network_name, board=kind)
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


@pytest.mark.parametrize(("mode", "kind"), [("handheld", "xiao-s3-wio"), ("tracker", "heltec-lora32-v2")])
def test_reports_at_an_interval_go_on_in_the_dark(building, model, mode, kind):
    beacon = building.listener(report=True, interval_s=300, mode=mode, board=kind)
    network = Network(beacon)
    beacon.run(540)  # a stray fix in another room may keep the screen lit for longer
    building.place = "A/A501/1"
    assert not beacon.screen_text()
    beacon.run(130)
    paths = {number: path for path, number in model.card.places.items()}
    found = reports_to(network)
    assert len(found) == 3 and network.joins == [0]
    assert paths[found[0][1]].startswith("B/B502") and paths[found[-1][1]].startswith("A/A501")
    assert (len(beacon.starts) > 1) == (mode == "tracker")


@both_radios
def test_both_radios_report_a_ping_alike(building, kind):
    beacon = building.board("beacon", role="listen", board=kind)
    beacon.run(START_S)
    for second in range(8):
        for anchor, rssi, snr in ((1, -72, 9), (2, -121, -6)):
            frame = encode_ping(Key(bytes.fromhex(PING_KEY)), anchor)
            start_s = beacon.now_s + second + anchor / 4
            beacon.offer(Packet(frame, start_s, 866_600_000, 7, 250, sync_word=0x12, rssi=rssi, snr=snr))
    beacon.run(8)
    assert {"1: -72", "2: -115"} <= set(beacon.screen_text())  # below the noise floor, the noise counts
