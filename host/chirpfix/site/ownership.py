"""Whether a model belongs to a site.

Echoes, screens and stored positions all use the site's numbers. A model that numbers its gateways or places
differently would give wrong positions without any error.
"""

from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key
from chirpfix.model.card import Card
from chirpfix.model.model_file import model_id
from chirpfix.site.folder import Site
from chirpfix.site.registers.roles import anchor_numbers


def check_model_belongs(site: Site, path: Path, table: bytes, card: Card, *, listen: bool = False) -> None:
    """Raise ChirpfixError unless the model's numbers mean the same gateways and places as the site's.

    `table` and `card` are the model's lookup and card, and `path` names it in the error. With `listen`, its
    gateways are the site's anchors. Renaming a gateway or a place after training makes no difference.
    """
    if site.trainings.of(model_id(table)):
        return
    foreign = _foreign_gateways(site, card, listen) + _foreign_places(site, card)
    if foreign:
        raise ChirpfixError(
            f"{path} was not trained on this site, which numbers {foreign[0]!r} differently. "
            "`chirpfix import` its survey, and run `chirpfix train` without files."
        )


def _foreign_gateways(site: Site, card: Card, listen: bool) -> list[str]:
    if listen:
        numbers = {gateway_key(name): number for name, number in anchor_numbers(site, former=True).items()}
    else:
        numbers = {key: gateway.number for key, gateway in site.gateways.by_key().items()}
    return [name for name, number in card.gateways.items() if numbers.get(gateway_key(name)) != number]


def _foreign_places(site: Site, card: Card) -> list[str]:
    places = site.places.all(removed=True)
    known = {(place.path.casefold(), place.number) for place in places} | site.places.former_paths()
    unmatched = [path for path, number in card.places.items() if (path.casefold(), number) not in known]
    if 2 * len(unmatched) >= len(card.places):
        return unmatched
    # A database of version 1 did not record renames, so a few unknown paths are no proof of another site.
    in_use = {place.path.casefold() for place in places if not place.removed}
    return [path for path in unmatched if path.casefold() in in_use or card.places[path] > len(places)]
