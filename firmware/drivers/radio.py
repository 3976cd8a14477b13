"""The interface that every LoRa radio offers, and the SPI bus that it sits on."""

import time

from machine import SPI, Pin
from micropython import const

PUBLIC_SYNC_WORD = 0x34

_TX_TIMEOUT_MS = const(200)


class RadioError(Exception):
    """The radio does not answer, or has stopped working."""


class RadioBus:
    def __init__(self, spi: SPI, cs: Pin, reset: Pin) -> None:
        self._spi = spi
        self._cs = cs
        self._reset = reset

    def reset(self) -> None:
        self._reset.value(0)
        time.sleep_ms(1)
        self._reset.value(1)
        time.sleep_ms(10)

    def transfer(self, outgoing: bytes) -> bytearray:
        incoming = bytearray(len(outgoing))
        self._cs.value(0)
        self._spi.write_readinto(outgoing, incoming)
        self._cs.value(1)
        return incoming

    def identify(self) -> "str | None":
        """Which chip answers, just after a reset. Neither question changes anything on the other chip."""
        if self.transfer(b"\x42\x00")[1] == 0x12:  # RegVersion
            return "sx1276"
        if b"SX126" in bytes(self.transfer(b"\x1d\x03\x20" + bytes(17))):  # an SX1262 calls itself SX1261
            return "sx1262"
        return None


class Radio:
    """A radio that has just been reset is set up by its constructor, and left asleep.

    Flags are polled over SPI, so no DIO wire is needed.
    """

    wake_ms = 0  # how long `listen` takes to start receiving

    def configure(
        self,
        frequency_hz: int,
        sf: int,
        bandwidth_khz: int,
        downlink: bool,
        sync_word: int = PUBLIC_SYNC_WORD,
    ) -> None:
        """Wake up for `transmit` or `listen`. A downlink is received with inverted IQ, and has no CRC."""
        raise NotImplementedError

    def transmit(self, frame: bytes, power_dbm: int) -> None:
        """Start sending, at 2 to 17 dBm."""
        raise NotImplementedError

    def has_sent(self) -> bool:
        raise NotImplementedError

    def listen(self) -> None:
        """Start receiving, until the next `sleep` or `configure`."""
        raise NotImplementedError

    def is_receiving(self) -> bool:
        """Whether a frame's header has arrived, and its end has not."""
        raise NotImplementedError

    def take(self) -> "tuple[bytes, int, int] | None":
        """The frame that has arrived intact, if any, with its RSSI and SNR in whole dB.

        The RSSI includes the noise, as a gateway's does.
        """
        raise NotImplementedError

    def sleep(self) -> None:
        """The settings are kept, so `listen` may follow."""
        raise NotImplementedError

    def oscillator_runs(self) -> bool:
        """Test the oscillator without transmitting. SPI works without it, so an answer proves nothing."""
        raise NotImplementedError

    def wait_until_sent(self) -> None:
        """Call this when the frame's airtime has passed."""
        for _ in range(_TX_TIMEOUT_MS):
            if self.has_sent():
                return
            time.sleep_ms(1)
        raise RadioError


def snr_db(quarter_db: int) -> int:
    """Round the signed byte in which both chips report the SNR."""
    signed = quarter_db - 256 if quarter_db > 127 else quarter_db
    return (signed + 2) // 4
