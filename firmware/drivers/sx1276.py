"""The SX1276 (RFM95W) in LoRa mode, on PA_BOOST."""

import time

from machine import Pin
from micropython import const

from chirpfix_core.lorawan.airtime import PREAMBLE_SYMBOLS, is_low_rate

from .radio import PUBLIC_SYNC_WORD, Radio, RadioBus, RadioError, snr_db

_FIFO = const(0x00)
_OP_MODE = const(0x01)
_FREQUENCY = const(0x06)
_PA_CONFIG = const(0x09)
_LNA = const(0x0C)
_FIFO_POINTER = const(0x0D)
_FIFO_TX_BASE = const(0x0E)
_FIFO_RX_START = const(0x10)
_IRQ_FLAGS = const(0x12)
_RX_LENGTH = const(0x13)
_PACKET_SNR = const(0x19)
_PACKET_RSSI = const(0x1A)
_MODEM_CONFIG_1 = const(0x1D)
_MODEM_CONFIG_2 = const(0x1E)
_PREAMBLE_LOW = const(0x21)
_TX_LENGTH = const(0x22)
_MODEM_CONFIG_3 = const(0x26)
_IF_FREQUENCY = const(0x2F)
_DETECT_OPTIMIZE = const(0x31)
_INVERT_IQ = const(0x33)
_HIGH_BW_OPTIMIZE_1 = const(0x36)
_SYNC_WORD = const(0x39)
_HIGH_BW_OPTIMIZE_2 = const(0x3A)
_INVERT_IQ_2 = const(0x3B)
_FSK_IMAGE_CALIBRATION = const(0x3B)

_LORA = const(0x80)
_SLEEP = const(0)
_STANDBY = const(1)
_TRANSMIT = const(3)
_RECEIVE_CONTINUOUS = const(5)
_RECEIVE_SINGLE = const(6)

_RX_TIMEOUT = const(0x80)
_RX_DONE = const(0x40)
_CRC_ERROR = const(0x20)
_VALID_HEADER = const(0x10)
_TX_DONE = const(0x08)

_TCXO_START_MS = const(5)


class Sx1276(Radio):
    """`tcxo_enable` powers the oscillator, on boards that have a TCXO in place of a crystal."""

    def __init__(self, bus: RadioBus, calibration_hz: int, tcxo_enable: "Pin | None") -> None:
        self._bus = bus
        self._calibration_hz = calibration_hz
        self._tcxo_enable = tcxo_enable
        self._tcxo_is_on = False
        self.wake_ms = _TCXO_START_MS if tcxo_enable else 0
        self._power_tcxo(True)
        # A reset calibrates the receiver for 434 MHz, and only FSK standby can do it again (2.1.3.8).
        self._write(_OP_MODE, _STANDBY)
        self._tune(calibration_hz)
        self._write(_FSK_IMAGE_CALIBRATION, self._read(_FSK_IMAGE_CALIBRATION) | 0x40)
        time.sleep_ms(20)  # it takes about 10
        self._write(_OP_MODE, _SLEEP)  # the modem can be changed only in sleep
        self.sleep()
        if self._read(_OP_MODE) != _LORA | _SLEEP:
            raise RadioError
        self._write(_LNA, 0x23)
        self._write(_FIFO_TX_BASE, 0, 0)  # and the RX base after it
        self._write(_PREAMBLE_LOW, PREAMBLE_SYMBOLS)

    def configure(
        self,
        frequency_hz: int,
        sf: int,
        bandwidth_khz: int,
        downlink: bool,
        sync_word: int = PUBLIC_SYNC_WORD,
    ) -> None:
        self._power_tcxo(True)
        self._write(_OP_MODE, _LORA | _STANDBY)
        time.sleep_ms(1)  # the crystal starts, and with it the FIFO
        self._tune(frequency_hz)
        self._write(_MODEM_CONFIG_1, {125: 0x72, 250: 0x82, 500: 0x92}[bandwidth_khz])
        self._write(_MODEM_CONFIG_2, sf << 4 | (0 if downlink else 0x04))
        self._write(_MODEM_CONFIG_3, 0x0C if is_low_rate(sf, bandwidth_khz) else 0x04)
        self._write(_SYNC_WORD, sync_word)
        self._write(_INVERT_IQ, 0x67 if downlink else 0x27)
        self._write(_INVERT_IQ_2, 0x19 if downlink else 0x1D)
        detect = self._read(_DETECT_OPTIMIZE)
        if bandwidth_khz == 500:  # errata 2.1 and 2.3
            self._write(_HIGH_BW_OPTIMIZE_1, 0x02)
            self._write(_HIGH_BW_OPTIMIZE_2, 0x64)
            self._write(_DETECT_OPTIMIZE, detect | 0x80)
        else:
            self._write(_HIGH_BW_OPTIMIZE_1, 0x03)
            self._write(_DETECT_OPTIMIZE, detect & 0x7F)
            self._write(_IF_FREQUENCY, 0x40, 0x00)
        self._write(_IRQ_FLAGS, 0xFF)
        self._write(_FIFO_POINTER, 0)

    def transmit(self, frame: bytes, power_dbm: int) -> None:
        self._write(_PA_CONFIG, 0x80 | power_dbm - 2)
        self._write(_TX_LENGTH, len(frame))
        self._bus.transfer(bytes((0x80 | _FIFO,)) + frame)
        self._write(_OP_MODE, _LORA | _TRANSMIT)

    def has_sent(self) -> bool:
        return bool(self._read(_IRQ_FLAGS) & _TX_DONE)

    def listen(self) -> None:
        self._power_tcxo(True)
        # Continuous, because the chip's own timeout, 1023 symbols, is too short at 500 kHz.
        self._write(_OP_MODE, _LORA | _RECEIVE_CONTINUOUS)

    def is_receiving(self) -> bool:
        return self._read(_IRQ_FLAGS) & (_VALID_HEADER | _RX_DONE) == _VALID_HEADER

    def take(self) -> "tuple[bytes, int, int] | None":
        flags = self._read(_IRQ_FLAGS)
        if not flags & _RX_DONE:
            return None
        self._write(_IRQ_FLAGS, flags)
        if flags & _CRC_ERROR:
            return None
        self._write(_FIFO_POINTER, self._read(_FIFO_RX_START))
        frame = bytes(self._bus.transfer(bytes(1 + self._read(_RX_LENGTH)))[1:])  # _FIFO is address 0
        raw = self._read(_PACKET_RSSI)
        return frame, -157 + raw + raw // 16, snr_db(self._read(_PACKET_SNR))

    def sleep(self) -> None:
        self._write(_OP_MODE, _LORA | _SLEEP)
        self._power_tcxo(False)

    def oscillator_runs(self) -> bool:
        """The receiver counts its timeout in symbols, so it times out only if it has a clock."""
        self.configure(self._calibration_hz, 7, 500, True)
        self._write(_OP_MODE, _LORA | _RECEIVE_SINGLE)
        time.sleep_ms(150)  # the timeout is 100 symbols, or 26 ms; a frame that it catches takes up to 100
        flags = self._read(_IRQ_FLAGS)
        self.sleep()
        return bool(flags & (_RX_TIMEOUT | _RX_DONE))

    def _power_tcxo(self, on: bool) -> None:
        if self._tcxo_enable and on != self._tcxo_is_on:
            self._tcxo_enable.value(on)
            self._tcxo_is_on = on
            if on:
                time.sleep_us(1000 * _TCXO_START_MS)

    def _tune(self, frequency_hz: int) -> None:
        steps = (frequency_hz * 256 + 7812) // 15625  # of 32 MHz / 2^19
        self._write(_FREQUENCY, steps >> 16, steps >> 8 & 0xFF, steps & 0xFF)

    def _read(self, register: int) -> int:
        return self._bus.transfer(bytes((register, 0)))[1]

    def _write(self, register: int, *values: int) -> None:
        self._bus.transfer(bytes((0x80 | register,) + values))
