"""A beacon that scans Wi-Fi. The demo's model stands in, with its gateways renamed as access points."""

import pytest

from chirpfix.core.payloads import decode_scan, decode_uplink
from chirpfix.simulation import access_points as wifi
from chirpfix.simulation.buttons import hold, start_burst
from chirpfix_core import payloads
from chirpfix_core.scans import strongest, with_scan
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import BOARD_WITH, BUSY_BUILDING, both_radios
from tests.firmware.beacon.tables import of_access_points, with_cells

S3 = BOARD_WITH["sx1262"]


def networks_at(demo, path):
    readings = demo.fingerprint(path).readings
    return lambda: [wifi.Network(b"office", wifi.address_of(str(n)), 6, rssi) for n, rssi, _ in readings]


def scans_sent(network):
    return [decode_scan(data.payload) for _, data in network.uplinks]


@pytest.fixture
def located(start, demo):
    """A beacon that shows its room, though no gateway has ever heard it."""
    table = of_access_points(demo.model.table)
    board = start(board=S3, scan="wifi", table=table, places=demo.model.card.places)
    board.networks = networks_at(demo, "B/B502/3")
    board.run(15)
    assert board.screen_text()[0] == "B502"
    return board


def test_it_follows_its_own_scans_without_any_network(located, demo):
    located.networks = networks_at(demo, "A/A501/1")
    located.run(200)  # long enough for other beacons to say that no join is answered
    assert located.screen_text()[0] == "A501"


def test_it_asks_for_no_echo_and_stops_scanning_when_dark(located):
    network = Network(located)
    located.run(60)
    hold(located)
    located.run(400)
    assert network.messages(payloads.PLAIN) and not network.messages(payloads.ECHO_REQUEST)
    scans, uplinks = len(located.scans), len(network.uplinks)
    located.run(1000)
    assert len(located.scans) - scans == len(network.uplinks) - uplinks > 0


def fail():
    raise OSError


@pytest.mark.parametrize("networks", [list, fail])
def test_a_failed_scan_is_no_empty_room(located, networks):
    network, located.networks = Network(located), networks
    located.run(60)
    screen = located.screen_text()
    assert screen[0] == "B502" and "No Wi-Fi found" in screen
    assert [data.payload[0] for _, data in network.uplinks] == [0x10]


def test_another_buildings_wifi_is_no_room(located):
    located.networks = lambda: BUSY_BUILDING[10:]
    located.run(15)
    assert located.screen_text()[:3] == ["unknown", "No known", "Wi-Fi"]


def test_no_scan_comes_between_an_uplink_and_its_windows(located):
    network = Network(located, timing="ttn", window=2)
    located.run(30)
    for _ in range(12):
        located.press()
        hold(located)  # on the status page this sends, and on the position page it scans
        located.run(3)
        located.press()
        located.press()
    assert len(network.uplinks) > 1 and len(located.scans) > len(network.uplinks)
    for sent in located.transmissions:
        assert not any(start < sent.end_s + 6 and end > sent.start_s for start, end in located.scans)


def test_with_a_model_of_gateways_it_still_gets_echoes(start, demo):
    board = start(board=S3, scan="wifi", table=demo.model.table, places=demo.model.card.places)
    network, board.networks = Network(board), lambda: BUSY_BUILDING
    network.fingerprint = demo.fingerprint("B/B502/3")
    board.run(40)
    assert board.screen_text()[0] == "B502"
    assert {len(scan) for scan in scans_sent(network)} == {7}


@both_radios
def test_a_tracker_sends_its_strongest_access_points_within_fair_use(start, kind):
    board = start(board=kind, scan="wifi", network="ttn", mode="tracker", interval_s=60)
    network, board.networks = Network(board, timing="ttn"), lambda: BUSY_BUILDING
    board.run(3 * 3600)
    expected = [(found.address, found.rssi) for found in BUSY_BUILDING[:7]]
    assert scans_sent(network) == [expected] * len(board.scans)
    assert 2 < sum(sent.end_s - sent.start_s for sent in board.transmissions) < 30 / 8


def test_a_slow_survey_fits_its_frames(start):
    board = start(scan="wifi", places={"Hall": 300})
    network, board.networks = Network(board), lambda: BUSY_BUILDING
    board.run(30)
    start_burst(board, "Hall", sf=11)
    board.run(30)
    sent, data = network.uplinks[-1]
    assert (sent.sf, decode_uplink(data.payload).place, len(decode_scan(data.payload))) == (11, 300, 6)


def test_the_largest_lookup_beside_wifi_runs_on_a_classic_esp32(start, demo):
    board = start(scan="wifi", table=of_access_points(with_cells(demo.model.table, 180, 11 * 1024)))
    board.networks = lambda: BUSY_BUILDING
    board.run(15)
    assert "Following Wi-Fi" in board.screen_text() and any("ago" in text for text in board.screen_text())


def test_other_beacons_load_nothing_of_it(start, demo):
    listing = (
        "import machine, sys\nmachine.lightsleep = lambda ms: print(list(sys.modules)) or 1 / 0\nimport main"
    )
    board = start({"program": listing}, mode="tracker", interval_s=60, **demo.files)
    board.may_crash = True
    board.run(60, lambda: "beacon.app" in board.serial_output())
    modules = next(line for line in board.serial_output().splitlines() if "beacon.app" in line)
    assert "scan" not in modules and "access_points" not in modules and not board.scans


def test_a_radio_counts_once_and_owners_can_opt_out():
    rows = [
        (b"guests", bytes.fromhex("3e9a07510e10"), 6, -50),
        (b"office", bytes.fromhex("3c9a07510e11"), 6, -51),
        (b"next door", bytes.fromhex("3c9a07510e18"), 11, -70),  # the next serial number, on another channel
        (b"Home_NoMap", bytes.fromhex("3c9a07000010"), 1, -40),
        (b"", bytes.fromhex("3c9a07000020"), 1, -41),
    ]
    kept = [(address.hex(), rssi) for address, rssi in strongest(rows, 7)]
    assert kept == [("3c9a07510e11", -50), ("3c9a07510e18", -70)]


def test_the_payload_is_as_documented():
    payload, scan = bytes.fromhex("23 50 012c 3c9a07510e10 cc"), [(bytes.fromhex("3c9a07510e10"), -52)]
    assert with_scan(bytes.fromhex("13 50 012c"), scan) == payload
    assert (decode_uplink(payload).place, decode_scan(payload)) == (300, scan)
    for other in (payload[:-1], payload[:4], b"\x13" + payload[1:], b"\x2f" + payload[1:], b"\x20", b""):
        assert decode_scan(other) == []
        with pytest.raises(payloads.PayloadError):
            decode_uplink(other)
