import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from chirpfix.core.payloads import decode_uplink, encode_echo
from chirpfix_core import fingerprint as limits
from chirpfix_core import payloads
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.payloads import Echo, GpsFix, PayloadError, Uplink

gateways = st.integers(0, limits.MAX_GATEWAY_NUMBER)
readings = st.tuples(
    gateways, st.integers(limits.MIN_RSSI, limits.MAX_RSSI), st.integers(limits.NO_SNR, limits.MAX_SNR)
)


@given(st.lists(readings, max_size=20), st.lists(gateways, max_size=6), st.integers(0, 2**32 - 1))
@example([(4095, -199, 31)] * 12, [4095] * 4, 65_536)
def test_an_echo_fits_rx2_and_carries_its_fingerprint(heard, down, f_cnt):
    sent = Fingerprint(heard, 9278, 12, tuple(down))
    payload = encode_echo(Echo(f_cnt, sent))
    echo = payloads.decode_echo(payload)
    assert len(payload) <= 51
    assert echo.f_cnt == f_cnt % 65_536
    assert vars(echo.fingerprint) == vars(sent) | {"down": tuple(down[: limits.MAX_DOWN])}


def test_the_bytes_that_the_manual_shows():
    echo = Echo(258, Fingerprint([(3, -87, 7)], 8681, 7, (5,)))
    assert encode_echo(echo).hex() == "17010221e911003579c014"
    assert payloads.encode_uplink(Uplink(payloads.SURVEY_PLACE, 80, 300)).hex() == "1350012c"


def test_a_gps_fix_keeps_its_microdegrees():
    fix = GpsFix(-33_867_851, 151_207_321, 11, 9)
    uplink = decode_uplink(payloads.encode_uplink(Uplink(payloads.SURVEY_GPS, gps=fix)))
    assert (vars(uplink.gps), uplink.battery_percent) == (vars(fix), None)


def test_a_gateway_number_that_does_not_fit_is_refused():
    with pytest.raises(PayloadError):
        encode_echo(Echo(0, Fingerprint([(4096, -80, 0)])))


@pytest.mark.parametrize("payload", ["", "20ff", "15ff", "10ff00", "13ff01", "14ff7fffffff000000000b09"])
def test_other_uplinks_are_refused(payload):
    with pytest.raises(PayloadError):
        decode_uplink(bytes.fromhex(payload))


@given(st.integers(0x10, 0x1F), st.binary(max_size=52))
def test_noise_raises_nothing_else(first, rest):
    for decode in (decode_uplink, payloads.decode_echo):
        with contextlib.suppress(PayloadError):
            decode(bytes([first]) + rest)
