"""The alerts or positions that a receiver has refused. They wait while later ones go ahead."""

import time

from chirpfix.site import Site

FIRST_PAUSE_S = 60.0  # it doubles with each try
MAX_TRIES = 14  # their pauses add up to nearly six days, which outlasts a long weekend
MAX_POSTPONED = 1000  # a receiver that refuses this many has a fault of its own, so later ones wait in order
# With these statuses a receiver takes nothing at all: for its login, its address, its load or its state.
CLOSED_TO_ALL = (401, 403, 404, 408, 429, 502, 503, 504)


class Postponed:
    """By the id of an event or message. Making one and `save` wait for the database."""

    def __init__(self, site: Site, what: str) -> None:
        self._state, self._key = site.state, f"postponed {what}"
        self._tries: dict[int, int] = dict(self._state.load(self._key) or [])
        self._saved = dict(self._tries)
        # Not at once, or a service that keeps restarting would use up the tries.
        self._due = dict.fromkeys(self._tries, time.monotonic() + FIRST_PAUSE_S)

    def __len__(self) -> int:
        return len(self._tries)

    def __contains__(self, number: int) -> bool:
        return number in self._tries

    @property
    def is_full(self) -> bool:
        return len(self) >= MAX_POSTPONED

    def first_due(self) -> int | None:
        now = time.monotonic()
        return min((number for number, due in self._due.items() if due <= now), default=None)

    def add_try(self, number: int) -> bool:
        """Note that sending has failed. Returns False if that was the last try."""
        tries = self._tries[number] = self._tries.get(number, 0) + 1
        self._due[number] = time.monotonic() + FIRST_PAUSE_S * 2 ** (tries - 1)
        if tries >= MAX_TRIES:
            self.discard(number)
        return number in self

    def discard(self, number: int) -> None:
        self._tries.pop(number, None)
        self._due.pop(number, None)

    def start_afresh(self) -> None:
        """The receiver has been mended or replaced, so all are due now and get all their tries."""
        self._tries, self._due = dict.fromkeys(self._tries, 0), dict.fromkeys(self._tries, 0.0)

    def save(self) -> None:
        if (tries := dict(self._tries)) != self._saved:
            self._state.save(self._key, list(tries.items()))
            self._saved = tries
