"""A network for one beacon. Its regional tables are written out here, apart from the firmware's."""

import random

from chirpfix.core.payloads import decode_uplink, encode_echo
from chirpfix.networks.builtin import join_frames
from chirpfix.simulation.board import Packet
from chirpfix_core import payloads
from chirpfix_core.lorawan import commands, frames
from chirpfix_core.lorawan.crypto import Key

DEV_EUI, JOIN_EUI = "70b3d57ed0061234", "0102030405060708"
APP_KEY = "2b7e151628aed2a6abf7158809cf4f3c"
CHANNELS_HZ = {
    "EU868": [868_100_000, 868_300_000, 868_500_000, *range(867_100_000, 868_000_000, 200_000)],
    "US915": [*range(903_900_000, 905_400_000, 200_000)],
    "AU915": [*range(916_800_000, 918_300_000, 200_000)],
    "AS923": [923_200_000, 923_400_000],
    "AS923-2": [921_400_000, 921_600_000],
    "AS923-3": [916_600_000, 916_800_000],
    "AS923-4": [917_300_000, 917_500_000],
    "IN865": [865_062_500, 865_402_500, 865_985_000, 865_232_500, *range(866_185_000, 866_800_000, 200_000)],
}
_FIXED_PLANS = ("US915", "AU915")
_RX2 = {  # frequency and default data rate
    "EU868": (869_525_000, 0),
    "US915": (923_300_000, 8),
    "AU915": (923_300_000, 8),
    "AS923": (923_200_000, 2),
    "AS923-2": (921_400_000, 2),
    "AS923-3": (916_600_000, 2),
    "AS923-4": (917_300_000, 2),
    "IN865": (866_550_000, 2),
}
_EU_CF_LIST = bytes.fromhex("184f84e85684b85e84886684586e8400")
_FSB2_CF_LIST = bytes.fromhex("00ff0000000000000200000000000001")
_IN_CF_LIST = b"".join((hz // 100).to_bytes(3, "little") for hz in CHANNELS_HZ["IN865"][3:]) + b"\0"
_CF_LISTS = {"EU868": _EU_CF_LIST, "US915": _FSB2_CF_LIST, "AU915": _FSB2_CF_LIST, "IN865": _IN_CF_LIST}
_GPS_TIME_AT_ZERO_S = 1_480_000_000


class Network:
    """`timing` is "ttn" or "chirpstack". With `late`, an echo waits for the uplink after its request."""

    def __init__(self, board, region="EU868", timing="chirpstack", window=1, late=False, jitter_s=0.0):
        self.board, self.region, self.window, self.late, self.jitter_s = board, region, window, late, jitter_s
        self.rx1_delay_s = 5 if timing == "ttn" else 1
        self.rx2_rate = 3 if (region, timing) == ("EU868", "ttn") else _RX2[region][1]
        self.in_range = True
        self.fingerprint = None  # what an echo carries; None while the host is not running
        self.commands = b""  # for the next downlink
        self.keys = None
        self.joins, self.uplinks, self.downlinks = [], [], []  # uplinks as (packet, frames.Data)
        self._app_key, self._rng = Key(bytes.fromhex(APP_KEY)), random.Random(0)
        self._queued = None
        board.on_transmission = self._hear

    def messages(self, kind):
        found = [decode_uplink(data.payload) for _, data in self.uplinks if data.port]
        return [message for message in found if message.kind == kind]

    def forget(self):
        self.keys = None

    def send(self, uplink, frame, joining=False):
        delay_s = (5 if joining else self.rx1_delay_s) + self.window - 1
        start_s = uplink.end_s + delay_s + self._rng.uniform(-self.jitter_s, self.jitter_s)
        rx2_hz, default_rx2_rate = _RX2[self.region]
        if self.region not in _FIXED_PLANS:
            rx2_sf = 12 - (default_rx2_rate if joining else self.rx2_rate)
            where = (uplink.frequency_hz, uplink.sf) if self.window == 1 else (rx2_hz, rx2_sf)
        else:
            rx1_hz = 923_300_000 + 600_000 * CHANNELS_HZ[self.region].index(uplink.frequency_hz)
            where = (rx1_hz, uplink.sf, 500) if self.window == 1 else (rx2_hz, 12, 500)
        self.downlinks.append(Packet.downlink(frame, start_s, *where))
        self.board.offer(self.downlinks[-1])

    def data_frame(self, port=None, payload=b"", options=b"", confirmed=False):
        self.f_cnt_down += 1
        data = frames.Data(self.f_cnt_down - 1, port, payload, options, confirmed)
        return frames.build_data(self.keys, frames.DOWN, data)

    def answer(self, uplink, data):
        options, self.commands = self.commands, b""
        for command, _ in commands.split(data.commands, frames.UP):
            if command == commands.LINK_CHECK:
                options += b"\x02\x14\x03"
            elif command == commands.DEVICE_TIME:
                options += b"\x0d" + (_GPS_TIME_AT_ZERO_S + int(uplink.end_s)).to_bytes(5, "little")
        echo, self._queued = self._queued, None
        if self.fingerprint and data.port and decode_uplink(data.payload).kind == payloads.ECHO_REQUEST:
            self._queued = encode_echo(payloads.Echo(data.f_cnt, self.fingerprint))
            if not self.late:
                echo, self._queued = self._queued, None
        if echo or options:
            self.send(uplink, self.data_frame(payloads.PORT if echo else None, echo or b"", options))

    def _hear(self, uplink):
        assert (uplink.bandwidth_khz, uplink.sync_word) == (125, 0x34)
        assert uplink.crc and not uplink.inverted_iq
        assert uplink.frequency_hz in CHANNELS_HZ[self.region]
        if not self.in_range:
            return
        if frames.frame_type(uplink.frame) == frames.JOIN_REQUEST:
            self._accept(uplink)
        elif self.keys and frames.address_of(uplink.frame) == self.keys.dev_addr:
            data = frames.open_data(self.keys, frames.UP, uplink.frame, self.f_cnt_up)
            self.f_cnt_up = data.f_cnt + 1
            self.uplinks.append((uplink, data))
            self.answer(uplink, data)

    def _accept(self, uplink):
        join_frames.verify_join_request(self._app_key, uplink.frame)
        request = join_frames.parse_join_request(uplink.frame)
        assert (request.dev_eui.hex(), request.join_eui.hex()) == (DEV_EUI, JOIN_EUI)
        self.joins.append(request.dev_nonce)
        number = len(self.joins)
        cf_list = _CF_LISTS.get(self.region, b"")
        accept = frames.JoinAccept(
            number, 0x13, 0x26010000 + number, 0, self.rx2_rate, self.rx1_delay_s, cf_list
        )
        self.keys = frames.derive_keys(self._app_key, accept, request.dev_nonce)
        self.f_cnt_up = self.f_cnt_down = 0
        self.send(uplink, join_frames.build_join_accept(self._app_key, accept), joining=True)
