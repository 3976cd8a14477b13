"""Every command and Python call, on small input and on ten times a usual one. Needs Linux.

Figures are processor time and peak memory, which other work on the machine disturbs least.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from made_up import CITY, METERS, SCANNED_FLOOR, meters, write_scan_log
from processes import run
from rows import rows_by_size
from served import SIZES, fill, new_site

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.core.paths import MODELS
from chirpfix.formats.csv_out import write_csv
from chirpfix.provision.beacon.programs import Programs
from chirpfix.site import Site
from chirpfix.site.registers.roles import number_anchor
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.records import encode_record

_START = datetime(2027, 1, 1, tzinfo=UTC)
_BOARD = "heltec-lora32-v2"
_LOGGED = (400, 4096)  # fingerprints; the second is a full log
_OUTDOORS = (2500, 25_000)  # of sigfox-rural's messages

Figures = Iterator[tuple[str, object]]


def main(data: Path) -> None:
    rows_by_size(*(_measured(data, size) for size in range(2)))


def _measured(data: Path, size: int) -> Figures:
    devices, messages, visits = SIZES[size]
    with new_site(devices) as site, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(site, devices, messages, visits)
        yield from _moving_data(site.folder, folder, devices, messages)
        yield from _registers(site.folder, folder)
        yield from _history(site)
        yield from _models(site, folder)
        yield from _calls(folder)
        yield from _city(folder, METERS[size])
        yield from _scans(folder, devices, messages)
        yield from _over_usb(site, folder, _LOGGED[size])
        outdoors = _saved(
            chirpfix.read(data / "sigfox-rural.csv.gz")[: _OUTDOORS[size]], folder / "outdoors.csv"
        )
        yield "`paper outdoor --runs 1`", run("paper", "outdoor", outdoors, "--runs", 1)


def _moving_data(filled: Path, folder: Path, devices: int, messages: int) -> Figures:
    table, log, visits, track = (folder / name for name in ("all.csv", "log.json", "visits.csv", "track.gpx"))
    _write_inputs(log, visits, track, devices, messages)
    site = ("--site", folder / "site")
    yield "`export`", run("export", "--site", filled, output=table)
    yield "`backup`", run("backup", folder / "backup", "--site", filled)
    yield "`restore`", run("restore", folder / "backup", "--site", folder / "restored")
    yield "`init`", run("init", site[1], "--region", "EU868")
    yield "`import`, a table", run("import", table, *site)
    yield "`import`, a log", run("import", log, *site)
    yield "`label`, a visit to 20 messages", run("label", visits, *site)
    yield "`label`, a GPX point to 2 messages", run("label", track, "--device", "van-0", *site)


def _registers(filled: Path, folder: Path) -> Figures:
    for words, arguments in {
        "beacon add": ["parcel"],
        "beacon list": [],
        "beacon export": [],
        "beacon remove": ["parcel"],
        "beacon new-key": [],
        "gateway add": ["roof", "--board", "ic880a", "--server", "127.0.0.1"],
        "gateway list": [],
        "gateway update": [],
        "gateway replace": ["roof"],
        "gateway remove": ["roof"],
        "token add": ["ada", "--role", "read"],
        "token list": [],
        "token remove": ["ada"],
        "zone add": ["Lab", "--place", "B/B502"],
        "network set": ["builtin"],
        "flash --dry-run": ["--board", _BOARD, "--port", folder / "port"],
    }.items():
        yield f"`{words}`", run(*words.split(), *arguments, "--site", filled)


def _history(filled: Site) -> Figures:
    site = ("--site", filled.folder)
    yield "`history`", run("history", "tag-1", *site)
    for words in ("usage", "usage --idle", "usage --now"):
        yield f"`{words}`", run(*words.split(), *site)


def _city(folder: Path, count: int) -> Figures:
    messages, gateways, model = meters(count), folder / "gateways.csv", folder / "city.cfx"
    CITY.gateways().write_csv(gateways)
    register = _saved(messages, folder / "register.csv")
    log = _saved(messages.with_columns(latitude=None, longitude=None), folder / "city.csv")
    yield "`train --gateways`, arrival times", run("train", log, "--gateways", gateways, "-o", model)
    for output_format in ("csv", "geojson"):
        yield (
            f"`locate --format {output_format}`, arrival times",
            run("locate", model, log, "--format", output_format),
        )
    yield "`audit`", run("audit", register, "--gateways", gateways)


def _scans(folder: Path, devices: int, messages: int) -> Figures:
    log, site = folder / "scans.json", ("--site", folder / "scanning")
    write_scan_log(log, messages, devices)
    run("init", site[1], "--region", "EU868")
    run("import", _saved(SCANNED_FLOOR.survey(10), folder / "scanned.csv"), *site)
    run("train", *site)
    yield "`locate`, a log with scans", run("locate", site[1] / "model.cfx", log)
    yield "`import`, a log with scans, located", run("import", log, *site)
    yield "`drift`, with scans", run("drift", *site)


def _saved(messages: Messages, path: Path) -> Path:
    with path.open("wb") as file:
        write_csv(messages.receptions(), file)
    return path


def _models(filled: Site, folder: Path) -> Figures:
    site, locate = ("--site", filled.folder), ("locate", filled.model_path, folder / "all.csv")
    yield "`drift`", run("drift", *site)
    yield "`locate --track`", run(*locate, "--track")
    yield "`locate --on micropython`", run(*locate, "--on", "micropython")
    yield "`train`", run("train", *site)
    yield "`evaluate`", run("evaluate", *site)
    yield "`evaluate --compare --report`", run("evaluate", "--compare", "--report", folder / "r.html", *site)
    yield (
        "`paper indoor`, one rate, 10 epochs",
        run("paper", "indoor", "--learning-rate", 0.01, "--epochs", 10, *site),
    )


def _over_usb(site: Site, folder: Path, logged: int) -> Figures:
    """The real mpremote, and the tests' board on a pseudo-terminal, which has no baud rate to wait for."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.provision.beacon.usb_board import UsbBoard

    anchors = [number_anchor(site, site.devices.add(f"anchor-{i}")) for i in range(6)]
    seen = Fingerprint([(anchor, -70 - anchor, 7) for anchor in anchors], 8666, 7)
    log = b"".join(encode_record(i // 20, i % 20, 1 + i // 20 % 24, seen) for i in range(logged))
    (folder / "survey.log").write_bytes(log)
    with pytest.MonkeyPatch.context() as patch, closing(UsbBoard(folder / "usb", patch, _BOARD)) as board:
        here = ("--site", site.folder)
        yield "`flash`", run("flash", "--board", _BOARD, "--role", "listen", "--port", board.port, *here)
        Programs(board.port).mpremote("cp", folder / "survey.log", ":state/survey.log", seconds=600)
        yield "`beacon pull`", run("beacon", "pull", "--port", board.port, *here)
    yield "`beacon visits`", run("beacon", "visits", *here)
    yield "`beacon relabel`", run("beacon", "relabel", 1, *here)


def _write_inputs(log: Path, visits: Path, track: Path, devices: int, messages: int) -> None:
    """Each device sends in turn, one of them every second."""
    times = [(_START + timedelta(seconds=i)).isoformat() for i in range(messages + 20 * devices)]
    with log.open("w") as file:
        for i in range(messages):
            sender = {"devEui": f"aa{i % devices:014x}", "deviceName": f"van-{i % devices}"}
            heard = [{"gatewayId": f"{g:016x}", "rssi": -70 - i * g % 41, "snr": 5.5} for g in range(1, 7)]
            print(json.dumps({"time": times[i], "deviceInfo": sender, "fCnt": i, "rxInfo": heard}), file=file)
    firsts = (i for i in range(messages) if i // devices % 20 == 0)
    stays = (f"van-{i % devices},room {i % 97},{times[i]},{times[i + 19 * devices]}\n" for i in firsts)
    visits.write_text("device,place,start,end\n" + "".join(stays))
    points = (
        f'<trkpt lat="{51 + i / 1e6}" lon="4.4"><time>{times[i]}</time></trkpt>\n'
        for i in range(0, messages, 2)
    )
    track.write_text(f'<gpx version="1.1"><trk><trkseg>\n{"".join(points)}</trkseg></trk></gpx>')


def _calls(folder: Path) -> Figures:
    model, messages = chirpfix.load(MODELS / "demo.cfx"), chirpfix.read(folder / "all.csv")
    model.locate(messages[:1000])  # loads the compiled kernel
    calls: dict[str, Callable[[], object]] = {
        "chirpfix.load": lambda: chirpfix.load(MODELS / "demo.cfx"),
        "chirpfix.read": lambda: chirpfix.read(folder / "all.csv"),
        "messages.receptions": messages.receptions,
        "messages.rssi_matrix": messages.rssi_matrix,
        "model.locate": lambda: model.locate(messages),
        "model.locate(track=True)": lambda: model.locate(messages, track=True),
    }
    for name, call in calls.items():
        start = time.process_time()
        call()
        yield f"`{name}`", f"{1000 * (time.process_time() - start):,.0f} ms"
