"""The rows on simulated floors. To add one, write a function of a Trial, and list it in ROWS."""

from functools import cache

import numpy as np
import polars as pl
from measures import Figures, accuracy, percent
from trial import Trial

from chirpfix.core.messages import Messages
from chirpfix.simulation.floor import CORRIDOR_M, ROOM_M, Floor, Stop

_WALKS = 8
_DAY_OF_THE_WING = 30
_WING_EAST_M = 30  # how far the new wing's points lie from the old one's
_CORRIDOR: list[Stop] = [(None, x, ROOM_M[1] + CORRIDOR_M / 2) for x in np.linspace(1, 23, 30)]
_WINGS_GATEWAYS = {"wing-north": (40.0, 30.0), "wing-east": (66.0, 2.0)}


def floor(trial: Trial) -> None:
    site, survey, walks = _building(0)
    model = trial.train(survey)
    trial.score("Floor 0, walks", model, survey, walks)
    trial.score("Floor 0, a day at rest anywhere", model, survey, _at_rest(site, 288), peers=False)

    one_down = [model.locate(walks, track=True, down=[name]) for name in site.gateways]
    wrong = np.mean([accuracy(located, survey, walks)["wrong places %"] for located in one_down])
    trial.add("Floor 0, each gateway down in turn", {"tracked wrong places %": wrong})

    def tracked(stops: list[Stop], loss_db: float = 0) -> pl.DataFrame:
        return model.locate(_things(site, tuple(stops), 30, loss_db=loss_db), track=True)

    trial.add("Floor 0, 15-60 m outside", _sure(tracked(site.outside(60, 15, 60))))
    trial.add("Floor 0, in the corridor", _sure(tracked(_CORRIDOR)))
    located = percent(tracked(site.outside(60, 25, 60))["status"] == "located")
    trial.add("Floor 0, 25-60 m outside", {"tracked located %": located})
    lost = percent(tracked(site.anywhere(24), loss_db=15)["status"] != "located")
    trial.add("Floor 0, in a cabinet of 15 dB", {"tracked not located %": lost})


def other_floors(trial: Trial) -> None:
    for building in (1, 2):
        _, survey, walks = _building(building)
        trial.score(f"Floor {building}, walks", trial.train(survey), survey, walks)


def one_point_per_room(trial: Trial) -> None:
    """The survey stands in the middle of each room, and things lie anywhere in them."""
    site = Floor(3)
    site.points = {room: (x + ROOM_M[0] / 2, y + ROOM_M[1] / 2) for room, (x, y) in site.rooms.items()}
    survey = site.survey(20)
    model = trial.train(survey)
    trial.score("One point per room", model, survey, _at_rest(site, 30))
    in_corridor = model.locate(_things(site, tuple(_CORRIDOR), 30), track=True)
    trial.add("One point per room, in the corridor", _sure(in_corridor))


def new_wing(trial: Trial) -> None:
    """A month after the survey come a wing and two gateways, and only that wing is surveyed."""
    site, wing = Floor(4), Floor(4)
    old_survey = site.survey(20)
    site.gateways = wing.gateways = site.gateways | _WINGS_GATEWAYS
    wing.points = {f"New {name}": (x + _WING_EAST_M, y) for name, (x, y) in site.points.items()}
    survey = Messages.concat([old_survey, wing.survey(20, days=(_DAY_OF_THE_WING, _DAY_OF_THE_WING + 1))])
    old_walks, new_walks = (_walks(part, _DAY_OF_THE_WING + 7) for part in (site, wing))
    before, after = trial.train(old_survey), trial.train(survey)
    for way, track in (("", False), ("tracked ", True)):
        was, now, new = (
            accuracy(model.locate(walks, track=track), survey, walks)["wrong places %"]
            for model, walks in ((before, old_walks), (after, old_walks), (after, new_walks))
        )
        trial.add("New wing, the old one before", {f"{way}wrong places %": was})
        trial.add(
            "New wing, the old one after", {f"{way}wrong places %": now, f"{way}cost points": now - was}
        )
        trial.add("New wing, itself", {f"{way}wrong places %": new})


def _sure(located: pl.DataFrame) -> Figures:
    return {"tracked sure of a place %": percent(located["confidence"].fill_null(0) >= 0.9)}


@cache
def _building(seed: int) -> tuple[Floor, Messages, Messages]:
    site = Floor(seed)
    return site, site.survey(), _walks(site, 7)


def _walks(site: Floor, first_day: int) -> Messages:
    """On later days, by beacons that the survey never used."""
    return Messages.concat([site.walk(day=first_day + i, beacon=f"parcel-{i}") for i in range(_WALKS)])


def _at_rest(site: Floor, messages: int) -> Messages:
    return _things(site, tuple(site.anywhere(48)), messages, seconds_apart=300)


@cache
def _things(site: Floor, stops: tuple[Stop, ...], messages: int, **options: float) -> Messages:
    """A device at each stop."""
    return Messages.concat(
        [site.record([stop], messages, 9, f"thing-{i}", 7, 0, **options) for i, stop in enumerate(stops)]
    )


ROWS = (floor, other_floors, one_point_per_room, new_wing)
