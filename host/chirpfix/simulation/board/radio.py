"""What the simulated radios share: packets on the air, which of them a receiver catches, and current draw."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

from chirpfix_core.lorawan.airtime import airtime_us, is_low_rate, symbol_us

Mode = Literal["sleep", "standby", "transmit", "receive"]

_MISSABLE_SYMBOLS = 3  # of the eight in a preamble
_HEADER_SYMBOLS = 20.25
_TOLERANCE_HZ = 10_000


@dataclass(frozen=True)
class Packet:
    """A LoRa frame on the air. The defaults are an uplink's. `rssi` and `snr` are those at the receiver."""

    frame: bytes
    start_s: float
    frequency_hz: int
    sf: int
    bandwidth_khz: int = 125
    inverted_iq: bool = False
    crc: bool = True
    sync_word: int = 0x34
    power_dbm: int = 14
    rssi: int = -80
    snr: float = 7.0

    @classmethod
    def downlink(
        cls, frame: bytes, start_s: float, frequency_hz: int, sf: int, bandwidth_khz: int = 125
    ) -> Self:
        return cls(frame, start_s, frequency_hz, sf, bandwidth_khz, inverted_iq=True, crc=False)

    @property
    def end_s(self) -> float:
        return self.start_s + airtime_us(len(self.frame), self.sf, self.bandwidth_khz, self.crc) / 1e6

    @property
    def rssi_with_noise(self) -> float:
        """What a radio measures: below the noise floor, that is the noise."""
        return self.rssi - min(self.snr, 0)

    def after_symbols(self, symbols: float) -> float:
        return self.start_s + symbols * symbol_us(self.sf, self.bandwidth_khz) / 1e6


class Tuning(NamedTuple):
    frequency_hz: int
    sf: int
    bandwidth_khz: int

    @classmethod
    def checked(cls, frequency_hz: float, sf: int, bandwidth_khz: int, low_rate: bool) -> Self:
        if low_rate != is_low_rate(sf, bandwidth_khz):
            raise NotImplementedError("no LoRaWAN radio would share this low data rate setting")
        # A synthesiser's step is up to 61 Hz, and gateways report the nominal frequency.
        return cls(round(frequency_hz / 100) * 100, sf, bandwidth_khz)


class Radio(ABC):
    """Time moves on for a radio only in `catch_up`."""

    CURRENTS_MA: ClassVar[dict[Mode, float]]

    def __init__(self) -> None:
        self.connected = True
        self.oscillator_works = True
        self.sent: list[Packet] = []
        self.received: list[Packet] = []
        self.on_air: list[Packet] = []
        self.incoming: Callable[[float], Iterable[Packet]] | None = None  # more, that have begun by a time
        # Some boards power the TCXO, or connect the antenna to the receiver, through a pin of the ESP32.
        self.clock_from_s = self.antenna_from_s = -math.inf
        self.busy_until_s = -math.inf  # an SX1262's BUSY line
        self._receiving: Packet | None = None
        self.reset(-math.inf)

    @abstractmethod
    def reset(self, now_s: float) -> None: ...

    @abstractmethod
    def transfer(self, now_s: float, outgoing: bytes) -> bytes:
        """One SPI transaction, from CS falling to CS rising."""

    @abstractmethod
    def float_cs(self, now_s: float) -> None:
        """Nothing drives CS any more, so it may drift low."""

    @property
    def is_asleep(self) -> bool:
        return self.mode == "sleep"

    def charge_mas(self, start_s: float, end_s: float) -> float:
        """What it draws between two times, if it is given no command between them."""
        if self.mode == "transmit":
            end_s = min(max(self._sent_at_s, start_s), end_s)
        return self.CURRENTS_MA[self.mode] * (end_s - start_s)

    def catch_up(self, now_s: float) -> None:
        if self.incoming:
            self.on_air += self.incoming(now_s)
        if self.mode == "transmit" and now_s >= self._sent_at_s:
            self._enter("standby", now_s)
            self._flag_sent()
        while self.mode == "receive":
            packet = self._receiving = self._receiving or self._first_audible(now_s)
            if not packet or now_s < packet.after_symbols(_HEADER_SYMBOLS):
                break
            self._flag_header()
            if now_s < packet.end_s:
                break
            self._deliver(packet)
            self.received.append(packet)
            self._enter("receive", packet.end_s)
        if self.on_air:
            self.on_air = [packet for packet in self.on_air if packet.end_s > now_s]

    def _enter(self, mode: Mode, now_s: float) -> None:
        self.mode = mode
        self._mode_since_s, self._sent_at_s = now_s, math.inf
        self._receiving = None

    def _start_sending(self, packet: Packet, reaches_antenna: bool) -> None:
        self._sent_at_s = packet.end_s
        if reaches_antenna:
            self.sent.append(packet)

    def _first_audible(self, now_s: float) -> Packet | None:
        if not self.on_air or not self.oscillator_works:
            return None
        tuning = self._tuning()
        ready_s = max(self._mode_since_s, self.clock_from_s, self.antenna_from_s)
        audible = [
            packet
            for packet in self.on_air
            if packet.start_s <= now_s
            and ready_s <= packet.after_symbols(_MISSABLE_SYMBOLS)
            and abs(packet.frequency_hz - tuning.frequency_hz) <= _TOLERANCE_HZ
            and (packet.sf, packet.bandwidth_khz) == (tuning.sf, tuning.bandwidth_khz)
            and self._is_set_for(packet)
        ]
        return min(audible, key=lambda packet: packet.start_s, default=None)

    @abstractmethod
    def _tuning(self) -> Tuning: ...

    @abstractmethod
    def _is_set_for(self, packet: Packet) -> bool:
        """Whether the settings other than the tuning let this packet in."""

    @abstractmethod
    def _flag_sent(self) -> None: ...

    @abstractmethod
    def _flag_header(self) -> None: ...

    @abstractmethod
    def _deliver(self, packet: Packet) -> None: ...
