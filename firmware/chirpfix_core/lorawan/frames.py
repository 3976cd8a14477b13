"""Frames in both directions (LoRaWAN 1.0.4, sections 4 and 6.2). EUIs are bytes in their printed order."""

import struct

from .crypto import BLOCK, Key

# The first byte of a frame.
JOIN_REQUEST = 0x00
JOIN_ACCEPT = 0x20
UNCONFIRMED_UP = 0x40
CONFIRMED_UP = 0x80

UP = 0
DOWN = 1

JOIN_REQUEST_BYTES = 23
DATA_OVERHEAD_BYTES = 13  # header, port and MIC
MAX_FRAME_BYTES = 255
MAX_OPTIONS_BYTES = 15
MAX_F_CNT = 0xFFFFFFFF

_MIC_BYTES = 4
_HEADER_BYTES = 8
_ADR, _ACK, _PENDING = 0x80, 0x20, 0x10  # bits of FCtrl


class FrameError(ValueError):
    """The frame cannot be accepted. Unless a subclass says otherwise, it is malformed."""


class MicError(FrameError):
    """The frame was made with another key, or damaged."""


class ReplayError(FrameError):
    """The frame is authentic, but its counter or nonce has been used before."""


class JoinRequest:
    def __init__(self, join_eui: bytes, dev_eui: bytes, dev_nonce: int) -> None:
        self.join_eui = join_eui
        self.dev_eui = dev_eui
        self.dev_nonce = dev_nonce


class JoinAccept:
    def __init__(
        self,
        join_nonce: int,
        net_id: int,
        dev_addr: int,
        rx1_offset: int,
        rx2_rate: int,
        rx1_delay_s: int,
        cf_list: bytes = b"",
    ) -> None:
        self.join_nonce = join_nonce
        self.net_id = net_id
        self.dev_addr = dev_addr
        self.rx1_offset = rx1_offset
        self.rx2_rate = rx2_rate
        self.rx1_delay_s = rx1_delay_s
        self.cf_list = cf_list


class SessionKeys:
    """A session's address and keys. To save them, store `.network.secret` and `.application.secret`."""

    def __init__(self, dev_addr: int, nwk_s_key: bytes, app_s_key: bytes) -> None:
        self.dev_addr = dev_addr
        self.network = Key(nwk_s_key)
        self.application = Key(app_s_key)


class Data:
    """A data frame in the clear, with its whole 32-bit counter. `port` is None if it has no payload."""

    def __init__(
        self,
        f_cnt: int,
        port: "int | None" = None,
        payload: bytes = b"",
        options: bytes = b"",
        confirmed: bool = False,
        ack: bool = False,
        pending: bool = False,
        adr: bool = False,
    ) -> None:
        self.f_cnt = f_cnt
        self.port = port
        self.payload = payload
        self.options = options
        self.confirmed = confirmed
        self.ack = ack
        self.pending = pending
        self.adr = adr

    @property
    def commands(self) -> bytes:
        """The MAC commands, from FOpts or from a payload on port 0."""
        return self.payload if self.port == 0 else self.options


def frame_type(frame: bytes) -> int:
    """The message type, to compare with JOIN_REQUEST and the others. An empty frame gives -1."""
    return frame[0] & 0xE3 if frame else -1  # the three bits between type and version are reserved


def build_join_request(app_key: Key, request: JoinRequest) -> bytes:
    euis = _reverse(request.dev_eui + request.join_eui)
    body = bytes((JOIN_REQUEST,)) + euis + struct.pack("<H", request.dev_nonce)
    return body + mic(app_key, body)


def open_join_accept(app_key: Key, frame: bytes) -> JoinAccept:
    if len(frame) not in (17, 33) or frame_type(frame) != JOIN_ACCEPT:
        raise FrameError("not a join-accept")
    clear = frame[:1] + app_key.encrypt(frame[1:])
    if not has_valid_mic(app_key, clear):
        raise MicError("the join-accept has a wrong MIC")
    join_nonce, net_id = int.from_bytes(clear[1:4], "little"), int.from_bytes(clear[4:7], "little")
    dev_addr, rates, delay = struct.unpack("<IBB", clear[7:13])
    cf_list = clear[13:-_MIC_BYTES]
    return JoinAccept(join_nonce, net_id, dev_addr, rates >> 4 & 7, rates & 15, delay & 15 or 1, cf_list)


def derive_keys(app_key: Key, accept: JoinAccept, dev_nonce: int) -> SessionKeys:
    seed = pack_nonce_and_net_id(accept) + struct.pack("<H", dev_nonce) + bytes(7)
    return SessionKeys(accept.dev_addr, app_key.encrypt(b"\x01" + seed), app_key.encrypt(b"\x02" + seed))


def build_data(keys: SessionKeys, direction: int, data: Data) -> bytes:
    if len(data.options) > MAX_OPTIONS_BYTES:
        raise FrameError("more than 15 bytes of MAC commands in the header")
    kind = (CONFIRMED_UP if data.confirmed else UNCONFIRMED_UP) + 0x20 * direction
    control = _ADR * data.adr | _ACK * data.ack | _PENDING * data.pending | len(data.options)
    body = struct.pack("<BIBH", kind, keys.dev_addr, control, data.f_cnt & 0xFFFF) + data.options
    if data.port is not None:
        body += bytes((data.port,)) + _crypt(keys, direction, data.f_cnt, data.port, data.payload)
    return body + mic(keys.network, _block(0x49, keys, direction, data.f_cnt, len(body)) + body)


def address_of(frame: bytes) -> int:
    """The DevAddr that a data frame claims, by which a server finds its keys."""
    if not _HEADER_BYTES + _MIC_BYTES <= len(frame) <= MAX_FRAME_BYTES:
        raise FrameError("no data frame has this length")
    return int.from_bytes(frame[1:5], "little")


def open_data(keys: SessionKeys, direction: int, frame: bytes, next_f_cnt: int) -> Data:
    """Verify and decrypt. `next_f_cnt` is the lowest counter still acceptable: 0 in a new session."""
    kind = frame_type(frame) - 0x20 * direction
    if kind not in (UNCONFIRMED_UP, CONFIRMED_UP) or address_of(frame) != keys.dev_addr:
        raise FrameError("not a data frame of this device in this direction")
    control = frame[5]
    port_at = _HEADER_BYTES + (control & 15)
    length = len(frame) - _MIC_BYTES
    port = frame[port_at] if port_at < length else None
    if port_at > length or (port == 0 and port_at > _HEADER_BYTES):
        raise FrameError("the frame's MAC commands are cut short, or in two places")

    def is_valid_with(f_cnt: int) -> bool:
        return 0 <= f_cnt <= MAX_F_CNT and has_valid_mic(
            keys.network, _block(0x49, keys, direction, f_cnt, length) + frame
        )

    f_cnt = next_f_cnt + ((frame[6] | frame[7] << 8) - next_f_cnt & 0xFFFF)
    if not is_valid_with(f_cnt):
        if is_valid_with(f_cnt - 0x10000):
            raise ReplayError("the frame counter has been used")
        raise MicError("the frame has a wrong MIC")
    return Data(
        f_cnt,
        port,
        b"" if port is None else _crypt(keys, direction, f_cnt, port, frame[port_at + 1 : length]),
        frame[_HEADER_BYTES:port_at],
        kind == CONFIRMED_UP,
        bool(control & _ACK),
        bool(control & _PENDING),
        bool(control & _ADR),
    )


def _crypt(keys: SessionKeys, direction: int, f_cnt: int, port: int, text: bytes) -> bytes:
    if not text:
        return text
    blocks = range(1, (len(text) + BLOCK - 1) // BLOCK + 1)
    counters = b"".join([_block(0x01, keys, direction, f_cnt, n) for n in blocks])
    stream = (keys.application if port else keys.network).encrypt(counters)[: len(text)]
    return (int.from_bytes(text, "big") ^ int.from_bytes(stream, "big")).to_bytes(len(text), "big")


def _block(tag: int, keys: SessionKeys, direction: int, f_cnt: int, last: int) -> bytes:
    return struct.pack("<BIBIIBB", tag, 0, direction, keys.dev_addr, f_cnt, 0, last)


def mic(key: Key, message: bytes) -> bytes:
    return key.cmac(message)[:_MIC_BYTES]


def has_valid_mic(key: Key, message: bytes) -> bool:
    # Compared as numbers, so that the time taken does not tell how many bytes were right.
    expected = mic(key, message[:-_MIC_BYTES])
    return not int.from_bytes(expected, "big") ^ int.from_bytes(message[-_MIC_BYTES:], "big")


def pack_nonce_and_net_id(accept: JoinAccept) -> bytes:
    return accept.join_nonce.to_bytes(3, "little") + accept.net_id.to_bytes(3, "little")


def _reverse(text: bytes) -> bytes:
    return int.from_bytes(text, "big").to_bytes(len(text), "little")  # MicroPython's slices have no step
