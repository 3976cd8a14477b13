"""The demo's end: the real page, with a simulated parcel on the move."""

import time
from collections.abc import Iterator

import numpy as np

from chirpfix.demo.story import Story
from chirpfix.demo.world import ANY_LOOPBACK_PORT, Beacon, Day
from chirpfix.simulation.buttons import hold
from chirpfix.web.invitation import link, url_of
from chirpfix.web.server import serving_http

SPEED = 5
_SECONDS_AT_POINT = 45
_TICK_S = 1


def show_page(day: Day, parcel: Beacon, story: Story) -> None:
    """Serve the page and keep the parcel moving, until the demo is interrupted."""
    board = parcel.board
    picture = board.screen_png()  # the page's thread must not read a screen that is being drawn
    page = serving_http(day.service, ANY_LOOPBACK_PORT, {parcel.name: lambda: picture})
    with day.portal.wrap_async_context_manager(page) as address:
        story.step("Watch it live")
        story.say(f"Open this link in a browser. Time runs {SPEED} times as fast.")
        story.link(link(url_of(*address), day.service.site.token))
        story.say("Ctrl-C ends the demo and deletes its site.")
        for place in _endless_route(list(day.world.floor.points)):
            parcel.put(place)
            for send in day.world.background:
                send(day)
            board.run(max(day.service.clock.now() - board.now_s, 0))  # they share the clock
            hold(board)  # keeps the screen lit
            with story.status(f"The parcel is really at {place}."):
                for _ in range(_SECONDS_AT_POINT // _TICK_S):
                    began = time.monotonic()
                    board.run(_TICK_S)
                    day.portal.call(day.gateways.idle_until, board.now_s)
                    picture = board.screen_png()
                    time.sleep(max(began + _TICK_S / SPEED - time.monotonic(), 0))


def _endless_route(places: list[str]) -> Iterator[str]:
    rng = np.random.default_rng(1)
    while True:
        yield from map(str, rng.permutation(places))
