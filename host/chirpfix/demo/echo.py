"""Echo mode: the gateways measure the beacon, and the host sends it their readings."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from chirpfix.core.errors import ChirpfixError
from chirpfix.demo import things, training
from chirpfix.demo.live import show_page
from chirpfix.demo.story import Story
from chirpfix.demo.world import Beacon, World
from chirpfix.service.visits import DEFAULT_TARGET
from chirpfix.simulation.board import SimulatedBoard
from chirpfix.simulation.buttons import hold, shown, start_burst

SURVEYORS = ("surveyor-1", "surveyor-2", "surveyor-3", "surveyor-4")
SURVEY_DAYS = (0, 1)
PARCEL = "parcel"
WALK_DAY = 7
WAIT_S = 30  # at a point, before the press
_RECEIVE_WINDOWS_S = 3
_DUTY_CYCLE_S = 6  # the longest that a press waits to be sent
_MAX_BURST_S = 600


def play(world: World, story: Story) -> dict[str, Any]:
    story.say("Real: the firmware on MicroPython, LoRaWAN, the server and the training.")
    story.say("Simulated: the building, radio waves, beacon hardware, gateways and time.")
    story.say("The figures below are measured now, but on no real building.")
    _set_up(world, story)
    surveyed = survey(world, story, SURVEYORS, DEFAULT_TARGET)
    model, trained = training.train(world, story)
    walk = _walk(world, story)
    messages = world.site.messages()
    compared = training.compare(model, messages[(messages.table["device"] == PARCEL).to_numpy()], story)
    morning = things.play_morning(world, story, WALK_DAY, first_hour=1)
    return {
        "mode": "echo",
        "survey": surveyed,
        "model": trained,
        "walk": walk,
        "micropython": compared,
        "things": morning,
    }


def linger(world: World, story: Story) -> None:
    with (
        world.day(WALK_DAY, hour=1 + things.HOURS) as day,
        day.switch_on(PARCEL, next(iter(world.floor.points))) as parcel,
    ):
        show_page(day, parcel, story)


def _set_up(world: World, story: Story) -> None:
    story.step("Set up a temporary site")
    for name in SURVEYORS:
        world.flash(name, {"burst": DEFAULT_TARGET})
    floor = world.floor
    story.say(
        f"{len(floor.points)} points in {len(floor.rooms)} rooms, {len(floor.gateways)} gateways that speak "
        f"UDP to the server, and {len(SURVEYORS)} beacons."
    )


def survey(
    world: World, story: Story, surveyors: Sequence[str], count: int, join_s: float = 0
) -> dict[str, int]:
    """`count` uplinks at each point and day. Each beacon is left alone for its first `join_s`."""
    story.step("Survey")
    story.say(f"At each point: pick it on the beacon's screen, and send {count} uplinks.")
    points, visits = list(world.floor.points), 0
    for number in SURVEY_DAYS:
        with world.day(number) as day, story.progress() as progress:
            for turn, name in enumerate(surveyors):
                share = points[(turn + number) % len(surveyors) :: len(surveyors)]  # another each day
                with day.switch_on(name, share[0]) as beacon:
                    beacon.board.run(join_s)
                    for place in share:
                        _visit(beacon, place, count)
                        visits += 1
                        progress(visits / len(points) - number)
        story.say(
            f"Day {number + 1}: {len(points)} visits{', each by another beacon' if number else ''}. "
            f"The server stored {day.service.recorder.stored} uplinks."
        )
    labelled = world.site.messages(labelled_only=True)
    return {"visits": visits, "points": labelled.table["place"].n_unique(), "messages": len(labelled)}


def _visit(beacon: Beacon, place: str, count: int) -> None:
    board = beacon.board
    beacon.put(place)
    board.run(_RECEIVE_WINDOWS_S)
    start_burst(board, place, count=count)
    for _ in range(_MAX_BURST_S // _RECEIVE_WINDOWS_S):
        board.run(_RECEIVE_WINDOWS_S)
        if "Done" in board.screen_text():
            return
    raise ChirpfixError(f"The burst of {beacon.name} at {place} never ended: {shown(board)!r}")


def _walk(world: World, story: Story) -> dict[str, Any]:
    story.step(f"Day {WALK_DAY + 1}: flash a new beacon with the model, and walk")
    story.say(
        "The server echoes to the beacon how the gateways heard it, and the beacon works out where it is. "
        f"At each point, in random order: let it track for {WAIT_S} s, hold the button, and read the screen."
    )
    world.flash(PARCEL)
    route = [str(place) for place in np.random.default_rng(0).permutation(list(world.floor.points))]
    tally: Counter[str] = Counter()
    with world.day(WALK_DAY) as day, day.switch_on(PARCEL, route[0]) as parcel:
        board = parcel.board
        with story.progress() as progress:
            for place in route:
                parcel.put(place)
                board.run(WAIT_S)
                fixed = _ask(board)
                screen = board.screen_text()
                tally.update(presses=1, fixes=fixed, **judge(screen, place))
                progress(tally["presses"] / len(route))
        story.say(
            f"{tally['presses']} presses brought {tally['fixes']} fixes. The screen had the right room "
            f"{tally['rooms_right']} times, and the right point {tally['points_right']} times."
        )
        story.say(f"At the last point, {place}, it shows: {', '.join(screen[:3])}")
        story.screen(board.wiring.display.pixels())
    return {**{name: int(count) for name, count in tally.items()}, "last_place": place, "last_screen": screen}


def judge(screen: list[str], place: str) -> dict[str, bool]:
    _, room, point = place.split("/")
    return {"rooms_right": screen[0] == room, "points_right": screen[:2] == [room, f"Point {point}"]}


def _ask(board: SimulatedBoard) -> bool:
    """Hold the button. True if that brings a fresh fix to the screen."""
    sent = len(board.transmissions)
    hold(board)
    if len(board.transmissions) == sent and not board.next_transmission(_DUTY_CYCLE_S):
        return False
    board.run(_RECEIVE_WINDOWS_S)
    return any(f"{age} s ago" in board.screen_text() for age in range(_RECEIVE_WINDOWS_S + 2))
