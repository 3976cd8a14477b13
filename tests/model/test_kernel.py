import struct
import subprocess
import zlib

import mpy_cross
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chirpfix.model import compiled
from chirpfix.model.on_micropython import locate_on_micropython
from chirpfix.model.readings import Readings
from chirpfix_core import kernel, layout, viper
from chirpfix_core.lookup import Lookup


def resealed(table):
    return bytes(table[:-4]) + struct.pack("<I", zlib.crc32(table[:-4]))


def wild_messages(count, gateways):
    """Any readings that an echo could carry, and any time between them."""
    rng = np.random.default_rng(0)
    owner, row = np.nonzero(rng.random((count, gateways)) < 0.7)
    rssi = rng.choice([-199, -140, -100, -60, -1, np.nan], len(row))
    snr = np.where(np.isnan(rssi), np.nan, rng.choice([-31, 0, 31, np.nan], len(row)))
    readings = Readings(
        owner, row, rssi, snr, rng.choice([0, 8681, 65535], count), rng.integers(13, size=count)
    )
    return readings.words(
        np.append(kernel.FIRST, rng.choice([0, 1, 250, 10_000, kernel.FIRST - 1, kernel.FIRST], count - 1))
    )


def run(locate, table, words, count):
    fixes = np.empty((count, kernel.FIX_WORDS), np.int32)
    work = np.array(layout.make_work(table), np.int32)
    locate(table, work, words, count, fixes, np.array(layout.new_track(work[kernel.CELLS]), np.int32))
    return fixes


def extreme(model, weight):
    """The model with every weight at one value, the largest gains, and its cells in opposite corners."""
    table, plan = bytearray(model.table), model.lookup.work
    table_u16 = np.frombuffer(table, "<u2")
    table_u16[plan[kernel.GAINS_AT] : plan[kernel.CELL_X_AT]] = layout.MAX_GAIN
    table_u16[plan[kernel.CELL_X_AT] : plan[kernel.CELL_PLACE_AT]] = np.resize(
        [0, kernel.GRID], 2 * model.lookup.cells
    )
    np.frombuffer(table, np.uint8)[plan[kernel.WEIGHTS_AT] :] = weight
    return resealed(table)


class Checked(int):
    """An integer that fails where the ESP32's would wrap."""


def _checking(name):
    def operate(self, other):
        result = getattr(int, name)(self, other)
        assert abs(result) < 2**31
        return Checked(result)

    return operate


for _operator in ("add", "sub", "mul", "floordiv", "lshift", "rshift", "and", "or"):
    for _name in (f"__{_operator}__", f"__r{_operator}__"):
        setattr(Checked, _name, _checking(_name))


class CheckedPointer:
    def __init__(self, items):
        self.items = items

    def __getitem__(self, index):
        assert index >= 0
        return Checked(self.items[index])

    def __setitem__(self, index, value):
        assert index >= 0 and value >= 0
        self.items[index] = value


@pytest.fixture(params=["as trained", 0, 255])
def table(request, model):
    return model.table if request.param == "as trained" else extreme(model, request.param)


def test_numba_and_micropython_agree_on_any_message(table):
    words = wild_messages(2000, 6)
    on_host = run(compiled.locate, table, words, 2000)
    assert len(np.unique(on_host, axis=0)) > 100
    np.testing.assert_array_equal(locate_on_micropython(table, words, 2000), on_host)


def test_no_step_overflows_or_stores_a_negative(table, monkeypatch):
    words = wild_messages(8, 6)
    expected = run(compiled.locate, table, words, 8)
    for cast in (viper.ptr8, viper.ptr16, viper.ptr32):
        monkeypatch.setattr(kernel, cast.__name__, lambda buffer, cast=cast: CheckedPointer(cast(buffer)))
    monkeypatch.setattr(kernel, "int", Checked, raising=False)
    np.testing.assert_array_equal(run(kernel.locate, table, words, 8), expected)


def test_a_table_that_could_overflow_is_refused(model):
    table = bytearray(model.table)
    np.frombuffer(table, "<u2")[model.lookup.work[kernel.TERMS_AT] + 3] = 60_000  # a term's gain
    with pytest.raises(ValueError, match="overflow"):
        Lookup(resealed(table))


def test_a_flipped_bit_is_noticed(model):
    table = bytearray(model.table)
    table[len(table) // 2] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        Lookup(table)


@given(
    st.lists(st.tuples(st.integers(0, 1200), st.sampled_from([0, 1, 2, 127, 255])), min_size=1, max_size=3)
)
def test_an_altered_table_is_refused_or_stays_within_its_buffers(model, edits):
    table = bytearray(model.table)
    for at, value in edits:
        table[at] = value
    try:
        Lookup(resealed(table))
    except ValueError:
        return
    # Plain Python raises where the compiled kernel would run off a buffer or divide by zero.
    assert set(run(kernel.locate, resealed(table), wild_messages(2, 6), 2)[:, kernel.STATUS]) <= {0, 1, 2}


def test_the_kernel_compiles_to_machine_code_for_the_esp32(tmp_path):
    output = tmp_path / "kernel.mpy"
    subprocess.run([mpy_cross.mpy_cross, "-march=xtensawin", "-o", output, kernel.__file__], check=True)
    assert output.read_bytes()[2] >> 2 == 10  # xtensawin, in py/persistentcode.h


@given(st.integers(1, 2**30))
def test_the_logarithm_is_close(value):
    assert kernel.log(value) == pytest.approx(256 * np.log(value), abs=4)
