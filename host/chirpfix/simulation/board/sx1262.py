"""An SX1262 behind its SPI commands, on a module whose RF switch hangs on DIO2.

Where the real chip would only work badly, such as without an erratum's workaround or an image calibration,
this one does not work at all, so that a test notices.
"""

import math
import struct
from typing import ClassVar

from chirpfix.simulation.board.radio import Mode, Packet, Radio, Tuning

_IQ_POLARITY, _SYNC_WORD, _TX_MODULATION, _RX_GAIN, _TX_CLAMP = 0x0736, 0x0740, 0x0889, 0x08AC, 0x08D8
_LOST_IN_SLEEP = {_TX_MODULATION: 0x04, _RX_GAIN: 0x94}
_RESET_VALUES = {
    **dict(enumerate(b"SX1261 V2D 2D02", 0x0320)),
    **_LOST_IN_SLEEP,
    _IQ_POLARITY: 0x0D,
    _SYNC_WORD: 0x14,
    _SYNC_WORD + 1: 0x24,
    _TX_CLAMP: 0xC8,
}
_TX_DONE, _RX_DONE, _VALID_HEADER = 0x01, 0x02, 0x10
_OSCILLATOR_ERROR = 0x20
_BANDWIDTHS_KHZ = {4: 125, 5: 250, 6: 500}
_TCXO_VOLTS = (1.6, 1.7, 1.8, 2.2, 2.4, 2.7, 3.0, 3.3)
_STATUS_MODES = {"standby": 2, "receive": 5, "transmit": 6}
# How long BUSY stays high.
_COMMAND_S, _WAKE_S, _FALL_ASLEEP_S, _CALIBRATION_S = 0.00002, 0.00034, 0.0005, 0.0035
_TCXO_SETTLES_S = 0.002

# Commands that only store their arguments, by opcode, with the number of those.
_REGULATOR, _RF_SWITCH, _TCXO, _PACKET_TYPE, _FREQUENCY = 0x96, 0x9D, 0x97, 0x8A, 0x86
_MODULATION, _PACKET, _PA_CONFIG, _TX_POWER, _BUFFER_BASES, _IRQ_MASKS = 0x8B, 0x8C, 0x95, 0x8E, 0x8F, 0x08
_SETTING_BYTES = {
    _REGULATOR: 1,
    _RF_SWITCH: 1,
    _TCXO: 4,
    _PACKET_TYPE: 1,
    _FREQUENCY: 4,
    _MODULATION: 4,
    _PACKET: 6,
    _PA_CONFIG: 4,
    _TX_POWER: 2,
    _BUFFER_BASES: 2,
    _IRQ_MASKS: 8,
}


class Sx1262(Radio):
    """`tcxo_volts` is what its TCXO needs from DIO3, or None for a crystal."""

    CURRENTS_MA: ClassVar[dict[Mode, float]] = {"sleep": 0.001, "standby": 0.6, "transmit": 90, "receive": 7}

    def __init__(self, tcxo_volts: float | None) -> None:
        self._tcxo_volts = tcxo_volts
        self.ignored_commands = 0  # sent while BUSY was high, other than to wake it
        self.start_s = _CALIBRATION_S  # how long it is busy after a reset
        super().__init__()

    def reset(self, now_s: float) -> None:
        self._enter("standby", now_s)
        self._registers = dict(_RESET_VALUES)
        self._settings = {opcode: bytes(length) for opcode, length in _SETTING_BYTES.items()}
        self._buffer = bytearray(256)
        self._flags = self._rx_offset = 0
        self._rx_status, self._signal = bytes(2), bytes(3)
        self._image_band_mhz = (900, 932)
        self._is_calibrated = self._tcxo_volts is None  # it calibrates itself at once, if it has a clock
        self._errors = 0 if self._is_calibrated else _OSCILLATOR_ERROR
        self.busy_until_s = now_s + self.start_s

    def float_cs(self, now_s: float) -> None:
        if self.is_asleep:
            self._wake(max(now_s, self._mode_since_s + _FALL_ASLEEP_S))

    def transfer(self, now_s: float, outgoing: bytes) -> bytes:
        self.catch_up(now_s)
        if now_s < self.busy_until_s:
            if self.is_asleep and now_s >= self._mode_since_s + _FALL_ASLEEP_S:
                self._wake(now_s)
            else:
                self.ignored_commands += 1
            return bytes(len(outgoing))
        status = bytes([_STATUS_MODES[self.mode] << 4])
        self.busy_until_s = now_s + _COMMAND_S
        answer = self._run_command(now_s, outgoing[0], outgoing[1:])
        return (status + answer).ljust(len(outgoing), status)[: len(outgoing)]

    def _run_command(self, now_s: float, opcode: int, arguments: bytes) -> bytes:
        """The bytes that come back after the first, in which the chip sends its status."""
        match opcode:
            case 0x12:  # GetIrqStatus
                return b"\0" + self._flags.to_bytes(2)
            case 0x02:  # ClearIrqStatus
                self._flags &= ~int.from_bytes(arguments)
            case 0x0D:  # WriteRegister
                self._registers.update(enumerate(arguments[2:], int.from_bytes(arguments[:2])))
            case 0x1D:  # ReadRegister
                first = int.from_bytes(arguments[:2])
                return bytes(3) + bytes(self._registers.get(first + n, 0) for n in range(len(arguments) - 3))
            case 0x0E:  # WriteBuffer
                self._store(arguments[0], arguments[1:])
            case 0x1E:  # ReadBuffer
                return bytes(2) + self._load(arguments[0], len(arguments) - 2)
            case 0x13:  # GetRxBufferStatus
                return b"\0" + self._rx_status
            case 0x14:  # GetPacketStatus
                return b"\0" + self._signal
            case 0x17:  # GetDeviceErrors
                return b"\0" + self._errors.to_bytes(2)
            case 0x07:  # ClearDeviceErrors
                self._errors = 0
            case 0x80:  # SetStandby
                if arguments == b"\x01":
                    self._start_oscillator(now_s)
                self._enter("standby", now_s)
            case 0x84:  # SetSleep
                self._sleep(now_s, keeps_settings=bool(arguments[0] & 0x04))
            case 0x83:  # SetTx
                self._transmit(now_s)
            case 0x82:  # SetRx
                self._listen(now_s, timeout=int.from_bytes(arguments))
            case 0x89:  # Calibrate
                self._is_calibrated = self._start_oscillator(now_s) and arguments == b"\x7f"
                self.busy_until_s += _CALIBRATION_S
            case 0x98:  # CalibrateImage, between two frequencies in units of 4 MHz
                if self._start_oscillator(now_s):
                    self._image_band_mhz = (4 * arguments[0], 4 * arguments[1])
                self.busy_until_s += _CALIBRATION_S
            case _ if len(arguments) == _SETTING_BYTES.get(opcode) and self.mode == "standby":
                self._settings[opcode] = arguments
        return b""

    def _start_oscillator(self, now_s: float) -> bool:
        voltage, delay_s = self._settings[_TCXO][0], int.from_bytes(self._settings[_TCXO][1:]) / 64_000
        self.busy_until_s = now_s + _COMMAND_S + delay_s
        if self._tcxo_volts is None:
            starts = not delay_s  # a crystal does not swing once the chip expects a TCXO
        else:
            starts = _TCXO_VOLTS[voltage] == self._tcxo_volts and delay_s >= _TCXO_SETTLES_S
        if not (starts and self.oscillator_works):
            self._errors |= _OSCILLATOR_ERROR
        return starts and self.oscillator_works

    def _sleep(self, now_s: float, keeps_settings: bool) -> None:
        if self.mode != "standby":
            return
        if not keeps_settings:
            self.reset(now_s)
        self._registers |= _LOST_IN_SLEEP
        self._buffer, self._flags = bytearray(256), 0
        self._enter("sleep", now_s)
        self.busy_until_s = math.inf

    def _wake(self, now_s: float) -> None:
        self._enter("standby", now_s)
        self.busy_until_s = now_s + _WAKE_S

    def _transmit(self, now_s: float) -> None:
        if not (self._start_oscillator(now_s) and self._is_calibrated):
            return
        if self._settings[_PA_CONFIG] != b"\x04\x07\x00\x01":
            raise NotImplementedError("only the amplifier's setting for 22 dBm is modelled")
        length, crc, inverted_iq = self._settings[_PACKET][3:]
        packet = Packet(
            self._load(self._settings[_BUFFER_BASES][0], length),
            self.busy_until_s,
            *self._tuning(),
            inverted_iq=bool(inverted_iq),
            crc=bool(crc),
            sync_word=self._sync_word(),
            power_dbm=int.from_bytes(self._settings[_TX_POWER][:1], signed=True),
        )
        keeps_errata = (
            bool(self._registers[_TX_MODULATION] & 0x04) == (packet.bandwidth_khz != 500)  # 15.1
            and self._registers[_TX_CLAMP] & 0x1E == 0x1E  # 15.2
        )
        self._enter("transmit", packet.start_s)
        self._start_sending(packet, keeps_errata and self._rf_path_works(packet))

    def _listen(self, now_s: float, timeout: int) -> None:
        if timeout != 0xFFFFFF:
            raise NotImplementedError("only continuous reception is modelled")
        if self._start_oscillator(now_s) and self._is_calibrated:
            self._rx_offset = self._settings[_BUFFER_BASES][1]
            self._enter("receive", self.busy_until_s)

    def _tuning(self) -> Tuning:
        sf, bandwidth, coding, low_rate = self._settings[_MODULATION]
        if (self._settings[_PACKET_TYPE], coding, self._settings[_PACKET][:3]) != (b"\x01", 1, b"\0\x08\0"):
            raise NotImplementedError(
                "only LoRa at 4/5, explicit headers and 8 preamble symbols are modelled"
            )
        frequency_hz = int.from_bytes(self._settings[_FREQUENCY]) * 32e6 / 2**25
        return Tuning.checked(frequency_hz, sf, _BANDWIDTHS_KHZ[bandwidth], bool(low_rate))

    def _sync_word(self) -> int:
        """As an SX1276 would write it, or -1 if none could."""
        high, low = self._registers[_SYNC_WORD], self._registers[_SYNC_WORD + 1]
        return high & 0xF0 | low >> 4 if high & 15 == low & 15 == 4 else -1

    def _rf_path_works(self, packet: Packet) -> bool:
        polarity_is_right = bool(self._registers[_IQ_POLARITY] & 0x04) != packet.inverted_iq  # erratum 15.4
        return polarity_is_right and self._settings[_RF_SWITCH] == b"\x01"

    def _is_set_for(self, packet: Packet) -> bool:
        max_length, _, inverted_iq = self._settings[_PACKET][3:]
        low_mhz, high_mhz = self._image_band_mhz
        return (
            (packet.sync_word, packet.inverted_iq) == (self._sync_word(), bool(inverted_iq))
            and len(packet.frame) <= max_length
            and low_mhz <= packet.frequency_hz / 1e6 <= high_mhz
            and self._registers[_RX_GAIN] == 0x96
            and self._rf_path_works(packet)
        )

    def _flag(self, flag: int) -> None:
        self._flags |= flag & int.from_bytes(self._settings[_IRQ_MASKS][:2])

    def _flag_sent(self) -> None:
        self._flag(_TX_DONE)

    def _flag_header(self) -> None:
        self._flag(_VALID_HEADER)

    def _deliver(self, packet: Packet) -> None:
        self._store(self._rx_offset, packet.frame)
        self._rx_status = bytes([len(packet.frame), self._rx_offset])
        self._rx_offset = (self._rx_offset + len(packet.frame)) % 256
        total, signal = (min(max(round(-2 * dbm), 0), 255) for dbm in (packet.rssi_with_noise, packet.rssi))
        self._signal = struct.pack("BBB", total, round(4 * packet.snr) & 0xFF, signal)
        self._flag(_RX_DONE)

    def _store(self, offset: int, data: bytes) -> None:
        for index, value in enumerate(data, offset):
            self._buffer[index % 256] = value

    def _load(self, offset: int, length: int) -> bytes:
        return bytes((self._buffer * 2)[offset : offset + length])
