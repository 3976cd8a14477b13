"""An SX1276 behind its SPI registers, as on an RFM95W: the antenna is on PA_BOOST."""

from typing import ClassVar

from chirpfix.simulation.board.radio import Mode, Packet, Radio, Tuning
from chirpfix_core.lorawan.airtime import symbol_us

_RESET_VALUES = {0x01: 0x09, 0x06: 0x6C, 0x07: 0x80, 0x09: 0x4F, 0x0C: 0x20, 0x42: 0x12, 0x4D: 0x84}
_LORA_RESET_VALUES = {
    0x0E: 0x80,
    0x1D: 0x72,
    0x1E: 0x70,
    0x1F: 0x64,
    0x21: 0x08,
    0x22: 0x01,
    0x23: 0xFF,
    0x31: 0xC3,
    0x33: 0x27,
    0x39: 0x12,
    0x3B: 0x1D,
}
_PAGED = range(0x0D, 0x40)  # the FSK modem has other registers at these addresses
_BANDWIDTHS_KHZ = {7: 125, 8: 250, 9: 500}
_RECEIVE_SINGLE = 6
_MODES: dict[int, Mode] = {0: "sleep", 1: "standby", 3: "transmit", 5: "receive", _RECEIVE_SINGLE: "receive"}
_RX_TIMEOUT, _RX_DONE, _VALID_HEADER, _TX_DONE = 0x80, 0x40, 0x10, 0x08


class Sx1276(Radio):
    CURRENTS_MA: ClassVar[dict[Mode, float]] = {
        "sleep": 0.0002,
        "standby": 1.6,
        "transmit": 87,
        "receive": 12,
    }

    def reset(self, now_s: float) -> None:
        self._enter("standby", now_s)
        self._lora, self._fsk, self._fifo = bytearray(0x80), bytearray(0x80), bytearray(256)
        for register, value in (_RESET_VALUES | _LORA_RESET_VALUES).items():
            self._lora[register] = value
        self._fsk[0x3B] = 0x82

    def float_cs(self, now_s: float) -> None:
        """Without a clock on SCK as well, that does nothing."""

    def transfer(self, now_s: float, outgoing: bytes) -> bytes:
        """An address, then data to or from successive registers."""
        self.catch_up(now_s)
        if self._lora[0x01] & 7 == _RECEIVE_SINGLE:
            self._time_out(now_s)
        address, incoming = outgoing[0] & 0x7F, bytearray(1)
        for value in outgoing[1:]:
            if outgoing[0] & 0x80:
                self._write(now_s, address, value)
                incoming.append(0)
            else:
                incoming.append(self._read(address))
            address += address > 0
        return bytes(incoming)

    @property
    def _is_lora(self) -> bool:
        return bool(self._lora[0x01] & 0x80)

    def _read(self, address: int) -> int:
        if address == 0:
            return self._fifo[self._step_fifo()] if self._is_lora and not self.is_asleep else 0
        return (self._fsk if address in _PAGED and not self._is_lora else self._lora)[address]

    def _write(self, now_s: float, address: int, value: int) -> None:
        if address == 0:
            if self._is_lora and self.mode == "standby":
                self._fifo[self._step_fifo()] = value
        elif address == 0x01:
            self._set_mode(now_s, value)
        elif address in _PAGED and not self._is_lora:
            self._fsk[address] = value & ~0x40 if address == 0x3B else value  # the calibration trigger
        elif address == 0x12:
            self._lora[address] &= ~value
        elif address != 0x42:
            self._lora[address] = value

    def _step_fifo(self) -> int:
        pointer = self._lora[0x0D]
        self._lora[0x0D] = (pointer + 1) % 256
        return pointer

    def _set_mode(self, now_s: float, value: int) -> None:
        if not self.is_asleep:
            value = value & 0x7F | self._lora[0x01] & 0x80
        self._lora[0x01] = value
        mode = _MODES.get(value & 7)
        if mode is None or (mode in ("transmit", "receive") and not self._is_lora):
            raise NotImplementedError(f"RegOpMode {value:#04x} is not modelled")
        self._enter(mode, now_s)
        if mode == "sleep":
            self._fifo = bytearray(256)
        elif mode == "transmit" and self.oscillator_works and now_s >= self.clock_from_s:
            self._transmit(now_s)

    def _time_out(self, now_s: float) -> None:
        _, sf, bandwidth_khz = self._tuning()
        symbols = int.from_bytes(self._lora[0x1E:0x20]) & 0x3FF
        ends_s = max(self._mode_since_s, self.clock_from_s) + symbols * symbol_us(sf, bandwidth_khz) / 1e6
        if self.oscillator_works and now_s >= ends_s:
            self._lora[0x12] |= _RX_TIMEOUT
            self._set_mode(now_s, 0x81)

    def _tuning(self) -> Tuning:
        registers = self._lora
        if registers[0x1D] & 15 != 2 or registers[0x20:0x22] != b"\0\x08":
            raise NotImplementedError("only rate 4/5, an explicit header and 8 preamble symbols are modelled")
        frequency_hz = int.from_bytes(registers[0x06:0x09]) * 32e6 / 2**19
        sf, bandwidth_khz = registers[0x1E] >> 4, _BANDWIDTHS_KHZ[registers[0x1D] >> 4]
        return Tuning.checked(frequency_hz, sf, bandwidth_khz, bool(registers[0x26] & 0x08))

    def _transmit(self, now_s: float) -> None:
        registers = self._lora
        packet = Packet(
            bytes((self._fifo * 2)[registers[0x0E] :][: registers[0x22]]),
            now_s,
            *self._tuning(),
            inverted_iq=not registers[0x33] & 0x01,
            crc=bool(registers[0x1E] & 0x04),
            sync_word=registers[0x39],
            power_dbm=2 + (registers[0x09] & 15) + 3 * (registers[0x4D] & 7 == 7),
        )
        self._start_sending(packet, reaches_antenna=bool(registers[0x09] & 0x80))

    def _is_set_for(self, packet: Packet) -> bool:
        iq = (bool(self._lora[0x33] & 0x40), self._lora[0x3B])
        wanted_iq = (True, 0x19) if packet.inverted_iq else (False, 0x1D)
        return iq == wanted_iq and packet.sync_word == self._lora[0x39]

    def _flag_sent(self) -> None:
        self._lora[0x12] |= _TX_DONE
        self._lora[0x01] = self._lora[0x01] & ~7 | 1  # standby

    def _flag_header(self) -> None:
        self._lora[0x12] |= _VALID_HEADER

    def _deliver(self, packet: Packet) -> None:
        registers = self._lora
        for offset, value in enumerate(packet.frame):
            self._fifo[(registers[0x0F] + offset) % 256] = value
        registers[0x10], registers[0x13] = registers[0x0F], len(packet.frame)
        registers[0x19] = round(4 * packet.snr) & 0xFF
        registers[0x1A] = min(max(round((packet.rssi_with_noise + 157) * 16 / 17), 0), 255)
        registers[0x12] |= _RX_DONE
