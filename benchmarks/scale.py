"""Whole commands, each in a fresh process, on Antwerp's rows drawn again with noise. Needs Linux."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from processes import Usage, run
from rows import ratio_row, row

import chirpfix
from chirpfix.core.messages import Messages

_REPEATS = 3
# The table that it writes is the one that `locate` wrote, mapped from an uncompressed Arrow file.
_POLARS = """
import sys
import polars as pl
pl.read_csv(sys.argv[1])
pl.read_ipc(sys.argv[2]).write_csv(sys.stdout.buffer)
"""


def main(data: Path) -> None:
    survey = chirpfix.read(data / "antwerp-train.csv.gz")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, table, canonical = folder / "model.cfx", folder / "wide.csv", folder / "canonical.csv"
        used = run("--help")
        row("`chirpfix --help`", f"{used.seconds:.2f} s")
        used = run("train", data / "antwerp-train.csv.gz", "-o", model)
        row("`train` on Antwerp", f"{used.seconds:.0f} s, {used.gigabytes:.1f} GB")
        _write_wide(survey, 130_000, table)
        used = run("train", table, "-o", model)
        row("`train` on 130,000 messages", f"{used.seconds:.0f} s, {used.gigabytes:.1f} GB")
        _write_wide(survey, 1, table)
        used = run("locate", model, table)
        row("`locate`, one message", f"{used.seconds:.2f} s")
        _write_wide(survey, 1_000_000, table)
        used = run("convert", table, output=canonical)
        row("`convert`, a million messages", f"{used.seconds:.1f} s, {used.gigabytes:.1f} GB")
        for words, path in (("a column per gateway", table), ("a row per reception", canonical)):
            _locate_beside_polars(f"`locate`, a million messages, {words}", model, path)
        _write_as_exported(canonical, table)
        plain = _locate_beside_polars(
            "`locate`, the same with times, devices, channels and SNRs", model, table
        )
        for option in ("--track", "--smooth"):
            runs = [run("locate", model, table, option) for _ in range(_REPEATS)]
            _report(f"`locate {option}`, the same", runs, ("plain `locate`", plain))


def _locate_beside_polars(work: str, model: Path, table: Path) -> float:
    """The two take turns, and the quickest run of each counts. It returns our seconds."""
    located, arrow = table.with_name("located.csv"), table.with_name("located.arrow")
    run("locate", model, table, output=located)
    pl.read_csv(located, try_parse_dates=True).write_ipc(arrow)
    ours, theirs = [], []
    for _ in range(_REPEATS):
        ours.append(run("locate", model, table))
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", _POLARS, table, arrow], stdout=subprocess.DEVNULL, check=True)
        theirs.append(time.perf_counter() - start)
    return _report(work, ours, ("Polars, reading and writing", min(theirs)))


def _report(work: str, runs: list[Usage], peer: tuple[str, float]) -> float:
    seconds = min(used.seconds for used in runs)
    ratio_row(work, seconds, peer, " s")
    row(f"{work}: memory", f"{max(used.gigabytes for used in runs):.2f} GB")
    return seconds


def _write_as_exported(canonical: Path, path: Path) -> None:
    """Fill the columns that a site's export has, as if 1,000 devices sent in turn."""
    number = pl.col("message")
    pl.scan_csv(canonical).with_columns(
        time=pl.from_epoch(1_800_000_000_000 + 1301 * number, "ms"),
        device=pl.format("beacon-{}", number % 1000),
        f_cnt=number // 1000,
        sf=7 + number % 6,
        frequency_mhz=(8681 + 2 * (number % 3)) / 10,
        snr=(pl.col("rssi") + 110) / 2,
        latitude=None,
        longitude=None,
    ).sink_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")


def _write_wide(survey: Messages, count: int, path: Path) -> None:
    rng = np.random.default_rng(count)
    with path.open("wb") as file:
        for start in range(0, count, 50_000):
            drawn = survey[rng.integers(len(survey), size=min(50_000, count - start))]
            rssi = drawn.rssi_matrix()
            rssi = np.nan_to_num(rssi + rng.integers(-2, 3, rssi.shape), nan=-200).astype(int)
            moved = {
                axis: drawn.table[axis] + rng.normal(0, 1e-4, len(drawn))
                for axis in ("latitude", "longitude")
            }
            pl.DataFrame(rssi, survey.gateways, orient="row").with_columns(**moved).write_csv(
                file, include_header=not start
            )
