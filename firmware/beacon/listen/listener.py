"""Gathering pings into one fingerprint for each window of time."""

from chirpfix_core.fingerprint import Fingerprint, channel_of, reading
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.pings import PING_CHANNELS, PING_SF, PING_SYNC_WORD, WINDOW_MS, anchor_of
from drivers.radio import Radio


class Listener:
    def __init__(self, radio: Radio, region: str, key: bytes) -> None:
        self._radio = radio
        self._channel = PING_CHANNELS[region]
        self._key = Key(key)
        self.due_ms: int | None = None  # when the window ends; None while it is not listening
        self.readings: list[tuple[int, int, int]] = []  # of the last window, strongest first
        self.heard_other_key = False  # whether it had pings under another key
        self._sums: dict[int, tuple[int, int, int]] = {}

    def start(self, now_ms: int) -> None:
        """Begin a window, and forget any that was under way."""
        hz, khz = self._channel
        self._radio.configure(hz, PING_SF, khz, False, PING_SYNC_WORD)
        self._radio.listen()
        self.due_ms, self._sums = now_ms + WINDOW_MS, {}

    def stop(self) -> None:
        self._radio.sleep()
        self.due_ms = None

    def poll(self) -> None:
        """The radio holds only its latest frame, so call this often."""
        heard = self.due_ms is not None and self._radio.take()
        if heard:
            frame, rssi, snr = heard
            anchor = anchor_of(self._key, frame)
            count, rssi_sum, snr_sum = self._sums.get(anchor, (0, 0, 0))
            self._sums[anchor] = count + 1, rssi_sum + rssi, snr_sum + snr

    def finish(self, now_ms: int) -> Fingerprint:
        """Each anchor's mean in this window. The next one begins."""
        sums, self._sums, self.due_ms = self._sums, {}, now_ms + WINDOW_MS
        self.heard_other_key = bool(sums.pop(0, None))
        means = [reading(anchor, rssi / count, snr / count) for anchor, (count, rssi, snr) in sums.items()]
        fingerprint = Fingerprint(means, channel_of(self._channel[0]), PING_SF)
        self.readings = fingerprint.readings
        return fingerprint
