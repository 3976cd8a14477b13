"""Scans: the beacon measures the building's Wi-Fi, and one gateway is enough."""

from collections import Counter
from typing import Any

import numpy as np

from chirpfix.demo import echo, training
from chirpfix.demo.story import Story
from chirpfix.demo.world import World

GATEWAYS = ("west-stairs",)
SURVEYORS = ("surveyor-1", "surveyor-2")
_BURST = 10  # a scan tells more than one gateway's reading, and takes longer to send
_JOIN_S = 30  # until a new beacon has joined and made its first scan, during which it would miss a press

linger = echo.linger


def play(world: World, story: Story) -> dict[str, Any]:
    story.say("Real: the firmware on MicroPython, LoRaWAN, the server and the training.")
    story.say("Simulated: the building, its Wi-Fi, radio waves, beacon hardware, the gateway and time.")
    story.say("The figures below are measured now, but on no real building.")
    story.step("Set up a temporary site")
    for name in SURVEYORS:
        world.flash(name, {"scan": "wifi", "burst": _BURST})
    floor = world.floor
    story.say(
        f"{len(floor.points)} points in {len(floor.rooms)} rooms, one gateway, and "
        f"{len(floor.access_points)} access points that are there anyway. The beacons are classic ESP32s."
    )
    survey = echo.survey(world, story, SURVEYORS, _BURST, _JOIN_S)
    _, trained = training.train(world, story)
    return {"mode": "scan", "survey": survey, "model": trained, "walk": _walk(world, story)}


def _walk(world: World, story: Story) -> dict[str, Any]:
    story.step(f"Day {echo.WALK_DAY + 1}: flash a new beacon with the model, and walk")
    story.say(
        "The beacon works out where it is from its own scans. At each point, in random order: "
        f"wait for {echo.WAIT_S} s, and read the screen."
    )
    world.flash(echo.PARCEL, {"scan": "wifi"})
    route = [str(place) for place in np.random.default_rng(0).permutation(list(world.floor.points))]
    tally: Counter[str] = Counter()
    with world.day(echo.WALK_DAY) as day, day.switch_on(echo.PARCEL, route[0]) as parcel:
        board = parcel.board
        with story.progress() as progress:
            for place in route:
                parcel.put(place)
                board.run(echo.WAIT_S)
                while not board.screen_text():  # it goes dark after five minutes
                    board.press()
                    board.run(echo.WAIT_S)
                screen = board.screen_text()
                tally.update(points=1, **echo.judge(screen, place))
                progress(tally["points"] / len(route))
        tally.update(scans=len(board.scans), echoes=day.service.pipeline.echoes)
        story.say(
            f"At {tally['points']} points the screen had the right room {tally['rooms_right']} times, and "
            f"the right point {tally['points_right']} times. The server sent {tally['echoes']} echoes."
        )
        story.say(f"At the last point, {place}, it shows: {', '.join(screen[:3])}")
        story.screen(board.wiring.display.pixels())
    return {**{name: int(count) for name, count in tally.items()}, "last_place": place, "last_screen": screen}
