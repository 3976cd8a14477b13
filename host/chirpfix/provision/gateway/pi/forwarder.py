"""Finding a packet forwarder that suits the gateway, and running it."""

from __future__ import annotations

import os
from pathlib import Path

from .reset import RESET_LINE_VARIABLE, pulse, request_lines
from .system import HOME, I2C_DEVICE, SPI_DEVICE, Fault, GatewayConfig, Pi

# Where the makers' instructions leave each program. Basics Station comes first, since it authenticates.
_USUAL_PLACES = (
    "opt/ttn-station/bin/station",
    "usr/local/bin/station",
    "usr/bin/station",
    "home/*/basicstation/build-*-std/bin/station",
    "usr/local/bin/lora_pkt_fwd",
    "usr/bin/lora_pkt_fwd",
    "opt/*/packet_forwarder/lora_pkt_fwd/lora_pkt_fwd",
    "home/*/packet_forwarder/lora_pkt_fwd/lora_pkt_fwd",
    "home/*/*/packet_forwarder/lora_pkt_fwd/lora_pkt_fwd",
    "home/*/sx1302_hal/packet_forwarder/lora_pkt_fwd",
    "home/*/rak_common_for_gateway/lora/rak*/packet_forwarder/lora_pkt_fwd/lora_pkt_fwd",
)
# The builds for both chips have the same file names. These texts in a program tell them apart.
_CHIP_MARKERS = {"SX1302": (b"SX130x_conf", b"(corecell/"), "SX1301": (b"SX1301_conf", b"(rpi/")}
_REMOTE_SHELL_MARKER = b"posix_openpt"  # only Basics Station's remote shell calls it
# Semtech's SX1302 library logs this as it gives up, in either forwarder. RAK's build leaves the search out.
NO_SENSOR_MESSAGE = "no temperature sensor found."
STATION_UID = 65_100  # Debian allocates no account in this range


def is_station(program: str) -> bool:
    return "station" in Path(program).name


def station_make_options(chip: str) -> str:
    """These build it for 32-bit and 64-bit systems alike, and leave out the remote shell."""
    platform = "corecell" if chip == "SX1302" else "rpi"
    return f"platform={platform} variant=std ARCH=$(gcc -dumpmachine) CFG.{platform}.std=no_rmtsh"


def find_forwarder(pi: Pi, gateway: GatewayConfig, given: str | None = None) -> str:
    """The program named by the user, else the one chosen last time, else one in a usual place."""
    if given:
        if not pi.can_run(given):
            raise Fault(f"{given} is not a program that can be run.")
        candidates = [given]
    else:
        found = [path for place in _USUAL_PLACES for path in sorted(pi.root.glob(place))]
        if gateway.has_fine_timestamps:  # which Basics Station does not send
            found.sort(key=lambda path: is_station(path.name))
        named = [pi.installed_forwarder(), *(f"/{path.relative_to(pi.root)}" for path in found)]
        candidates = [program for program in named if program and pi.can_run(program)]
    objections = []
    for program in candidates:
        objection = objection_to(pi, gateway, program)
        if objection is None:
            return program
        objections.append(objection)
    if objections:
        raise Fault(objections[0])
    raise Fault(
        "No packet forwarder is installed. Install one (see README.txt), "
        "or say where it is with `install --forwarder PATH`."
    )


def objection_to(pi: Pi, gateway: GatewayConfig, program: str) -> str | None:
    """Why the gateway cannot use this program, or None if it can."""
    if is_station(program) and not gateway.station_uri:
        return (
            f"{program} is Basics Station, but chirpfix's built-in server speaks Semtech UDP. "
            "Install lora_pkt_fwd (see README.txt)."
        )
    content = pi.path(program).read_bytes()
    chips = [chip for chip, markers in _CHIP_MARKERS.items() if any(marker in content for marker in markers)]
    if chips and chips[0] != gateway.chip:
        return f"{program} is built for an {chips[0]}, but this board has an {gateway.chip}. See README.txt."
    if not gateway.has_temperature_sensor and NO_SENSOR_MESSAGE.encode() in content:
        return (
            f"{program} does not start without a temperature sensor, and this board has none. "
            "Build the board maker's lora_pkt_fwd (see README.txt)."
        )
    if is_station(program) and _REMOTE_SHELL_MARKER in content:
        return (
            f"{program} would let the network server open a shell on this Pi. Delete its build folder, "
            f"and build it again with the make options {station_make_options(gateway.chip)}"
        )
    return None


def run_forwarder(pi: Pi) -> None:
    """Reset the concentrator, then become the forwarder, which inherits the pins and holds their levels."""
    home, program = pi.path(HOME), pi.installed_forwarder()
    if not program or not pi.can_run(program):
        raise Fault("The packet forwarder is missing. Run `sudo python3 gateway.py install`.")
    lines = request_lines(pi.path("/dev"), GatewayConfig.read(home))
    pulse(lines[0])
    for line in lines:
        os.set_inheritable(line, True)
    os.environ[RESET_LINE_VARIABLE] = str(lines[0])
    os.chdir(home)  # both forwarders read their files from here
    if is_station(program):
        _exec_unprivileged(pi, program)
    # The UDP forwarder logs to stdout, which C holds back for minutes when it is not a terminal.
    os.execvp("stdbuf", ["stdbuf", "-oL", str(pi.path(program))])


def _exec_unprivileged(pi: Pi, program: str) -> None:
    """Even without its remote shell, Basics Station runs any command that its server sends."""
    executable = os.open(pi.path(program), os.O_RDONLY)  # it may be in a private home folder
    os.set_inheritable(executable, True)
    if Path("tc.key").exists():
        os.chown("tc.key", STATION_UID, STATION_UID)
    buses = [pi.path(device) for device in (SPI_DEVICE, I2C_DEVICE)]
    os.setgroups([bus.stat().st_gid for bus in buses if bus.exists()])
    os.setgid(STATION_UID)
    os.setuid(STATION_UID)
    os.execve(executable, [program], os.environ)
