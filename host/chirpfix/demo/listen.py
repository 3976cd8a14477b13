"""Listen mode: the beacon measures the pings of six anchors, and needs no network."""

import itertools
import statistics
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chirpfix.core.errors import ChirpfixError
from chirpfix.demo.live import show_page
from chirpfix.demo.story import Story
from chirpfix.demo.world import Beacon, Day, World
from chirpfix.provision.beacon.pull import pull_with
from chirpfix.simulation.air import ANCHORS, Air
from chirpfix.simulation.board import FirmwareStopped, SimulatedBoard
from chirpfix.simulation.buttons import hold, shown, turn_to
from chirpfix.simulation.floor import CORRIDOR_M, ROOM_M, Floor
from chirpfix.survey.models import train_site
from chirpfix_core.pings import WINDOW_MS

SURVEYORS = ("beacon-1", "beacon-2")  # one for each day
BADGE = "badge"
PER_VISIT = 10
WALK_DAY = 7
DWELL_S = 30
_WALKING_M_S = 1.2
_WINDOW_S = WINDOW_MS // 1000
_TIMEOUT_S = 120


class Observation(NamedTuple):
    """The screen's headline after one second of a walk, and the room that the beacon was really in."""

    headline: str
    room: str | None
    standing: bool


def play(world: World, story: Story) -> dict[str, Any]:
    story.say("Real: the firmware of every board on MicroPython, the log and its pull, and the training.")
    story.say("Simulated: the building, radio waves, the boards' chips, the USB cable and time.")
    story.say("So the figures below describe this simulation, and no real building.")
    story.step("Set up a temporary site")
    for name in ANCHORS:
        world.flash(name, {"role": "anchor"})
    story.say(f"{len(world.floor.points)} points in {len(world.floor.rooms)} rooms, {len(ANCHORS)} anchors.")
    survey = _survey(world, story)
    story.step("Train")
    with story.progress() as progress:
        model = train_site(world.site, listen=True, progress=progress)
    story.say(f"Keras fitted the fingerprints into a lookup of {len(model.table) / 1024:.1f} kB.")
    return {"mode": "listen", **_walk(world, story), "survey": survey, "lookup_bytes": len(model.table)}


def linger(world: World, story: Story) -> None:
    world.flash(BADGE, {"role": "listen", "report": True, "interval_s": 10})
    with world.day(WALK_DAY, hour=1) as day, _with_anchors(day, BADGE) as (badge, _):
        show_page(day, badge, story)


@contextmanager
def _with_anchors(day: Day, name: str) -> Iterator[tuple[Beacon, Air]]:
    world, seed = day.world, zlib.crc32(f"air {day.number}".encode())
    with ExitStack() as stack:
        beacon = stack.enter_context(day.switch_on(name, next(iter(world.floor.points))))
        anchors = {
            anchor: stack.enter_context(
                SimulatedBoard(world.files_of(anchor), now_s=beacon.board.now_s, seed=seed + turn)
            )
            for turn, anchor in enumerate(ANCHORS)
        }
        options: dict[str, Any] = {"seed": world.floor.seed, "day": day.number}
        rng = np.random.default_rng(seed)
        yield beacon, Air(anchors, beacon.board, name, lambda: (beacon.x, beacon.y), rng=rng, **options)


def _survey(world: World, story: Story) -> dict[str, int]:
    story.step("Survey, and pull the logs")
    story.say(f"At each point: pick it on the beacon's screen, and log {PER_VISIT} fingerprints.")
    points, pulled = list(world.floor.points), 0
    for number, name in enumerate(SURVEYORS):
        world.flash(name, {"role": "listen", "burst": PER_VISIT})
        with world.day(number) as day, _with_anchors(day, name) as (beacon, _), story.progress() as progress:
            beacon.board.run(_TIMEOUT_S, beacon.board.screen_text)
            for done, place in enumerate(points, 1):
                _visit(beacon, place)
                progress(done / len(points))
        added = pull_with(world.site, partial(_run_on, world.files_of(name))).added
        pulled += added
        story.say(f"Day {number + 1}: {name} made {len(points)} visits. Its log had {added} fingerprints.")
    return {"visits": len(points) * len(SURVEYORS), "fingerprints": pulled}


def _visit(beacon: Beacon, place: str) -> None:
    board = beacon.board
    beacon.put(place)
    for words in ("Hold: pick a place", place, "> Start"):
        turn_to(board, words)
        hold(board)
    for _ in range(_TIMEOUT_S):
        board.run(1)
        if "Done" in board.screen_text():
            return
    raise ChirpfixError(f"The visit of {beacon.name} to {place} never ended: {shown(board)!r}")


def _run_on(folder: Path, script: Path) -> str:
    """What `mpremote run` does over a cable."""
    with SimulatedBoard(folder, program=script.read_text()) as board:
        with suppress(FirmwareStopped):
            board.run(_TIMEOUT_S)
        return board.serial_output()


def _walk(world: World, story: Story) -> dict[str, Any]:
    story.step(f"Day {WALK_DAY + 1}: flash a new beacon with the model, and walk")
    story.say(f"From point to point in random order, by the doors, standing for {DWELL_S} s at each.")
    world.flash(BADGE, {"role": "listen"})
    floor = world.floor
    route = [str(place) for place in np.random.default_rng(0).permutation(list(floor.points))]
    with world.day(WALK_DAY) as day, _with_anchors(day, BADGE) as (badge, air):
        board, observations = badge.board, []
        board.run(_TIMEOUT_S, board.screen_text)  # until it has started
        with story.progress() as progress:
            for done, place in enumerate(route, 1):
                observations += _go(badge, floor, place)
                progress(done / len(route))
        figures = _score(observations)
        story.say(
            f"The screen had {figures['fixes']} fixes while the beacon stood, {figures['room_accuracy']:.0%} "
            f"of them in the right room. From the door, a new room took {figures['median_room_change_s']:g} "
            f"s to show (the median of {figures['room_changes']}). "
            f"Of {air.pings:,} pings, {air.collided} collided."
        )
        figures |= {"pings": air.pings, "pings_collided": air.collided}
        story.say(f"At the last, {route[-1]}, it says: {' | '.join(board.screen_text())}")
        story.screen(board.wiring.display.pixels())

        story.step("Switch anchors off")
        first, *others = ANCHORS
        air.switch_off(first)
        without = _score([seen for room in floor.rooms for seen in _go(badge, floor, f"{room}/1")])
        story.say(f"Without {first}: {without['room_accuracy']:.0%} of {without['fixes']} fixes are right.")
        for name in others:
            air.switch_off(name)
        began_s = board.now_s
        board.run(_TIMEOUT_S, lambda: board.screen_text()[:1] == ["No anchors"])
        silence = {"seconds": round(board.now_s - began_s, 1), "screen": board.screen_text()}
        story.say(f"Without any, after {silence['seconds']} s it says: {' | '.join(board.screen_text())}")
        story.say(f"In all that time it sent {len(board.transmissions)} uplinks.")
        sent = {"uplinks_while_locating": len(board.transmissions)}
    return figures | sent | {"one_anchor_off": without, "all_anchors_off": silence}


def _go(beacon: Beacon, floor: Floor, place: str) -> list[Observation]:
    """Walk to a point and stay there, with a look at the screen every second."""
    board, observations = beacon.board, []

    def observe(standing: bool) -> None:
        board.run(1)
        if not board.screen_text():
            board.press()  # it has gone dark
        observations.append(
            Observation(board.screen_text()[0], _room_at(floor, beacon.x, beacon.y), standing)
        )

    here, there = (beacon.x, beacon.y), floor.points[place]
    same_room = _room_at(floor, *here) == _room_at(floor, *there)
    doors = [] if same_room else [*_way_out(*here), *reversed(_way_out(*there))]
    path = np.array([here, *doors, there])
    along = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    for metres in np.arange(_WALKING_M_S, along[-1], _WALKING_M_S):
        beacon.x, beacon.y = (float(np.interp(metres, along, axis)) for axis in path.T)
        observe(False)
    beacon.put(place)
    for _ in range(DWELL_S):
        observe(True)
    return observations


def _way_out(x: float, y: float) -> list[tuple[float, float]]:
    """The door of the room at x, y, and the middle of the corridor before it."""
    width, depth = ROOM_M
    middle = (x // width + 0.5) * width
    return [(middle, depth + CORRIDOR_M * (y > depth)), (middle, depth + CORRIDOR_M / 2)]


def _room_at(floor: Floor, x: float, y: float) -> str | None:
    inside = (
        path
        for path, (left, bottom) in floor.rooms.items()
        if 0 <= x - left < ROOM_M[0] and 0 < y - bottom < ROOM_M[1]
    )
    return next((path.rpartition("/")[2] for path in inside), None)


def _score(observations: list[Observation]) -> dict[str, Any]:
    """One fix is read per window, from the moment of arrival. `unknown` counts as wrong."""
    fixes = [seen for seen in observations[::_WINDOW_S] if seen.standing]
    indoors = [seen for seen in observations[::_WINDOW_S] if seen.room]
    room_visits = [list(visit) for _, visit in itertools.groupby(observations, lambda seen: seen.room)]
    # A room that never shows counts with all the time spent in it.
    delays = [
        next((second for second, seen in enumerate(visit, 1) if seen.headline == seen.room), len(visit))
        for visit in room_visits[1:]
        if visit[0].room
    ]
    return {
        "fixes": len(fixes),
        "room_accuracy": _share_right(fixes),
        "room_accuracy_with_walking": _share_right(indoors),
        "unknown": sum(seen.headline == "unknown" for seen in fixes),
        "room_changes": len(delays),
        "median_room_change_s": statistics.median(delays),
    }


def _share_right(fixes: list[Observation]) -> float:
    return round(statistics.mean(seen.headline == seen.room for seen in fixes), 4)
