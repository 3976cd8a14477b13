"""The rules for setting a site up by hand, which keep a slip of the finger from damaging a survey."""

import difflib
from typing import Any

import numpy as np

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key
from chirpfix.site import Site
from chirpfix.site.labels.sources import label_sources
from chirpfix.training.ground.floors import find_floors, floor_name

_SPOTS_PER_PLACE = 10  # enough for its outline, and quick for a survey of any size


def floors_without_plan(site: Site) -> list[str]:
    """The parts of the place tree that lie on top of each other, as those of an imported survey may."""
    spots = site.labels.spots_without_plan().sort("place", "x", "y")
    spots = spots.sample(fraction=1, shuffle=True, seed=0).group_by("place").head(_SPOTS_PER_PLACE)
    floor = find_floors(spots["place"], spots.select("x", "y").to_numpy())
    return [floor_name(spots["place"].filter(floor == number)) for number in np.unique(floor[floor > 0])]


def add_place(site: Site, path: str, **coordinates: Any) -> None:
    """Add a place, or give its first coordinates to one that has none. This never moves a place."""
    known = site.places.find(path)
    if known and (known.x is not None or known.latitude is not None):
        raise ChirpfixError(f"there is a place {known.path} already; give this one another name")
    site.places.add(path, **coordinates)


def remove_place(site: Site, number: int) -> None:
    """Remove a place, unless messages are labelled with it."""
    path = site.places.get(number).path
    if sensors := [source.device for source in label_sources(site) if source.place == path]:
        raise ChirpfixError(f"the sensor {sensors[0]} stands at this place: see `chirpfix learning sensor`")
    has_parts = any(place.joined_to == number for place in site.places.all(removed=True))
    may_have_labels = has_parts or site.places.is_in_use(number)
    if may_have_labels and (site.messages_at_places().table["place"] == path).any():
        raise ChirpfixError("this place has messages: join it to another, or undo or relabel its visits")
    site.places.remove(number)


def place_gateway(site: Site, name: str, **coordinates: Any) -> None:
    """Set or clear a gateway's coordinates. The site must know it, since a registration lasts for good."""
    if gateway_key(name) not in site.gateways.by_key():
        similar = difflib.get_close_matches(name, [gateway.name for gateway in site.gateways.all()], 1)
        advice = f"Is it {similar[0]}?" if similar else "Register it with `chirpfix gateway add` first."
        raise ChirpfixError(f"the site has no gateway {name[:60]!r}. {advice}")
    site.gateways.place(name, **coordinates)
