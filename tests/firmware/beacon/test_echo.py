import itertools
import math
import subprocess

import numpy as np
import pytest

from chirpfix.core.micropython.runtime import find_micropython
from chirpfix.core.payloads import encode_echo
from chirpfix.simulation.buttons import hold, shown
from chirpfix_core import payloads
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lookup import Lookup
from chirpfix_core.tracker import Tracker
from tests.firmware.beacon.network import CHANNELS_HZ, Network
from tests.firmware.beacon.rig import both_radios
from tests.firmware.beacon.tables import outdoors


def has_in_large_type(board, word):
    """From the display chip's pixels, and MicroPython's own rendering of each letter."""
    script = f"""
import framebuf
for letter in {word!r}:
    glyph = bytearray(8)
    framebuf.FrameBuffer(glyph, 8, 8, framebuf.MONO_VLSB).text(letter, 0, 0, 1)
    print(glyph[1:7].hex())
"""
    headline = board.wiring.display.pixels()[5:21]
    x = 0
    for glyph in subprocess.check_output([find_micropython(), "-c", script], text=True).split():
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(glyph), np.uint8)[None], axis=0, bitorder="little")
        large = bits.repeat(2, 0).repeat(2, 1)
        x = next((at for at in range(x, x + 5) if np.array_equal(headline[:, at : at + 12], large)), None)
        if x is None:
            return False
        x += 12
    return True


def echo_cases():
    """Every timing in one region of each kind of channel plan, and both windows in the other regions."""
    timings = list(itertools.product(["ttn", "chirpstack"], [-0.01, 0.01]))
    for turn, (region, window) in enumerate(itertools.product(CHANNELS_HZ, [1, 2])):
        for timing, clock_error in timings if region in ("EU868", "US915") else [timings[turn % 4]]:
            yield region, timing, window, clock_error


@both_radios
@pytest.mark.parametrize(("region", "timing", "window", "clock_error"), list(echo_cases()))
def test_it_joins_and_draws_the_room_of_an_echo(start, demo, kind, region, timing, window, clock_error):
    simulation = {"clock_error": clock_error, "jitter_s": 0.01}
    board = start(simulation, board=kind, region=region, network=timing, **demo.files)
    network = Network(board, region, timing, window, jitter_s=0.01)
    network.fingerprint = demo.fingerprint("B/B502/3")
    board.run(30)
    hold(board)
    board.run(25)
    assert network.joins == [0]
    assert {uplink.sf for uplink, _ in network.uplinks} == {7}
    assert len(board.wiring.radio.received) >= len(network.downlinks) - 1  # the last may be under way
    assert not network.messages(payloads.COLLECT)
    assert board.screen_text()[0] == "B502"
    assert has_in_large_type(board, "B502") and not has_in_large_type(board, "B501")


def test_it_follows_a_walk_as_the_hosts_tracker_does(start, demo):
    board = start(**demo.files)
    network = Network(board)
    tracker, rooms, last_s = demo.model.tracker(), [], 0
    for seed, path in enumerate(["A/A501/1"] * 5 + ["B/B503/4"] * 5):
        network.fingerprint = demo.fingerprint(path, seed)
        assert board.run(60, lambda asked=seed: len(network.messages(payloads.ECHO_REQUEST)) > asked)
        position, last_s = tracker.update(network.fingerprint, board.now_s - last_s), board.now_s
        board.run(4)
        _, room, point = position.place.split("/")
        expected = [room, f"Point {point}"] if position.status == "located" else ["unknown", "Unlike the"]
        assert board.screen_text()[:2] == expected
        rooms.append(board.screen_text()[0])
    assert (rooms[4], rooms[-1]) == ("A501", "B503")


def test_a_late_echo_is_collected_for_one_downlink(start, demo):
    board = start(network="ttn", **demo.files)
    network = Network(board, timing="ttn", late=True)
    network.fingerprint = demo.fingerprint("A/A503/2")
    board.run(30)
    assert "Hold: fix, 7 left" in shown(board)
    hold(board)
    board.run(7)
    assert "waiting, 7 left" in shown(board)
    board.run(13)
    assert len(network.messages(payloads.COLLECT)) == 1
    assert board.screen_text()[0] == "A503" and "Hold: fix, 6 left" in shown(board)
    assert {"19 s ago", "20 s ago"} & set(board.screen_text())  # from the request, not the collection


def test_echoes_stop_with_the_days_downlinks_and_resume_after_a_night_switched_off(start, demo):
    board = start(network="ttn", **demo.files)
    network = Network(board, timing="ttn", late=True)
    network.fingerprint = demo.fingerprint("A/A503/2")
    for _ in range(10):
        board.run(25)
        hold(board)
    board.run(2)
    assert "Allowance spent" in shown(board)
    assert len(network.downlinks) == 9
    board.cut_power()
    board.run(26 * 3600)
    board.power_on()
    board.run(30)
    assert "Hold: fix, 8 left" in shown(board)


def test_an_echo_of_a_forgotten_request_is_not_shown(start, demo):
    board = start(network="ttn", **demo.files)
    network = Network(board, timing="ttn")
    board.run(30)
    stale = encode_echo(payloads.Echo(999, demo.fingerprint("A/A501/1")))
    network.answer = lambda uplink, _: network.send(uplink, network.data_frame(payloads.PORT, stale))
    hold(board)
    board.run(20)
    assert board.screen_text() == ["No fix", "No echo from host"]


def test_no_answer_at_all_is_named(start, demo):
    board = start(network="ttn", **demo.files)
    network = Network(board, timing="ttn")
    board.run(30)
    network.in_range = False
    hold(board)
    board.run(20)
    assert "No network here" in shown(board)


def test_gateways_that_the_model_does_not_know_give_unknown(start, demo):
    board = start(**demo.files)
    Network(board).fingerprint = Fingerprint([(4000, -70, 9)], 8681, 7)
    board.run(20)
    assert shown(board).startswith("unknown No known gateway")


def test_the_map_has_a_dot_at_each_surveyed_point(start, demo):
    board = start(**demo.files)
    Network(board)
    board.run(10)
    rows, columns = np.nonzero(board.wiring.display.pixels()[22:54, 88:])
    assert (len(rows), len(set(rows)), len(set(columns))) == (24, 4, 6)


def test_a_name_with_an_umlaut_has_its_dots(start, demo, folder):
    def headline(room):
        places = {f"A/{room}/{number}": number for number in demo.model.card.places.values()}
        board = start(table=demo.model.table, places=places)
        network = Network(board)
        network.fingerprint = demo.fingerprint("A/A501/1")
        board.run(200, lambda: room in board.screen_text())
        pixels = board.wiring.display.pixels()[:21]
        board.cut_power()
        (folder / "state" / "flash.img").unlink()
        return pixels

    plain, accented = headline("Kuche"), headline("Küche")
    rows, columns = np.nonzero(plain != accented)
    assert len(rows) == 16 and rows.max() < 9 and 14 <= columns.min() < columns.max() < 28


def test_a_model_without_places_shows_coordinates_and_a_radius(start, demo):
    table, fingerprint = outdoors(demo.model.table, -33.9, -70.6), demo.fingerprint("A/A501/1")
    board = start(network="ttn", table=table)
    Network(board, timing="ttn").fingerprint = fingerprint
    board.run(30)
    hold(board)
    board.run(8)
    lookup = Lookup(table)
    fix = Tracker(lookup).update(fingerprint, 0)
    radius, *degrees = board.screen_text()[:3]
    assert radius == f"within {math.ceil(lookup.millimetres(fix.radius) / 1000)} m"
    assert [1e6 * float(text) for text in degrees] == pytest.approx(lookup.coordinates(fix.x, fix.y), abs=5.1)
