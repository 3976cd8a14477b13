"""The bytes that docs/reference/payloads.md lists, written out by hand."""

import hashlib
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chirpfix.core import updates as host
from chirpfix_core import updates
from chirpfix_core.settings import is_allowed

SETTINGS = {"interval_s": 600, "mode": "tracker"}


def test_the_manuals_examples():
    status = bytes.fromhex("20 0a0b0c0d 01 000001aa 4d661b6e0a48 00000258 0000 02 00")
    model = bytes.fromhex("4d661b6e0a48") + bytes(26)
    assert updates.encode_status(0x0A0B0C0D, updates.RECEIVING, 426, model, SETTINGS) == status
    assert host.decode_status(status) == (0x0A0B0C0D, updates.RECEIVING, 426, "4d661b6e0a48", SETTINGS)
    assert host.encode_settings(SETTINGS) == bytes.fromhex("12 00000258 0000 02 00")
    assert host.encode_settings({"report": False, "burst": 30}) == bytes.fromhex("12 00000000 001e 00 01")
    assert host.encode_wait(300) == bytes.fromhex("13 012c")
    assert updates.decode_wait(host.encode_wait(10**6)) == 65_535
    fragment = host.encode_fragment(0x0A0B0C0D, bytes(426) + b"rest", 426)
    assert fragment == bytes.fromhex("11 0a0b0c0d 000001aa") + b"rest"
    assert updates.decode_fragment(fragment) == (0x0A0B0C0D, 426, b"rest")
    assert len(host.encode_fragment(1, bytes(1000), 0)) == 222


def test_a_package():
    package = host.encode_package(7, host.compress_contents(b"lookup", b"1\tHall\n"))
    header, body = package[:40], package[40:]
    assert header == (7).to_bytes(4) + len(package).to_bytes(4) + hashlib.sha256(body).digest()
    assert zlib.decompress(body, -10) == b"\0\0\0\x06lookup1\tHall\n"


@pytest.mark.parametrize(
    "fields",
    ["00000009 0000 00 00", "00015181 0000 00 00", "00000000 03e8 00 00", "00000000 0000 03 00", "00"],
)
def test_settings_that_would_stop_a_beacon_are_refused(fields):
    with pytest.raises(ValueError):
        updates.unpack_settings(bytes.fromhex(fields))


@given(st.binary(max_size=30) | st.binary(min_size=23, max_size=23).map(b"\x20".__add__))
def test_any_uplink_is_a_sound_status_or_none(payload):
    if status := host.decode_status(payload):
        assert all(is_allowed(*setting) for setting in status.settings.items())
        assert len(payload) == 24 and status.state <= updates.NO_SPACE
