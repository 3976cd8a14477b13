"""The configuration files of Semtech's UDP packet forwarder and of Basics Station."""

from typing import Any

from chirpfix.provision.gateway.channel_plans import PLANS
from chirpfix.provision.gateway.concentrators import Concentrator, Gain

Json = dict[str, Any]


# The table has room for sixteen: the usual steps from 3 dBm, and the 21, 29 and 30 that servers also ask for.
_REQUESTED_DBM = (3, 6, 10, 11, 12, 13, 14, 16, 20, 21, 23, 25, 26, 27, 29, 30)


def gain_table(gains: tuple[Gain, ...], antenna_dbi: float) -> list[Json]:
    """For each power that a server may ask for, the strongest setting that radiates no more.

    The UDP forwarder drops a downlink unless the power less its own `antenna_gain` is exactly in the table.
    So that stays 0, and the antenna is allowed for here.
    """
    table = []
    for requested in _REQUESTED_DBM:
        allowed = [gain for gain in gains if gain.dbm + antenna_dbi <= requested]
        if allowed:
            best = max(allowed, key=lambda gain: gain.dbm)
            settings = {"pa_gain": best.pa, "mix_gain": best.mix, "dig_gain": best.dig, "dac_gain": 3}
            table.append({"rf_power": requested, **settings})
    return table


def _hardware(board: Concentrator) -> Json:
    radio = {"type": board.radio, "rssi_offset": board.rssi_offset}
    return {
        "lorawan_public": True,
        "clksrc": board.clock_source,
        "radio_0": radio | {"tx_enable": True},
        "radio_1": radio | {"tx_enable": False},
    }


def udp_config(board: Concentrator, region: str, antenna_dbi: float, eui: str, host: str, port: int) -> Json:
    """global_conf.json."""
    gains = gain_table(board.gains_in(region), antenna_dbi)
    plan = PLANS[region]
    chip: Json = _hardware(board) | {"antenna_gain": 0}
    for index, hz in enumerate(plan.radios_hz):
        chip[f"radio_{index}"] |= {"enable": True, "freq": hz}
    chip["radio_0"] |= {"tx_freq_min": plan.transmit_hz[0], "tx_freq_max": plan.transmit_hz[1]}
    chip |= {f"chan_multiSF_{index}": plan.tuning(hz) for index, hz in enumerate(plan.channels_hz)}
    chip["chan_Lora_std"] = chip["chan_FSK"] = {"enable": False}
    if plan.wide_channel:
        hz, bandwidth_hz, sf = plan.wide_channel
        chip["chan_Lora_std"] = plan.tuning(hz) | {"bandwidth": bandwidth_hz, "spread_factor": sf}
    if plan.fsk_hz:
        chip["chan_FSK"] = plan.tuning(plan.fsk_hz) | {"bandwidth": 125_000, "datarate": 50_000}
    chip |= {f"tx_lut_{index}": entry for index, entry in enumerate(gains)}
    link = {
        "gateway_ID": eui.upper(),
        "server_address": host,
        "serv_port_up": port,
        "serv_port_down": port,
        "keepalive_interval": 10,
        "stat_interval": 30,
        "push_timeout_ms": 100,
        # The name is resolved only at the start. Quitting after a silent minute lets systemd start it afresh.
        "autoquit_threshold": 6,
        "forward_crc_valid": True,
        "forward_crc_error": False,
        "forward_crc_disabled": False,
    }
    return {"SX1301_conf": chip, "gateway_conf": link}


def station_config(board: Concentrator, region: str, antenna_dbi: float, eui: str) -> Json:
    """station.conf. The server supplies the channels."""
    gains = gain_table(board.gains_in(region), antenna_dbi)
    return {
        "SX1301_conf": _hardware(board) | {"device": "/dev/spidev0.0", "tx_gain_lut": gains},
        "station_conf": {"routerid": eui.upper(), "log_file": "stderr", "log_level": "INFO"},
    }
