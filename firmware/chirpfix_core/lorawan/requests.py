"""Applying and answering the network's MAC commands (LoRaWAN 1.0.4, section 5)."""

from . import commands
from .regions import DOWNLINK_DWELL, FIXED_CHANNELS, UPLINK_DWELL
from .session import MAX_CHANNELS, Session, frequency_at

MAX_ANSWER_BYTES = 51  # the rest are dropped, and the network asks again

_MAX_EIRP_DBM = (8, 10, 12, 13, 14, 16, 18, 20, 21, 24, 26, 27, 29, 30, 33, 36)
_ALL_FIXED = (1 << FIXED_CHANNELS) - 1
_KEEP = 15  # as a rate or a power, this means "no change"


def apply(session: Session, requests: "list[tuple[int, bytes]]", status: bytes, eirp_dbm: float) -> None:
    """Change the session and set its answers. `status` is the body of a DevStatusAns."""
    answers = b""
    block: list[bytes] = []
    for position, (command, body) in enumerate(requests):
        answer = None
        repeats = 1
        if command == commands.LINK_ADR:
            block.append(body)  # a run of these is one request, with the same answer to each
            if position + 1 == len(requests) or requests[position + 1][0] != command:
                answer, repeats = _link_adr(session, block, eirp_dbm), len(block)
                block = []
        elif command == commands.DEV_STATUS:
            answer = status
        elif command in _HANDLERS:
            answer = _HANDLERS[command](session, body)
        if answer is not None:
            answers += (bytes((command,)) + answer) * repeats
    session.answers = commands.complete_answers(answers[:MAX_ANSWER_BYTES], sticky_only=False)


def _link_adr(session: Session, block: "list[bytes]", eirp_dbm: float) -> bytes:
    """With ADR off the channel mask is taken by itself (4.3.1.1). Rate and power never change."""
    mask: int | None = session.mask
    for body in block:
        if mask is not None:
            mask = _masked(session, mask, body[3] >> 4 & 7, body[1] | body[2] << 8)
    if mask:
        session.mask = mask
    rate, power = divmod(block[-1][0], 16)
    rate_ok = rate in (_KEEP, session.region.uplink_rate(7))
    power_ok = power == _KEEP or session.max_eirp_dbm - 2 * power >= eirp_dbm
    return bytes((power_ok << 2 | rate_ok << 1 | bool(mask),))


def _masked(session: Session, mask: int, control: int, bits: int) -> "int | None":
    if not session.region.fixed_plan:
        defined = sum([1 << index for index, channel in enumerate(session.channels) if channel[0]])
        if control == 6:
            return defined
        return bits if control == 0 and not bits & ~defined else None
    if control < 4:
        return mask & ~(0xFFFF << 16 * control) | bits << 16 * control
    if control == 5:
        return sum([0xFF << 8 * bank for bank in range(8) if bits >> bank & 1])
    return {4: mask, 6: _ALL_FIXED, 7: 0}[control]  # their bits are for the 500 kHz channels


def _duty_cycle(session: Session, body: bytes) -> bytes:
    session.duty_exponent = body[0] & 15
    return b""


def _rx_param_setup(session: Session, body: bytes) -> bytes:
    region = session.region
    offset, rate, hz = body[0] >> 4 & 7, body[0] & 15, frequency_at(body, 1)
    status = (offset <= region.max_rx1_offset) << 2 | (rate in region.downlink_rates) << 1
    status |= _is_receivable(session, hz)
    if status == 7:
        session.rx1_offset, session.rx2_rate, session.rx2_hz = offset, rate, hz
    return bytes((status,))


def _new_channel(session: Session, body: bytes) -> "bytes | None":
    if session.region.fixed_plan:
        return None
    index, hz, lowest, highest = body[0], frequency_at(body, 1), body[4] & 15, body[4] >> 4
    rates_ok = not hz or (lowest <= highest and highest in session.region.uplink_rates)
    status = rates_ok << 1 | (not hz or session.region.band_of(hz) is not None)
    if not len(session.region.join_channels()) <= index < MAX_CHANNELS:
        status = 0
    if status == 3:
        session.set_channel(index, hz, lowest, highest)
    return bytes((status,))


def _dl_channel(session: Session, body: bytes) -> "bytes | None":
    if session.region.fixed_plan:
        return None
    index, hz = body[0], frequency_at(body, 1)
    status = (index < MAX_CHANNELS and session.channels[index][0] > 0) << 1 | _is_receivable(session, hz)
    if status == 3:
        session.channels[index][1] = hz
    return bytes((status,))


def _rx_timing_setup(session: Session, body: bytes) -> bytes:
    session.rx1_delay_s = body[0] & 15 or 1
    return b""


def _tx_param_setup(session: Session, body: bytes) -> "bytes | None":
    if not session.region.takes_tx_params:
        return None
    session.dwell_limits = body[0] >> 4 & (UPLINK_DWELL | DOWNLINK_DWELL)
    session.max_eirp_dbm = min(_MAX_EIRP_DBM[body[0] & 15], session.region.max_eirp_dbm)
    return b""


def _is_receivable(session: Session, hz: int) -> bool:
    bands = session.region.bands
    return bands[0].low_hz <= hz <= bands[-1].high_hz


_HANDLERS = {
    commands.DUTY_CYCLE: _duty_cycle,
    commands.RX_PARAM_SETUP: _rx_param_setup,
    commands.NEW_CHANNEL: _new_channel,
    commands.DL_CHANNEL: _dl_channel,
    commands.RX_TIMING_SETUP: _rx_timing_setup,
    commands.TX_PARAM_SETUP: _tx_param_setup,
}
