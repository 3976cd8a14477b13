import os
import pty
from types import SimpleNamespace

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon import ports
from chirpfix.provision.beacon.chips import ESP32, ESP32_S3
from chirpfix.provision.beacon.programs import Programs


@pytest.fixture
def silent_port():
    ends = pty.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def test_finds_the_one_usb_bridge(monkeypatch):
    listed = [SimpleNamespace(device="/dev/ttyS0", vid=None)]
    monkeypatch.setattr(ports, "comports", lambda: listed)
    with pytest.raises(ChirpfixError, match="No board found"):
        ports.find_port()
    listed.append(SimpleNamespace(device="/dev/ttyUSB0", vid=0x10C4))
    assert ports.find_port() == "/dev/ttyUSB0"
    listed.append(SimpleNamespace(device="/dev/ttyACM0", vid=0x1A86))
    with pytest.raises(ChirpfixError, match=r"Several boards.*ttyACM0, /dev/ttyUSB0"):
        ports.find_port()


def test_only_an_s3_is_looked_for_on_native_usb(monkeypatch):
    monkeypatch.setattr(ports, "comports", lambda: [SimpleNamespace(device="/dev/ttyACM0", vid=0x2886)])
    assert ports.find_port(ESP32_S3) == ports.find_port() == "/dev/ttyACM0"
    with pytest.raises(ChirpfixError, match="native USB, so it has no ESP32"):
        ports.find_port(ESP32)


def test_a_hung_native_port_needs_a_reset_and_no_new_micropython(monkeypatch, silent_port):
    listed = SimpleNamespace(device=silent_port, vid=0x303A, pid=0x4001, location="1-4:1.0")
    monkeypatch.setattr(ports, "comports", lambda: [listed])
    monkeypatch.setattr(ports, "_PROMPT_TIMEOUT_S", 0.1)
    with pytest.raises(ChirpfixError, match="Press its reset button"):
        ports.Port(silent_port).reach_prompt()
    listed.pid = 0x1001  # a new board, with its maker's program
    assert not ports.Port(silent_port).reach_prompt()


def test_a_missing_port(site, cli, tmp_path):
    done = cli(
        "flash", "--board", "t-beam", "--port", tmp_path / "ttyUSB9", "--site", site.folder, check=False
    )
    assert done.returncode and "there is no such port" in done.stderr
    assert site.devices.all() == []


def test_denied_permission(silent_port):
    os.chmod(silent_port, 0)  # noqa: PTH101
    user = os.geteuid()
    os.seteuid(user or 65534)  # root is denied nothing
    try:
        with pytest.raises(ChirpfixError, match=r"permission denied.*dialout"):
            ports.Port(silent_port).reach_prompt()
    finally:
        os.seteuid(user)


def test_a_port_in_use(silent_port):
    with ports.Port(silent_port).open(), pytest.raises(ChirpfixError, match="another program"):
        ports.Port(silent_port).reach_prompt()


def test_a_board_that_goes_quiet_does_not_hang_us(silent_port):
    with pytest.raises(ChirpfixError, match=r"Lost the board"):
        Programs(silent_port).mpremote("exec", "pass", seconds=0.5)
