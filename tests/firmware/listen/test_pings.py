from itertools import pairwise

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

from chirpfix.provision.beacon.boards import board_names
from tests.firmware.beacon.rig import PING_KEY, both_radios

# In Hz. Downlinks use Europe's uplink channels too.
BANDS = {"EU868": (865e6, 868e6), "US915": (902e6, 928e6), "AU915": (915e6, 928e6)}
DOWNLINKS = {"EU868": (867.0e6, 869.65e6), "US915": (923.0e6, 927.8e6), "AU915": (923.0e6, 927.8e6)}


@pytest.mark.parametrize("region", BANDS)
@both_radios
def test_pings_keep_the_regions_rules(building, kind, region):
    fast = {"clock_error": 0.04}
    anchor = building.board(
        "a", board=kind, anchor=300, role="anchor", region=region, antenna_gain_db=5, simulation=fast
    )
    anchor.run(600)
    pings = anchor.transmissions
    (ping,) = {(p.frame, p.frequency_hz, p.bandwidth_khz, p.power_dbm, p.sync_word) for p in pings}
    frame, hz, khz, dbm, sync_word = ping

    code = CMAC(AES(bytes.fromhex(PING_KEY)))
    code.update(b"\x11\x2c")
    assert frame == b"\x11\x2c" + code.finalize()[:3] and sync_word != 0x34
    assert BANDS[region][0] <= hz - 500 * khz and hz + 500 * khz < DOWNLINKS[region][0]
    assert (khz, dbm) == ((250, 11) if region == "EU868" else (500, 14))
    assert all(a.end_s - a.start_s <= 0.01 * (b.start_s - a.start_s) for a, b in pairwise(pings))
    gaps = np.diff([p.start_s for p in pings])
    assert len(pings) > 280 and gaps.max() < 3 and gaps.std() > 0.1
    assert not anchor.screen_text()


def test_restarts_do_not_break_the_duty_cycle(building):
    anchor = building.board("a", anchor=1, role="anchor")
    for _ in range(5):
        anchor.run(anchor.next_transmission(10).end_s - anchor.now_s)
        anchor.cut_power()
        anchor.power_on()
    assert all(
        a.end_s - a.start_s <= 0.01 * (b.start_s - a.start_s) for a, b in pairwise(anchor.transmissions)
    )


@pytest.mark.parametrize("kind", board_names())
def test_any_board_is_an_anchor_and_a_press_shows_which(building, kind):
    anchor = building.board("a", anchor=4, role="anchor", board=kind)
    anchor.run(40)
    assert len(anchor.transmissions) > 15 and not anchor.screen_text()
    anchor.press()
    assert "Anchor 4" in anchor.screen_text()


def test_an_anchor_without_its_key_says_so_and_stays_silent(building):
    anchor = building.board("a", key="", anchor=1, role="anchor")
    anchor.run(10)
    assert anchor.screen_text()[0] == "Bad settings" and not anchor.transmissions


def test_pings_that_overlap_are_both_lost(building):
    beacon = building.listener()
    beacon.run(120)
    sent = sorted(
        (p for board in building.anchors.values() for p in board.transmissions), key=lambda p: p.start_s
    )
    collided = {p.start_s for a, b in pairwise(sent) if b.start_s < a.end_s for p in (a, b)}
    received = {p.start_s for p in beacon.wiring.radio.received}
    assert len(collided) > 5 and not collided & received
    assert len(received) > 0.75 * len(sent)
