"""The time of a fix on Antwerp: on one core beside FAISS, and on MicroPython beside bytecode."""

import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from rows import ratio_row, row
from sklearn.ensemble import RandomForestRegressor

import chirpfix
from chirpfix.core.micropython.compiler import Target, compile_firmware
from chirpfix.core.micropython.runtime import find_micropython
from chirpfix.core.paths import FIRMWARE
from chirpfix.model.readings import Readings

_NEIGHBOURS = 11
_LEAF_BYTES = 8  # 16-bit x and y, and a split above it: feature, threshold and a 16-bit link
_ON_MICROPYTHON = """
import sys, time
from array import array
from chirpfix_core import kernel, layout

table, messages = (bytearray(open(name, "rb").read()) for name in ("table", "messages"))
count, work, messages = int(sys.argv[1]), layout.make_work(table), array("i", messages)
if sys.argv[2] == "bytecode":
    table_u16 = array("H", table)
    exec(open("kernel.txt").read().replace("@micropython.viper", ""), kernel.__dict__)
    kernel.uint = kernel.ptr8 = kernel.ptr32 = lambda buffer: buffer
    kernel.ptr16 = lambda buffer: table_u16
fixes, times = layout.words(kernel.FIX_WORDS * count), []
for _ in range(5):
    start = time.ticks_us()
    kernel.locate(table, work, messages, count, fixes, fixes)
    times.append(time.ticks_diff(time.ticks_us(), start))
print(min(times) / count, sum(fixes))
"""


def main(data: Path) -> None:
    survey, test = (chirpfix.read(data / f"antwerp-{part}.csv.gz") for part in ("train", "test"))
    X, queries = survey.rssi_matrix(), test.rssi_matrix(survey.gateways)
    y, truth = (chirpfix.metres(messages, survey) for messages in (survey, test))
    locator = chirpfix.Locator().fit(X, y)

    # FAISS is given its own input ready made: 32-bit, with "not heard" just below the weakest reading.
    known, asked = (np.nan_to_num(rssi - np.nanmin(X) + 1).astype(np.float32) for rssi in (X, queries))
    faiss.omp_set_num_threads(1)
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], round(len(X) ** 0.5))
    index.train(known)
    index.add(known)

    def by_faiss(rows: Any) -> Any:
        return y[index.search(rows, _NEIGHBOURS)[1]].mean(axis=1)

    def mean_error(positions: Any) -> float:
        return float(np.linalg.norm(positions - truth, axis=1).mean())

    peer = f"FAISS IVF, {mean_error(by_faiss(asked)):.0f} m"
    for words, size in (("in a batch", len(queries)), ("one message at a time", 1)):
        ours, theirs = _microseconds(locator.predict, queries, size), _microseconds(by_faiss, asked, size)
        ratio_row(f"`Locator.predict`, {words}", ours, (peer, theirs), " µs")

    fingerprints = chirpfix.Messages.assemble(
        test.table,
        [f"{i:04}" for i in range(len(test.gateways))],
        test.owner,
        test.gateway,
        test.rssi,
        test.snr,
    )
    viper, bytecode = _on_micropython(locator.model_, fingerprints[:300])
    measured = f"{viper:.0f} µs against {bytecode:,.0f} µs in bytecode: {bytecode / viper:.0f} times as fast"
    row("A fix on MicroPython's unix port", measured)

    forests = {}
    for trees in (2, 4, 8, 16, 32):
        leaves = len(locator.model_.table) // _LEAF_BYTES // trees
        forest = RandomForestRegressor(trees, max_leaf_nodes=leaves, max_features=1 / 3, random_state=0)
        forests[f"{trees} trees, the best of five sizes"] = mean_error(forest.fit(known, y).predict(asked))
    best = min(forests.items(), key=lambda forest: forest[1])
    ratio_row("Mean error beside a forest of the same size", mean_error(locator.predict(queries)), best, " m")


def _microseconds(predict: Callable[[Any], Any], rows: Any, size: int) -> float:
    """Processor time per message, the best of 20 passes."""
    batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    passes = timeit.repeat(
        lambda: [predict(batch) for batch in batches], number=1, repeat=20, timer=time.thread_time
    )
    return 1e6 * min(passes) / len(rows)


def _on_micropython(model: chirpfix.Model, messages: chirpfix.Messages) -> tuple[float, float]:
    micropython = find_micropython()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compile_firmware(folder / "chirpfix_core", Target.of_program(micropython), FIRMWARE / "chirpfix_core")
        (folder / "kernel.txt").write_bytes((FIRMWARE / "chirpfix_core" / "kernel.py").read_bytes())
        (folder / "table").write_bytes(model.table)
        Readings.of(messages, list(model.card.gateways)).words().tofile(folder / "messages")
        command = [str(micropython), "-c", _ON_MICROPYTHON, str(len(messages))]
        viper, bytecode = (
            subprocess.check_output([*command, kind], cwd=folder).split() for kind in ("viper", "bytecode")
        )
    assert viper[1] == bytecode[1], "the two gave different fixes"
    return float(viper[0]), float(bytecode[0])
