"""gateway.py as the Pi runs it, with no packages, on a scratch root and with the real systemctl."""

import ast
import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from chirpfix.networks.factory import open_source
from chirpfix.provision.gateway.pi import check, forwarder
from chirpfix.provision.gateway.pi.system import SERVICE, Fault, Pi
from chirpfix.provision.gateway.setup import Hardware, add_gateway, replace_gateway, update_gateways

pytestmark = pytest.mark.skipif(not shutil.which("systemctl"), reason="systemd is not installed")

UDP = "home/pi/packet_forwarder/lora_pkt_fwd/lora_pkt_fwd"
STATION = "opt/ttn-station/bin/station"
BOOT = b"dtparam=audio=on\r\n#dtparam=spi=on\r\n[cm4]\r\notg_mode=1"
HOME = "opt/chirpfix-gateway"


def put(root, name, content=b"#!/bin/sh\n"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content)
    (root / name).chmod(0o755)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {path: path.readlink() if path.is_symlink() else path.read_bytes() for path in files}


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "root", "boot/firmware/config.txt", BOOT)
    put(tmp_path / "root", "boot/config.txt", b"This file has moved.\n")
    put(tmp_path / "root", "etc/ssl/certs/ca-certificates.crt", b"certificates")
    put(tmp_path / "root", UDP)
    return tmp_path / "root"


@pytest.fixture
def folder(site):
    add_gateway(site, "roof", None, Hardware("ic880a", server="127.0.0.1"))
    return site.folder / "gateways" / "roof"


@pytest.fixture
def gateway_py(folder, root):
    def run(*arguments, fails=False, script=folder / "gateway.py"):
        command = [sys.executable, "-S", "-E", script, *arguments, "--root", root]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert "Traceback" not in done.stderr and bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_install_twice_then_uninstall(root, folder, gateway_py):
    untouched = contents(root)
    assert "would write" in gateway_py("install", "--dry-run")
    assert contents(root) == untouched

    assert "Reboot" in gateway_py("install")
    installed = contents(root)
    assert installed[root / HOME / "global_conf.json"] == (folder / "global_conf.json").read_bytes()
    assert b"\n[all]\ndtparam=spi=on\n" in installed[root / "boot/firmware/config.txt"].removeprefix(BOOT)
    assert root / "etc/systemd/system/multi-user.target.wants" / SERVICE in installed

    assert "write" not in gateway_py("install")
    gateway_py("uninstall", "--dry-run")
    assert contents(root) == installed

    gateway_py("uninstall", script=root / HOME / "gateway.py")
    assert contents(root) == untouched
    assert "Nothing" in gateway_py("uninstall")


def test_systemd_accepts_the_unit(root, gateway_py):
    if not shutil.which("systemd-analyze") or not os.access("/usr/bin/python3", os.X_OK):
        pytest.skip("needs systemd-analyze and the system's Python")
    gateway_py("install")
    done = subprocess.run(
        ["systemd-analyze", "verify", root / "etc/systemd/system" / SERVICE], capture_output=True
    )
    assert done.returncode == 0 and SERVICE.encode() not in done.stderr


def test_the_scripts_parse_as_python_3_9(folder):
    for script in folder.rglob("*.py"):
        assert ast.parse(script.read_text(), feature_version=(3, 9)).body


def test_reset_on_the_second_chip_select_frees_it_and_later_edits_survive(site, root, gateway_py):
    config = root / "boot/firmware/config.txt"
    gateway_py("install")
    config.write_bytes(config.read_bytes() + b"gpu_mem=16\n")
    update_gateways(site, "roof", Hardware(backplane="risinghf"))
    gateway_py("install")
    assert config.read_bytes().count(b"dtoverlay=spi0-1cs") == config.read_bytes().count(b"[all]") == 1
    gateway_py("uninstall")
    assert config.read_bytes() == BOOT + b"\ngpu_mem=16\n"


def test_without_a_usable_forwarder_nothing_changes(root, gateway_py):
    (root / UDP).unlink()
    assert "No packet forwarder is installed" in gateway_py("install", fails=True)
    put(root, STATION)
    untouched = contents(root)
    assert "speaks Semtech UDP" in gateway_py("install", fails=True)
    assert "not a program" in gateway_py("install", "--forwarder", "/nowhere", fails=True)
    assert contents(root) == untouched


def test_basics_station_gets_its_key_on_the_pi(site, root, gateway_py, tmp_path):
    site.configure(network="ttn", network_options={"server": "lns.example", "application": "rooms"})
    update_gateways(site)
    put(root, STATION)
    assert "--key-file" in gateway_py("install", fails=True)
    (tmp_path / "key").write_text("\ufeffNNSXS.ABC234.DEF567\r\n", "utf-8")
    assert "DEF567" not in gateway_py("install", "--key-file", tmp_path / "key")
    gateway_py("install")
    key = root / HOME / "tc.key"
    assert key.read_bytes() == b"Authorization: Bearer NNSXS.ABC234.DEF567\r\n"
    assert key.stat().st_mode & 0o077 == 0
    assert (root / HOME / "tc.trust").read_bytes() == b"certificates"

    update_gateways(site, "roof", Hardware(server="other.example"))
    assert "--key-file" in gateway_py("install", fails=True)  # one server's key never goes to another
    gateway_py("install", "--forwarder", f"/{UDP}")
    assert not key.exists() and (root / HOME / "global_conf.json").exists()


def run_forwarder(root):
    """What the forwarder prints when the service starts it, with a file standing in for each pin."""
    script = (
        f"import os, pathlib, {forwarder.__name__} as f\n"
        f"line = lambda pin: os.open(f'{root}/line-{{pin}}', os.O_CREAT)\n"
        "f.request_lines = lambda devices, g: [line(pin) for pin in (g.reset_pin, *g.enable_pins)]\n"
        "f.pulse = lambda line: None\n"
        f"f.run_forwarder(f.Pi(pathlib.Path('{root}')))"
    )
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()


def test_an_sx1302_gets_its_own_forwarder_i2c_and_its_pins(site, root, gateway_py):
    replace_gateway(site, "roof", None, Hardware("wm1302"))
    put(root, UDP, b"SX1301_conf")
    assert "built for an SX1301, but this board has an SX1302" in gateway_py("install", fails=True)
    listing = b"ls global_conf.json; cd /proc/$$/fd; readlink *; echo reset=$(readlink $CHIRPFIX_RESET_LINE)"
    put(root, "home/pi/sx1302_hal/packet_forwarder/lora_pkt_fwd", b"#!/bin/sh\n# SX130x_conf\n" + listing)
    untouched = contents(root)
    assert "sx1302_hal" in gateway_py("install")
    assert b"dtparam=i2c_arm=on" in (root / "boot/firmware/config.txt").read_bytes()
    assert (root / "etc/modules-load.d/chirpfix-gateway.conf").read_text() == "i2c-dev\n"
    assert os.access(root / HOME / "reset_lgw.sh", os.X_OK)
    expected = {"global_conf.json", f"reset={root}/line-17", f"{root}/line-18", f"{root}/line-5"}
    assert expected <= set(run_forwarder(root))
    for line in root.glob("line-*"):
        line.unlink()
    gateway_py("uninstall")
    assert contents(root) == untouched


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_basics_station_gets_no_remote_shell_and_does_not_run_as_root(site, root, gateway_py, tmp_path):
    site.configure(network="ttn", network_options={"server": "lns.example", "application": "rooms"})
    update_gateways(site)
    (tmp_path / "key").write_text("NNSXS.ABC234.DEF567")
    install = ["install", "--forwarder", f"/{STATION}", "--key-file", tmp_path / "key"]
    put(root, STATION, b"2.0.6(rpi/std) posix_openpt")
    assert "CFG.rpi.std=no_rmtsh" in gateway_py(*install, fails=True)
    put(root, STATION, b"#!/bin/sh\nid -u; id -G; cat tc.key; touch station.conf || echo read-only")
    put(root, "dev/spidev0.0")
    os.chown(root / "dev/spidev0.0", 0, 999)
    gateway_py(*install)
    user = str(forwarder.STATION_UID)
    assert run_forwarder(root) == [
        user,
        user,
        "999",
        "Authorization:",
        "Bearer",
        "NNSXS.ABC234.DEF567",
        "read-only",
    ]


def test_a_board_without_a_temperature_sensor_gets_only_its_makers_forwarder(site, root, folder, gateway_py):
    site.configure(network="ttn", network_options={"server": "lns.example", "application": "rooms"})
    replace_gateway(site, "roof", "b827ebfffe000001", Hardware("rak2287"))
    assert "lorabasics" not in (folder / "README.txt").read_text()
    put(root, STATION, b"2.0.6(corecell/std) no temperature sensor found.\n")
    put(root, UDP, b"SX130x_conf ERROR: no temperature sensor found.\n")
    assert "station does not start without a temperature sensor" in gateway_py("install", fails=True)

    raks = "home/pi/rak_common_for_gateway/lora/rak2287/packet_forwarder/lora_pkt_fwd/lora_pkt_fwd"
    put(root, raks, b"#!/bin/sh\n# SX130x_conf\ncat local_conf.json")
    put(root, f"{HOME}/local_conf.json", b'{"gateway_conf": {"gateway_ID": "AA555A0000000000"}}')
    assert raks in gateway_py("install")
    assert json.loads("".join(run_forwarder(root))) == {"gateway_conf": {"gateway_ID": "B827EBFFFE000001"}}
    assert "is installed" in check.Check(Pi(root), folder).installation()
    put(root, f"{HOME}/local_conf.json", b"{}")
    with pytest.raises(Fault, match=r"local_conf\.json is not this one"):
        check.Check(Pi(root), folder).installation()


def test_the_udp_forwarder_is_preferred_where_it_sends_fine_timestamps(site, root, gateway_py):
    site.configure(network="chirpstack", network_options={"server": "lns.example"})
    replace_gateway(site, "roof", None, Hardware("rak5146"))
    put(root, STATION)
    assert UDP in gateway_py("install")


@pytest.mark.parametrize("later_fields", [{}, {"format": 2, "chip": "SX1301", "enable_pins": []}])
def test_an_earlier_installation_keeps_its_key(site, root, gateway_py, later_fields):
    site.configure(network="ttn", network_options={"server": "lns.example", "application": "rooms"})
    update_gateways(site)
    put(root, STATION)
    old = {"format": 1, "name": "roof", "eui": "0" * 16, "reset_pin": 25, "host": "lns.example", "port": 1700}
    old |= {"station_uri": "wss://lns.example:8887", "authority": None, **later_fields}
    put(root, f"{HOME}/gateway.json", json.dumps(old).encode())
    put(root, f"{HOME}/tc.key", b"kept")
    gateway_py("install")
    assert (root / HOME / "tc.key").read_bytes() == b"kept"


def test_check_names_each_fault_and_talks_to_the_real_server(site, root, gateway_py):
    async def while_serving():
        source = open_source(site, ("127.0.0.1", 0))
        await source.start(lambda *_: None)
        serving = asyncio.create_task(source.run())
        try:
            update_gateways(site, "roof", Hardware(server=f"127.0.0.1:{source.address[1]}"))
            gateway_py("install")
            put(root, "dev/spidev0.0")
            return await asyncio.to_thread(gateway_py, "check", fails=True)
        finally:
            serving.cancel()

    (fault,) = [line for line in asyncio.run(while_serving()).splitlines() if not line.startswith("ok")]
    assert "No GPIO chip" in fault  # the one thing that a scratch root cannot have

    deaf = socket.socket(type=socket.SOCK_DGRAM)
    deaf.bind(("127.0.0.1", 0))
    update_gateways(site, "roof", Hardware(server=f"127.0.0.1:{deaf.getsockname()[1]}"))
    gateway_py("install")
    (root / UDP).unlink()
    (root / "dev/spidev0.0").unlink()
    put(root, f"{HOME}/debug_conf.json")
    put(root, "sys/class/hwmon/hwmon1/in0_lcrit_alarm", b"1\n")
    put(root, "proc/77/comm", b"concentratord\n")
    put(root, "proc/77/cgroup", b"0::/system.slice/other.service\n")
    (root / "proc/77/fd").mkdir()
    (root / "proc/77/fd/3").symlink_to("/dev/spidev0.0")
    with deaf:
        report = gateway_py("check", fails=True)
    for words in ("is gone", "overrides", "SPI is off", "low voltage. Use", "concentratord (", "No answer"):
        assert words in report


@pytest.mark.parametrize(
    ("log", "active", "meaning"),
    [
        ("ERROR: [main] failed to start the concentrator", False, "reset is on GPIO 25"),
        ("[RAL:ERRO] Concentrator start failed: lgw_start", True, "reset is on GPIO 25"),
        (
            "[HAL:ERRO] [lgw_start:1120] no temperature sensor found.\nConcentrator start failed",
            True,
            "sensor",
        ),
        ("INFO: no temperature sensor found on port 0x39", False, "not running"),  # it has two more to try
        (
            "ERROR: Fine Timestamping is not supported\nfailed to start the concentrator",
            False,
            "not an SX1303",
        ),
        ("ERROR: Packet REJECTED, unsupported RF power for TX - 17", True, "antenna gain to 0"),
        ("", False, "not running"),
    ],
)
def test_check_reads_the_forwarders_log(folder, log, active, meaning):
    with pytest.raises(Fault, match=meaning):
        check.Check(pi_with_log(log, active), folder).service()


@pytest.mark.parametrize(
    ("counters", "line"),
    [
        ([(30_731_000, 0), (60_731_000, 60_012_345)], "ok     PPS arrives"),
        ([(400_000, 2**32 - 500_000)], "ok     PPS arrives"),
        ([(30_731_000, 0)], "note   PPS is missing"),
        ([(30_731_000, 30_012_345), (60_731_000, 41_012_345)], "note   PPS is missing"),
        ([], "note   The forwarder has not yet reported"),
    ],
)
def test_check_says_whether_an_sx1303_gets_pps(site, folder, counters, line, capsys, monkeypatch):
    replace_gateway(site, "roof", None, Hardware("rak5146"))
    log = "".join(
        f"# SX1302 counter (INST): {now}\n# SX1302 counter (PPS):  {pps}\n" for now, pps in counters
    )
    for step in ("forwarder", "installation", "spi", "gpio", "power", "other_programs", "server"):
        monkeypatch.setattr(check.Check, step, lambda self: "")  # these would look at this computer
    assert check.Check(pi_with_log(log), folder).report()
    assert capsys.readouterr().out.splitlines()[-1].startswith(line)


@pytest.mark.parametrize(("network", "options"), [("chirpstack", {}), ("ttn", {"application": "rooms"})])
def test_only_chirpstack_needs_gps_time_beside_the_pulse(site, folder, network, options):
    site.configure(network=network, network_options={"server": "lns.example", **options})
    replace_gateway(site, "roof", None, Hardware("rak5146"))
    link = json.loads((folder / "global_conf.json").read_text())["gateway_conf"]
    assert link.get("gps_tty_path") == {"chirpstack": "/dev/serial0", "ttn": None}[network]
    assert ("raspi-config" in (folder / "README.txt").read_text()) == (network == "chirpstack")


@pytest.mark.parametrize(
    "trouble", ["# GPS sync is disabled\n", "# Valid time reference (age: 0 sec)\n# Invalid time reference\n"]
)
def test_check_says_when_chirpstack_gets_no_gps_time(site, folder, trouble):
    site.configure(network="chirpstack", network_options={"server": "lns.example"})
    replace_gateway(site, "roof", None, Hardware("rak5146"))
    log = "# SX1302 counter (INST): 60731000\n# SX1302 counter (PPS):  60012345\n" + trouble
    with pytest.raises(check.Limitation, match=r"No GPS time.*raspi-config"):
        check.Check(pi_with_log(log), folder).fine_timestamps()
    mended = pi_with_log(log + "# Valid time reference (age: 1 sec)\n")
    assert "sends fine timestamps" in check.Check(mended, folder).fine_timestamps()


def pi_with_log(log, active=True):
    class Recorded(Pi):
        def run(self, *command):
            failed = "is-active" in command and not active
            return subprocess.CompletedProcess(command, failed, log if command[0] == "journalctl" else "")

    return Recorded()
