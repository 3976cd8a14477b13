"""Mean current and start-up time of the real firmware on simulated boards. The currents are assumed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rows import row

from chirpfix.core.micropython.compiler import compile_firmware
from chirpfix.simulation.board import SimulatedBoard, host_target

sys.path.append(str(Path(__file__).parents[1]))
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import BOARD_WITH, BUSY_BUILDING, DemoSite, fill_folder
from tests.firmware.beacon.tables import of_access_points, padded, with_cells
from tests.firmware.listen.rig import listen_model

_BATTERY_MAH = 1000
_DARK_AFTER_S = 330
_LIT_USES: dict[str, dict[str, Any]] = {
    "Echo, screen lit": {},
    "Listen, screen lit": {"role": "listen"},
    "Scan, screen lit": {"scan": "wifi"},
}
_DARK_USES: dict[str, dict[str, Any]] = {
    **{
        f"Echo, dark {mode}, an uplink every {interval_s} s": {"mode": mode, "interval_s": interval_s}
        for interval_s in (60, 300, 3600)
        for mode in ("handheld", "tracker")
    },
    **{
        f"Scan, dark tracker, an uplink every {interval_s} s": {
            "scan": "wifi",
            "mode": "tracker",
            "interval_s": interval_s,
        }
        for interval_s in (300, 3600)
    },
    "Listen, dark, a report every 300 s": {"role": "listen", "report": True},
    "Anchor": {"role": "anchor"},
}


def main(data: Path | None = None) -> None:
    """`data` is not needed: all input is made up."""
    with TemporaryDirectory() as compiled:
        compile_firmware(firmware := Path(compiled), host_target())
        demo = DemoSite()
        for use, settings in (_LIT_USES | _DARK_USES).items():
            figures = []
            for kind in BOARD_WITH.values():
                with _beacon(firmware, demo, kind, settings) as board:
                    current_ma = _lit_ma(board) if use in _LIT_USES else _dark_ma(board)
                figures.append(f"{current_ma:.2g} mA, {_duration(_BATTERY_MAH / current_ma)}")
            row(use, "; ".join(figures))
        with _beacon(firmware, demo, BOARD_WITH["sx1276"], {}) as board:
            board.next_transmission(30)
            row("From power-on to the first join", f"{board.now_s:.1f} s, {board.flash.reads:,} flash reads")


def _duration(hours: float) -> str:
    return f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"


@contextmanager
def _beacon(firmware: Path, demo: DemoSite, kind: str, settings: dict[str, Any]) -> Iterator[SimulatedBoard]:
    role = settings.get("role", "echo")
    tables = {"echo": demo.files["table"], "listen": padded(listen_model().table, 32 * 1024), "anchor": None}
    if "scan" in settings:
        tables[role] = of_access_points(with_cells(demo.model.table, 48, 8 * 1024))
    with TemporaryDirectory() as temporary:
        folder = fill_folder(Path(temporary), firmware, kind, tables[role], demo.files["places"], **settings)
        with SimulatedBoard(folder) as board:
            board.networks = lambda: BUSY_BUILDING
            if role != "anchor":
                Network(board).fingerprint = demo.fingerprint("B/B502/3") if role == "echo" else None
            yield board


def _lit_ma(board: SimulatedBoard) -> float:
    board.run(30)
    before_mas = board.charge_mas
    board.run(240)
    return (board.charge_mas - before_mas) / 240


def _dark_ma(board: SimulatedBoard) -> float:
    """Over whole periods, from one transmission to the 24th after it."""
    board.run(_DARK_AFTER_S)
    board.next_transmission(4000)
    start_s, before_mas = board.now_s, board.charge_mas
    for _ in range(24):
        board.next_transmission(4000)
    return (board.charge_mas - before_mas) / (board.now_s - start_s)


if __name__ == "__main__":
    main()
