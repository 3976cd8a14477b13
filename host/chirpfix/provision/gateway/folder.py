"""The folder that is copied to a gateway's Pi."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.gateway.concentrators import Concentrator, load_concentrator
from chirpfix.provision.gateway.forwarders import station_config, udp_config
from chirpfix.provision.gateway.pi.forwarder import station_make_options
from chirpfix.provision.gateway.pi.system import FORMAT, FREE_THE_GPS_PORT
from chirpfix.provision.gateway.server import Server, server_for
from chirpfix.site import Site
from chirpfix.site.registers.gateways import Gateway

_DEFAULT_ANTENNA_DBI = 2.0
_ANTENNA_DBI = (-10, 15)
_STATION_FILES = ("station.conf", "tc.uri")

_LAUNCHER = '''\
"""Sets up this Raspberry Pi as a chirpfix gateway. See README.txt."""

import sys

sys.dont_write_bytecode = True  # under sudo it would leave files that only root can delete
from pi.commands import main

main()
'''
_README = """\
Gateway {name}, EUI {eui}
{board} in {region}, reset on GPIO {pin} (BCM), reporting to {host}

1. Fit the antenna before you power the concentrator.
2. Install a packet forwarder by its maker's instructions, but not their start script or service:
{forwarders}3. In this folder:
     sudo python3 gateway.py install     (--dry-run only prints the changes)
     sudo reboot                         (if it asks you to)
     sudo python3 gateway.py check

`sudo python3 gateway.py uninstall` undoes the installation.
"""
_UDP_SOURCES = {
    "SX1301": "https://github.com/Lora-net/packet_forwarder",
    "SX1302": "https://github.com/Lora-net/sx1302_hal",
}
_WITHOUT_SENSOR = """\
     Semtech UDP     https://github.com/RAKWireless/rak_common_for_gateway
   Semtech's own build and Basics Station do not start without a temperature sensor, which this board lacks.
"""
_FINE_TIMESTAMPS = """\
   Fine timestamps need the UDP forwarder, and the board's GPS with its antenna under the open sky.
"""


def folder_of(site: Site, gateway: Gateway) -> Path:
    is_plain = re.fullmatch(r"[^\W_][\w .-]{0,59}", gateway.name)
    return site.folder / "gateways" / (gateway.name if is_plain else f"_{gateway.number}")


def folder_files(site: Site, name: str, eui: str, options: Mapping[str, Any]) -> dict[str, str]:
    """Each file's text by its path. None holds a secret."""
    board, region = load_concentrator(options["board"]), site.settings.region
    antenna = options.get("antenna_gain_dbi", _DEFAULT_ANTENNA_DBI)
    low, high = _ANTENNA_DBI
    if not low <= antenna <= high:
        raise ChirpfixError(f"The antenna's gain must be from {low} to {high} dBi, not {antenna}.")
    pin = board.reset_pin(options.get("backplane"))
    server = server_for(site, options.get("servers", {}).get(site.settings.network))
    # ChirpStack's bridge drops a fine timestamp that comes without GPS time. The other servers need none.
    gps_time = board.has_fine_timestamps and site.settings.network == "chirpstack"
    description = {
        "format": FORMAT,
        "name": name,
        "eui": eui,
        "chip": board.family,
        "reset_pin": pin,
        "enable_pins": board.enable_pins,
        "has_temperature_sensor": board.has_temperature_sensor,
        "has_fine_timestamps": board.has_fine_timestamps,
        **vars(server),
    }
    documents = {
        "gateway.json": description,
        "global_conf.json": udp_config(
            board, region, antenna, eui, server.host, server.port, gps_time=gps_time
        ),
        # RAK's build of the UDP forwarder exits without this file.
        "local_conf.json": {"gateway_conf": {"gateway_ID": eui.upper()}},
    }
    files = {
        f"pi/{path.name}": path.read_text("utf-8") for path in Path(__file__).with_name("pi").glob("*.py")
    }
    if server.station_uri:
        documents["station.conf"] = station_config(board, region, antenna, eui)
        files["tc.uri"] = server.station_uri
    facts = {
        "name": name,
        "eui": eui,
        "board": board.title,
        "region": region,
        "pin": pin,
        "host": server.host,
    }
    files["README.txt"] = _README.format(**facts, forwarders=_forwarder_notes(board, server, gps_time))
    files["gateway.py"] = _LAUNCHER
    return files | {path: json.dumps(document, indent=2) + "\n" for path, document in documents.items()}


def _forwarder_notes(board: Concentrator, server: Server, gps_time: bool) -> str:
    if not board.has_temperature_sensor:
        notes = _WITHOUT_SENSOR
    else:
        notes = f"     Semtech UDP     {_UDP_SOURCES[board.family]}\n"
        if server.station_uri:
            notes += "     Basics Station  https://github.com/lorabasics/basicstation\n"
            notes += f"                     with the make options {station_make_options(board.family)}\n"
    if board.has_fine_timestamps:
        notes += _FINE_TIMESTAMPS
    if gps_time:
        notes += f"   ChirpStack also needs its time. {FREE_THE_GPS_PORT}.\n"
    return notes


def write_folder(site: Site, gateway: Gateway) -> Path:
    folder = folder_of(site, gateway)
    files = folder_files(site, gateway.name, str(gateway.eui), gateway.options)
    (folder / "pi").mkdir(parents=True, exist_ok=True)
    for name in _STATION_FILES:
        (folder / name).unlink(missing_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return folder
