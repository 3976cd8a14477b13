"""Recognising the rows of a file without times that was imported before and has been corrected since.

Equal readings alone do not identify such a row, because two places can give them by chance. A long enough run
of equal readings in the same order does.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

_MIN_RUN = 3
# A run with this many different readings is no coincidence, however small a part of the file it is.
_CONVINCING_READINGS = 10


def match_rows(given: Sequence[Hashable], stored: Sequence[Hashable]) -> dict[int, int]:
    """Map the index of each row of `given` that repeats a row of `stored` to the index of that row.

    >>> match_rows("abcdx", "zabcd")
    {0: 1, 1: 2, 2: 3, 3: 4}
    """
    runs = [(run, len({given[row] for row in run})) for run in _runs(given, stored)]
    varied = [run for run, readings in runs if readings > 1]
    if 2 * sum(map(len, varied)) < len(given):
        varied = [run for run, readings in runs if readings >= _CONVINCING_READINGS]
    return {row: match for run in varied for row, match in run.items()}


def _runs(given: Sequence[Hashable], stored: Sequence[Hashable]) -> list[dict[int, int]]:
    """Runs of consecutive rows that both have. No stored row is used twice."""
    width = min(_MIN_RUN, len(given), len(stored))
    starts: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index in range(len(stored) - width + 1):
        starts[tuple(stored[index : index + width])].append(index)
    runs: list[dict[int, int]] = []
    used: set[int] = set()
    row = 0
    while row < len(given):
        candidates = starts.get(tuple(given[row : row + width]))
        while candidates and not used.isdisjoint(range(candidates[0], candidates[0] + width)):
            candidates.popleft()
        if not candidates:
            row += 1
            continue
        run, match = {}, candidates.popleft()
        while row < len(given) and match < len(stored) and match not in used and given[row] == stored[match]:
            run[row] = match
            used.add(match)
            row, match = row + 1, match + 1
        runs.append(run)
    return runs
