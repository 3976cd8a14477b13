"""A trained model: locating messages with the beacon's kernel."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages, Position, gateway_key
from chirpfix.core.phrases import listed
from chirpfix.core.threads import in_threads
from chirpfix.model.card import Card
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.positions import with_gateway_positions
from chirpfix.model.model_file import read_model, write_model
from chirpfix.model.scans import readings_for
from chirpfix.model.tracker import DeviceTracker
from chirpfix.model.tracks import Tracks
from chirpfix_core import kernel, layout
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lookup import Fix, Lookup

STATUSES = {kernel.LOCATED: "located", kernel.UNKNOWN: "unknown", kernel.UNHEARD: "unheard"}
_STATUS_NAMES = pl.Series([STATUSES[status] for status in range(len(STATUSES))])
_SOURCES = pl.Series([None if name == "unheard" else "survey" for name in _STATUS_NAMES])
_SHOWN_WORDS = [kernel.STATUS, kernel.PLACE, kernel.CONFIDENCE, kernel.X, kernel.Y, kernel.RADIUS]
_NUMBERS = ("latitude", "longitude", "x", "y", "radius_m")

Engine = Literal["host", "python", "micropython"]

log = logging.getLogger(__name__)


class Model:
    """A model from `chirpfix.train` or `chirpfix.load`. It may be shared between threads.

    `table` is the lookup that a beacon stores, and `card` says what it was trained on and how well it did.
    A model of the gateways alone has an empty `table`.
    """

    def __init__(self, table: bytes, card: Card) -> None:
        self.table = table
        self.card = card
        self.lock = threading.Lock()  # for `compiled_lookup`, which has one scratch space
        self._paths = {number: path for path, number in card.places.items()}
        self._gateway_map = self._map_by({name: row for row, name in enumerate(card.gateway_positions)})
        if table:
            self._check_card()
        elif not card.gateway_positions:
            raise ValueError("it has neither a lookup nor gateways' coordinates")

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes, Card]]:
        return Model, (self.table, self.card)

    @cached_property
    def lookup(self) -> Lookup:
        if not self.table:
            raise ChirpfixError("This model has only the gateways' coordinates. Train one on a survey first.")
        return Lookup(self.table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`. An existing file is replaced only once the new one is complete."""
        write_model(Path(path), self.table, self.card)

    def locate(
        self,
        messages: Messages,
        *,
        track: bool = False,
        smooth: bool = False,
        down: Sequence[str] = (),
        on: Engine = "host",
    ) -> pl.DataFrame:
        """Locate messages. Their labels are never looked at.

        Args:
            messages: As from `chirpfix.read`.
            track: Follow each device over time, as the live service does.
            smooth: Like `track`, but later messages count too.
            down: The names of gateways that were out of service.
            on: Where the kernel runs: compiled on the "host", on "micropython", or in plain "python",
                which is slow but starts at once. All give the same result.

        Returns:
            One row per message, in order: message, time, device, status, place, confidence, latitude,
            longitude, x, y, radius_m and source.

        Example:
            >>> model.locate(chirpfix.read("today.csv"), track=True)
        """
        known = set(map(gateway_key, [*self.card.gateways, *self.card.gateway_positions]))
        if unknown := [name for name in down if gateway_key(name) not in known]:
            names = listed(list(self.card.gateways), 100)
            raise ChirpfixError(f"The model has no gateway {unknown[0]!r}. It knows: {names}.")
        track = track or smooth
        if track and messages.table["device"].has_nulls():
            log.warning("Messages that name no device are tracked as one device.")
        located = self.as_table(self.fixes(messages, track=track, smooth=smooth, down=down, on=on), messages)
        if self._gateway_map and self.shares_coordinates(self._gateway_map):
            placed, in_lookup = list(self.card.gateway_positions), self.card.gateways if self.table else ()
            surveyed = {row for row, name in enumerate(placed) if name in in_lookup}
            return with_gateway_positions(
                located, messages, placed, self._gateway_map, surveyed, down=down, track=track, smooth=smooth
            )
        return located

    def fixes(
        self,
        messages: Messages,
        *,
        track: bool = False,
        smooth: bool = False,
        down: Sequence[str] = (),
        on: Engine = "host",
    ) -> NDArray[np.int32]:
        """The kernel's own words, as (messages, FIX_WORDS)."""
        if not self.table:
            unheard = np.zeros((len(messages), kernel.FIX_WORDS), np.int32)
            unheard[:, [kernel.STATUS, kernel.X]] = kernel.UNHEARD, kernel.NOWHERE
            return unheard
        if not track:
            words = readings_for(self.card.gateways, messages, down).words()
            return self._run(words, len(messages), on, smooth=False)
        tracks = Tracks.of(messages, lambda part: readings_for(self.card.gateways, part, down))
        fixes = np.empty((len(messages), kernel.FIX_WORDS), np.int32)

        def follow(part: slice) -> NDArray[np.int32]:
            return self._run(tracks.words(part), part.stop - part.start, on, smooth)

        for part, found in zip(tracks.parts, in_threads(follow, tracks.parts), strict=True):
            fixes[tracks.order[part]] = found
        return fixes

    def as_table(self, fixes: NDArray[np.int32], messages: Messages) -> pl.DataFrame:
        """The rows of `locate` for the kernel's words."""
        status, place, confidence, x, y, radius = fixes[:, _SHOWN_WORDS].T.astype(np.int64, order="C")
        numbers = {
            name: pl.Series(np.where(x == kernel.NOWHERE, np.nan, values), nan_to_null=True)
            for name, values in (self._in_users_units(x, y, radius) if self.table else {}).items()
        }
        nothing = pl.repeat(None, len(fixes), dtype=pl.Float64, eager=True)
        return messages.table.select("message", "time", "device").hstack(
            pl.DataFrame(
                {
                    "status": _STATUS_NAMES.gather(status),
                    "place": self._paths_by_number.gather(place),
                    "confidence": pl.Series(np.where(place, confidence / 1000, np.nan), nan_to_null=True),
                    **{name: numbers.get(name, nothing) for name in _NUMBERS},
                    "source": _SOURCES.gather(status),
                }
            )
        )

    def place_probabilities(self, messages: Messages) -> NDArray[np.float64]:
        """The network's uncalibrated chances as (messages, places), in the order of the card."""
        from chirpfix.model import compiled

        belongs = np.equal.outer(self.cell_places, list(self.card.places.values())).astype(np.float32)
        chances = np.empty((len(messages), len(self.card.places)))
        for start in range(0, len(messages), 10_000):
            some = messages[start : start + 10_000]
            words = readings_for(self.card.gateways, some).words()
            costs = compiled.costs(self.table, self.work(), words, len(some))
            chances[start : start + len(some)] = np.exp(costs / np.float32(-kernel.PER_NAT)) @ belongs
        return chances / chances.sum(axis=1, keepdims=True).clip(1e-300)

    def position(self, fingerprint: Fingerprint) -> Position:
        """Locate one fingerprint by the lookup. Its gateways carry the numbers of the card."""
        with self.lock:
            return self.as_position(self.compiled_lookup.locate(fingerprint))

    def tracker(self) -> DeviceTracker:
        """A tracker for one device, whose fingerprints carry the gateway numbers of the card."""
        return DeviceTracker(self, self._map_by_number)

    def warm_up(self, *, live: bool = False) -> None:
        """Compile the kernel now, which the first batch would wait for; or the first `live` fix and path."""
        if self.table:
            self._run(np.zeros(kernel.MESSAGE_WORDS, np.int32), 1, "host", smooth=live)
            if live:
                self.position(Fingerprint([]))

    def shares_coordinates(self, gateways: GatewayMap) -> bool:
        """Whether positions from these gateways are in the model's own kind of coordinates, if it has any."""
        return not self._has_coordinates or self.lookup.geographic == gateways.geographic

    def work(self) -> NDArray[np.int32]:
        """Scratch space of the caller's own for the kernel."""
        words = len(self.lookup.work)
        room = np.empty(words + 16, np.int32)
        start = -room.ctypes.data % 64 // 4  # of a cache line
        room[start : start + words] = self.lookup.work
        return room[start : start + words]

    @cached_property
    def compiled_lookup(self) -> Lookup:
        from chirpfix.model import compiled

        self.lookup.run = compiled.locate
        return self.lookup

    def as_position(self, fix: Fix) -> Position:
        return Position(
            STATUSES[fix.status],
            self._paths.get(fix.place),
            fix.confidence / 1000 if fix.place else None,
            **(self._in_users_units(fix.x, fix.y, fix.radius) if fix.x >= 0 else {}),
            source=None if fix.status == kernel.UNHEARD else "survey",
        )

    @cached_property
    def cell_places(self) -> NDArray[np.int64]:
        """The number of each cell's place, or 0."""
        return np.array([self.lookup.cell(i)[0] for i in range(self.lookup.cells)])

    @cached_property
    def _paths_by_number(self) -> pl.Series:
        return pl.Series(
            [self._paths.get(n) for n in range(max(self._paths, default=0) + 1)], dtype=pl.String
        )

    @cached_property
    def _has_coordinates(self) -> bool:
        return bool(self.table) and any(self.lookup.cell(i)[1] >= 0 for i in range(self.lookup.cells))

    @cached_property
    def _map_by_number(self) -> GatewayMap | None:
        return self._map_by(self.card.gateways)

    def _map_by(self, keys: dict[str, int]) -> GatewayMap | None:
        positions = self.card.gateway_positions.items()
        points = {keys[name]: (east, north) for name, (east, north) in positions if name in keys}
        return (
            GatewayMap(points, self.card.gateways_in_degrees, self.card.timing.by(keys)) if points else None
        )

    def _check_card(self) -> None:
        if list(self.card.gateways.values()) != list(self.lookup.rows):
            raise ValueError("its card and its lookup list different gateways")
        numbers = list(self.card.places.values())
        in_cells = set(self.cell_places.tolist()) - {0}
        if not in_cells <= set(numbers) or not all(type(n) is int and 0 < n < 65536 for n in numbers):
            raise ValueError("its card and its lookup list different places")

    def _in_users_units(self, x: Any, y: Any, radius: Any) -> dict[str, Any]:
        first, second = self.lookup.coordinates(x, y)
        radius_m = (self.lookup.millimetres(radius) + 99) // 100 / 10
        if self.lookup.geographic:
            return {"latitude": first / 1e6, "longitude": second / 1e6, "radius_m": radius_m}
        return {"x": first / 1e3, "y": second / 1e3, "radius_m": radius_m}

    def _run(self, words: NDArray[np.int32], count: int, on: str, smooth: bool) -> NDArray[np.int32]:
        if on not in ("host", "python", "micropython"):
            raise ChirpfixError(f"Cannot locate on {on!r}: the choices are host, python and micropython.")
        if smooth and on != "host":
            raise ChirpfixError(
                "Smoothing runs only on the host, since a beacon cannot wait for later messages."
            )
        if on == "micropython":
            from chirpfix.model.on_micropython import locate_on_micropython

            return locate_on_micropython(self.table, words, count)
        run: Callable[..., int] = kernel.locate
        if on == "host":
            from chirpfix.model import compiled, smoothing

            run = smoothing.smooth if smooth else compiled.locate
        fixes = np.empty((count, kernel.FIX_WORDS), np.int32)
        if count:
            run(self.table, self.work(), words, count, fixes, np.array(layout.new_track(self.lookup.cells)))
        return fixes


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `chirpfix train` or `Model.save` wrote.

    Args:
        path: The model file.

    Returns:
        The model. A file that is damaged, or is not a model, raises ChirpfixError.

    Example:
        >>> chirpfix.load("model.cfx").locate(chirpfix.read("today.csv"))
    """
    table, card = read_model(Path(path))
    try:
        return Model(table, card)
    except (ValueError, AttributeError, TypeError) as error:
        raise ChirpfixError(f"{path}: the model cannot be used: {error}.") from error
