"""The way of one uplink: fingerprint, echo, position, store. Nothing here waits."""

from collections import Counter
from collections.abc import Iterable, Sequence

from chirpfix.core.messages import Position
from chirpfix.core.uplink import Uplink
from chirpfix.formats.gps import gps_label
from chirpfix.networks.source import Source
from chirpfix.service.outages import Outages, Readings
from chirpfix.service.presence import DeviceState, Roster
from chirpfix.service.recorder import Recorder
from chirpfix.service.registry import Registry, Signal, device_id
from chirpfix.service.trackers import Locating, reported
from chirpfix.service.visits import LiveVisits
from chirpfix.site.live import Hearing, Label, Record, Sighting
from chirpfix.site.receptions import pack
from chirpfix_core import payloads
from chirpfix_core.fingerprint import Fingerprint, channel_of, reading

MAX_DEVICES = 100_000
_MAX_STORED_DOWN = 16
# A gateway that was down for this many messages in a row was not just transmitting.
_LASTING_OUTAGE = 5


class Pipeline:
    def __init__(
        self,
        source: Source,
        registry: Registry,
        roster: Roster,
        recorder: Recorder,
        visits: LiveVisits,
        drops: Counter[str],
    ) -> None:
        self.registry = registry
        self.locating = Locating()
        self.outages = Outages(source.clock.now())
        self.uplinks = 0
        self.echoes = 0
        self._source = source
        self._roster = roster
        self._recorder = recorder
        self._visits = visits
        self._drops = drops
        self._last_echo: dict[str, tuple[int, bytes]] = {}

    def resume(self, sightings: Iterable[Sighting], hearings: Sequence[Hearing]) -> None:
        """Carry on from what the store remembers of the last run."""
        now = self._source.clock.now()
        for number, micros, f_cnt, position in sightings:
            if (device := self.registry.devices.get(number)) and not device.removed:
                time = micros / 1e6
                self._roster.update(
                    DeviceState(device_id(device), device.name, time, min(time, now), f_cnt, position)
                )
        for signals, sf, down in hearings:
            self.outages.observe(strongest_first(signals), sf or 0, down, now)
        last = [set(hearing.down) for hearing in hearings[-_LASTING_OUTAGE:]]
        self.outages.resume(set.intersection(*last) if len(last) == _LASTING_OUTAGE else ())

    def use(self, registry: Registry) -> None:
        self.registry = registry
        for key, state in list(self._roster.states.items()):
            if device := registry.device_by_id.get(key):
                if device.removed:
                    self._roster.remove(key)
                elif device.name != state.name:
                    state.name = device.name
                    self._roster.update(state)

    def handle(self, uplink: Uplink) -> None:
        device = self.registry.device_by_id.get(uplink.device)
        last = self._roster.states.get(uplink.device)
        if device and device.removed:
            self._drops["removed_device"] += 1
            return
        if last and (last.time, last.f_cnt) == (uplink.time, uplink.f_cnt):
            self._drops["repeated_uplink"] += 1
            return
        if not last and len(self._roster.states) >= MAX_DEVICES:
            self._drops["too_many_devices"] += 1
            return
        self.uplinks += 1
        now = self._source.clock.now()
        late = last is not None and uplink.time < last.heard <= now  # unless our clock was set back
        signals, unregistered, shut_out = self.registry.numbered(uplink.receptions)
        if shut_out:
            self._drops["removed_gateway"] += shut_out
        readings = strongest_first(signals)
        down = self._down(uplink, readings, late, now)
        fingerprint = self._fingerprint(uplink, readings, down)

        request = _beacon_payload(uplink)
        name = device.name if device else uplink.device_name or uplink.device
        own = reported(uplink.payload, self.registry) if uplink.port == payloads.PORT else None
        if late:
            position = own or self.locating.locate(fingerprint)
        else:
            if request:
                self._answer(uplink, request.kind, fingerprint)
            elapsed = max(uplink.time - last.time, 0) if last else 0
            position = own or self.locating.track(uplink.device, fingerprint, elapsed)
            self._roster.update(
                DeviceState(uplink.device, name, uplink.time, min(uplink.time, now), uplink.f_cnt, position)
            )
            self._visits.add_uplink(uplink, self._gateway_name)
        self._recorder.add(
            Record(
                device.number if device else (name, uplink.device if name != uplink.device else None),
                round(uplink.time * 1e6),
                uplink.f_cnt,
                uplink.sf,
                uplink.frequency_hz / 1e6 if uplink.frequency_hz else None,
                pack(signals),
                unregistered,
                down,
                position,
                _label(uplink, request),
            )
        )

    def locate(self, uplink: Uplink) -> Position:
        """Untracked, and without a trace: nothing is stored, answered or learnt."""
        readings = strongest_first(self.registry.numbered(uplink.receptions)[0])
        down = self._down(uplink, readings, late=True, now=uplink.time)
        return self.locating.locate(self._fingerprint(uplink, readings, down))

    def _fingerprint(self, uplink: Uplink, readings: Readings, down: tuple[int, ...]) -> Fingerprint:
        return self.locating.fingerprint(readings, channel_of(uplink.frequency_hz or 0), uplink.sf or 0, down)

    def _gateway_name(self, key: str) -> str:
        return gateway.name if (gateway := self.registry.gateway_by_key.get(key)) else key

    def _answer(self, uplink: Uplink, kind: int, fingerprint: Fingerprint) -> None:
        if kind == payloads.ECHO_REQUEST:
            echo = payloads.encode_echo(payloads.Echo(uplink.f_cnt or 0, fingerprint))
            self.echoes += self._source.answer(uplink, payloads.PORT, echo)
            self._last_echo[uplink.device] = uplink.f_cnt or 0, echo
        elif kind == payloads.COLLECT and not self._source.queues_downlinks:
            # The beacon has missed the echo of its last uplink.
            asked, echo = self._last_echo.pop(uplink.device, (-2, b""))
            if asked + 1 == uplink.f_cnt:
                self.echoes += self._source.answer(uplink, payloads.PORT, echo)

    def _down(self, uplink: Uplink, readings: Readings, late: bool, now: float) -> tuple[int, ...]:
        down = self.registry.numbers(uplink.down)
        if not late:  # an old message says nothing about outages now, nor they about it
            down += self.outages.observe(readings, uplink.sf or 0, down, now)
        down += self.registry.removed_gateways
        if not down:
            return ()
        heard = {reading[0] for reading in readings}
        return tuple(gateway for gateway in dict.fromkeys(down) if gateway not in heard)[:_MAX_STORED_DOWN]


def strongest_first(signals: Iterable[Signal]) -> list[tuple[int, int, int]]:
    return sorted([reading(*signal) for signal in signals], key=lambda heard: (-heard[1], heard[0]))


def _beacon_payload(uplink: Uplink) -> payloads.Uplink | None:
    try:
        return payloads.decode_uplink(uplink.payload) if uplink.port == payloads.PORT else None
    except payloads.PayloadError:  # another maker's device on our port
        return None


def _label(uplink: Uplink, request: payloads.Uplink | None) -> Label | None:
    if request and request.kind == payloads.SURVEY_PLACE:
        return Label(request.place)
    fix = gps_label(uplink) if request is None or request.gps else None
    return Label(None, *fix) if fix else None
