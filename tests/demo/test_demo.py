import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np

from chirpfix.demo.story import Story


def test_the_demo_runs_the_whole_chain_and_leaves_nothing_behind(cli, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = cli("demo", "--json", cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL)
    figures = json.loads(done.stdout)
    survey, walk, compared = figures["survey"], figures["walk"], figures["micropython"]
    assert (survey["points"], survey["visits"]) == (24, 48)
    assert survey["messages"] >= 900
    assert walk["presses"] == 24
    # Chance is 4 rooms and 1 point. The rest is room for another machine's training, and lost echoes.
    assert walk["fixes"] >= 18 and walk["rooms_right"] >= 21 and walk["points_right"] >= 14
    assert compared["identical"] == compared["messages"] > walk["presses"]
    things = figures["things"]
    assert len(things["devices"]) == 4
    assert things["stays"] == ["A/A501", "B/B502", "B/B503"]
    assert {"Infusion pump 7 left Store.", "The battery of Ladder is down to 20%."} <= set(things["alerts"])
    assert "is down" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_with_one_gateway_the_firmware_shows_the_room_from_its_own_scans(cli):
    figures = json.loads(cli("demo", "--mode", "scan", "--json", stdin=subprocess.DEVNULL).stdout)
    walk = figures["walk"]
    assert figures["survey"]["visits"] == 48 and figures["model"]["lookup_bytes"] <= 7 * 1024
    assert walk["echoes"] == 0 and walk["points"] == 24 and walk["rooms_right"] >= 22


def test_on_a_terminal_it_ends_in_the_live_page(tmp_path):
    ours, theirs = pty.openpty()
    demo = subprocess.Popen(
        [sys.executable, Path(__file__).with_name("short_demo.py"), "demo"],
        stdin=theirs,
        stdout=theirs,
        env=os.environ | {"TMPDIR": str(tmp_path), "TERM": "dumb"},  # no animation to keep reading
        start_new_session=True,
    )
    os.close(theirs)
    with os.fdopen(ours, encoding="utf-8") as terminal, demo:
        try:
            told = ""
            while "Ctrl-C" not in told:
                told += terminal.readline()
            assert "Infusion pump 7 left Store." in told
            url, token = re.search(r"(http://\S+)/#token=(\S+)", told).groups()
            headers = {"authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
                assert http.get("/").raise_for_status().headers["content-type"].startswith("text/html")
                assert [zone["name"] for zone in http.get("/api/zones").json()] == ["Store"]
                assert len(http.get("/api/devices/Infusion pump 7/stays").json()) > 1
                places, screens = set(), set()
                while len(places) < 2 or len(screens) < 2:
                    places.update(parcel["place"] for parcel in http.get("/api/devices?search=parcel").json())
                    screens.add(http.get("/api/screen?device=parcel").raise_for_status().content)
                    time.sleep(0.2)
        finally:
            os.killpg(demo.pid, signal.SIGINT)  # as Ctrl-C does, MicroPython gets it too
    assert demo.returncode == 0
    assert not list(tmp_path.iterdir())


def test_the_screen_is_drawn_dot_for_dot(capsys):
    pixels = np.zeros((8, 4), bool)
    pixels[0, 0] = pixels[3, 3] = pixels[4:, 1] = True
    Story(quiet=False).screen(pixels)
    _, upper, lower, _ = capsys.readouterr().out.splitlines()
    assert "\N{BRAILLE PATTERN DOTS-1}\N{BRAILLE PATTERN DOTS-8}" in upper
    assert "\N{BRAILLE PATTERN DOTS-4568}\N{BRAILLE PATTERN BLANK}" in lower
