"""Naming the usual reasons why a gateway is silent."""

from __future__ import annotations

import os
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

from .forwarder import NO_SENSOR_MESSAGE, find_forwarder, is_station, objection_to
from .reset import header_chip
from .system import FREE_THE_GPS_PORT, GPS_DEVICE, HOME, SERVICE, SPI_DEVICE, UNIT, Fault, GatewayConfig, Pi

_ANSWER_SECONDS = 2.0
_NO_CONCENTRATOR = (
    "The concentrator does not answer. Check its 5 V supply, the SPI wires (keep them short), and that "
    "its reset is on GPIO {pin}; if not, choose another --backplane."
)
# What the forwarders log, and what it means.
_SYMPTOMS = {
    NO_SENSOR_MESSAGE: "The forwarder finds no temperature sensor. "
    "On a board without one, use the board maker's build of lora_pkt_fwd.",
    "Fine Timestamping is not supported": "The concentrator is not an SX1303. Choose another --board.",
    "failed to start the concentrator": _NO_CONCENTRATOR,
    "Concentrator start failed": _NO_CONCENTRATOR,
    "is held by another program": "GPIO {pin} or the board's power pin is held by another program or by SPI.",
    "unsupported RF power": "The server asks for a power that is not in the gain table, so joins fail. "
    "Set the gateway's antenna gain to 0 on the server: the table already allows for it.",
    "unsupported frequency": "The server sends on another region's frequencies. Correct its frequency plan.",
    "Certificate verification failed": "The server's certificate is refused. Check the Pi's clock.",
    "WS upgrade failed": "The server refuses the gateway. Check its EUI there, and the API key.",
}
# The UDP forwarder reports every 30 s what its microsecond counter is now, and was at the GPS's last pulse.
_COUNTERS = re.compile(r"counter \(INST\): +(\d+)\s+# SX1302 counter \(PPS\): +(\d+)")
_GPS_TIME = re.compile(r"# (Valid|Invalid) time reference")  # in the same report, if it has opened the port
_MAX_PULSE_AGE_US = 2_000_000  # a pulse is due every second


class Limitation(Exception):
    """The gateway works, but does less than its board could. The message says how to change that."""


class Check:
    """Each step returns a line that says what is in order, or raises a Fault or a Limitation."""

    def __init__(self, pi: Pi, folder: Path) -> None:
        self.pi, self.folder, self.gateway = pi, folder, GatewayConfig.read(folder)

    def report(self) -> bool:
        steps = [
            self.forwarder,
            self.installation,
            self.spi,
            self.gpio,
            self.power,
            self.other_programs,
            self.server,
        ]
        if self.pi.running:
            steps.append(self.service)
            if self.gateway.has_fine_timestamps:
                steps.append(self.fine_timestamps)
        passed = True
        for step in steps:
            try:
                print(f"ok     {step()}")
            except Limitation as limitation:
                print(f"note   {limitation}")
            except (Fault, OSError) as fault:
                print(f"FAULT  {fault}")
                passed = False
        return passed

    def forwarder(self) -> str:
        program = self.pi.installed_forwarder()
        if program and not self.pi.can_run(program):
            raise Fault(f"The packet forwarder {program} is gone. Put it back, or install again.")
        objection = program and objection_to(self.pi, self.gateway, program)
        if objection:
            raise Fault(objection)
        return f"The packet forwarder is {find_forwarder(self.pi, self.gateway)}."

    def installation(self) -> str:
        home = self.pi.path(HOME)
        if not self.pi.path(UNIT).exists() or self.pi.systemctl("is-enabled", SERVICE).returncode:
            raise Fault("The service is not installed and enabled. Run `sudo python3 gateway.py install`.")
        for name in ("gateway.json", "global_conf.json", "local_conf.json", "station.conf"):
            installed, here = home / name, self.folder / name
            if installed.exists() and (not here.exists() or installed.read_bytes() != here.read_bytes()):
                raise Fault(f"The installed {name} is not this one. Run `sudo python3 gateway.py install`.")
        if (home / "debug_conf.json").exists():
            raise Fault(f"{home / 'debug_conf.json'} overrides the generated settings. Remove it.")
        return f"Gateway {self.gateway.name} ({self.gateway.eui}) is installed."

    def spi(self) -> str:
        buses = "SPI or I2C" if self.gateway.needs_i2c else "SPI"
        if not self.pi.buses_are_ready(self.gateway):
            raise Fault(f"{buses} is off, or SPI still holds the reset pin. Install, then reboot.")
        return "SPI and I2C are on." if self.gateway.needs_i2c else "SPI is on."

    def gpio(self) -> str:
        return f"Reset is GPIO {self.gateway.reset_pin} of {header_chip(self.pi.path('/dev'))}."

    def power(self) -> str:
        alarms = self.pi.root.glob("sys/class/hwmon/*/in0_lcrit_alarm")
        if any(alarm.read_text().strip() == "1" for alarm in alarms):
            raise Fault("The Pi reports low voltage. Use a supply of 2.5 A or more.")
        return "No low voltage is reported."

    def other_programs(self) -> str:
        for descriptor in self.pi.root.glob("proc/[0-9]*/fd/*"):
            process = descriptor.parents[1]
            try:
                uses_spi = str(descriptor.readlink()) == SPI_DEVICE
                if uses_spi and SERVICE not in (process / "cgroup").read_text():
                    name = (process / "comm").read_text().strip()
                    raise Fault(f"{name} (process {process.name}) also uses the concentrator. Disable it.")
            except FileNotFoundError:  # closed since it was listed
                continue
        return "No other program uses the concentrator."

    def server(self) -> str:
        host, port = self.gateway.host, self.gateway.port
        try:
            if is_station(self.pi.installed_forwarder() or ""):
                port = urlsplit(self.gateway.station_uri or "").port or port
                socket.create_connection((host, port), _ANSWER_SECONDS).close()
            else:
                self._push_nothing()
        except socket.gaierror:
            raise Fault(
                f"The server's name {host} does not resolve. Check the Pi's network, "
                "or give another name with `chirpfix gateway update --server`."
            ) from None
        except OSError:
            raise Fault(
                f"No answer from {host} port {port}. Check that the server runs, "
                f"that it knows gateway {self.gateway.eui}, and that no firewall is in the way."
            ) from None
        return f"The server {host} answers on port {port}."

    def _push_nothing(self) -> None:
        # PUSH_DATA, because a PULL_DATA from here would draw the gateway's downlinks away from the forwarder.
        start = b"\x02" + os.urandom(2)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
            link.settimeout(_ANSWER_SECONDS)
            link.connect((self.gateway.host, self.gateway.port))
            link.send(start + b"\x00" + bytes.fromhex(self.gateway.eui) + b'{"rxpk":[]}')
            if link.recv(64) != start + b"\x01":
                raise ConnectionError

    def service(self) -> str:
        log = self._log()
        for symptom, meaning in _SYMPTOMS.items():
            if symptom in log:
                raise Fault(meaning.format(pin=self.gateway.reset_pin))
        if self.pi.systemctl("is-active", SERVICE).returncode:
            raise Fault(f"The service is not running. See `journalctl -u {SERVICE}`.")
        return "The service is running."

    def fine_timestamps(self) -> str:
        if is_station(self.pi.installed_forwarder() or ""):
            raise Limitation("Basics Station sends no fine timestamps. To have them, install lora_pkt_fwd.")
        log = self._log()
        reports = _COUNTERS.findall(log)
        if not reports:
            raise Limitation("The forwarder has not yet reported on the GPS's PPS. Check again in a minute.")
        now_us, pulse_us = map(int, reports[-1])
        if not pulse_us or (now_us - pulse_us) % 2**32 > _MAX_PULSE_AGE_US:
            raise Limitation(
                "PPS is missing, so uplinks have no fine timestamps. They need a board with a GPS, "
                "its antenna under the open sky, and a few minutes for the first fix."
            )
        needs_gps_time = GPS_DEVICE in (self.folder / "global_conf.json").read_text()
        if needs_gps_time and _GPS_TIME.findall(log)[-1:] != ["Valid"]:
            raise Limitation(
                f"No GPS time comes from {GPS_DEVICE}, so ChirpStack drops the fine timestamps. "
                f"{FREE_THE_GPS_PORT}, and reboot."
            )
        return "PPS arrives, so the forwarder sends fine timestamps."

    def _log(self) -> str:
        """The end of the latest run's log, so that a fault that has been fixed is not reported."""
        run = self.pi.systemctl("show", "--property=InvocationID", "--value", SERVICE).stdout.strip()
        return self.pi.run(
            "journalctl", f"_SYSTEMD_INVOCATION_ID={run}", "--lines=500", "--output=cat"
        ).stdout
