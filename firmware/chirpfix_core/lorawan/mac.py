"""A class A device as a state machine. The caller owns the radio and the clock, in milliseconds.

    idle --join(), send()--> transmitting --sent()--> RX1 --closed(nothing for us)--> RX2
     ^                                                 |                               |
     +------------------ closed(our frame) ------------+-------- closed(anything) -----+

`join` and `send` return a Transmission; `sent` and `closed` return the next Window, or None when idle.
Whatever must outlive a power cut is saved between `join` or `send` and the transmission.
"""

import random

from . import commands, frames, requests
from .airtime import airtime_us
from .crypto import Key
from .fair_use import FairUse
from .regions import JOIN_DELAY_S, UPLINK_DWELL, Region
from .session import Session

POWER_DBM = 14  # a fingerprint depends on it, so only the region's limit lowers it
MIN_POWER_DBM = 2
MAX_UNANSWERED = 3  # link checks in a row, after which the device joins again
MAX_DEV_NONCE = 0xFFFF

_HOUR_MS = 3_600_000
_FIRST_BACK_OFF_MS = 8_000
_JOIN_ONE_IN = 11_000  # in the long run, joins may take 8.7 s a day (LoRaWAN 1.0.4, section 7)
_MAX_DWELL_SF = 10
_CHECK_BYTES = 2


class Transmission:
    def __init__(self, frame: bytes, frequency_hz: int, sf: int, power_dbm: int) -> None:
        self.frame = frame
        self.frequency_hz = frequency_hz
        self.sf = sf
        self.power_dbm = power_dbm
        self.airtime_ms = airtime_ms(len(frame), sf)


class Window:
    """A downlink may begin `delay_s` after the end of the transmission."""

    def __init__(self, delay_s: int, frequency_hz: int, rate: "tuple[int, int, int]") -> None:
        self.delay_s = delay_s
        self.frequency_hz = frequency_hz
        self.sf, self.bandwidth_khz, _ = rate


class Mac:
    def __init__(
        self,
        region: Region,
        sub_band: int,
        dev_eui: bytes,
        join_eui: bytes,
        app_key: bytes,
        antenna_gain_db: float,
        fair_use: bool,
    ) -> None:
        self.region = region
        self.sub_band = sub_band
        self._euis = (join_eui, dev_eui)
        self._app_key = Key(app_key)
        self._gain_db = antenna_gain_db
        self.fair_use = FairUse() if fair_use else None
        self.session: Session | None = None
        self.dev_nonce = 0  # the next to send
        self.join_nonce = -1  # the last accepted
        self.join_attempts = 0
        self.join_after_ms = 0
        self.off_ms = 0  # the off-time that the duty cycle requires after the last transmission
        self.quiet_until_ms = 0
        self.unanswered = 0
        self.check_after_ms = 0
        self.battery_percent: int | None = None
        self.downlink: frames.Data | None = None  # the answer to the last transmission
        self._windows: list[Window] = []
        self._joining = self._checking = False

    @property
    def needs_join(self) -> bool:
        """The old session stays in use until a join succeeds, since the device may only be out of range."""
        return not self.session or self.unanswered >= MAX_UNANSWERED

    @property
    def answers_need_a_frame(self) -> bool:
        """Whether the next uplink must be `send` on port 0, because the answers do not fit in FOpts."""
        return (
            self.session is not None and len(self.session.answers) + _CHECK_BYTES > frames.MAX_OPTIONS_BYTES
        )

    def allows(self, sf: int) -> bool:
        dwell_limited = (self.session or self.region).dwell_limits & UPLINK_DWELL
        return self.region.uplink_rate(sf) is not None and not (dwell_limited and sf > _MAX_DWELL_SF)

    def wants_check(self, now_ms: int) -> bool:
        """Whether a link check is due, and fair use leaves a downlink for its answer."""
        due = self.unanswered > 0 or now_ms >= self.check_after_ms
        return due and not (self.needs_join or (self.fair_use and not self.fair_use.downlinks_left(now_ms)))

    def join_ready_ms(self, now_ms: int) -> int:
        cost_ms = airtime_ms(frames.JOIN_REQUEST_BYTES, self.region.join_sf)
        return max(self._ready_ms(now_ms, cost_ms, 1), self.join_after_ms)

    def send_ready_ms(self, now_ms: int, length: int, sf: int, spare_ms: int = 0, downlinks: int = 0) -> int:
        """The earliest time to send a payload that leaves `spare_ms` and `downlinks` of fair use."""
        assert self.session
        length += frames.DATA_OVERHEAD_BYTES + len(self.session.answers) + _CHECK_BYTES
        return self._ready_ms(now_ms, airtime_ms(length, sf) + spare_ms, downlinks)

    def join(self, now_ms: int) -> Transmission:
        region = self.region
        frame = frames.build_join_request(
            self._app_key, frames.JoinRequest(self._euis[0], self._euis[1], self.dev_nonce)
        )
        self.dev_nonce += 1
        hz = random.choice(region.join_channels(self.sub_band))
        rx1_hz, rx1_rate = region.rx1(hz, self._rate(region.join_sf))
        self._plan_windows(JOIN_DELAY_S, rx1_hz, rx1_rate, region.rx2_hz, region.rx2_rate)
        self._joining, self._checking = True, False
        transmission = self._transmission(now_ms, frame, hz, region.join_sf, region.max_eirp_dbm)
        longest_ms = max(_HOUR_MS, _JOIN_ONE_IN * transmission.airtime_ms)
        back_off_ms = min(_FIRST_BACK_OFF_MS << min(self.join_attempts, 10), longest_ms)
        self.join_after_ms = now_ms + back_off_ms + random.randrange(back_off_ms // 4)
        self.join_attempts += 1
        return transmission

    def send(self, now_ms: int, port: int, payload: bytes, sf: int, check: bool = False) -> Transmission:
        """An unconfirmed uplink. With `check`, it carries a LinkCheckReq."""
        session = self.session
        assert session
        options = session.answers
        session.answers = commands.complete_answers(options, sticky_only=True)
        if port == 0:
            payload, options, session.answers = options, b"", b""
        self._joining = False
        self._checking = check and port > 0
        if self._checking:
            options += bytes((commands.LINK_CHECK,))
            if self.fair_use:
                options += bytes((commands.DEVICE_TIME,))
        data = frames.Data(session.f_cnt_up, port, payload, options, ack=session.owes_ack)
        frame = frames.build_data(session.keys, frames.UP, data)
        session.f_cnt_up += 1
        session.owes_ack = False
        hz, rx1_hz, rx1_rate = session.hop(self._rate(sf))
        self._plan_windows(session.rx1_delay_s, rx1_hz, rx1_rate, session.rx2_hz, session.rx2_rate)
        return self._transmission(now_ms, frame, hz, sf, session.max_eirp_dbm)

    def sent(self, now_ms: int) -> "Window | None":
        self.quiet_until_ms = now_ms + self.off_ms
        return self._windows.pop(0)

    def closed(self, now_ms: int, frame: "bytes | None", snr: int = 0) -> "Window | None":
        try:
            if frame is not None:
                if self._joining:
                    self._handle_join_accept(frame)
                else:
                    self._handle_data(now_ms, frame, snr)
                self.unanswered = self.join_attempts = self.join_after_ms = 0
                if self.fair_use:
                    self.fair_use.spend(now_ms, 0, 1)
                self._windows = []
                self._checking = False
        except frames.FrameError:
            pass  # another device's, or forged
        if self._windows:
            return self._windows.pop(0)
        self.unanswered += self._checking
        if self.session and self.session.f_cnt_up > frames.MAX_F_CNT:
            self.session = None
        return None

    def _handle_join_accept(self, frame: bytes) -> None:
        region = self.region
        accept = frames.open_join_accept(self._app_key, frame)
        # Not "greater than": a network that the device has been moved to counts from the start.
        if accept.join_nonce == self.join_nonce:
            raise frames.ReplayError
        if accept.rx1_offset > region.max_rx1_offset or accept.rx2_rate not in region.downlink_rates:
            raise frames.FrameError
        self.join_nonce = accept.join_nonce
        keys = frames.derive_keys(self._app_key, accept, self.dev_nonce - 1)
        self.session = Session(region, self.sub_band, keys)
        self.session.adopt(accept)

    def _handle_data(self, now_ms: int, frame: bytes, snr: int) -> None:
        session = self.session
        assert session
        self.downlink = data = frames.open_data(session.keys, frames.DOWN, frame, session.f_cnt_down)
        session.f_cnt_down = data.f_cnt + 1
        session.owes_ack = data.confirmed
        found = commands.split(data.commands, frames.DOWN)
        session.answers = b""
        if found:
            battery = 255 if self.battery_percent is None else 1 + self.battery_percent * 253 // 100
            status = bytes((battery, min(max(snr, -32), 31) & 0x3F))
            power_dbm = allowed_power_dbm(session.max_eirp_dbm, self._gain_db)
            requests.apply(session, found, status, power_dbm + self._gain_db)
        if not self.fair_use:
            self.check_after_ms = now_ms + _HOUR_MS
        elif self._checking:  # only a check brings the time, so other downlinks do not put it off
            self.check_after_ms = now_ms + 12 * _HOUR_MS
            for command, body in found:
                if command == commands.DEVICE_TIME:
                    self.fair_use.learn_time(now_ms, int.from_bytes(body[:4], "little"))

    def _ready_ms(self, now_ms: int, cost_ms: int, downlinks: int) -> int:
        fair_ms = self.fair_use.ready_ms(now_ms, cost_ms, downlinks) if self.fair_use else 0
        return max(self.quiet_until_ms, fair_ms)

    def _plan_windows(self, delay_s: int, rx1_hz: int, rx1_rate: int, rx2_hz: int, rx2_rate: int) -> None:
        rates = self.region.downlink_rates
        self._windows = [
            Window(delay_s, rx1_hz, rates[rx1_rate]),
            Window(delay_s + 1, rx2_hz, rates[rx2_rate]),
        ]

    def _transmission(self, now_ms: int, frame: bytes, hz: int, sf: int, max_eirp_dbm: int) -> Transmission:
        transmission = Transmission(frame, hz, sf, allowed_power_dbm(max_eirp_dbm, self._gain_db))
        band = self.region.band_of(hz)
        assert band
        one_in = max(band.one_in, 1 << self.session.duty_exponent if self.session else 1)
        # One off-time serves all bands, so that channels are used evenly. The extra 5% covers a fast clock
        # and the frame that straddles the hour's end.
        self.off_ms = transmission.airtime_ms * (one_in - 1) * 21 // 20
        self.quiet_until_ms = now_ms + transmission.airtime_ms + self.off_ms
        if self.fair_use:
            self.fair_use.spend(now_ms, transmission.airtime_ms, 0)
        self.downlink = None
        return transmission

    def _rate(self, sf: int) -> int:
        rate = self.region.uplink_rate(sf)
        assert rate is not None
        return rate


def allowed_power_dbm(max_eirp_dbm: int, gain_db: float) -> int:
    return max(min(POWER_DBM, int((max_eirp_dbm - gain_db) // 1)), MIN_POWER_DBM)


def airtime_ms(frame_bytes: int, sf: int) -> int:
    return (airtime_us(frame_bytes, sf) + 999) // 1000
