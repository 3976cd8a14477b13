"""A trained model: locating messages with the beacon's kernel."""

import logging
import os
import sys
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
from chirpfix.model.card import Card
from chirpfix.model.model_file import read_model, write_model
from chirpfix.model.readings import Readings
from chirpfix_core import kernel
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lookup import Fix, Lookup
from chirpfix_core.tracker import Tracker

STATUSES = {kernel.LOCATED: "located", kernel.UNKNOWN: "unknown", kernel.UNHEARD: "unheard"}
# Importing Numba takes as long as plain Python needs to go through this many bytes of lookup.
_WORTH_COMPILING_BYTES = 4_000_000

log = logging.getLogger(__name__)


class Model:
    """`table` is the lookup that a beacon stores. A model may be shared between threads."""

    def __init__(self, table: bytes, card: Card) -> None:
        self.table = table
        self.card = card
        self.lookup = Lookup(table)
        if list(card.gateways.values()) != list(self.lookup.rows):
            raise ValueError("its card and its lookup list different gateways")
        numbers = list(card.places.values())
        in_cells = {self.lookup.cell(i)[0] for i in range(self.lookup.cells)} - {0}
        if not in_cells <= set(numbers) or not all(type(n) is int and 0 < n < 65536 for n in numbers):
            raise ValueError("its card and its lookup list different places")
        self._paths = {number: path for path, number in card.places.items()}
        self._axes = ("latitude", "longitude") if self.lookup.geographic else ("x", "y")
        self._per_unit = 1e6 if self.lookup.geographic else 1e3
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes, Card]]:
        return Model, (self.table, self.card)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(Path(path), self.table, self.card)

    def locate(
        self,
        messages: Messages,
        *,
        track: bool = False,
        down: Sequence[str] = (),
        on: Literal["host", "micropython"] = "host",
    ) -> pl.DataFrame:
        """One row per message, in order: message, time, device, and the fields of a Position.

        `track` follows each device over time. `down` names gateways that were out of service.
        """
        known = set(map(gateway_key, self.card.gateways))
        if unknown := [name for name in down if gateway_key(name) not in known]:
            names = listed(list(self.card.gateways), 100)
            raise ChirpfixError(f"The model has no gateway {unknown[0]!r}. It knows: {names}.")
        fixes = pl.DataFrame(self.fixes(messages, track=track, down=down, on=on), orient="row")
        word = fixes.to_series
        place = word(kernel.PLACE).replace_strict(self._paths, default=None, return_dtype=pl.String)
        x, y, radius = (word(i).cast(pl.Int64).to_numpy() for i in (kernel.X, kernel.Y, kernel.RADIUS))
        numbers = {
            name: pl.Series(np.where(x == kernel.NOWHERE, np.nan, values), nan_to_null=True)
            for name, values in self._in_users_units(x, y, radius).items()
        }
        nothing = pl.lit(None, pl.Float64)
        return messages.table.select(
            "message",
            "time",
            "device",
            status=word(kernel.STATUS).replace_strict(STATUSES, return_dtype=pl.String),
            place=place,
            confidence=pl.when(place.is_not_null()).then(
                pl.Series(word(kernel.CONFIDENCE).to_numpy() / 1000)
            ),
            **{name: numbers.get(name, nothing) for name in ("latitude", "longitude", "x", "y", "radius_m")},
            source=pl.when(word(kernel.STATUS) != kernel.UNHEARD).then(pl.lit("survey")),
        )

    def fixes(
        self, messages: Messages, *, track: bool = False, down: Sequence[str] = (), on: str = "host"
    ) -> NDArray[np.int32]:
        """The kernel's own words, as (messages, FIX_WORDS)."""
        readings = Readings.of(messages, list(self.card.gateways), down)
        if not track:
            return self._run(readings.words(), len(messages), on)
        heard = np.bincount(readings.owner[~np.isnan(readings.rssi)], minlength=len(messages)) > 0
        order, seconds = _tracks(messages.table, heard)
        words = Readings.of(messages[order], list(self.card.gateways), down).words(seconds)
        return self._run(words, len(messages), on)[np.argsort(order)]

    def place_probabilities(self, messages: Messages) -> NDArray[np.float64]:
        """The network's uncalibrated chances as (messages, places), in the order of the card."""
        from chirpfix.model import compiled

        cell_places = np.array([self.lookup.cell(i)[0] for i in range(self.lookup.cells)])
        belongs = np.equal.outer(cell_places, list(self.card.places.values())).astype(np.float32)
        chances = np.empty((len(messages), len(self.card.places)))
        for start in range(0, len(messages), 10_000):
            some = messages[start : start + 10_000]
            words = Readings.of(some, list(self.card.gateways)).words()
            costs = compiled.costs(self.table, self.work(), words, len(some))
            chances[start : start + len(some)] = np.exp(costs / np.float32(-kernel.PER_NAT)) @ belongs
        return chances / chances.sum(axis=1, keepdims=True).clip(1e-300)

    def position(self, fingerprint: Fingerprint) -> Position:
        """Locate one fingerprint whose gateways carry the numbers of the card."""
        return self._position(lambda: self._compiled_lookup.locate(fingerprint))

    def tracker(self) -> "DeviceTracker":
        return DeviceTracker(self)

    def work(self) -> NDArray[np.int32]:
        """Scratch space of the caller's own for the kernel."""
        return np.array(self.lookup.work, np.int32)

    @cached_property
    def _compiled_lookup(self) -> Lookup:
        from chirpfix.model import compiled

        self.lookup.run = compiled.locate
        return self.lookup

    def _position(self, locate: Callable[[], Fix]) -> Position:
        with self._lock:
            fix = locate()
        return Position(
            STATUSES[fix.status],
            self._paths.get(fix.place),
            fix.confidence / 1000 if fix.place else None,
            **(self._in_users_units(fix.x, fix.y, fix.radius) if fix.x >= 0 else {}),
            source=None if fix.status == kernel.UNHEARD else "survey",
        )

    def _in_users_units(self, x: Any, y: Any, radius: Any) -> dict[str, Any]:
        first, second = self.lookup.coordinates(x, y)
        return {
            self._axes[0]: first / self._per_unit,
            self._axes[1]: second / self._per_unit,
            "radius_m": (self.lookup.millimetres(radius) + 99) // 100 / 10,
        }

    def _run(self, words: NDArray[np.int32], count: int, on: str) -> NDArray[np.int32]:
        if on == "micropython":
            from chirpfix.model.on_micropython import locate_on_micropython

            return locate_on_micropython(self.table, words, count)
        if on != "host":
            raise ChirpfixError(f"Cannot locate on {on!r}: the choices are host and micropython.")
        run: Callable[..., int] = kernel.locate
        if "numba" in sys.modules or count * len(self.table) > _WORTH_COMPILING_BYTES:
            from chirpfix.model.compiled import locate as run
        fixes = np.empty((count, kernel.FIX_WORDS), np.int32)
        if count:
            run(
                self.table,
                self.work(),
                words,
                count,
                fixes,
                np.zeros(kernel.FIX_WORDS + self.lookup.cells, np.int32),
            )
        return fixes


class DeviceTracker:
    """Follows one device, message by message."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._tracker = Tracker(model._compiled_lookup)

    def update(self, fingerprint: Fingerprint, seconds: float) -> Position:
        """Locate a message sent `seconds` after the previous one. A negative time starts afresh."""
        return self._model._position(lambda: self._tracker.update(fingerprint, seconds))


def load(path: str | os.PathLike[str]) -> Model:
    table, card = read_model(Path(path))
    try:
        return Model(table, card)
    except (ValueError, AttributeError, TypeError) as error:
        raise ChirpfixError(f"{path}: the model cannot be used: {error}.") from error


def _tracks(table: pl.DataFrame, heard: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An order in which each device's heard messages follow one another in time, and the seconds between."""
    if len(table) and table["time"].null_count() == len(table):
        raise ChirpfixError("Tracking needs the time of each message, and these have none.")
    if table["device"].has_nulls():
        log.warning("Messages that name no device are tracked as one device.")
    rows = (
        table.select("device", "time", heard=heard)
        .with_row_index()
        .sort("heard", "device", "time", maintain_order=True)
    )
    elapsed = pl.col("time").diff().over("heard", "device").dt.total_seconds()
    seconds = rows.select(elapsed.clip(1, kernel.FIRST).fill_null(kernel.FIRST)).to_series()
    return rows["index"].to_numpy(), seconds.to_numpy()
