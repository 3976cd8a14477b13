"""Score the model on every data set and split, beside the best peer and the saved last result."""

import argparse
import json
import logging
import time
from pathlib import Path
from typing import Any

import cities
import floors
import numpy as np
import public_sets
import scans
from trial import Trial

ROWS = {row.__name__: row for row in (*public_sets.ROWS, *cities.ROWS, *floors.ROWS, *scans.ROWS)}
SAVED = Path(__file__).with_name("last.json")
_WORSE = 1.03  # times the saved figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python benchmarks/scorecard", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument(
        "--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=", ".join(ROWS)
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="figures are their mean")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models for the next run")
    parser.add_argument(
        "--peers", action="store_true", help="run the peers, and do not take their saved figures"
    )
    parser.add_argument("--save", action="store_true", help="replace the saved result of these rows")
    parser.add_argument("--saved", type=Path, default=SAVED, help="the file of the saved result")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"there is no folder {arguments.data}")
    if arguments.models:
        arguments.models.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    saved = json.loads(arguments.saved.read_text()) if arguments.saved.exists() else {}
    print("| Figure | Now | Between seeds | Saved | Best peer |\n|---|---|---|---|---|")
    for name in arguments.only:
        last = saved.get(name, {})
        saved[name] = _run(name, last, arguments)
        for figure, now in saved[name].items():
            print(_line(figure, now, last.get(figure, {})), flush=True)
        if arguments.save:
            _save(arguments.saved, saved)
    print(f"\nProcessor time: {time.process_time():.0f} s")


def _run(name: str, last: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    """Each figure's value for every seed, and its best peer."""
    result: dict[str, Any] = {}
    for seed in arguments.seeds:
        trial = Trial(
            name, arguments.data, seed, arguments.recipe, arguments.models, arguments.peers and not result
        )
        ROWS[name](trial)
        for figure, value in trial.figures.items():
            entry = result.setdefault(figure, {"seeds": []})
            entry["seeds"].append(_rounded(value))
            if peer := trial.peers.get(figure) or last.get(figure, {}).get("peer"):
                entry.setdefault("peer", [_rounded(peer[0]), peer[1]])
    return result


def _line(figure: str, now: dict[str, Any], last: dict[str, Any]) -> str:
    value = float(np.mean(now["seeds"]))
    noise = f"{np.std(now['seeds'], ddof=1):.2g}" if len(now["seeds"]) > 1 else ""
    before = peer = ""
    if last:
        was = float(np.mean(last["seeds"]))
        is_worse = value > _WORSE * was and not figure.endswith("covered %")
        before = f"{was:.4g}" + ", **now worse**" * is_worse
    if "peer" in now:
        theirs, method = now["peer"]
        peer = f"{theirs:.4g} ({method})" + (f": {value / theirs:.2f}" if theirs else "")
    return f"| {figure} | {value:.4g} | {noise} | {before} | {peer} |"


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _save(path: Path, result: dict[str, Any]) -> None:
    """A figure to a line, so that a commit shows which ones it changed."""
    rows = (
        f'"{name}": {{\n'
        + ",\n".join(f"  {json.dumps({figure: entry})[1:-1]}" for figure, entry in figures.items())
        + "\n}"
        for name, figures in result.items()
    )
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


main()
