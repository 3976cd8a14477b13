"""Asking for echoes, and matching each to its request."""

from micropython import const

from chirpfix_core.payloads import ECHO_FRAME_MASK, PayloadError, decode_echo

from .position import Position

_REMEMBERED_REQUESTS = const(4)
_COLLECT_AFTER_MS = const(2000)  # time for the host to queue its echo


class Echoes:
    def __init__(self, position: Position) -> None:
        self.position = position
        self.wanted = False
        self.asked_ms: int | None = None
        self.collect_ms: int | None = None  # when to collect an echo that did not come at once
        self.waiting = False
        self.error = ""
        self._requests: list[tuple[int, int]] = []  # frame counter and time of those unanswered

    def asking(self, f_cnt: int, now_ms: int) -> None:
        self._requests = self._requests[1 - _REMEMBERED_REQUESTS :] + [(f_cnt & ECHO_FRAME_MASK, now_ms)]
        self.wanted, self.waiting, self.asked_ms = False, True, now_ms

    def collect_if_waiting(self, now_ms: int) -> None:
        self.collect_ms = now_ms + _COLLECT_AFTER_MS if self.waiting else None

    def collected(self, network_answered: bool) -> None:
        if self.waiting:
            self.error = "No echo from host" if network_answered else "No network here"
        self.waiting, self.collect_ms = False, None

    def forget_requests(self) -> None:
        """Frame counters start again in a new session."""
        self._requests = []

    def take(self, payload: bytes) -> None:
        """An echo of an uplink that we do not remember was heard at an unknown time, and is dropped."""
        try:
            echo = decode_echo(payload)
        except PayloadError:
            return
        frames = [f_cnt for f_cnt, _ in self._requests]
        if echo.f_cnt not in frames or not self.position.lookup:
            return
        index = frames.index(echo.f_cnt)
        self.position.update(echo.fingerprint, self._requests[index][1])
        self._requests, self.error = self._requests[index + 1 :], ""
        self.waiting = self.waiting and bool(self._requests)
