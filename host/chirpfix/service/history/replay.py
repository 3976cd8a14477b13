"""Finding one device's positions and stays from its stored messages, by the steps that live ones take.

The stored stays are consulted only where messages are missing. Across such a gap they know more than the
messages do: those may have been pruned, or the service may not have been listening.
"""

from collections import deque
from itertools import takewhile

from chirpfix.service.history.evidence import Sighting
from chirpfix.service.history.sightings import sight
from chirpfix.service.positions.contents import Contents
from chirpfix.service.positions.device_state import DeviceHistory, DeviceState
from chirpfix.service.positions.locator import NO_MODEL, WARM_UP_MESSAGES, SiteLocator
from chirpfix.service.positions.pace import Pace
from chirpfix.site import Site
from chirpfix.site.history.device_states import Change
from chirpfix.site.history.events import Event
from chirpfix.site.history.stays import Rewind, Stay, StayChange
from chirpfix.site.messages.live import MAX_CLOCK_SKEW_MICROS
from chirpfix.site.messages.past import NewPositions, PastMessage
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.plans import FROM_GATEWAYS

MESSAGES_PER_BATCH = 2000


class Replay:
    """Call `advance` until it returns False. All methods wait for the database.

    Then `state` is the device as its last message left it, and `changes` replace its stored stays.
    `unsaved` holds the positions to store after those. The first new one is always among them, so that
    imported messages are taken up again if the work is cut short.
    """

    def __init__(self, site: Site, locator: SiteLocator, device: Device, since: int, listens: bool) -> None:
        """Messages before `since`, in microseconds, keep their positions. So do all of one that `listens`."""
        history = DeviceHistory(heard_live=False)
        self.state = DeviceState(device.id, device.number, device.name, 0, 0, None, NO_MODEL, history)
        self.changes: list[StayChange] = []
        self.unsaved: NewPositions = {}
        self.last: PastMessage | None = None
        self._site = site
        self._locator = locator.without_tracks()
        self._pace = Pace(site.settings, locator.registry)
        self._device = device.number
        self._since = since
        self._listens = listens
        self._stored_stays: deque[Stay] = deque()

    def advance(self, until: int) -> bool:
        """Take the next batch of messages, and return whether more may follow."""
        past = self._site.past
        warm_up = [] if self.last else past.latest(self._device, self._since - 1, WARM_UP_MESSAGES)
        after = (self.last.time, self.last.id) if self.last else (self._since, 0)
        batch = past.following(self._device, after, until, MESSAGES_PER_BATCH)
        if len(self.unsaved) > MESSAGES_PER_BATCH:
            first, *others = self.unsaved.items()
            past.set_positions(dict(others))
            self.unsaved = dict([first])
        for message in warm_up + batch:
            self._follow(message)
        return len(batch) == MESSAGES_PER_BATCH

    def _follow(self, message: PastMessage) -> None:
        state, places = self.state, self._locator.registry.places
        time = message.time / 1e6
        seconds_since_last = time - state.heard if self.last else None
        if self.last is None:
            self._take_back_stays(message.time)
        self._cross_gap(message.time)
        sighting = self._sight(message, seconds_since_last)
        self._note(state.advance(sighting, seconds_since_last, places.rooms))
        state.time, state.f_cnt, self.last = time, message.f_cnt, message
        state.history.heard_live |= not message.imported
        position = places.at_scale_of_message(sighting.position, message.id)
        # A doubted fix does not wait, or its device would be taken up again after each edit of the site.
        waits_for_model = not (message.position or message.fix or self._locator.can_locate)
        if message.time >= self._since and position != message.position and not waits_for_model:
            self.unsaved[message.id, message.time] = position

    def _sight(self, message: PastMessage, seconds_since_last: float | None) -> Sighting:
        locator = self._locator
        sent = message.time / 1e6, seconds_since_last, locator.fingerprint_of(message), message.arrivals
        sighting = sight(locator, self.state, *sent, Contents(label=message.fix))
        if (stored := message.position) is None:
            return sighting
        # The model or the gateways that once located it may be gone.
        is_lost = sighting.position.status != "located" and (
            stored.source in FROM_GATEWAYS or not locator.model
        )
        if is_lost or self._listens or stored.source == "gps":
            kept = locator.registry.places.at_current_scale(stored, message.id)
            return sight(locator, self.state, *sent, Contents(reported=kept))
        return sighting

    def _take_back_stays(self, first: int) -> None:
        """Live stays go by our clock, so one can begin a little before the time of its first message."""
        start = first - MAX_CLOCK_SKEW_MICROS
        stays = self._site.stays.of_device(self._device, start, None, None)
        if stays and stays[-1].is_open:  # it says nothing of the time after the messages that it came from
            stays[-1] = stays[-1]._replace(end=self._site.past.last_located(self._device))
        self._stored_stays.extend(stays)
        self.changes.append(Rewind(min(start, stays[0].start) if stays else start))

    def _cross_gap(self, time: int) -> None:
        """Account for the time between the last message and one at `time`."""
        history, stays = self.state.history, self._stored_stays
        last = known_until = self.last.time if self.last else 0
        gap_s = (time - last) / 1e6
        is_silence = gap_s >= self._pace.until_stay_ends_s(self.state)
        is_long = is_silence or gap_s >= self._pace.until_away_s(self.state)
        # A stay that begins from then on is this message's own. While warming up, the stored ones stand.
        just_before = time if time < self._since else time - MAX_CLOCK_SKEW_MICROS
        while stays and stays[0].end <= last:
            stays.popleft()
        for stay in takewhile(lambda stay: stay.start < just_before, stays):
            if is_pruned := stay.start > last:
                is_silence = True
                self._locator.forget(self.state.id)  # it has moved since its track's last message
                self._note(history.stay.fall_silent(known_until / 1e6))
            # The few messages that have outlived the others may be too few to find their stay again.
            if is_pruned or (is_long and not history.stay.settled):
                self._note(history.stay.resume(stay, self._locator.registry.places.rooms))
            known_until = stay.end
        is_bridged = known_until > last and known_until >= just_before
        if is_silence and not is_bridged:
            self._note(history.stay.fall_silent(known_until / 1e6))

    def _note(self, changes: list[Change]) -> None:
        """The past raises no events."""
        self.changes += [change for change in changes if not isinstance(change, Event)]
