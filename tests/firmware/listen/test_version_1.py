"""What the first release (f7eea4a) stored on a beacon must open whole under every later firmware.

The files in version_1/ are from that firmware on its simulated board. It was a listening beacon on The Things
Network, which joined, sent one report, and logged five fingerprints at place 19. Never make them again.
"""

import json
from pathlib import Path

import pytest

from chirpfix.core.payloads import decode_record
from chirpfix.simulation.buttons import hold
from chirpfix.site.messages.fingerprints import read_fingerprints, store_log
from chirpfix_core.lorawan import frames
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import START_S
from tests.firmware.listen.rig import HERE, begin_visit

STORED = {path.name: path.read_bytes() for path in Path(__file__).with_name("version_1").iterdir()}
SESSION_KEYS = ("4508c2c5cc8cae76364395b517cea3a3", "97df6d66aaa79fec1b611f1cc3c6ef83")  # of the tests' key
RESTORING = """
import machine
if machine.reset_cause() == machine.PWRON_RESET:
    for name in ("beacon.json", "survey.log"):
        with open("state/" + name, "wb") as file:
            file.write(STORED[name])
    machine.RTC().memory(STORED["rtc-memory.bin"] if KEEPS_POWER else b"")
    machine.reset()
del STORED
import main
"""


def upgraded(building, keeps_power):
    program = f"STORED, KEEPS_POWER = {STORED!r}, {keeps_power}\n{RESTORING}"
    return building.listener(network="ttn", burst=5, simulation={"program": program})


@pytest.mark.parametrize(("keeps_power", "f_cnt"), [(True, 1), (False, 257)], ids=["RTC memory", "flash"])
def test_the_session_carries_on(building, keeps_power, f_cnt):
    beacon = upgraded(building, keeps_power)
    network = Network(beacon, timing="ttn")
    network.keys = frames.SessionKeys(0x26010001, *map(bytes.fromhex, SESSION_KEYS))
    network.f_cnt_up = network.f_cnt_down = 1
    network.commands = b"\x06"
    beacon.run(20)
    hold(beacon)
    beacon.run(20)
    assert not network.joins and [data.f_cnt for _, data in network.uplinks] == [f_cnt]
    saved = json.loads(beacon.read_file("state/beacon.json"))
    assert (saved["dev_nonce"], saved["join_nonce"]) == (1, 1)
    assert sum(entry[2] for entry in saved["fair_use"][1]) == 3  # two downlinks then, and one now


def test_the_log_is_continued_and_the_site_takes_all_of_it(building, site):
    beacon = upgraded(building, keeps_power=False)
    beacon.run(2 * START_S)
    begin_visit(beacon, HERE)
    assert beacon.run(40, lambda: "Done" in beacon.screen_text())
    log = beacon.read_file("state/survey.log")
    assert log.startswith(STORED["survey.log"])
    assert store_log(site, site.devices.add("badge"), log) == (10, 0, 0)
    survey = read_fingerprints(site)
    assert survey.table["place"].to_list() == [HERE] * 10
    visit, place, fingerprint = decode_record(STORED["survey.log"][:64])
    assert (visit, place, fingerprint.channel, fingerprint.sf) == (277403490, 19, 8666, 7)
    assert fingerprint.readings == [
        (5, -88, 10),
        (2, -98, 10),
        (3, -98, 9),
        (6, -110, 5),
        (1, -115, -6),
        (4, -115, -3),
    ]
