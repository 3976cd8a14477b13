"""Later days and other beacons on the simulated floor, beside a random forest. Means of three seeds."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from targets import SEEDS, ratio_row, row

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.peers import RandomForest
from chirpfix.peers.forest import all_measures
from chirpfix.simulation.floor import SECONDS_APART, Floor
from chirpfix.training.scoring.scores import at_level, errors_m

_WALKS = 8
_ROOM_LEVEL = 2
_RESTING_THINGS = 48
_RESTING_INTERVAL_S = 300


def main(data: Path) -> None:
    floor = Floor()
    survey = floor.survey()
    walks = Messages.concat([floor.walk(day=7 + i, beacon=f"parcel-{i}") for i in range(_WALKS)])
    without = {
        name: Messages.from_receptions(walks.receptions().filter(pl.col("gateway") != name))
        for name in floor.gateways
    }

    def wrong(places: object, messages: Messages) -> float:
        return 100 * float(np.mean(np.asarray(places) != messages.table["place"].to_numpy()))

    runs: dict[str, list[float]] = defaultdict(list)
    for seed in SEEDS:
        forest = RandomForest(seed=seed).fit(
            all_measures(survey, survey), survey.table["place"].to_numpy().astype(str)
        )
        model = chirpfix.train(survey, seed=seed)
        runs["forest"].append(wrong(forest.predict(all_measures(walks, survey)), walks))
        for name, heard in without.items():
            runs["forest down"].append(wrong(forest.predict(all_measures(heard, survey)), heard))
            runs["down"].append(wrong(model.locate(heard, track=True, down=[name])["place"], heard))
        for kind, track in (("single", False), ("tracked", True)):
            located = model.locate(walks, track=track)
            runs[kind].append(wrong(located["place"], walks))
            runs[f"{kind} confidence"].append(located["confidence"].to_numpy().mean())
            false_changes, lag = _room_changes(located, walks)
            runs[f"{kind} changes"].append(false_changes)
            runs[f"{kind} lag"].append(lag)
        runs["false alarms"].append((located["status"] == "unknown").to_numpy().mean())
        for name, value in off_the_points(floor, model).items():
            runs[name].append(value)

    mean = {name: float(np.mean(values)) for name, values in runs.items()}
    forest_wrong = ("random forest", mean["forest"])
    ratio_row("Floor: wrong points per message", mean["single"], forest_wrong, "%", 0.6)
    ratio_row("Floor: wrong points, tracked", mean["tracked"], forest_wrong, "%", 0.2)
    ratio_row(
        "Floor: wrong points, tracked, each gateway down in turn",
        mean["down"],
        ("random forest with all up", mean["forest"]),
        "%",
        0.4,
    )
    row("Floor: the forest's wrong points, each gateway down in turn", f"{mean['forest down']:.1f}%")
    for kind, words in (("single", "per message"), ("tracked", "tracked")):
        row(
            f"Floor, {words}: mean confidence",
            f"{mean[f'{kind} confidence']:.1%}, with {100 - mean[kind]:.1f}% right",
        )
        false_changes, lag = mean[f"{kind} changes"], mean[f"{kind} lag"]
        changes = f"{false_changes:.2f} per 100 messages; true ones lag {lag:.1f} s on average"
        row(f"Floor, {words}: false room changes", changes)
    row(
        "Floor, tracked: `unknown` 25-60 m from any point",
        f"{mean['unknown']:.1%}",
        "80% or more",
        mean["unknown"] >= 0.8,
    )
    row(
        "Floor, tracked: `unknown` at surveyed points",
        f"{mean['false alarms']:.1%}",
        "at most 5%",
        mean["false alarms"] <= 0.05,
    )
    changes = f"{mean['changes a day']:.2f} a day; {max(runs['most changes']):.0f} for the worst thing"
    row("Floor, at rest anywhere: room changes", changes, "at most 1 a day", mean["changes a day"] <= 1)
    row(
        "Floor, at rest anywhere",
        f"room right {mean['resting room']:.1%}, `unknown` {mean['resting unknown']:.1%}, "
        f"mean error {mean['resting error']:.1f} m, the radius covers {mean['resting covered']:.1%}",
    )
    sure = mean["sure outside"]
    row("Floor, 15-60 m outside: a room at 0.9 or more", f"{sure:.1%}", "at most 3%", sure <= 0.03)
    cabinet = f"{mean['cabinet']:.1%}; room right {mean['cabinet room']:.1%}"
    row("Floor, 15 dB down: `located`", cabinet, "over 50%", mean["cabinet"] > 0.5)


def off_the_points(floor: Floor, model: chirpfix.Model) -> dict[str, float]:
    """Things at rest anywhere in their rooms for a day, things outside, and a parcel in a cabinet."""
    resting = Messages.concat(
        [
            floor.record(
                [stop], 86_400 // _RESTING_INTERVAL_S, 9, f"thing-{i}", seconds_apart=_RESTING_INTERVAL_S
            )
            for i, stop in enumerate(floor.anywhere(_RESTING_THINGS))
        ]
    )
    located = model.locate(resting, track=True)
    rooms = located.with_columns(room=at_level(located["place"], _ROOM_LEVEL))
    changes = rooms.group_by("device").agg(pl.col("room").rle_id().max())["room"].to_numpy()
    errors = errors_m(located, resting.table)

    def outside(min_m: float) -> pl.DataFrame:
        stops = enumerate(floor.outside(60, min_m, 60))
        return model.locate(
            Messages.concat([floor.record([s], 30, 8, f"stray-{i}") for i, s in stops]), track=True
        )

    cabinets = [floor.record([s], 30, 9, f"thing-{i}", loss_db=15) for i, s in enumerate(floor.anywhere(24))]
    shielded = model.locate(Messages.concat(cabinets), track=True)
    shielded_rooms = at_level(Messages.concat(cabinets).table["place"])
    shares = {
        "resting room": rooms["room"] == at_level(resting.table["place"]),
        "resting unknown": located["status"] == "unknown",
        "sure outside": outside(15)["confidence"].fill_null(0) >= 0.9,
        "unknown": outside(25)["status"] == "unknown",
        "cabinet": shielded["status"] == "located",
        "cabinet room": at_level(shielded["place"], _ROOM_LEVEL) == shielded_rooms,
    }
    return {name: float(share.to_numpy().mean()) for name, share in shares.items()} | {
        "changes a day": changes.mean(),
        "most changes": changes.max(),
        "resting error": errors.mean(),
        "resting covered": (errors <= located["radius_m"].to_numpy()).mean(),
    }


def _room_changes(located: pl.DataFrame, walks: Messages) -> tuple[float, float]:
    """Changes to a wrong room per 100 messages, and the mean seconds until a true change shows."""
    rooms = walks.table.select(
        "device",
        true=at_level(walks.table["place"], _ROOM_LEVEL),
        shown=at_level(located["place"], _ROOM_LEVEL),
    )
    shown, right = pl.col("shown"), pl.col("shown") == pl.col("true")
    false_changes = rooms.select(((shown != shown.shift().over("device")) & ~right).mean()).item()
    lags = rooms.group_by(pl.struct("device", "true").rle_id()).agg(lag=(right.cum_sum() == 0).sum())["lag"]
    return 100 * false_changes, SECONDS_APART * float(lags.to_numpy().mean())
