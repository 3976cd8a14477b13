"""The rows on public data. To add one, write a function of a Trial, and list it in ROWS."""

import numpy as np
import polars as pl
from measures import percent
from trial import Trial

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.training.labels import usable
from chirpfix.training.scoring.scores import spots_of
from chirpfix.training.scoring.splits import HELD_OUT_SHARE, split_by

_EAST, _NORTH = 0, 1


def antwerp(trial: Trial) -> None:
    _contest(trial, "Antwerp, random rows", *_given(trial, "antwerp"))


def antwerp_blocks(trial: Trial) -> None:
    _contest(trial, "Antwerp, 200 m blocks", *split(Messages.concat(_given(trial, "antwerp")), "block"))


def antwerp_edge(trial: Trial) -> None:
    _contest(trial, "Antwerp, north edge", *edge(Messages.concat(_given(trial, "antwerp")), _NORTH))


def sigfox(trial: Trial) -> None:
    _contest(trial, "Sigfox, by time", *split(trial.read("sigfox-rural.csv.gz"), "time"))


def sigfox_edge(trial: Trial) -> None:
    _contest(trial, "Sigfox, east edge", *edge(trial.read("sigfox-rural.csv.gz"), _EAST))


def salvora(trial: Trial) -> None:
    _contest(trial, "Sálvora, by time", *split(trial.read("salvora.csv"), "time"))


def brno(trial: Trial) -> None:
    messages, gateways = usable(trial.read("brno.csv.gz")), trial.data / "brno-gateways.csv"
    _contest(trial, "Brno, by time", *split(messages, "time"), gateways=gateways)
    no_survey = trial.train(messages.with_columns(latitude=None, longitude=None), gateways=gateways)
    trial.score("Brno, no survey", no_survey, messages, messages, peers=False)


def tetam_walks(trial: Trial) -> None:
    _contest(trial, "TETAM, walks", trial.read("tetam-points.csv.gz"), trial.read("tetam-walks.csv"))


def tetam_points(trial: Trial) -> None:
    """Every fifth point is held out, and replayed as a device that sends hourly."""
    survey, sensors = every_fifth_point(trial.read("tetam-points.csv.gz"))
    sensors = sensors.with_columns(device=pl.format("{} {}", "x", "y"))
    hour = pl.int_range(pl.len()).over("device")
    sensors = sensors.with_columns(time=pl.col("time").min() + pl.duration(hours=hour))
    _contest(trial, "TETAM, whole points", survey, sensors)


def uji(trial: Trial) -> None:
    _contest(trial, "UJIIndoorLoc, 512 kB", *_given(trial, "uji"), max_kb=512)


def uji_library(trial: Trial) -> None:
    _contest(trial, "UJI library", *_given(trial, "uji-library"))


def worn_tag(trial: Trial) -> None:
    survey, test = (trial.read(f"cases/worn-tag/{part}.csv.gz") for part in ("train", "test"))
    _contest(trial, "Worn tag", survey, test)


def uneven(trial: Trial) -> None:
    survey, test = (trial.read(f"cases/uneven-survey/{part}.csv") for part in ("train", "test"))
    truth = test.table["place"]
    wrong = trial.train(survey).locate(test)["place"] != truth
    worst = max(percent(wrong.filter(truth == room)) for room in truth.unique())
    trial.add("Two rooms, surveyed ten to one", {"the worse room's wrong places %": worst})


def _contest(trial: Trial, case: str, survey: Messages, test: Messages, **options: object) -> None:
    trial.score(case, trial.train(survey, **options), survey, test)


def _given(trial: Trial, name: str) -> tuple[Messages, Messages]:
    return trial.read(f"{name}-train.csv.gz"), trial.read(f"{name}-test.csv.gz")


def split(messages: Messages, name: str) -> tuple[Messages, Messages]:
    messages = usable(messages)
    held_out = split_by(name, messages).held_out
    return messages[~held_out], messages[held_out]


def every_fifth_point(messages: Messages) -> tuple[Messages, Messages]:
    messages = usable(messages)
    held_out = np.unique(chirpfix.metres(messages), axis=0, return_inverse=True)[1] % 5 == 0
    return messages[~held_out], messages[held_out]


def edge(messages: Messages, axis: int) -> tuple[Messages, Messages]:
    """The fifth of the spots that lies furthest along an axis is held out."""
    messages = usable(messages)
    along = chirpfix.metres(messages)[:, axis]
    one_of_each_spot = np.unique(spots_of(messages.table, messages.table), return_index=True)[1]
    held_out = along > np.quantile(along[one_of_each_spot], 1 - HELD_OUT_SHARE)
    return messages[~held_out], messages[held_out]


ROWS = (
    antwerp,
    antwerp_blocks,
    antwerp_edge,
    sigfox,
    sigfox_edge,
    salvora,
    brno,
    tetam_walks,
    tetam_points,
    uji,
    uji_library,
    worn_tag,
    uneven,
)
