"""The kernel as a beacon gets it: mpy-cross's machine code for the ESP32, which no other test runs."""

import re
from pathlib import Path

import numpy as np
import pytest

import chirpfix
from chirpfix.core.micropython.compiler import ESP32, compile_firmware
from chirpfix.core.paths import MODELS
from chirpfix.model import compiled
from chirpfix_core import kernel
from tests.firmware.xtensa.xtensa import Esp32
from tests.model.test_kernel import extreme, run, wild_messages

MESSAGES = 6


@pytest.fixture(scope="module")
def chip(tmp_path_factory):
    source, folder = Path(kernel.__file__), tmp_path_factory.mktemp("xtensa")
    compile_firmware(folder, ESP32, source.parent)
    functions = re.findall(r"@micropython.viper\ndef (\w+)", source.read_text())
    return Esp32((folder / "kernel.mpy").read_bytes(), functions)


@pytest.mark.parametrize("weight", [None, 255], ids=["as trained", "extreme"])
def test_the_esp32_agrees_with_the_host(chip, weight):
    model = chirpfix.load(MODELS / "demo.cfx")
    table = model.table if weight is None else extreme(model, weight)
    words = wild_messages(MESSAGES, 6)
    expected = run(compiled.locate, table, words, MESSAGES)
    fixes = run(lambda *arguments: chip.call("locate", *arguments), table, words, MESSAGES)
    assert len(np.unique(expected, axis=0)) > 2
    np.testing.assert_array_equal(fixes, expected)
