"""The MAC stepped by hand, with no radio and no sleeping."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chirpfix.networks.builtin import join_frames
from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.lorawan.fair_use import FairUse
from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.lorawan.regions import REGIONS
from chirpfix_core.lorawan.session import load_session

HOUR_MS = 3_600_000
KEY = bytes(range(16))


def new_mac(region="EU868", gain_db=2):
    return Mac(REGIONS[region], 2, b"\x01" * 8, b"\x02" * 8, KEY, gain_db, False)


def join(mac, nonce=1, rx1_offset=0, rx2_rate=None):
    mac.join(0)
    mac.sent(0)
    rx2_rate = mac.region.rx2_rate if rx2_rate is None else rx2_rate
    accept = frames.JoinAccept(nonce, 0, 7, rx1_offset, rx2_rate, 5, mac.region.cf_list())
    mac.closed(0, join_frames.build_join_accept(Key(KEY), accept))
    return mac


def exchange(mac, requests=None, sf=7, snr=0, check=False, **fields):
    """One uplink, answered in RX1 with these MAC commands, if any. Returns it, opened, and its windows."""
    session = mac.session
    sent = mac.send(0, 0 if mac.answers_need_a_frame else 1, b"x", sf, check)
    windows = [mac.sent(0)]
    frame = None
    if requests is not None:
        data = frames.Data(
            **{"f_cnt": session.f_cnt_down, "port": 0, "payload": bytes.fromhex(requests)} | fields
        )
        frame = frames.build_data(session.keys, frames.DOWN, data)
    while window := mac.closed(0, frame, snr):
        windows.append(window)
        frame = None
    return sent, frames.open_data(session.keys, frames.UP, sent.frame, session.f_cnt_up - 1), windows


def answers_to(mac, requests, **options):
    exchange(mac, requests, **options)
    return exchange(mac)[1].commands.hex()


def tuning(window):
    return window.delay_s, window.frequency_hz, window.sf, window.bandwidth_khz


def khz_of_a_round(mac, count):
    return sorted(exchange(mac)[0].frequency_hz // 1000 for _ in range(count))


def test_windows_follow_the_join_accept():
    sent, data, windows = exchange(join(new_mac(), rx1_offset=1, rx2_rate=3))
    assert [*map(tuning, windows)] == [(5, sent.frequency_hz, 8, 125), (6, 869_525_000, 9, 125)]
    assert not data.adr and not data.confirmed


@pytest.mark.parametrize(
    ("region", "first_khz"), [("EU868", 867_100), ("US915", 903_900), ("AU915", 916_800)]
)
def test_each_channel_is_used_once_in_a_round(region, first_khz):
    assert khz_of_a_round(join(new_mac(region)), 8) == [first_khz + 200 * n for n in range(8)]


def test_a_replayed_or_impossible_join_accept_is_ignored():
    mac = join(new_mac())
    session = mac.session
    assert join(mac).session is session
    assert join(mac, nonce=2, rx2_rate=14).session is session
    assert join(mac, nonce=2).session is not session


def test_a_replayed_downlink_leaves_rx2_open():
    mac = join(new_mac())
    assert len(exchange(mac, "06")[2]) == 1
    assert len(exchange(mac, "06", f_cnt=0)[2]) == 2
    assert mac.downlink is None


@pytest.mark.parametrize(
    ("region", "gain_db", "dbm"), [("EU868", 0, 14), ("EU868", 2.15, 13), ("EU868", 8, 8), ("US915", 8, 14)]
)
def test_power_keeps_the_regions_limit(region, gain_db, dbm):
    assert new_mac(region, gain_db).join(0).power_dbm == dbm


@pytest.mark.parametrize("region", REGIONS)
def test_joins_back_off_within_the_standards_budget(region):
    mac, now_ms, joins = new_mac(region), 0, []
    while now_ms < 100 * HOUR_MS:
        joins.append((now_ms, mac.join(now_ms).airtime_ms))
        now_ms = mac.join_ready_ms(now_ms)

    def spent_ms(start_h, hours):
        return sum(ms for at, ms in joins if 0 <= at / HOUR_MS - start_h < hours)

    assert spent_ms(0, 1) < 36_000 and spent_ms(1, 10) < 36_000
    assert all(5 * joins[0][1] < spent_ms(start_h, 24) < 8_700 for start_h in range(11, 70))


def test_device_status_and_acknowledgement():
    mac = join(new_mac())
    assert answers_to(mac, "06", snr=-7) == "06ff39"
    mac.battery_percent = 100
    exchange(mac, "06", snr=9, confirmed=True)
    first, second = exchange(mac)[1], exchange(mac)[1]
    assert (first.commands.hex(), first.ack, second.commands, second.ack) == ("06fe09", True, b"", False)


def test_window_changes_are_answered_until_a_downlink_comes():
    mac = join(new_mac())
    assert answers_to(mac, "0523d2ad84" + "0802" + "06") == "05070806ff00"
    sent, data, windows = exchange(mac)
    assert data.commands.hex() == "050708"
    assert [*map(tuning, windows)] == [(2, sent.frequency_hz, 9, 125), (3, 869_525_000, 9, 125)]
    assert answers_to(mac, "") == ""
    assert answers_to(mac, "0503000000") == "0506"
    assert mac.session.rx1_offset == 2


def test_link_adr_changes_channels_but_never_rate_or_power():
    mac = join(new_mac())
    assert answers_to(mac, "0325030001") == "0301"
    sent = exchange(mac)[0]
    assert (sent.sf, sent.power_dbm) == (7, 14)
    assert set(khz_of_a_round(mac, 4)) == {868_100, 868_300}
    assert answers_to(mac, "0350000101") == "0306"  # channel 8 is not defined
    assert answers_to(mac, "03ff000061") == "0307"
    assert len(set(khz_of_a_round(mac, 16))) == 8


def test_a_block_of_link_adr_moves_to_another_sub_band():
    mac = join(new_mac("US915"))
    assert answers_to(mac, "0330040070" + "0330ff0010") == "03070307"
    assert set(khz_of_a_round(mac, 16)) == {905_500 + 200 * n for n in range(8)}
    assert answers_to(mac, "0330020070") == "0306"  # it would leave no 125 kHz channel
    assert answers_to(mac, "0330010050") == "0307"
    assert max(khz_of_a_round(mac, 16)) == 903_700


def test_new_channels_and_their_duty_cycle():
    mac = join(new_mac())
    assert answers_to(mac, "0700184f8450" + "070800000150" + "0a09184f84") == "070007020a01"
    assert answers_to(mac, "0708e8d98350" + "0a08184f84" + "03ff000101") == "07030a030307"
    sent, _, windows = exchange(mac)
    assert (sent.frequency_hz, windows[0].frequency_hz) == (864_100_000, 867_100_000)
    assert mac.off_ms >= 999 * sent.airtime_ms


def test_the_networks_duty_cycle():
    mac = join(new_mac("US915"))
    exchange(mac)
    assert mac.off_ms == 0
    assert answers_to(mac, "0408") == "04"
    assert mac.send_ready_ms(0, 2, 7) >= 255 * 46


def test_only_some_regions_take_transmit_parameters():
    mac = join(new_mac("AU915"))
    assert not mac.allows(11)
    assert answers_to(mac, "0901") == "09"
    assert mac.allows(11)
    assert exchange(mac)[0].power_dbm == 8
    assert answers_to(join(new_mac()), "0901" + "06") == "06ff00"
    assert not join(new_mac("US915")).allows(11)


@pytest.mark.parametrize(
    ("region", "first_hz"),
    [("AS923", 923_200_000), ("AS923-2", 921_400_000), ("AS923-3", 916_600_000), ("AS923-4", 917_300_000)],
)
def test_as923_has_two_fixed_channels_a_duty_cycle_and_a_dwell_time(region, first_hz):
    mac = join(new_mac(region))
    sent, _, windows = exchange(mac)
    assert tuning(windows[1]) == (6, first_hz, 10, 125)
    assert mac.off_ms >= 99 * sent.airtime_ms
    assert mac.allows(10) and not mac.allows(11)
    third = ((first_hz + 400_000) // 100).to_bytes(3, "little").hex()
    assert answers_to(mac, f"0701{third}50" + f"0702{third}50") == "07000703"
    assert set(khz_of_a_round(mac, 6)) == {first_hz // 1000 + 200 * n for n in range(3)}


def test_a_downlink_dwell_time_keeps_rx1_at_sf10_or_faster():
    mac = join(new_mac("AS923"), rx1_offset=5)
    assert exchange(mac)[2][0].sf == 12
    assert answers_to(mac, "0925") == "09"
    assert exchange(mac)[2][0].sf == 10
    assert mac.allows(12)


def test_in865_uses_eight_channels_without_a_duty_cycle():
    mac = join(new_mac("IN865"))
    assert khz_of_a_round(mac, 8) == [865_062, 865_232, 865_402, 865_985, 866_185, 866_385, 866_585, 866_785]
    assert tuning(exchange(mac)[2][1]) == (6, 866_550_000, 10, 125)
    assert mac.off_ms == 0 and mac.allows(12)


def test_long_answers_travel_on_port_0_and_an_unknown_command_ends_the_list():
    mac = join(new_mac())
    exchange(mac, "06" * 7 + "8006")
    data = exchange(mac)[1]
    assert (data.port, data.commands.hex()) == (0, "06ff00" * 7)


def test_three_unanswered_checks_call_for_a_join_and_any_downlink_calls_it_off():
    mac = join(new_mac())
    for _ in range(3):
        assert mac.wants_check(0) and not mac.needs_join
        assert exchange(mac, check=True)[1].commands == b"\x02"
    assert mac.needs_join and not mac.wants_check(0)
    exchange(mac, "")
    assert not mac.needs_join


@settings(max_examples=200)
@given(
    st.sampled_from(list(REGIONS)),
    st.lists(st.tuples(st.integers(2, 13), st.binary(max_size=5)), max_size=20),
)
def test_no_commands_stop_it_sending_lawfully(region, requests):
    mac = join(new_mac(region))
    for command, body in requests:
        sent = exchange(mac, (bytes([command]) + body).hex())[0]
        assert mac.region.band_of(sent.frequency_hz) and 2 <= sent.power_dbm <= 14
        mac.session = load_session(mac.region, 2, json.loads(json.dumps(mac.session.dump())))


def test_fair_use_lapses_after_a_day_and_not_before():
    ledger = FairUse()
    ledger.spend(0, 20_000, 10)
    ledger.spend(5 * HOUR_MS, 9_990, 0)
    assert ledger.ready_ms(6 * HOUR_MS, 10, 0) == 0
    assert 24 * HOUR_MS < ledger.ready_ms(6 * HOUR_MS, 10, 1) <= 26 * HOUR_MS
    assert 29 * HOUR_MS < ledger.ready_ms(6 * HOUR_MS, 25_000, 0) <= 31 * HOUR_MS
    assert (ledger.airtime_left_ms(26 * HOUR_MS), ledger.downlinks_left(26 * HOUR_MS)) == (20_010, 10)


def test_time_without_power_counts_only_for_what_was_spent_before_it():
    ledger = FairUse()
    ledger.learn_time(0, 1_000_000)
    ledger.spend(0, 20_000, 0)
    ledger.ahead = 0  # a power cut of two days
    ledger.spend(1000, 5_000, 0)
    ledger.learn_time(2000, 1_000_000 + 2 * 86_400)
    assert ledger.airtime_left_ms(2000) == 25_000
