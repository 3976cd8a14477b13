"""Labelling a site's messages from a GPX track."""

import logging
from pathlib import Path

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.times import from_micros
from chirpfix.formats.gpx import Track, read_track
from chirpfix.site import Site
from chirpfix.site.labels.store import FROM_TRACK
from chirpfix.survey.earlier_runs import EarlierRun

log = logging.getLogger(__name__)

_DEGREES = ("latitude", "longitude")
_MOVED = (pl.col("north") != pl.col("latitude")) | (pl.col("east") != pl.col("longitude"))


def label_track(
    site: Site, path: Path, device: str | None, *, offset_s: float, max_gap_s: float, undo: bool = False
) -> None:
    """Give the device's messages the track's positions. Those with coordinates from elsewhere keep them.

    `offset_s` is added to the track's times to get the server's. What the same track gave the device with
    another offset or gap is taken back.
    """
    if not abs(offset_s) <= 1e9 or not max_gap_s > 0:
        raise ChirpfixError("The offset and the longest gap are seconds, and the gap is above 0.")
    track, offset = read_track(path), round(offset_s * 1e6)
    first, last = int(track.micros[0]) + offset, int(track.micros[-1]) + offset
    try:
        number = site.devices.get(device).number if device else None
    except ChirpfixError:
        number = None
    if number is None:
        problem = f"the site has no device {device!r}" if device else "say with --device what was carried"
        raise ChirpfixError(f"{path}: {problem}. {_senders(site, first, last)}")
    if not len(site.timeline.times_sent(number, first, last)):
        raise ChirpfixError(
            f"{path}: the site has no message of {device} from {from_micros(first):%F %T} to "
            f"{from_micros(last):%F %T} UTC. Import them first, or correct the track's clock with --offset."
        )
    earlier, options = EarlierRun(site, path, number), {"offset": offset, "max_gap_s": max_gap_s}
    cleared = 0
    if earlier.options and earlier.options != options:
        outdated = _along(site, track, number, **earlier.options).filter(~_MOVED)
        cleared = site.labels.clear(outdated["message"], _DEGREES, FROM_TRACK)
    sent = _along(site, track, number, offset, max_gap_s)
    if undo:
        cleared += site.labels.clear(sent["message"], _DEGREES, FROM_TRACK)
        log.info("%s: took back %d labels", path, cleared)
        return
    earlier.replace(**options)
    matched = sent.drop_nulls("latitude")
    unlabelled = pl.col("north").is_null() & pl.col("x").is_null()
    changed = matched.filter(unlabelled | (pl.col("origin") == FROM_TRACK) & _MOVED)
    if len(changed):
        site.labels.label_messages(
            changed.with_columns(place=pl.lit(None, pl.String), x=None, y=None), FROM_TRACK
        )
    log.info(
        "%s: %d messages labelled, %d had a position already, %d fell in gaps of the track",
        *(path, len(changed), len(matched) - len(changed), len(sent) - len(matched)),
    )


def _along(site: Site, track: Track, device: int, offset: int, max_gap_s: float) -> pl.DataFrame:
    """The rows of `labels_of_sent` during the track, with its latitude and longitude outside its gaps."""
    sent = site.timeline.labels_of_sent(device, int(track.micros[0]) + offset, int(track.micros[-1]) + offset)
    latitude, longitude = (
        pl.Series(axis, nan_to_null=True) for axis in track.at(sent["time"].to_numpy() - offset, max_gap_s)
    )
    return sent.with_columns(latitude=latitude, longitude=longitude)


def _senders(site: Site, first: int, last: int) -> str:
    if busiest := [f"{name} ({count})" for name, count in site.timeline.busiest_senders(first, last, 5)]:
        return f"Most messages during the track came from: {', '.join(busiest)}."
    return "No stored message falls within the track: `chirpfix import` the log first."
