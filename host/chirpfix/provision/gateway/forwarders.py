"""The configuration files of Semtech's UDP packet forwarder and of Basics Station."""

from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.gateway.channel_plans import PLANS
from chirpfix.provision.gateway.concentrators import Concentrator, Gain
from chirpfix.provision.gateway.pi.system import GPS_DEVICE, HOME, RESET_SCRIPT, SPI_DEVICE

Json = dict[str, Any]


# The table has room for sixteen: the usual steps from 3 dBm, and the 21, 29 and 30 that servers also ask for.
_REQUESTED_DBM = (3, 6, 10, 11, 12, 13, 14, 16, 20, 21, 23, 25, 26, 27, 29, 30)
# The lowest power that network servers normally ask for.
_MIN_REQUEST_DBM = {"US915": 20, "AU915": 20, "IN865": 20}
_DEFAULT_MIN_REQUEST_DBM = 14
# How Semtech's library corrects an SX1250's RSSI for temperature.
_RSSI_TEMPERATURE_COEFFICIENTS = {
    "coeff_a": 0,
    "coeff_b": 0,
    "coeff_c": 20.41,
    "coeff_d": 2162.56,
    "coeff_e": 0,
}


def gain_table(gains: tuple[Gain, ...], antenna_dbi: float) -> list[Json]:
    """For each power that a server may ask for, the strongest setting that radiates no more.

    The SX1301's UDP forwarder drops a downlink unless the power, less its own `antenna_gain`, is exactly in
    the table. So that option stays 0, and the table allows for the antenna instead.
    """
    table = []
    for requested in _REQUESTED_DBM:
        allowed = [gain for gain in gains if gain.dbm + antenna_dbi <= requested]
        if allowed:
            table.append({"rf_power": requested, **max(allowed, key=lambda gain: gain.dbm).settings()})
    return table


def _lawful_gain_table(board: Concentrator, region: str, antenna_dbi: float) -> list[Json]:
    """Asked for less than its table has, an SX1302 would transmit with the lowest entry."""
    gains = board.gains_in(region)
    limit_dbm = _MIN_REQUEST_DBM.get(region, _DEFAULT_MIN_REQUEST_DBM)
    max_antenna_dbi = limit_dbm - min(gain.dbm for gain in gains)
    if antenna_dbi > max_antenna_dbi:
        raise ChirpfixError(
            f"With a {antenna_dbi:g} dBi antenna the {board.title} cannot keep to {limit_dbm} dBm, which "
            f"downlinks in {region} must. Use an antenna of at most {max_antenna_dbi} dBi."
        )
    return gain_table(gains, antenna_dbi)


def _hardware(board: Concentrator, gains: list[Json]) -> Json:
    """The settings that both forwarders share."""
    radio: Json = {"type": board.radio, "rssi_offset": board.rssi_offset}
    chip: Json = {"lorawan_public": True, "clksrc": board.clock_source}
    transmitter: Json = {"tx_enable": True}
    if board.family == "SX1302":
        chip["full_duplex"] = False
        radio["rssi_tcomp"] = _RSSI_TEMPERATURE_COEFFICIENTS
        transmitter["tx_gain_lut"] = gains
    return chip | {"radio_0": radio | transmitter, "radio_1": radio | {"tx_enable": False}}


def udp_config(
    board: Concentrator,
    region: str,
    antenna_dbi: float,
    eui: str,
    host: str,
    port: int,
    *,
    gps_time: bool = False,
) -> Json:
    """The contents of global_conf.json."""
    gains = _lawful_gain_table(board, region, antenna_dbi)
    plan = PLANS[region]
    chip: Json = _hardware(board, gains) | {"antenna_gain": 0}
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
    link = {
        "gateway_ID": eui.upper(),
        "server_address": host,
        "serv_port_up": port,
        "serv_port_down": port,
        "keepalive_interval": 10,
        "stat_interval": 30,
        "push_timeout_ms": 100,
        # The name is resolved only at the start. Quitting after a silent minute lets systemd restart it.
        "autoquit_threshold": 6,
        "forward_crc_valid": True,
        "forward_crc_error": False,
        "forward_crc_disabled": False,
    }
    if gps_time:
        link["gps_tty_path"] = GPS_DEVICE
    if board.has_fine_timestamps:  # an SX1302 would refuse to start
        chip["fine_timestamp"] = {"enable": True, "mode": "all_sf"}
    if board.family == "SX1302":
        return {"SX130x_conf": {"com_type": "SPI", "com_path": SPI_DEVICE, **chip}, "gateway_conf": link}
    chip |= {f"tx_lut_{index}": entry for index, entry in enumerate(gains)}
    return {"SX1301_conf": chip, "gateway_conf": link}


def station_config(board: Concentrator, region: str, antenna_dbi: float, eui: str) -> Json:
    """The contents of station.conf. The server supplies the channels."""
    gains = _lawful_gain_table(board, region, antenna_dbi)
    chip = _hardware(board, gains) | {"device": SPI_DEVICE}
    if board.family == "SX1301":
        chip["tx_gain_lut"] = gains
    station = {
        "routerid": eui.upper(),
        "log_file": "stderr",
        "log_level": "INFO",
        # Basics Station restarts the concentrator at each reconnection, and it needs a reset every time.
        "radio_init": f"{HOME}/{RESET_SCRIPT}",
        "RADIO_INIT_WAIT": "10s",
    }
    return {f"{board.family}_conf": chip, "station_conf": station}
