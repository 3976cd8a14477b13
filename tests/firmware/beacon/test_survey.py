import pytest

from chirpfix.simulation.board import FirmwareStopped
from chirpfix.simulation.buttons import hold, shown, start_burst, turn_to
from chirpfix_core import payloads
from tests.firmware.beacon.network import Network

PLACES = {"A/Küche/1": 7, "A/Küche/2": 300, "Hall": 2}


@pytest.mark.parametrize(
    ("region", "sf"), [("EU868", 7), ("EU868", 11), ("US915", 9), ("AS923", 9), ("IN865", 11)]
)
def test_a_burst_carries_its_place(start, region, sf):
    board = start(places=PLACES, region=region, interval_s=3600)
    network = Network(board, region)
    board.run(20)
    start_burst(board, "A/Küche/2", sf, 10)
    assert board.run(800, lambda: len(network.uplinks) == 11)
    board.run(8)
    assert [message.place for message in network.messages(payloads.SURVEY_PLACE)] == [300] * 10
    assert {uplink.sf for uplink, _ in network.uplinks[1:]} == {sf}
    assert {"10/10", "Done"} <= set(board.screen_text())


def test_a_burst_can_be_stopped(start):
    board = start(places=PLACES)
    network = Network(board)
    board.run(20)
    start_burst(board, "Hall")
    board.run(12)
    hold(board)
    board.run(60)
    assert len(network.messages(payloads.SURVEY_PLACE)) == 3
    assert {"3/20", "Stopped"} <= set(board.screen_text())


def test_a_burst_that_spends_the_allowance_does_not_resume_elsewhere(start):
    board = start(places=PLACES, network="ttn")
    network = Network(board, timing="ttn")
    board.run(20)
    start_burst(board, "Hall", 11, 100)
    board.run(3200)
    board.press()
    assert "Airtime spent" in shown(board)
    sent = len(network.messages(payloads.SURVEY_PLACE))
    assert 27.5 < sum(packet.end_s - packet.start_s for packet in board.transmissions) < 30
    board.run(27 * 3600)
    assert len(network.messages(payloads.SURVEY_PLACE)) == sent
    assert network.uplinks[-1][0].start_s > 26 * 3600


@pytest.mark.parametrize("power_chip", ["AXP192", "AXP2101"])
def test_a_t_beam_sends_its_gps_fix_and_never_a_stale_one(start, power_chip):
    board = start({"power_chip": power_chip}, board="t-beam")
    network = Network(board)
    board.run(20)
    assert "68%" in board.screen_text() and not board.wiring.pmu.feeds_gps
    start_burst(board, "GPS")
    board.run(20)
    assert "Waiting for GPS" in shown(board) and not network.messages(payloads.SURVEY_GPS)
    board.wiring.gps_position = (-33.867851, 151.207321)
    board.run(10)
    board.wiring.gps_position = None
    board.run(2)
    sent = network.messages(payloads.SURVEY_GPS)
    assert len(sent) == 2 and list(vars(sent[0].gps).values()) == [-33_867_851, 151_207_321, 11, 8]
    board.run(600)
    assert len(network.messages(payloads.SURVEY_GPS)) == 2
    turn_to(board, "No GPS fix")
    assert not board.wiring.pmu.feeds_gps and not board.wiring.gps_is_fed_through_its_uart


def test_a_press_in_the_picker_costs_no_more_with_a_thousand_places(start):
    def reads_for_a_press(count):
        board = start(places={f"Building/Room {n}/1": n for n in range(1, count + 1)})
        Network(board)
        board.run(20)
        turn_to(board, "Hold: pick a place")
        hold(board)
        before = board.flash.reads
        for _ in range(2):
            board.press()
        assert {f"3/{count + 1}", "Building/Room 2/1"} <= set(board.screen_text())
        board.cut_power()
        return board.flash.reads - before

    assert 0 < reads_for_a_press(1000) < 2 * reads_for_a_press(10)


def test_each_of_a_thousand_places_is_found_by_its_number(start):
    places = {f"Halle Süd/{n}": n for n in range(1, 1001)}
    program = """
from beacon.places import count_places, path_of
print(count_places(), [n for n in range(1, 1002) if path_of(n) != f"Halle Süd/{n}"], path_of(1001))
"""
    board = start({"program": program}, places=places)
    with pytest.raises(FirmwareStopped):
        board.run(1000)
    assert board.serial_output() == "1000 [1001] Place 1001\n"
