"""Telling that a gateway changed, on a real log and the simulated floor, and mending by a partial survey."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from rows import row

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.drift.corrections import shifted
from chirpfix.drift.findings import DAYS, find_drift
from chirpfix.model.model import Model
from chirpfix.simulation.changed_floor import ChangedFloor
from chirpfix.training.recipe import load_recipe

SURVEY_DAYS = 14
STEP_DAY = 40
RESURVEYED = 8
# The default recipe at its fewest steps, since this trains six models.
RECIPE = load_recipe("default").model_copy(update={"steps": (600, 600)})


def main(data: Path) -> None:
    saint_eynard(chirpfix.read(data / "saint-eynard.ndjson.gz"))
    simulated_floor()


def saint_eynard(log: Messages) -> None:
    """One fixed device, whose first two weeks are the survey of a site with one place."""
    day = ((log.table["time"] - log.table["time"].min()).dt.total_seconds() / 86_400).to_numpy()
    model = chirpfix.train(log[day < SURVEY_DAYS].with_columns(place=pl.lit("fort")), recipe=RECIPE)

    def findings(messages: Messages, now: float) -> dict[tuple[str, str], float | None]:
        found = find_drift(model, messages[(day >= now - DAYS) & (day < now)]).findings
        return {(finding.gateway, finding.change): finding.db for finding in found}

    checks = [findings(log, now) for now in range(SURVEY_DAYS + DAYS, int(day.max()) + 1)]
    told = Counter(key for check in checks for key in check)
    listed = ", ".join(f"{name[:4]} {change} on {count}" for (name, change), count in told.most_common())
    row("Drift, saint-eynard as it is", f"{len(checks)} daily checks of 11 gateways: {listed}")

    gateways = np.argsort(-np.bincount(log.gateway))[:5].tolist()
    for db in (3, -6, 6, 10):
        hours, sizes = [], []
        for gateway in gateways:
            stepped, key = shifted(log, gateway, db, day >= STEP_DAY), log.gateways[gateway]
            for hour in range(6, 24 * 5, 6):
                found = findings(stepped, STEP_DAY + hour / 24)
                if any(name == key for name, _ in found):
                    settled = findings(stepped, STEP_DAY + DAYS).get(
                        (key, "stronger" if db > 0 else "weaker")
                    )
                    hours.append(hour)
                    sizes += [settled] if settled else []
                    break
        measured = f"found at {len(hours)} of the {len(gateways)} busiest gateways"
        measured += f", after {min(hours)}-{max(hours)} h" if hours else ""
        measured += f", as {min(sizes):+.0f} to {max(sizes):+.0f} dB" if sizes else ""
        row(f"Drift, saint-eynard with a step of {db:+} dB", measured)


def simulated_floor() -> None:
    floor = ChangedFloor()
    survey = floor.survey()
    model = chirpfix.train(survey, recipe=RECIPE)
    days = range(3, 23)
    alarms = sum(bool(find_drift(model, floor.walk(24, 10, day, f"b{day}")).findings) for day in days)
    row("Drift, simulated floor unchanged", f"findings on {alarms} of {len(days)} days, each another beacon")

    for name, to in (("west-stairs", (10, -15)), ("east-stairs", (20, 35)), ("library", (-30, 30))):
        moved = ChangedFloor(moves={name: to})
        found = [find_drift(model, moved.walk(24, 10, day, f"b{day}")).findings for day in days]
        right, others = (
            sum(any((f.gateway == name) == same for f in one) for one in found) for same in (True, False)
        )
        work = f"Drift, simulated floor, {name} moved {math.dist(to, floor.gateways[name]):.0f} m"
        row(work, f"named on {right} of {len(days)} days, and another gateway on {others}")

    before = wrong(model, walks(floor))
    for work, changed in (
        ("one gateway 8 dB weaker", ChangedFloor(gains={"library": -8})),
        ("one gateway moved 33 m", ChangedFloor(moves={"west-stairs": (10, -15)})),
    ):
        later, both = walks(changed), Messages.concat([survey, changed.resurvey(RESURVEYED, day=20)])
        told = ", ".join(f"{f.gateway} {f.change}" for f in find_drift(model, later).findings) or "nothing"
        plain, mended = (wrong(chirpfix.train(both, recipe=RECIPE, mend=on), later) for on in (False, True))
        row(
            f"Drift, simulated floor, {work}: wrong points",
            f"{before} before, {wrong(model, later)} after (told: {told}); with {RESURVEYED} of 24 points "
            f"surveyed again, {plain} unmended and {mended} mended",
        )


def walks(floor: ChangedFloor) -> Messages:
    return Messages.concat([floor.walk(24, 15, day, f"parcel-{day}") for day in range(30, 34)])


def wrong(model: Model, messages: Messages) -> str:
    return f"{model.locate(messages)['place'].ne_missing(messages.table['place']).mean():.0%}"
