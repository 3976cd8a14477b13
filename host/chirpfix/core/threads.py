"""Working on the parts of a large job side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

# Each thread holds a part in memory, and Python's own share of the work leaves more of them idle.
_THREADS = min(os.cpu_count() or 1, 4)

Part = TypeVar("Part")
Result = TypeVar("Result")


def in_threads(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Like `map`, for work in libraries that release the GIL. It takes only a few parts ahead."""
    rest = iter(parts)
    first = list(islice(rest, 2))
    if len(first) < 2:  # starting a thread takes longer than many a small job
        yield from map(work, first)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for part in chain(first, rest):
            pending.append(pool.submit(work, part))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
