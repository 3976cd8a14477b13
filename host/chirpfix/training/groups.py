"""Items that are grouped by a number, such as readings by message and messages by spot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Groups:
    """Item i is in `group[i]`. Those from `count` upwards are left out."""

    def __init__(self, group: NDArray[Any], count: int) -> None:
        self.sizes = np.bincount(group, minlength=count)[:count]
        self._starts, self._items = self.sizes.cumsum() - self.sizes, np.argsort(group, kind="stable")

    def members(self, groups: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """All items of `groups`, and the index in `groups` that each came from."""
        sizes = self.sizes[groups]
        origin = np.repeat(np.arange(len(groups), dtype=np.int32), sizes)
        at = (self._starts[groups] - sizes.cumsum() + sizes)[origin] + np.arange(len(origin))
        return self._items[at], origin

    def draw(self, groups: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        """A random item of each of `groups`."""
        return self._items[self._starts[groups] + (rng.random(len(groups)) * self.sizes[groups]).astype(int)]
