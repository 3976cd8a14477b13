import random

import pytest
from esptool.bin_image import ESP32FirmwareImage, ESP32S3FirmwareImage, ImageSegment

import chirpfix
from chirpfix.core.paths import MODELS
from tests.provision.beacon.usb_board import UsbBoard


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    """A board that fails to answer must fail its test, not fetch the real image."""
    monkeypatch.setattr(
        "chirpfix.provision.beacon.image.official_image", lambda _: pytest.fail("wanted the download")
    )


@pytest.fixture
def give_model(site):
    """Make the demo's model the site's, with the numbers that it was trained under."""

    def give():
        model = chirpfix.load(MODELS / "demo.cfx")
        for name in sorted(model.card.gateways, key=model.card.gateways.get):
            site.gateways.add(name)
        for path in sorted(model.card.places, key=model.card.places.get):
            site.places.add(path)
        model.save(site.model_path)
        return model

    return give


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    boards = []

    def plug(kind="heltec-lora32-v2", **options):
        boards.append(UsbBoard(tmp_path / f"usb{len(boards)}", monkeypatch, kind, **options))
        return boards[-1]

    yield plug
    for board in boards:
        board.close()


def _official_layout(program, load_address, image_address):
    """Laid out as the official image is, around a program that esptool's own writer has packed."""
    program.segments = [ImageSegment(load_address, random.Random(0).randbytes(5000))]
    program.segments[0].name = "data"
    packed = program.save(None)
    return packed.ljust(0x8000 - image_address, b"\xff") + b"\xaa\x50".ljust(0x8000, b"\xff") + packed


@pytest.fixture(scope="session")
def image():
    return _official_layout(ESP32FirmwareImage(), 0x3FFB0000, 0x1000)


@pytest.fixture(scope="session")
def s3_image():
    return _official_layout(ESP32S3FirmwareImage(), 0x3FC90000, 0)
