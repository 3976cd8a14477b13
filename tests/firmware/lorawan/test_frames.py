import contextlib

import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from hypothesis import given
from hypothesis import strategies as st

from chirpfix.networks.builtin import join_frames
from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.lorawan.frames import DOWN, UP, Data, build_data, open_data
from chirpfix_core.lorawan.regions import REGIONS

KEYS = frames.SessionKeys(0x26011234, bytes(range(16)), bytes(range(16, 32)))


@given(st.binary(min_size=16, max_size=16), st.binary(max_size=70))
def test_cmac_is_openssls(secret, message):
    reference = CMAC(AES(secret))
    reference.update(message)
    assert Key(secret).cmac(message) == reference.finalize()


def test_a_known_uplink():
    assert build_data(KEYS, UP, Data(7, 1, b"hello")).hex() == "403412012600070001f189ed2928e913b82e"


@given(
    st.integers(0, frames.MAX_F_CNT),
    st.integers(0, 0xFFFF),
    st.binary(max_size=60),
    st.sampled_from((UP, DOWN)),
)
def test_the_whole_counter_is_recovered_after_lost_frames(f_cnt, lost, payload, direction):
    frame = build_data(KEYS, direction, Data(f_cnt, 9, payload, b"\x02"))
    data = open_data(KEYS, direction, frame, max(f_cnt - lost, 0))
    assert (data.f_cnt, data.port, data.payload, data.commands) == (f_cnt, 9, payload, b"\x02")


def test_a_replay_is_told_from_a_forgery():
    frame = build_data(KEYS, UP, Data(70_000, 1, b"x"))
    with pytest.raises(frames.ReplayError):
        open_data(KEYS, UP, frame, 70_001)
    with pytest.raises(frames.FrameError):
        open_data(KEYS, DOWN, frame, 70_000)
    for bit in range(8 * len(frame)):
        with pytest.raises(frames.FrameError):
            open_data(KEYS, UP, (int.from_bytes(frame) ^ 1 << bit).to_bytes(len(frame)), 70_000)


@given(st.sampled_from((b"", b"\x00", b"\x20", b"\x60\x34\x12\x01\x26")), st.binary(max_size=40))
def test_noise_is_refused(start, rest):
    frame, key = start + rest, KEYS.network
    with pytest.raises(frames.FrameError):
        open_data(KEYS, DOWN, frame, 0)
    with pytest.raises(frames.FrameError):
        frames.open_join_accept(key, frame)
    with contextlib.suppress(frames.FrameError):
        join_frames.parse_join_request(frame)
    with pytest.raises(frames.MicError):
        join_frames.verify_join_request(key, frame)


@pytest.mark.parametrize(
    ("frame_bytes", "sf", "us"), [(13, 7, 46_336), (23, 7, 61_696), (23, 10, 370_688), (23, 12, 1_482_752)]
)
def test_airtime(frame_bytes, sf, us):
    assert airtime_us(frame_bytes, sf) == us


@pytest.mark.parametrize(
    ("region", "uplink", "window"),
    [
        ("EU868", (867_500_000, 5, 2), (867_500_000, 3)),
        ("US915", (904_100_000, 3, 0), (923_900_000, 13)),
        ("US915", (903_900_000, 0, 3), (923_300_000, 8)),
        ("US915", (904_600_000, 4, 1), (923_900_000, 13)),
        ("AU915", (918_200_000, 2, 0), (927_500_000, 10)),
        ("AU915", (917_500_000, 6, 0), (923_900_000, 13)),
        ("AS923", (923_400_000, 3, 5), (923_400_000, 0)),
        ("AS923", (923_400_000, 3, 7), (923_400_000, 5)),
        ("AS923-2", (921_400_000, 5, 6), (921_400_000, 6)),
        ("IN865", (865_062_500, 5, 6), (865_062_500, 5)),
    ],
)
def test_rx1(region, uplink, window):
    assert REGIONS[region].rx1(*uplink) == window
