"""The path of one uplink: fingerprint, echo, position, events, storage. Nothing here waits."""

from collections import Counter
from collections.abc import Sequence

from chirpfix.core.payloads import encode_echo
from chirpfix.core.uplink import Uplink
from chirpfix.networks.source import Source
from chirpfix.service.contents import prefer_gps, read_contents
from chirpfix.service.history.debounce import weight_of
from chirpfix.service.history.monitor import Monitor
from chirpfix.service.network_reports import NetworkReports
from chirpfix.service.positions.device_state import DeviceState, Memory
from chirpfix.service.positions.presence import Roster
from chirpfix.service.positions.trackers import NO_MODEL, Locating, strongest_first
from chirpfix.service.recorder import Recorder
from chirpfix.service.registry import Registry
from chirpfix.service.updates import UpdateSender
from chirpfix.service.visits import LiveVisits
from chirpfix.service.watches.outages import Outages, Readings
from chirpfix.site.messages.live import RawMessage, Record, StoredPosition
from chirpfix.site.messages.receptions import pack
from chirpfix.site.micros import micros
from chirpfix.site.registers.devices import Device
from chirpfix_core import payloads
from chirpfix_core.fingerprint import Fingerprint, channel_of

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
        monitor: Monitor,
        recorder: Recorder,
        reports: NetworkReports,
        visits: LiveVisits,
        updates: UpdateSender,
        drops: Counter[str],
    ) -> None:
        self.registry = registry
        self.locating = Locating(registry)
        self.outages = Outages(source.clock.now())
        self.uplinks = 0
        self.echoes = 0
        self._source = source
        self._roster = roster
        self._monitor = monitor
        self._recorder = recorder
        self._reports = reports
        self._visits = visits
        self._updates = updates
        self._drops = drops
        self._last_echo: dict[str, tuple[int, bytes]] = {}

    def resume_outages(self, recent: Sequence[RawMessage]) -> None:
        """Learn from the last run's messages how each gateway hears, and which were down."""
        now = self._source.clock.now()
        for message in recent:
            self.outages.observe(strongest_first(message.signals), message.sf or 0, message.down, now)
        last = [set(message.down) for message in recent[-_LASTING_OUTAGE:]]
        self.outages.resume(set.intersection(*last) if len(last) == _LASTING_OUTAGE else ())

    def handle(self, uplink: Uplink) -> None:
        device = self.registry.sender(uplink.device)
        device_id = device.id if device else uplink.device
        state = self._roster.states.get(device_id)
        if reason := _reason_to_drop(uplink, device, state, len(self._roster.states)):
            self._drops[reason] += 1
            if device and device.removed:
                self._source.refusals.add(device.id, device.name, "it was removed from the site")
            return
        if self._updates.handle(uplink, device):  # the status of an update is neither located nor stored
            return
        self.uplinks += 1
        now = self._source.clock.now()
        late = state is not None and uplink.time < state.heard <= now  # unless our clock was set back
        signals, unregistered, ignored = self.registry.numbered(uplink.receptions)
        if ignored:
            self._drops["removed_gateway"] += ignored
        readings = strongest_first(signals)
        down = self.registry.numbers(uplink.down)
        if not late:  # an old message says nothing about outages now, nor they about it
            down += self.outages.observe(readings, uplink.sf or 0, down, now)
        absent = self._absent(readings, down)
        fingerprint = self._fingerprint(uplink, readings, absent)

        contents = read_contents(uplink)
        name = device.name if device else uplink.device_name or uplink.device
        if late:
            position = contents.reported or prefer_gps(self.locating.locate(fingerprint), contents.label)
        else:
            if not uplink.answered:
                self._answer(uplink, contents.kind, fingerprint)
            heard = min(uplink.time, now)
            elapsed = max(heard - state.heard, 0) if state else None
            position = contents.reported or prefer_gps(
                self.locating.track(device_id, fingerprint, elapsed or 0), contents.label
            )
            if state is None:
                number = device.number if device else None
                state = DeviceState(device_id, number, name, uplink.time, heard, None, NO_MODEL, Memory())
            weight = self._weight(state, position, elapsed, tracked=not contents.reported)
            self._monitor.observe(state, heard, position, weight, contents.battery_percent, elapsed)
            state.time, state.f_cnt = uplink.time, uplink.f_cnt
            self._roster.update(state)
            self._monitor.watch_silence(state)
            self._reports.note(uplink, device)
            self._visits.add_uplink(uplink, self._gateway_name)
        self._recorder.add(
            Record(
                device.number if device else (name, uplink.device if name != uplink.device else None),
                micros(uplink.time),
                uplink.f_cnt,
                uplink.sf,
                uplink.frequency_hz / 1e6 if uplink.frequency_hz else None,
                pack(signals),
                unregistered,
                absent,
                position,
                contents.label,
            )
        )

    def answer(self, uplink: Uplink) -> None:
        """Only send the downlink, for an uplink of which a slow gateway's copy is still awaited."""
        if self._updates.handle(uplink, self.registry.sender(uplink.device)):
            return
        readings = strongest_first(self.registry.numbered(uplink.receptions)[0])
        down = self.registry.numbers(uplink.down) + sorted(self.outages.down)
        fingerprint = self._fingerprint(uplink, readings, self._absent(readings, down))
        self._answer(uplink, read_contents(uplink).kind, fingerprint)

    def locate(self, uplink: Uplink) -> StoredPosition:
        """Locate one uplink by itself. Nothing is stored, answered or learnt."""
        readings = strongest_first(self.registry.numbered(uplink.receptions)[0])
        absent = self._absent(readings, self.registry.numbers(uplink.down))
        return self.locating.locate(self._fingerprint(uplink, readings, absent))

    def _weight(
        self, state: DeviceState, position: StoredPosition, elapsed: float | None, tracked: bool
    ) -> float:
        """A move to another room needs confidence only in the room, which is often far above the point's."""
        stay, rooms = state.memory.stay, self.registry.places.rooms
        room, known_room = rooms.get(position.place), stay.at and rooms.get(stay.at.place)
        if tracked and position.status == "located" and room and room != known_room:
            return weight_of(position, elapsed, self.locating.room_confidence(state.id, room))
        return weight_of(position, elapsed)

    def _fingerprint(self, uplink: Uplink, readings: Readings, down: tuple[int, ...]) -> Fingerprint:
        return self.locating.fingerprint(readings, channel_of(uplink.frequency_hz or 0), uplink.sf or 0, down)

    def _gateway_name(self, key: str) -> str:
        return gateway.name if (gateway := self.registry.gateway_by_key.get(key)) else key

    def _answer(self, uplink: Uplink, kind: int | None, fingerprint: Fingerprint) -> None:
        if kind == payloads.ECHO_REQUEST:
            echo = encode_echo(payloads.Echo(uplink.f_cnt or 0, fingerprint))
            self.echoes += self._source.answer(uplink, payloads.PORT, echo)
            self._last_echo[uplink.device] = uplink.f_cnt or 0, echo
        elif kind == payloads.COLLECT and not self._source.may_hold_downlink(uplink.device):
            # The beacon has missed the echo of its last uplink.
            asked, echo = self._last_echo.pop(uplink.device, (-2, b""))
            if asked + 1 == uplink.f_cnt:
                self.echoes += self._source.answer(uplink, payloads.PORT, echo)

    def _absent(self, readings: Readings, down: list[int]) -> tuple[int, ...]:
        """The gateways that could not have heard a message: those that were down, and the removed ones."""
        if not down and not self.registry.removed_gateways:
            return ()
        heard = {reading[0] for reading in readings}
        candidates = dict.fromkeys(down + self.registry.removed_gateways)
        return tuple(gateway for gateway in candidates if gateway not in heard)[:_MAX_STORED_DOWN]


def _reason_to_drop(
    uplink: Uplink, device: Device | None, state: DeviceState | None, devices: int
) -> str | None:
    if device and device.removed:
        return "removed_device"
    if state is None:
        return "too_many_devices" if devices >= MAX_DEVICES else None
    return "repeated_uplink" if (state.time, state.f_cnt) == (uplink.time, uplink.f_cnt) else None
