"""The configuration files of Semtech's UDP packet forwarder and of Basics Station."""

from dataclasses import dataclass
from typing import Any

from chirpfix.provision.gateway.concentrators import Concentrator, Gain

Json = dict[str, Any]


@dataclass(frozen=True)
class ChannelPlan:
    """What an SX1301 listens to, in kHz. Each channel is tuned as an offset from the nearer radio."""

    radios: tuple[int, int]
    channels: tuple[int, ...]
    fast: tuple[int, int, int]  # the single-rate LoRa channel: frequency, bandwidth, spreading factor
    fsk: int | None
    transmit: tuple[int, int]

    def tuning(self, khz: int) -> Json:
        radio = min((0, 1), key=lambda index: abs(khz - self.radios[index]))
        return {"enable": True, "radio": radio, "if": (khz - self.radios[radio]) * 1000}


# The Things Network's plans; in the Americas and Australia that is sub-band 2.
PLANS = {
    "EU868": ChannelPlan(
        radios=(867_500, 868_500),
        channels=(868_100, 868_300, 868_500, *range(867_100, 868_000, 200)),
        fast=(868_300, 250, 7),
        fsk=868_800,
        transmit=(863_000, 870_000),
    ),
    "US915": ChannelPlan(
        radios=(904_300, 905_000),
        channels=tuple(range(903_900, 905_400, 200)),
        fast=(904_600, 500, 8),
        fsk=None,
        transmit=(923_000, 928_000),
    ),
    "AU915": ChannelPlan(
        radios=(917_200, 917_900),
        channels=tuple(range(916_800, 918_300, 200)),
        fast=(917_500, 500, 8),
        fsk=None,
        transmit=(915_000, 928_000),
    ),
}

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
    for index, khz in enumerate(plan.radios):
        chip[f"radio_{index}"] |= {"enable": True, "freq": khz * 1000}
    chip["radio_0"] |= {"tx_freq_min": plan.transmit[0] * 1000, "tx_freq_max": plan.transmit[1] * 1000}
    chip |= {f"chan_multiSF_{index}": plan.tuning(khz) for index, khz in enumerate(plan.channels)}
    khz, bandwidth, sf = plan.fast
    chip["chan_Lora_std"] = plan.tuning(khz) | {"bandwidth": bandwidth * 1000, "spread_factor": sf}
    chip["chan_FSK"] = (
        plan.tuning(plan.fsk) | {"bandwidth": 125_000, "datarate": 50_000} if plan.fsk else {"enable": False}
    )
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
