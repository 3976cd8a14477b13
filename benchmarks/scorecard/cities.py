"""The rows on arrival times and on registers: Albany, and a simulated city."""

from dataclasses import replace

import numpy as np
import polars as pl
from measures import percent
from scipy.optimize import least_squares
from trial import Trial

import chirpfix
from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages
from chirpfix.drift.register.audit import audit
from chirpfix.model.geolocation.timing import METRES_PER_NS
from chirpfix.simulation.city import City, misregistered
from chirpfix.training.ground.gateway_positions import gateway_points, gateway_positions
from chirpfix.training.scoring.scores import errors_m

_FOLDS = 5
_DRAWS = 10  # of the devices whose registered position is wrong


def albany(trial: Trial) -> None:
    """Each fifth of the devices is located by a model of the others' messages."""
    messages = trial.read("albany.csv.gz")
    gateways = gateway_positions(messages, trial.data / "albany-gateways.csv")
    device = messages.table["device"].rank("dense").to_numpy()
    fold = np.random.default_rng(trial.seed).permutation(device.max() + 1)[device] % _FOLDS
    peer = _least_squares_m(messages, gateways) if trial.with_peers else {}
    for case, known in (("no position known", _unlabelled(messages)), ("others' positions known", messages)):
        models = [trial.train(known[fold != i], gateways=gateways) for i in range(_FOLDS)]
        for way in ("", "tracked "):
            located = pl.concat(
                each.locate(messages[fold == i], track=bool(way)) for i, each in enumerate(models)
            )
            _add(trial, f"Albany by device, {case}", way, located, messages[np.argsort(fold, kind="stable")])
            if peer:
                trial.peers[f"Albany by device, {case}: {way}median m"] = peer[way], "least squares"


def albany_audit(trial: Trial) -> None:
    messages = trial.read("albany.csv.gz")
    gateways = gateway_points(gateway_positions(messages, trial.data / "albany-gateways.csv"))
    counts, missed = messages.table["device"].value_counts().sort("device"), []
    for seed in range(_DRAWS * trial.seed, _DRAWS * (trial.seed + 1)):
        wrong = counts.sample(fraction=0.1, seed=seed)
        rows = audit(misregistered(messages, wrong["device"].to_list(), 5000, seed), gateways)
        leading = rows["device"][: len(wrong)].to_list()
        missed += (~wrong.filter(pl.col("count") >= 4)["device"].is_in(leading)).to_list()
    trial.add(
        "Albany, a tenth registered 5 km off", {"with four messages and not leading %": percent(missed)}
    )


def city(trial: Trial) -> None:
    """1,500 registered meters teach, a tenth of them 2 km off, and 3,000 others are located."""
    town = City(seed=trial.seed)
    register = misregistered(town.meters(town.scatter(1500, 1), 4, 1), _first_meters(150), 2000)
    model, test = trial.train(register, gateways=town.gateways()), town.meters(town.scatter(3000, 2), 4, 2)
    for case, heard in (
        ("RSSI", replace(test, arrival_ns=None)),
        ("arrival times", replace(test, rssi=test.rssi * np.nan)),
        ("both", test),
    ):
        for way in ("", "tracked "):
            _add(trial, f"City, {case}", way, model.locate(heard, track=bool(way)), test)


def city_audit(trial: Trial) -> None:
    town, wrong = City(seed=trial.seed), _first_meters(40)
    messages = misregistered(town.meters(town.scatter(2000, 1), 8, 1, stamps=False), wrong, 2000, trial.seed)
    found = audit(messages, gateway_points(town.gateways()))["device"][:40].is_in(wrong).sum()
    trial.add("City, 40 of 2,000 registered 2 km off, RSSI", {"not among the first 40": 40 - found})


def _add(trial: Trial, case: str, way: str, located: pl.DataFrame, test: Messages) -> None:
    """A message without a position counts as infinitely far off, and is left out of the mean."""
    errors = errors_m(located, test.table)
    figures = {
        "median m": np.median(np.nan_to_num(errors, nan=np.inf)),
        "mean m": np.nanmean(errors),
        "covered %": percent(errors <= located["radius_m"].to_numpy()),
    }
    trial.add(case, {way + name: value for name, value in figures.items()})


def _least_squares_m(messages: Messages, gateways: pl.DataFrame) -> dict[str, float]:
    """The median error of a fit that starts among the gateways, and of each device's running median of it."""
    plane = Plane.around(messages.table)
    points = plane.metres(gateways)[messages.gateway_indices(gateways["gateway"].to_list())[messages.gateway]]
    found = []
    for start, end in zip(messages.starts, messages.starts[1:], strict=False):
        heard, stamps = points[start:end], messages.arrivals[start:end]
        ranges = ((stamps - stamps[0] + 5e8) % 1e9 - 5e8) * METRES_PER_NS

        def residuals(
            point: np.ndarray, heard: np.ndarray = heard, ranges: np.ndarray = ranges
        ) -> np.ndarray:
            errors = ranges - np.linalg.norm(heard - point, axis=1)
            return errors - errors.mean()

        found.append(least_squares(residuals, heard.mean(axis=0), x_scale=1000).x)
    fixes = messages.table.select("device", "time").hstack(pl.DataFrame(np.array(found), ["east", "north"]))
    running = (
        pl.col("east", "north").rolling_median(len(fixes), min_samples=1).over("device", order_by="time")
    )
    truth = chirpfix.metres(messages)
    ways = {"": np.array(found), "tracked ": fixes.select(running).to_numpy()}
    return {way: float(np.median(np.linalg.norm(at - truth, axis=1))) for way, at in ways.items()}


def _unlabelled(messages: Messages) -> Messages:
    return messages.with_columns(latitude=None, longitude=None)


def _first_meters(count: int) -> list[str]:
    return [f"meter-1-{number}" for number in range(count)]


ROWS = (albany, albany_audit, city, city_audit)
