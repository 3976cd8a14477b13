"""The server's half of a join (LoRaWAN 1.0.4, section 6.2). The device's half is in `lorawan.frames`."""

import struct

from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.crypto import Key


def parse_join_request(frame: bytes) -> frames.JoinRequest:
    """Read a join-request without verifying it. Look up the device's key, then call `verify_join_request`."""
    if len(frame) != frames.JOIN_REQUEST_BYTES or frames.frame_type(frame) != frames.JOIN_REQUEST:
        raise frames.FrameError("not a join-request")
    join_eui, dev_eui, dev_nonce = struct.unpack_from("<x8s8sH", frame)
    return frames.JoinRequest(join_eui[::-1], dev_eui[::-1], dev_nonce)


def verify_join_request(app_key: Key, frame: bytes) -> None:
    if not frames.has_valid_mic(app_key, frame):
        raise frames.MicError("the join-request has a wrong MIC")


def build_join_accept(app_key: Key, accept: frames.JoinAccept) -> bytes:
    header = bytes((frames.JOIN_ACCEPT,))
    dl_settings = accept.rx1_offset << 4 | accept.rx2_rate
    settings = struct.pack("<IBB", accept.dev_addr, dl_settings, accept.rx1_delay_s)
    body = frames.pack_nonce_and_net_id(accept) + settings + accept.cf_list
    # The server decrypts, so that a device needs only AES's forward direction.
    return header + app_key.decrypt(body + frames.mic(app_key, header + body))
