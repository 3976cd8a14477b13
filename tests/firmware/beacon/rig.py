"""Filling a device's folder."""

import json
import shutil

import numpy as np
import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.provision.beacon.boards import load_board
from chirpfix.simulation import access_points as wifi
from chirpfix.simulation.floor import Floor
from chirpfix_core.fingerprint import Fingerprint, reading
from tests.firmware.beacon.network import APP_KEY, DEV_EUI, JOIN_EUI
from tests.firmware.beacon.tables import padded

BOARD_WITH = {"sx1276": "heltec-lora32-v2", "sx1262": "heltec-lora32-v3"}
PING_KEY = "00112233445566778899aabbccddeeff"
START_S = 4.5  # by then a beacon has started, and drawn its first page
BUSY_BUILDING = [wifi.Network(b"office", wifi.address_of(str(i)), 6, -40 - i) for i in range(40)]
both_radios = pytest.mark.parametrize("kind", BOARD_WITH.values(), ids=BOARD_WITH)


def fill_folder(
    folder,
    firmware,
    board="heltec-lora32-v2",
    table=None,
    places=None,
    ping_key=PING_KEY,
    anchor=1,
    **settings,
):
    shutil.copytree(firmware, folder, dirs_exist_ok=True)
    identity = {"format": 1, "name": "parcel-1", "dev_eui": DEV_EUI, "join_eui": JOIN_EUI, "app_key": APP_KEY}
    identity |= {"ping_key": ping_key, "anchor": anchor}
    (folder / "identity.json").write_text(json.dumps(identity))
    (folder / "board.json").write_text(load_board(board).model_dump_json(exclude_none=True))
    write_settings(folder, **settings)
    if table is not None:
        (folder / "lookup.bin").write_bytes(table)
    if places:
        lines = (f"{number}\t{path}\n" for path, number in places.items())
        (folder / "places.txt").write_text("".join(lines), "utf-8")
    return folder


def write_settings(folder, **settings):
    settings = {"format": 1, "region": "EU868", "network": "chirpstack", **settings}
    (folder / "settings.json").write_text(json.dumps(settings))


class DemoSite:
    """The demo's model as a lookup of 32 kB, and fingerprints from its floor."""

    def __init__(self):
        self.model, self.floor = chirpfix.load(MODELS / "demo.cfx"), Floor()
        self.files = {"table": padded(self.model.table, 32 * 1024), "places": self.model.card.places}

    def fingerprint(self, path, seed=0):
        """One that the host, too, places there: these tests are of the beacon, not of the model."""
        rng, numbers = np.random.default_rng(seed), self.model.card.gateways
        for _ in range(100):
            heard = self.floor.hear(
                *self.floor.points[path], frequency_mhz=868.1, sf=7, day=0, beacon="", rng=rng
            )
            fingerprint = Fingerprint(
                [reading(numbers[name], rssi, snr) for name, rssi, snr in heard], 8681, 7
            )
            position = self.model.position(fingerprint)
            if (position.status, position.place) == ("located", path):
                return fingerprint
        raise AssertionError(f"the demo's model never finds {path}")
