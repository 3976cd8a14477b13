"""The alerts that a rule's receiver has refused or left unanswered. They wait while later ones go ahead."""

import time

from chirpfix.site import Site

FIRST_PAUSE_S = 60.0  # it doubles with each try
MAX_TRIES = 14  # their pauses add up to nearly six days, which outlasts a long weekend
MAX_POSTPONED = (
    1000  # a receiver that refuses this many has a fault of its own, so later alerts wait in order
)


class Postponed:
    """By event id. Making one and `save` wait for the database."""

    def __init__(self, site: Site, rule: int) -> None:
        self._state, self._key = site.state, f"postponed alerts of rule {rule}"
        self._tries: dict[int, int] = dict(self._state.load(self._key) or [])
        self._saved = dict(self._tries)
        # Not at once, or a service that keeps restarting would use up the tries.
        self._due = dict.fromkeys(self._tries, time.monotonic() + FIRST_PAUSE_S)

    def __len__(self) -> int:
        return len(self._tries)

    def __contains__(self, event: int) -> bool:
        return event in self._tries

    @property
    def is_full(self) -> bool:
        return len(self) >= MAX_POSTPONED

    def first_due(self) -> int | None:
        now = time.monotonic()
        return min((event for event, due in self._due.items() if due <= now), default=None)

    def add_try(self, event: int) -> bool:
        """Note that sending has failed. Returns False if that was the last try."""
        tries = self._tries[event] = self._tries.get(event, 0) + 1
        self._due[event] = time.monotonic() + FIRST_PAUSE_S * 2 ** (tries - 1)
        if tries >= MAX_TRIES:
            self.discard(event)
        return event in self

    def discard(self, event: int) -> None:
        self._tries.pop(event, None)
        self._due.pop(event, None)

    def start_afresh(self) -> None:
        """The receiver has been mended or replaced, so all are due now and get all their tries."""
        self._tries, self._due = dict.fromkeys(self._tries, 0), dict.fromkeys(self._tries, 0.0)

    def save(self) -> None:
        if (tries := dict(self._tries)) != self._saved:
            self._state.save(self._key, list(tries.items()))
            self._saved = tries
