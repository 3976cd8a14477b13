"""The rows with Wi-Fi scans. To add one, write a function of a Trial, and list it in ROWS."""

import hashlib

import numpy as np
import polars as pl
from measures import accuracy, percent
from trial import Trial

from chirpfix.core.messages import Messages
from chirpfix.core.scans import WIFI, access_point_name
from chirpfix.simulation.floor import Floor

_WALKS = 8
_GATEWAY_DBM = -100  # the public sets have no gateway, so theirs says nothing


def uji_5(trial: Trial) -> None:
    _replay(trial, "UJIIndoorLoc, 512 kB", "uji", 5, max_kb=512)


def uji_7(trial: Trial) -> None:
    _replay(trial, "UJIIndoorLoc, 512 kB", "uji", 7, max_kb=512)


def uji_library_5(trial: Trial) -> None:
    _replay(trial, "UJI library", "uji-library", 5)


def uji_library_7(trial: Trial) -> None:
    _replay(trial, "UJI library", "uji-library", 7)


def floor_scans(trial: Trial) -> None:
    """Six gateways without scans are the row `floor`, which has the same survey and walks."""
    for case, count in (("Floor 0, scans and one gateway", 1), ("Floor 0, scans and six gateways", 6)):
        site = Floor(0, scanned=7)
        site.gateways = dict(list(site.gateways.items())[:count])
        survey = site.survey()
        walks = Messages.concat([site.walk(day=7 + i, beacon=f"parcel-{i}") for i in range(_WALKS)])
        model = trial.train(survey)
        trial.score(case, model, survey, walks, peers=False)
        parts = {"": walks, ", the scan alone": walks.of_gateways(walks.access_points)}
        for part, test in (parts | {", failed scans": walks.without_scans()}).items():
            located = model.locate(test)
            wrong_rooms = (_room(located) != _room(test.table)).fill_null(True)
            figures = {
                "wrong rooms %": percent(wrong_rooms),
                "wrong places %": accuracy(located, survey, test)["wrong places %"],
                "not located %": percent(located["status"] != "located"),
            }
            trial.add(case + part, figures)


def _room(table: pl.DataFrame) -> pl.Series:
    return table["place"].str.replace("/[^/]*$", "")


def _replay(trial: Trial, case: str, name: str, count: int, **options: object) -> None:
    survey, test = (as_uplinks(trial.read(f"{name}-{part}.csv.gz"), count) for part in ("train", "test"))
    trial.score(f"{case}, the {count} strongest", trial.train(survey, **options), survey, test)


def as_uplinks(scans: Messages, count: int) -> Messages:
    """Uplinks through one gateway, with the strongest access points of each scan under made-up addresses."""
    scans = scans[np.diff(scans.starts) > 0]
    by_strength = np.lexsort((-scans.rssi, scans.owner))
    kept = by_strength[np.arange(len(by_strength)) - scans.starts[scans.owner] < count]
    addresses = (b"\x3c" + hashlib.sha256(name.encode()).digest()[:5] for name in scans.gateways)
    return Messages.assemble(
        scans.table,
        [*(access_point_name(WIFI, address) for address in addresses), "gateway"],
        np.append(scans.owner[kept], np.arange(len(scans))),
        np.append(scans.gateway[kept], np.full(len(scans), len(scans.gateways))),
        np.append(scans.rssi[kept], np.full(len(scans), _GATEWAY_DBM)),
        np.full(len(kept) + len(scans), np.nan),
    )


ROWS = (uji_5, uji_7, uji_library_5, uji_library_7, floor_scans)
