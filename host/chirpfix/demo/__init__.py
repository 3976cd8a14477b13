"""The whole chain on a simulated floor, in a site that is deleted afterwards.

Each mode is a module with `play(world, story)`, which returns what it measured, and `linger(world, story)`,
which keeps a parcel moving on the live page. It may name the only `GATEWAYS` that the floor is to have.
"""

import json
import logging
import signal
import sys
from contextlib import suppress
from importlib import import_module

from chirpfix.demo.story import Story
from chirpfix.demo.world import temporary_world


def run(mode: str, as_json: bool) -> None:
    script, story = import_module(f"{__name__}.{mode}"), Story(quiet=as_json)
    logging.getLogger("chirpfix").setLevel(logging.WARNING)  # the story tells the rest
    for number in (signal.SIGTERM, signal.SIGHUP):  # clean up after these as after Ctrl-C
        signal.signal(number, signal.default_int_handler)
    with temporary_world(getattr(script, "GATEWAYS", ())) as world:
        figures = script.play(world, story)
        if as_json:
            print(json.dumps(figures, indent=2))
        elif sys.stdin.isatty() and sys.stdout.isatty():
            with suppress(KeyboardInterrupt):
                script.linger(world, story)
