"""Telling which stored visits a file repeats, and which it corrects."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from chirpfix.site.labels.visits import Visit


def compare_with_stored(
    given: Sequence[Visit], stored: Sequence[Visit]
) -> tuple[dict[Visit, int], list[int]]:
    """Compare one file's visits with those that files have stored before.

    Returns the stored id of each given visit that is known already, and the ids of the stored visits that
    are earlier versions of its rows.
    """
    ids = {_as_written(visit): visit.id for visit in stored}
    known = {visit: ids[_as_written(visit)] for visit in given if _as_written(visit) in ids}
    unchanged = set(known.values())
    others = [visit for visit in stored if visit.id not in unchanged]
    if not given or not others:
        return known, []
    namesakes = [visit for visit in others if visit.file_name == given[0].file_name]
    # Many people call every day's file visits.csv, so the name alone does not make it the same file.
    repeated = sum(visit.id in unchanged and visit.file_name == given[0].file_name for visit in stored)
    same_file = repeated >= len(namesakes)
    outdated = {visit.id for visit in (namesakes if same_file else _overlapping(namesakes, given))}
    near_misses = {key for visit in given if visit not in known for key in _with_one_field_changed(visit)}
    outdated |= {visit.id for visit in others if not near_misses.isdisjoint(_with_one_field_changed(visit))}
    return known, sorted(outdated)


def _as_written(visit: Visit) -> Hashable:
    return visit.device, visit.first_place, visit.first, visit.last


def _with_one_field_changed(visit: Visit) -> list[Hashable]:
    """Keys that two rows of one device share if they differ only in their place, start or end."""
    device, place, start, end = visit.device, visit.first_place, visit.first, visit.last
    return [(device, None, start, end), (device, place, None, end), (device, place, start, None)]


def _overlapping(stored: Sequence[Visit], given: Sequence[Visit]) -> list[Visit]:
    """The stored visits that share more than a moment with a given visit of the same device."""
    periods = defaultdict(list)
    for visit in given:
        periods[visit.device].append((visit.first, visit.last))
    arrays = {device: np.array(sorted(own)) for device, own in periods.items()}
    latest_end = {device: np.maximum.accumulate(own[:, 1]) for device, own in arrays.items()}
    found = []
    for visit in stored:
        if visit.device in arrays:
            begun = arrays[visit.device][:, 0].searchsorted(visit.last)
            if begun and latest_end[visit.device][begun - 1] > visit.first:
                found.append(visit)
    return found
