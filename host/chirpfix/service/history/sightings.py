"""What one message says about where its device is. Live and stored messages both come this way.

benchmarks/month.py measures these weights.
"""

import math

from chirpfix.model.geolocation.positions import Arrivals
from chirpfix.model.tracker import DeviceTracker
from chirpfix.service.history.evidence import CERTAIN, EVIDENCE_NEEDED, Sighting
from chirpfix.service.history.stay_finder import StayFinder
from chirpfix.service.positions.contents import Contents, prefer_gps
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.positions.locator import SiteLocator
from chirpfix.site.messages.live import StoredPosition
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix_core.fingerprint import Fingerprint

# At rest, a stray seldom turns the place filter this far against the room. Most moves do.
_CLEAR_NATS = 4.5
_CLEAR_WEIGHT = 1.5 * EVIDENCE_NEEDED  # enough to overcome a little doubt
_MAX_DOUBTFUL_WEIGHT = 0.6 * EVIDENCE_NEEDED  # a move that was not clear at once needs a second message
# The old room is ruled out sooner than the new one is singled out, so the new one's odds may lag this far.
_NEW_ROOM_LAG_NATS = 3
_MIN_CHANCE = 1e-9
# A change without a jump in the signals is mostly their drift. It must last a third as long as the stay has.
_DRIFT_SHARE = 1 / 3
_MIN_DRIFT_FACTOR = 0.005
_FILTER_LAG_MESSAGES = 6.5  # the place filter may turn this long after the jump
# Where the place filter has no say, three sure positions are enough, or nine unsure ones.
_SURE_WEIGHT = EVIDENCE_NEEDED / 3
_SURE_CONFIDENCE = 0.9
_UNLOCATED_WEIGHT = EVIDENCE_NEEDED / 5
# Messages in quick succession share their errors. Those far apart cannot be waited for, however weak.
_INDEPENDENT_AFTER_S = 5
_MAX_WAIT_S = 3600


def sight(
    locator: SiteLocator,
    state: DeviceState,
    time: float,
    seconds_since_last: float | None,
    fingerprint: Fingerprint,
    arrivals: Arrivals,
    contents: Contents,
) -> Sighting:
    """Locate the device's next message. `seconds_since_last` is None for its first."""
    gap_s = _INDEPENDENT_AFTER_S if seconds_since_last is None else seconds_since_last
    if position := contents.reported:
        return Sighting(time, position, _weight_by_confidence(position, gap_s))
    position = locator.track(state.id, fingerprint, seconds_since_last or 0, arrivals)
    if (fix := contents.fix) and state.history.fixes.believes((time, *fix)):
        position = prefer_gps(position, contents.label)
        if position.source == "gps":
            return Sighting(time, position, CERTAIN)
    stay, tracker, places = state.history.stay, locator.tracker(state.id), locator.registry.places
    if position.status == "unheard" and locator.knows_any(fingerprint.down):
        return Sighting(time, position, 0)  # the gateway that would have heard it may be the one that is down

    # The track softens a message with those before it, so one that breaks with it is also judged by itself.
    alone = position
    if position.status == "located" and position.place and stay.at and tracker.steady_messages < 2:
        alone = locator.locate(fingerprint, arrivals)
    outside = alone if stay.is_outside_survey(alone, places.rooms) else None
    is_about_rooms = position.place or (outside and stay.at and stay.at.place)
    if not is_about_rooms or stay.is_borne_out(position, places.rooms) or not tracker.has_places:
        return Sighting(time, position, _weight_by_confidence(position, gap_s), outside)
    if outside is None:
        weight = _weight_by_odds(tracker, places, stay, position)
    elif stay.is_outside_survey(position, places.rooms):
        # A garbled message looks the same, so one is never enough. A second, or a silence, must follow.
        by_odds = min(_weight_by_odds(tracker, places, stay, position), _MAX_DOUBTFUL_WEIGHT)
        weight = max(by_odds, _UNLOCATED_WEIGHT)
    else:  # the track names a room, but the rooms' odds mean little for a message that is like none of them
        weight = 0
    weight = _spaced(weight, gap_s) * _drift_factor(tracker, stay, time, gap_s)
    return Sighting(time, position, weight, outside)


def _weight_by_confidence(position: StoredPosition, gap_s: float) -> float:
    if position.source == "gps":
        return CERTAIN
    if position.status == "located":
        confidence = _SURE_CONFIDENCE if position.confidence is None else position.confidence
        return _spaced(_SURE_WEIGHT * max(min(confidence / _SURE_CONFIDENCE, 1) ** 2, 1 / 3), gap_s)
    return _spaced(_UNLOCATED_WEIGHT, gap_s) if position.status == "unknown" else 0


def _weight_by_odds(
    tracker: DeviceTracker, places: PlaceIndex, stay: StayFinder, position: StoredPosition
) -> float:
    """From the place filter's odds for the position's room, and against that of the current stay."""

    def nats_for(place: int | None) -> float:
        chance = tracker.chance_of(places.is_in_room(places.rooms.get(place, 0)))
        return math.log(max(chance, _MIN_CHANCE) / max(1 - chance, _MIN_CHANCE))

    nats = nats_for(position.place if position.status == "located" else None)
    if stay.at and stay.at.place and stay.since is not None:
        nats = min(nats + _NEW_ROOM_LAG_NATS, -nats_for(stay.at.place))
    is_first = stay.leaving.since is None and stay.candidate is None
    return _CLEAR_WEIGHT if is_first and nats >= _CLEAR_NATS else min(nats, _MAX_DOUBTFUL_WEIGHT)


def _spaced(weight: float, gap_s: float) -> float:
    """The weight of a message that came `gap_s` after the last."""
    least = EVIDENCE_NEEDED * min(gap_s / _MAX_WAIT_S, 0.5)
    return max(weight * min(gap_s / _INDEPENDENT_AFTER_S, 1), least)


def _drift_factor(tracker: DeviceTracker, stay: StayFinder, time: float, gap_s: float) -> float:
    """1 if the signals have jumped since just before the stay was first contradicted, and less if not."""
    began = stay.leaving.since or time
    if stay.since is None or (tracker.steady_messages - _FILTER_LAG_MESSAGES) * gap_s <= time - began:
        return 1
    messages_needed = _DRIFT_SHARE * max(time - stay.since, gap_s) / gap_s
    return min(max(EVIDENCE_NEEDED / _MAX_DOUBTFUL_WEIGHT / messages_needed, _MIN_DRIFT_FACTOR), 0.5)
