"""Scans in training: which access points a model may rely on, and messages that lack half their evidence."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chirpfix.core.messages import Messages
from chirpfix.core.scans import WIFI, parse_access_point
from chirpfix.model.readings import Readings
from chirpfix.model.scans import under_known_names, with_down
from chirpfix.training.scoring.splits import visits
from chirpfix_core.access_points import number_of, radio_of

_SAME_RADIO_DB = 4.0  # how far two addresses of one radio differ at the same stop, on average
_LOUD_DBM = -65  # a phone's hotspot in the same room is louder than this
_NEAR_DB = 6  # at stops within this of its loudest, an access point is near
_UNRELATED = 0.2  # the cosine below which the scans of two stops are from different parts of a building
_CARRIED_SHARE = 0.8  # what is loud at this share of the spots may have gone along with the survey
_MIN_SPOTS_TO_TELL = 5
_MAX_COMPARED_STOPS = 200
_SILENCE_DBM = -100
# The shares of the training messages that lose their gateways, as a stored scan or a beacon's own has none,
# and that lose their scan, as if it had failed.
_WITHHELD = (0.3, 0.1)

log = logging.getLogger(__name__)


def with_fixed_access_points(survey: Messages) -> tuple[Messages, dict[str, int]]:
    """The survey with one name for each radio and without what moves, and the numbers of those names."""
    is_access_point = survey.access_points
    if not is_access_point.any():
        return survey, {}
    numbers = _radio_numbers(_levels(survey))
    merged = under_known_names(survey, numbers)
    moving = _moving(_levels(merged))
    if moving:
        log.warning("Left out %d access point(s) that moved, or did not stay.", len(moving))
    numbers = {name: number for name, number in numbers.items() if name not in moving}
    kept = merged.of_gateways(~merged.access_points | np.isin(merged.gateways, list(numbers)))
    return kept[np.diff(kept.starts) > 0], numbers


def with_kinds_withheld(
    readings: Readings, is_access_point: NDArray[np.bool_], down_rows: list[int], rng: np.random.Generator
) -> Readings:
    """Some messages lose their gateways or their scan. Each is then as `readings_for` would give it."""
    has = np.zeros((len(readings), 2), bool)
    heard = ~np.isnan(readings.rssi)
    has[readings.owner[heard], is_access_point.astype(int)[readings.row[heard]]] = True
    chosen = np.digitize(rng.random(len(readings)), np.cumsum(_WITHHELD))
    lacking = ~has | (has.all(axis=1, keepdims=True) & (chosen[:, None] == (0, 1)))
    readings = with_down(readings, lacking, is_access_point, np.array(down_rows, int))
    return replace(readings, channel=readings.channel * ~lacking[:, 0], sf=readings.sf * ~lacking[:, 0])


def _levels(survey: Messages) -> pl.DataFrame:
    """Each access point's mean `level` at each `stop`, which is one visit to one `spot`.

    `is_last` says whether the stop is its spot's latest with a scan.
    """
    scans = survey.of_gateways(survey.access_points)
    label = pl.struct(pl.col("place").fill_null(""), pl.col("latitude", "longitude", "x", "y").fill_null(0))
    stops = scans.table.select(visit=visits(scans.table), spot=label.rank("dense")).with_columns(
        stop=pl.struct("visit", "spot").rank("dense")
    )
    names = pl.Series(scans.gateways, dtype=pl.String).gather(scans.gateway)
    return (
        stops[scans.owner]
        .with_columns(name=names, level=scans.rssi)
        .group_by("name", "spot", "stop")
        .agg(pl.col("level").mean())
        .with_columns(is_last=pl.col("stop") == pl.col("stop").max().over("spot"))
        .sort("name", "stop")
    )


def _radio_numbers(levels: pl.DataFrame) -> dict[str, int]:
    """Addresses that look like one radio's, and sound like it too, share the lowest one's name."""
    alike: dict[tuple[str, bytes], dict[str, bytes]] = defaultdict(dict)
    for name in levels["name"].unique(maintain_order=True):
        kind, address = _parsed(name)
        alike[kind, radio_of(address) if kind == WIFI else address][name] = address
    heard = {name: dict(rows.select("stop", "level").rows()) for (name,), rows in levels.group_by("name")}
    numbered: list[tuple[str, int]] = []
    for (_, radio), addresses in alike.items():
        main = heard[max(addresses, key=lambda name: len(heard[name]))]
        if len(addresses) > 1 and all(_sounds_like(heard[name], main) for name in addresses):
            numbered.append((min(addresses), number_of(radio)))
        else:
            numbered += [(name, number_of(address)) for name, address in addresses.items()]
    # Two that happen to share a number are one input, under the name of the first.
    return {name: number for number, name in {number: name for name, number in reversed(numbered)}.items()}


def _sounds_like(levels: dict[int, float], main: dict[int, float]) -> bool:
    apart = [abs(level - main[stop]) for stop, level in levels.items() if stop in main]
    return 2 * len(apart) >= len(levels) and float(np.mean(apart)) <= _SAME_RADIO_DB


def _moving(levels: pl.DataFrame) -> set[str]:
    """Those that had gone when the survey came back, passed by, turned up far apart, or went along."""
    columns = levels["name"].rle_id().to_numpy()
    loudness = (levels["level"] - _SILENCE_DBM).clip(1).to_numpy()
    sounds = csr_array((loudness, (levels["stop"].to_numpy(), columns)))
    spots, moving = levels["spot"].n_unique(), set()
    for column, ((name,), own) in enumerate(levels.group_by("name", maintain_order=True)):
        loud = own.filter(pl.col("level") >= _LOUD_DBM)
        near = loud.filter(pl.col("level") >= pl.col("level").max() - _NEAR_DB)
        is_everywhere = loud["spot"].n_unique() >= max(_CARRIED_SHARE * spots, _MIN_SPOTS_TO_TELL)
        if (
            not own["is_last"].any()
            or (len(own) == 1 < spots and _is_private(name))
            or (len(near) > 1 and _are_far_apart(_likeness(sounds, _some(near), column)))
            or (is_everywhere and not _varies_with_place(_some(own), _likeness(sounds, _some(own), column)))
        ):
            moving.add(name)
    return moving


def _some(stops: pl.DataFrame) -> pl.DataFrame:
    return stops.gather_every(len(stops) // _MAX_COMPARED_STOPS + 1)


def _likeness(sounds: csr_array, stops: pl.DataFrame, without: int) -> NDArray[np.float64]:
    """The cosine between each two stops, by all access points but one. NaN where there is no other."""
    others = sounds[stops["stop"].to_numpy()].multiply(np.arange(sounds.shape[1]) != without)
    products = (others @ others.T).toarray()
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.nan))
    np.fill_diagonal(products, np.nan)
    return np.asarray(products / np.outer(lengths, lengths))


def _are_far_apart(likeness: NDArray[np.float64]) -> bool:
    known = likeness[np.isfinite(likeness)]
    return bool(len(known) and known.mean() < _UNRELATED)


def _varies_with_place(stops: pl.DataFrame, likeness: NDArray[np.float64]) -> bool:
    """Whether an access point's level is foretold by that at the stop which otherwise sounds most alike."""
    level = stops["level"].to_numpy()
    surprise = level - level[np.nan_to_num(likeness).argmax(axis=1)]
    return bool(level.std() > _NEAR_DB or (surprise**2).mean() < level.var())  # by chance it is twice that


def _is_private(name: str) -> bool:
    """Whether the address may be made up, as a phone's is. Guest networks have such addresses too."""
    kind, address = _parsed(name)
    return bool(address[0] & 0x02) if kind == WIFI else address[0] >> 6 == 1


def _parsed(name: str) -> tuple[str, bytes]:
    found = parse_access_point(name)
    assert found
    return found
