"""The SX1262 in LoRa mode, with its RF switch on DIO2. Errata are numbered as in the data sheet."""

import struct
import time

from machine import Pin
from micropython import const

from chirpfix_core.lorawan.airtime import PREAMBLE_SYMBOLS, is_low_rate

from .radio import PUBLIC_SYNC_WORD, Radio, RadioBus, RadioError, snr_db

_CLEAR_IRQ = const(0x02)
_CLEAR_ERRORS = const(0x07)
_SET_IRQ_MASKS = const(0x08)
_WRITE_REGISTER = const(0x0D)
_WRITE_BUFFER = const(0x0E)
_GET_IRQ = const(0x12)
_GET_RX_BUFFER_STATUS = const(0x13)
_GET_PACKET_STATUS = const(0x14)
_GET_ERRORS = const(0x17)
_READ_REGISTER = const(0x1D)
_READ_BUFFER = const(0x1E)
_SET_STANDBY = const(0x80)
_SET_RX = const(0x82)
_SET_TX = const(0x83)
_SET_SLEEP = const(0x84)
_SET_FREQUENCY = const(0x86)
_CALIBRATE = const(0x89)
_SET_PACKET_TYPE = const(0x8A)
_SET_MODULATION = const(0x8B)
_SET_PACKET = const(0x8C)
_SET_TX_POWER = const(0x8E)
_SET_BUFFER_BASES = const(0x8F)
_SET_PA_CONFIG = const(0x95)
_SET_REGULATOR = const(0x96)
_SET_TCXO = const(0x97)
_CALIBRATE_IMAGE = const(0x98)
_SET_RF_SWITCH = const(0x9D)
_GET_STATUS = const(0xC0)

_IQ_POLARITY = const(0x0736)
_SYNC_WORD = const(0x0740)
_TX_MODULATION = const(0x0889)
_RX_GAIN = const(0x08AC)
_TX_CLAMP = const(0x08D8)

_TX_DONE = const(0x01)
_RX_DONE = const(0x02)
_VALID_HEADER = const(0x10)
_CRC_ERROR = const(0x40)
_OSCILLATOR_ERROR = const(0x20)

_STANDBY_RC = const(0)
_STANDBY_OSCILLATOR = const(1)
_KEEP_SETTINGS = const(0x04)
_BOOSTED_GAIN = const(0x96)
_BANDWIDTH_CODES = {125: 4, 250: 5, 500: 6}
_TCXO_MILLIVOLTS = (1600, 1700, 1800, 2200, 2400, 2700, 3000, 3300)
_TCXO_START_MS = const(5)
_BUSY_TIMEOUT_MS = const(100)  # a calibration has been seen to take 18


class Sx1262(Radio):
    """`tcxo_mv` is 0 for a plain crystal. `rx_enable` is for modules whose RF switch needs a second line."""

    wake_ms = _TCXO_START_MS + 1

    def __init__(
        self, bus: RadioBus, calibration_hz: int, busy: Pin, tcxo_mv: int, rx_enable: "Pin | None"
    ) -> None:
        self._bus = bus
        self._busy = busy
        self._rx_enable = rx_enable
        self._is_asleep = self._downlink = self._is_wide = False
        self._command(_SET_STANDBY, _STANDBY_RC)
        self._command(_SET_REGULATOR, 1)  # DC-DC
        if tcxo_mv:
            delay = 64 * _TCXO_START_MS
            self._command(_SET_TCXO, _TCXO_MILLIVOLTS.index(tcxo_mv), 0, delay >> 8, delay & 0xFF)
        # The calibration after the reset failed if the TCXO had no power yet.
        self._command(_CLEAR_ERRORS, 0, 0)
        self._command(_CALIBRATE, 0x7F)
        self._command(_SET_RF_SWITCH, 1)
        self._command(_SET_PACKET_TYPE, 1)  # LoRa
        band = (0xD7, 0xDB) if calibration_hz < 900_000_000 else (0xE1, 0xE9)  # 863-870 or 902-928 MHz
        self._command(_CALIBRATE_IMAGE, *band)
        self._command(_SET_BUFFER_BASES, 0, 0)
        self._command(_SET_IRQ_MASKS, 0, _TX_DONE | _RX_DONE | _VALID_HEADER | _CRC_ERROR, 0, 0, 0, 0, 0, 0)
        self.sleep()

    def configure(
        self,
        frequency_hz: int,
        sf: int,
        bandwidth_khz: int,
        downlink: bool,
        sync_word: int = PUBLIC_SYNC_WORD,
    ) -> None:
        self._downlink, self._is_wide = downlink, bandwidth_khz == 500
        self._command(_SET_STANDBY, _STANDBY_RC)
        steps = (frequency_hz * 16384 + 7812) // 15625  # of 32 MHz / 2^25
        self._command(_SET_FREQUENCY, *struct.pack(">I", steps))
        self._command(_SET_MODULATION, sf, _BANDWIDTH_CODES[bandwidth_khz], 1, is_low_rate(sf, bandwidth_khz))
        # Each half of an SX1276's sync word is followed by a 4 here: 0x34 becomes 0x3444.
        self._write_register(_SYNC_WORD, sync_word & 0xF0 | 4, (sync_word & 0x0F) << 4 | 4)
        self._command(_CLEAR_IRQ, 0xFF, 0xFF)

    def transmit(self, frame: bytes, power_dbm: int) -> None:
        self._enable_reception(False)
        self._set_packet(len(frame))
        self._set_bits(_TX_MODULATION, 0x04, not self._is_wide)  # erratum 15.1
        self._set_bits(_TX_CLAMP, 0x1E, True)  # erratum 15.2
        self._command(_SET_PA_CONFIG, 4, 7, 0, 1)  # the setting under which the next number is in dBm
        self._command(_SET_TX_POWER, power_dbm, 2)  # with a ramp of 40 us
        self._transfer(bytes((_WRITE_BUFFER, 0)) + frame)
        self._command(_SET_TX, 0, 0, 0)
        self._wait_until_ready()

    def has_sent(self) -> bool:
        return bool(self._flags() & _TX_DONE)

    def listen(self) -> None:
        self._enable_reception(True)
        self._set_packet(255)
        self._write_register(_RX_GAIN, _BOOSTED_GAIN)  # it is lost in sleep
        self._command(_SET_RX, 0xFF, 0xFF, 0xFF)  # continuous, to which erratum 15.3 does not apply
        self._wait_until_ready()

    def is_receiving(self) -> bool:
        return self._flags() & (_VALID_HEADER | _RX_DONE) == _VALID_HEADER

    def take(self) -> "tuple[bytes, int, int] | None":
        flags = self._flags()
        if not flags & _RX_DONE:
            return None
        self._command(_CLEAR_IRQ, 0, flags)
        if flags & _CRC_ERROR:
            return None
        length, offset = self._query(2, _GET_RX_BUFFER_STATUS)
        frame = bytes(self._query(length, _READ_BUFFER, offset))
        loss_half_db, snr, _ = self._query(3, _GET_PACKET_STATUS)
        return frame, -(loss_half_db // 2), snr_db(snr)

    def sleep(self) -> None:
        self._enable_reception(False)
        if not self._is_asleep:
            self._command(_SET_STANDBY, _STANDBY_RC)  # the only mode from which it can go to sleep
            self._command(_SET_SLEEP, _KEEP_SETTINGS)
            self._is_asleep = True
            time.sleep_us(1000)  # it must not be woken while it saves its settings

    def oscillator_runs(self) -> bool:
        self._command(_CLEAR_ERRORS, 0, 0)
        self._command(_SET_STANDBY, _STANDBY_OSCILLATOR)
        errors = self._query(2, _GET_ERRORS)[1]
        self.sleep()
        return not errors & _OSCILLATOR_ERROR

    def _set_packet(self, length: int) -> None:
        downlink = self._downlink
        self._command(_SET_PACKET, 0, PREAMBLE_SYMBOLS, 0, length, not downlink, downlink)
        self._set_bits(_IQ_POLARITY, 0x04, not downlink)  # erratum 15.4

    def _enable_reception(self, on: bool) -> None:
        if self._rx_enable:
            self._rx_enable.value(on)

    def _flags(self) -> int:
        return self._query(2, _GET_IRQ)[1]

    def _set_bits(self, register: int, bits: int, on: bool) -> None:
        value = self._query(1, _READ_REGISTER, register >> 8, register & 0xFF)[0]
        self._write_register(register, value | bits if on else value & ~bits)

    def _write_register(self, register: int, *values: int) -> None:
        self._command(_WRITE_REGISTER, register >> 8, register & 0xFF, *values)

    def _query(self, length: int, *command: int) -> bytearray:
        """A status byte comes between the command and its answer."""
        return self._transfer(bytes(command) + bytes(1 + length))[len(command) + 1 :]

    def _command(self, *command: int) -> None:
        self._transfer(bytes(command))

    def _transfer(self, outgoing: bytes) -> bytearray:
        if self._is_asleep:
            self._is_asleep = False
            self._bus.transfer(bytes((_GET_STATUS, 0)))  # CS falls, which wakes it; the command is lost
        self._wait_until_ready()
        return self._bus.transfer(outgoing)

    def _wait_until_ready(self) -> None:
        for _ in range(10 * _BUSY_TIMEOUT_MS):
            if not self._busy.value():
                return
            time.sleep_us(100)
        raise RadioError
