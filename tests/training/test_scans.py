"""Which access points enter a model."""

import numpy as np
import polars as pl
import pytest

from chirpfix.core.messages import Messages
from chirpfix.simulation.floor import Floor
from chirpfix.training.scans import with_fixed_access_points

SURVEY = Floor(scanned=7).survey(5)
PHONE = "wifi:00:11:22:33:44:55"  # not even a private address gives it away
RADIOS = 9  # the floor's, less the one that has opted out


def with_heard(survey, name, rows, rssi):
    added = survey.table.filter(rows).with_columns(gateway=pl.lit(name), rssi=rssi)
    return Messages.from_receptions(pl.concat([survey.receptions(), added], how="diagonal_relaxed"))


def test_each_radio_is_one_input_and_passing_phones_are_none():
    kept, numbers = with_fixed_access_points(SURVEY)
    assert SURVEY.access_points.sum() > 2 * RADIOS
    assert len(numbers) == kept.access_points.sum() == RADIOS
    assert kept.without_scans().receptions().equals(SURVEY.without_scans().receptions())


@pytest.mark.parametrize("rows", [pl.lit(True), pl.col("time").dt.date() == pl.col("time").dt.date().min()])
def test_a_phone_that_went_along_with_the_survey_is_left_out(rows):
    level = pl.Series(np.random.default_rng(0).normal(-45, 4, len(SURVEY))).head(
        len(SURVEY.table.filter(rows))
    )
    assert PHONE not in with_fixed_access_points(with_heard(SURVEY, PHONE, rows, level))[1]


def rooms(heard):
    """A message from each room, with its levels by address."""
    rows = [
        {"message": room, "place": room, "gateway": f"wifi:{address}", "rssi": rssi}
        for room, levels in heard.items()
        for address, rssi in levels.items()
    ]
    return set(with_fixed_access_points(Messages.from_receptions(pl.DataFrame(rows)))[1])


def test_neighbouring_addresses_are_not_one_radio_unless_they_sound_so_and_nothing_is_loud_far_apart():
    first, second, third = (f"3c:9a:07:51:0e:1{digit}" for digit in "012")
    phone = PHONE.removeprefix("wifi:")
    heard = {"west": {first: -50, second: -80, phone: -50}, "east": {third: -50, phone: -52}}
    assert rooms(heard) == {f"wifi:{address}" for address in (first, second, third)}
    assert rooms({"west": {first: -50, second: -52}, "east": {second: -80}}) == {f"wifi:{first}"}


def test_a_survey_without_scans_is_left_as_it_is():
    plain = SURVEY.without_scans()
    kept, numbers = with_fixed_access_points(plain)
    assert kept is plain and not numbers
