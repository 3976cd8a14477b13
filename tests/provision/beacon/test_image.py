import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.chips import ESP32, ESP32_S3
from chirpfix.provision.beacon.image import check_image, official_image

ESP32_FILE = "ESP32_GENERIC-20260406-v1.28.0.bin"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that is served in place of micropython.org."""
    for name in ("www", "cache"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr("chirpfix.provision.beacon.image.cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(
            "chirpfix.provision.beacon.image._DOWNLOADS", f"http://127.0.0.1:{server.server_port}"
        )
        yield tmp_path / "www"
        server.shutdown()


def test_downloads_once(served, image):
    (served / ESP32_FILE).write_bytes(image)
    assert official_image(ESP32).read_bytes() == image
    (served / ESP32_FILE).unlink()
    assert official_image(ESP32).read_bytes() == image


def test_each_chip_takes_only_its_own_image(served, image, s3_image):
    (served / "ESP32_GENERIC_S3-20250911-v1.26.1.bin").write_bytes(s3_image)
    assert official_image(ESP32_S3).read_bytes() == s3_image
    for content, chip in ((image, ESP32_S3), (s3_image, ESP32)):
        with pytest.raises(ChirpfixError, match=f"not a MicroPython image for the {chip.title}"):
            check_image(content, "given.bin", chip)


def test_a_failed_download_is_not_cached(served, tmp_path):
    with pytest.raises(ChirpfixError, match=r"404.*--image"):
        official_image(ESP32)
    (served / ESP32_FILE).write_text("<html>Log in to the guest network</html>")
    with pytest.raises(ChirpfixError, match="not a MicroPython image"):
        official_image(ESP32)
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda image: image[:-100], "cut short"),
        (lambda image: image[:0x8000], "cut short"),
        (lambda image: image[:-1000] + b"bad" + image[-997:], "damaged"),
        (lambda image: image[:12] + b"\x09" + image[13:], "for the ESP32"),  # an ESP32-S3's
        (lambda image: image[0xF000:], "not a MicroPython image"),  # the .app-bin
        (lambda image: image.ljust(0x200000, b"\xff"), "too large"),
        (lambda image: b"", "not a MicroPython image"),
    ],
)
def test_an_image_that_would_not_boot_is_refused(image, spoil, message):
    with pytest.raises(ChirpfixError, match=message):
        check_image(spoil(image), "given.bin", ESP32)
