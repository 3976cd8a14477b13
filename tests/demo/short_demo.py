"""`chirpfix demo` with the bundled model in place of the survey, the training and the walk."""

import shutil

from chirpfix.cli import main
from chirpfix.core.paths import MODELS
from chirpfix.demo import echo, things


def play(world, story):
    shutil.copy(MODELS / "demo.cfx", world.site.model_path)
    world.flash(echo.PARCEL)
    return things.play_morning(world, story, echo.WALK_DAY, first_hour=1)


echo.play = play
main()
