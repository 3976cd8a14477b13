"""The reset pulse, against a stand-in for the kernel, and its structures against the kernel's header."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from chirpfix.provision.gateway.pi import reset
from chirpfix.provision.gateway.pi.system import Fault, GatewayConfig


def wired(reset_pin, *enable_pins):
    return GatewayConfig("roof", "", "", 0, None, None, reset_pin, enable_pins=enable_pins)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Each chip is a file that holds its label. Returns the log of what happened to the pins."""
    events = []

    def ioctl(target, request, argument):
        if request == reset.GET_CHIP_INFO:
            argument[:] = reset.CHIP_INFO.pack(b"chip", target.read(), 54)
        elif request == reset.GET_LINE:
            pin, *middle, _ = reset.LINE_REQUEST.unpack(argument)
            if pin == 7:
                raise OSError(errno.EBUSY, "busy")
            events.append((Path(target.name).name, pin))
            argument[:] = reset.LINE_REQUEST.pack(pin, *middle, 100 + pin)
        else:
            assert request == reset.SET_VALUES
            level = "high" if reset.LINE_VALUES.unpack(argument) == (1, 1) else "low"
            events.append(f"{target - 100} {level}")

    monkeypatch.setattr(reset.fcntl, "ioctl", ioctl)
    monkeypatch.setattr(reset.time, "sleep", events.append)
    return events


@pytest.mark.parametrize(
    ("labels", "chip"),
    [
        (["pinctrl-bcm2835", "raspberrypi-exp-gpio"], "gpiochip0"),
        (["pinctrl-bcm2711", "raspberrypi-exp-gpio"], "gpiochip0"),
        (["gpio-brcmstb@107d508500"] * 4 + ["pinctrl-rp1"], "gpiochip4"),
    ],
)
def test_pulses_the_header_pin_and_leaves_it_low(tmp_path, kernel, labels, chip):
    for number, label in enumerate(labels):
        (tmp_path / f"gpiochip{number}").write_text(label)
    (line,) = reset.request_lines(tmp_path, wired(25))
    reset.pulse(line)
    assert kernel == [(chip, 25), "25 low", 0.1, "25 high", 0.1, "25 low", 0.1]


def test_a_board_is_powered_and_the_forwarders_script_resets_it_again(tmp_path, kernel, monkeypatch):
    (tmp_path / "gpiochip0").write_text("pinctrl-rp1")
    lines = reset.request_lines(tmp_path, wired(17, 18, 5))
    with pytest.raises(Fault, match="Only the forwarder"):
        reset.pulse_inherited()
    monkeypatch.setenv(reset.RESET_LINE_VARIABLE, str(lines[0]))
    reset.pulse_inherited()
    levels = [event for event in kernel if isinstance(event, str)]
    assert levels == ["18 high", "5 high", "17 low", "17 high", "17 low"]


def test_names_a_missing_chip_and_a_held_pin(tmp_path, kernel):
    with pytest.raises(Fault, match="No GPIO chip"):
        reset.request_lines(tmp_path, wired(25))
    (tmp_path / "gpiochip0").write_text("pinctrl-rp1")
    with pytest.raises(Fault, match=r"GPIO 7.*held"):
        reset.request_lines(tmp_path, wired(7))


def test_structures_are_those_of_the_kernel_header(tmp_path):
    if not shutil.which("cc") or not Path("/usr/include/linux/gpio.h").exists():
        pytest.skip("needs a C compiler and linux/gpio.h")
    (tmp_path / "probe.c").write_text("""
        #include <linux/gpio.h>
        #include <stdio.h>
        #define DUMP(value) fwrite(&value, sizeof value, 1, stdout)
        static unsigned calls[] = {
            GPIO_GET_CHIPINFO_IOCTL, GPIO_V2_GET_LINE_IOCTL, GPIO_V2_LINE_SET_VALUES_IOCTL};
        static struct gpiochip_info chip = {.name = "n", .label = "l", .lines = 54};
        static struct gpio_v2_line_request request = {
            .offsets = {25}, .consumer = "c",
            .config.flags = GPIO_V2_LINE_FLAG_OUTPUT, .num_lines = 1, .fd = 9};
        static struct gpio_v2_line_values values = {.bits = 0, .mask = 1};
        int main(void) { DUMP(calls); DUMP(chip); DUMP(request); DUMP(values); }
    """)
    subprocess.run(["cc", "-o", "probe", "probe.c"], cwd=tmp_path, check=True)
    calls = (reset.GET_CHIP_INFO, reset.GET_LINE, reset.SET_VALUES)
    assert subprocess.check_output([os.fspath(tmp_path / "probe")]) == (
        b"".join(call.to_bytes(4, "little") for call in calls)
        + reset.CHIP_INFO.pack(b"n", b"l", 54)
        + reset.LINE_REQUEST.pack(25, b"c", reset.OUTPUT, 1, 9)
        + reset.LINE_VALUES.pack(0, 1)
    )
