"""Telling a beacon how the gateways heard it."""

from chirpfix.core.payloads import encode_echo
from chirpfix.model.scans import of_gateways
from chirpfix.networks.source import Source
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix_core import payloads


class Echoes:
    def __init__(self, source: Source) -> None:
        self.sent = 0
        self._source = source
        self._last: dict[str, tuple[int, bytes]] = {}  # by device, with the frame counter that it answered

    def answer(self, message: LiveMessage) -> None:
        uplink, kind = message.uplink, message.contents.kind
        if message.is_late or uplink.answered:
            return
        if kind == payloads.ECHO_REQUEST:
            echo = encode_echo(payloads.Echo(uplink.f_cnt or 0, of_gateways(message.fingerprint)))
            self.sent += self._source.answer(uplink, payloads.PORT, echo)
            self._last[uplink.device] = uplink.f_cnt or 0, echo
        elif kind == payloads.COLLECT and not self._source.may_hold_downlink(uplink.device):
            # The beacon has missed the echo of its last uplink.
            asked, echo = self._last.pop(uplink.device, (-2, b""))
            if asked + 1 == uplink.f_cnt:
                self.sent += self._source.answer(uplink, payloads.PORT, echo)
