"""How much later than the others a gateway's copies of a frame arrive, as over a cellular link."""

from collections import deque

MAX_WAIT_S = 5.0
_UNMEASURED_WAIT_S = 1.0
_MAX_UNMEASURED_FRAMES = 50  # a gateway that shares no frame must not hold up the others for ever
_PEAK_SAMPLES = 100
_MEDIAN_SAMPLES = 5


class Latency:
    """Measured on frames that several gateways heard, from the arrival of the first copy."""

    def __init__(self) -> None:
        self.wait_s = _UNMEASURED_WAIT_S  # how long to wait for this gateway's copy
        self._recent: deque[float] = deque(maxlen=_MEDIAN_SAMPLES)
        self._peak_s = self._previous_peak_s = 0.0
        self._samples = 0
        self._unmeasured_frames = 0
        self._first_wait: float | None = None

    @property
    def typical_s(self) -> float:
        """The median of the last few delays."""
        return sorted(self._recent)[(len(self._recent) - 1) // 2] if self._recent else 0.0

    def add(self, delay_s: float) -> None:
        """The wait covers the worst of the last 100 to 200 delays, with a margin."""
        self._recent.append(delay_s)
        self._samples += 1
        if self._samples % _PEAK_SAMPLES == 1:
            self._previous_peak_s = self._peak_s
        elif delay_s <= self._peak_s:
            return
        self._peak_s = delay_s
        self.wait_s = min(1.5 * max(self._peak_s, self._previous_peak_s) + 0.05, MAX_WAIT_S)

    def note_wait(self, now: float) -> None:
        """Count a frame that has to wait for this gateway."""
        if self._samples:
            return
        if self._first_wait is None:
            self._first_wait = now
        self._unmeasured_frames += 1
        # On a busy site those frames can all arrive before a slow gateway's first copy.
        if self._unmeasured_frames >= _MAX_UNMEASURED_FRAMES and now - self._first_wait > _UNMEASURED_WAIT_S:
            self.wait_s = 0.0
