"""The generated files, read by the rules of the programs that will read them.

The rules are those of lora_pkt_fwd.c (packet_forwarder 4.0.1), loragw_hal.c (lora_gateway 5.0.1), the same
files of sx1302_hal 2.1.0, and sx130xconf.c and sys_linux.c (Basics Station). The UDP forwarder ignores a
misspelt key and reads a value of the wrong type as 0, so keys and types are compared exactly.
"""

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.gateway.concentrators import load_concentrator
from chirpfix.provision.gateway.forwarders import gain_table, station_config, udp_config

EUI = "b827ebfffe123456"
PAIRS = [("ic880a", "EU868"), ("rak831", "EU868"), ("rak831", "US915"), ("rak831", "AU915")]
SX1302_BOARDS = ["rak2287", "rak5146", "wm1302", "waveshare-sx1302"]
# From the regional parameters, in kHz: uplink channels, the wide channel, and downlink frequencies.
UPLINKS = {
    "EU868": [867_100 + 200 * n for n in range(8)],
    "US915": [902_300 + 200 * n for n in range(8, 16)],
    "AU915": [915_200 + 200 * n for n in range(8, 16)],
}
WIDE = {"EU868": (868_300, 250_000, 7), "US915": (904_600, 500_000, 8), "AU915": (917_500, 500_000, 8)}
DOWNLINKS = dict.fromkeys(["US915", "AU915"], tuple(923_300 + 600 * n for n in range(8)))
DOWNLINKS["EU868"] = (*UPLINKS["EU868"], 869_525)
for name, khz in {"AS923": 923_200, "AS923-2": 921_400, "AS923-3": 916_600, "AS923-4": 917_300}.items():
    UPLINKS[name] = DOWNLINKS[name] = [khz, khz + 200]
UPLINKS["IN865"] = [865_062.5, 865_232.5, 865_402.5, 865_985, 866_185, 866_385, 866_585, 866_785]
DOWNLINKS["IN865"] = [*UPLINKS["IN865"], 866_550]

RADIO = {"enable": bool, "freq": int, "rssi_offset": float, "type": str, "tx_enable": bool}
CHANNEL = {"enable": bool, "radio": int, "if": int}
GAIN = dict.fromkeys(["pa_gain", "dac_gain", "dig_gain", "mix_gain", "rf_power"], int)


def types(table):
    return {key: type(value) for key, value in table.items()}


def assert_library_accepts(gains):
    assert 1 <= len(gains) <= 16
    for gain in gains:
        assert types(gain) == GAIN
        assert gain["dac_gain"] == 3 and 8 <= gain["mix_gain"] <= 15
        assert 0 <= gain["pa_gain"] <= 3 and 0 <= gain["dig_gain"] <= 3
    powers = [gain["rf_power"] for gain in gains]
    assert powers == sorted(set(powers))  # lgw_send searches from the top down


def heard_khz(chip, channel):
    span = {125_000: 925_000, 250_000: 1_000_000, 500_000: 1_100_000}[
        width := channel.get("bandwidth", 125_000)
    ]
    assert channel["enable"] and abs(channel["if"]) + width / 2 <= span / 2
    return (chip[f"radio_{channel['radio']}"]["freq"] + channel["if"]) / 1000


@pytest.mark.parametrize(("board", "region"), PAIRS)
def test_udp_forwarder_hears_the_region_and_can_answer(board, region):
    config = udp_config(load_concentrator(board), region, 3, EUI, "server.local", 1700)
    chip = dict(config["SX1301_conf"])
    assert types(chip["radio_0"]) == RADIO | {"tx_freq_min": int, "tx_freq_max": int}
    assert types(chip["radio_1"]) == RADIO
    assert [chip[f"radio_{n}"]["tx_enable"] for n in (0, 1)] == [True, False]
    channels = [chip.pop(f"chan_multiSF_{n}") for n in range(8)]
    assert all(types(channel) == CHANNEL for channel in channels)
    assert sorted(heard_khz(chip, channel) for channel in channels) == UPLINKS[region]
    wide, fsk = chip.pop("chan_Lora_std"), chip.pop("chan_FSK")
    assert (heard_khz(chip, wide), wide["bandwidth"], wide["spread_factor"]) == WIDE[region]
    assert (
        (heard_khz(chip, fsk), fsk["datarate"]) == (868_800, 50_000)
        if region == "EU868"
        else not fsk["enable"]
    )
    sender, _ = chip.pop("radio_0"), chip.pop("radio_1")
    assert all(sender["tx_freq_min"] <= khz * 1000 <= sender["tx_freq_max"] for khz in DOWNLINKS[region])
    gains = [chip.pop(f"tx_lut_{n}") for n in range(16)]
    assert_library_accepts(gains)
    assert chip == {"lorawan_public": True, "clksrc": 1, "antenna_gain": 0}
    # What The Things Stack and ChirpStack ask for must be in the table exactly.
    assert {14, 16, 20, 21, 27, 29, 30} <= {gain["rf_power"] for gain in gains}

    link = config["gateway_conf"]
    numbers = (
        "serv_port_up serv_port_down keepalive_interval stat_interval push_timeout_ms autoquit_threshold"
    )
    assert types(link) == (
        dict.fromkeys(["gateway_ID", "server_address"], str)
        | dict.fromkeys(numbers.split(), int)
        | {f"forward_crc_{kind}": bool for kind in ("valid", "error", "disabled")}
    )
    assert int(link["gateway_ID"], 16) == int(EUI, 16)


@pytest.mark.parametrize(("board", "region"), PAIRS)
def test_station_knows_every_field(board, region):
    config = station_config(load_concentrator(board), region, 3, EUI)
    chip = config["SX1301_conf"]
    assert set(chip) == {"lorawan_public", "clksrc", "device", "tx_gain_lut", "radio_0", "radio_1"}
    for radio in ("radio_0", "radio_1"):  # an unknown field in a radio is fatal
        assert types(chip[radio]) == {"type": str, "rssi_offset": float, "tx_enable": bool}
    assert_library_accepts(chip["tx_gain_lut"])
    assert config["station_conf"] == {
        "routerid": EUI.upper(),
        "log_file": "stderr",
        "log_level": "INFO",
        "radio_init": "/opt/chirpfix-gateway/reset_lgw.sh",
        "RADIO_INIT_WAIT": "10s",
    }


def assert_sx1250_radios(chip, **more):
    radio = {"type": str, "rssi_offset": float, "rssi_tcomp": dict, "tx_enable": bool, **more}
    limits = {"tx_freq_min": int, "tx_freq_max": int} if more else {}
    assert types(chip["radio_0"]) == radio | limits | {"tx_gain_lut": list}
    assert types(chip["radio_1"]) == radio
    for each in chip["radio_0"], chip["radio_1"]:
        assert (each["type"], each["rssi_offset"]) == ("SX1250", -215.4)
        assert [each["rssi_tcomp"][f"coeff_{name}"] for name in "abcde"] == [0, 0, 20.41, 2162.56, 0]
    gains = chip["radio_0"]["tx_gain_lut"]
    assert 1 <= len(gains) <= 16
    for gain in gains:  # Basics Station stops at any other field, such as mix_gain
        assert types(gain) == dict.fromkeys(["rf_power", "pa_gain", "pwr_idx"], int)
        assert gain["pa_gain"] in (0, 1) and 0 <= gain["pwr_idx"] <= 22
    powers = [gain["rf_power"] for gain in gains]
    assert powers == sorted(set(powers)) and {14, 16, 20, 27} <= set(powers)


@pytest.mark.parametrize("region", UPLINKS)
@pytest.mark.parametrize("board", SX1302_BOARDS)
def test_both_forwarders_accept_an_sx1302(board, region):
    config = udp_config(load_concentrator(board), region, 3, EUI, "server.local", 1700)
    assert set(config) == {"SX130x_conf", "gateway_conf"}
    chip = config["SX130x_conf"]
    assert_sx1250_radios(chip, enable=bool, freq=int)
    stamps = {"enable": True, "mode": "all_sf"} if board == "rak5146" else None  # only an SX1303 starts so
    assert chip.pop("fine_timestamp", None) == stamps
    assert {key: value for key, value in chip.items() if not key.startswith(("chan_", "radio_"))} == {
        "com_type": "SPI",
        "com_path": "/dev/spidev0.0",
        "lorawan_public": True,
        "clksrc": 0,
        "full_duplex": False,
        "antenna_gain": 0,
    }
    channels = [channel for key, channel in chip.items() if key.startswith("chan_multiSF_")]
    assert sorted(heard_khz(chip, channel) for channel in channels) == UPLINKS[region]
    sender = chip["radio_0"]
    assert all(sender["tx_freq_min"] <= khz * 1000 <= sender["tx_freq_max"] for khz in DOWNLINKS[region])

    chip = station_config(load_concentrator(board), region, 3, EUI)["SX1302_conf"]
    assert set(chip) == {"lorawan_public", "clksrc", "full_duplex", "device", "radio_0", "radio_1"}
    assert_sx1250_radios(chip)


@pytest.mark.parametrize(
    ("board", "region", "antenna", "setting"),
    [
        ("wm1302", "EU868", 0, (0, 17)),
        ("wm1302", "EU868", 2, (0, 15)),
        ("wm1302", "EU868", 5.8, (0, 11)),
        ("rak2287", "EU868", 0, (1, 6)),
        ("rak5146", "EU868", 6, (1, 0)),
        ("rak5146", "AS923", 0, (1, 8)),
    ],
)
def test_an_sx1250s_setting_for_14_dbm(board, region, antenna, setting):
    table = gain_table(load_concentrator(board).gains_in(region), antenna)
    assert [(entry["pa_gain"], entry["pwr_idx"]) for entry in table if entry["rf_power"] == 14] == [setting]


def test_an_antenna_that_would_break_the_power_limit_is_refused():
    board = load_concentrator("rak5146")
    with pytest.raises(ChirpfixError, match=r"cannot keep to 14 dBm.* at most 6 dBi"):
        station_config(board, "EU868", 8, EUI)
    assert station_config(board, "US915", 8, EUI)


@pytest.mark.parametrize(("board", "region"), PAIRS)
@pytest.mark.parametrize("antenna", [0, 2.15, 5.8, 15])
def test_no_request_radiates_more_than_was_asked(board, region, antenna):
    calibrated = load_concentrator(board).gains_in(region)
    table = gain_table(calibrated, antenna)
    assert 14 in [entry["rf_power"] for entry in table]
    for entry in table:
        setting = (entry["pa_gain"], entry["mix_gain"], entry["dig_gain"])
        assert (
            min(g.dbm for g in calibrated if (g.pa, g.mix, g.dig) == setting) + antenna <= entry["rf_power"]
        )


def test_antenna_gain_lowers_the_amplifier_no_further_than_needed():
    table = {
        entry.pop("rf_power"): entry for entry in gain_table(load_concentrator("ic880a").gains_in("EU868"), 4)
    }
    assert table[14] == {"pa_gain": 2, "mix_gain": 8, "dig_gain": 2, "dac_gain": 3}  # IMST's 10 dBm


def test_a_european_board_is_refused_elsewhere():
    with pytest.raises(ChirpfixError, match="iC880A cannot serve US915"):
        load_concentrator("ic880a").gains_in("US915")


def test_backplanes():
    board = load_concentrator("iC880A")
    assert [board.reset_pin(name) for name in (None, "ch2i", "RisingHF", "GPIO13")] == [25, 17, 7, 13]
    with pytest.raises(ChirpfixError, match="Choose from wires"):
        board.reset_pin("gpio10")
