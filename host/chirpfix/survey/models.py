"""Training the site's models, and going back to the one before."""

import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import axes, is_geographic
from chirpfix.core.messages import gateway_key
from chirpfix.core.output import write_atomically
from chirpfix.core.paths import MODELS
from chirpfix.core.phrases import listed
from chirpfix.formats.tables.gateways import read_gateways
from chirpfix.formats.toml import names_in, validated
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.model.model_file import model_id, read_model
from chirpfix.site import Site
from chirpfix.site.registers.scanners import SMALL_MODEL_KB, beacons_needing_small_model
from chirpfix.survey.surveys import NoLabels, registered_coordinates, site_survey
from chirpfix.training.recipe import DEFAULT_KB, Recipe
from chirpfix.training.scoring.score_text import describe, unbeaten_baseline

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """`trained` and `older_than_labels` are None for a model that was copied into the site."""

    id: str
    messages: int
    places: int
    place_set: int  # equal for two models that know the same places
    held_out: str
    scores: dict[str, Any]
    score_text: str  # what `chirpfix train` prints
    unbeaten: str | None  # a method without training that does as well
    trained: datetime | None
    older_than_labels: bool | None
    confused: dict[str, list[str]]


def train_site(site: Site, listen: bool = False, **options: Any) -> Model:
    """Train the site's model for one mode, with the `options` of `train`.

    For uplinks, the model that it replaces is kept as the previous one, and a site without labels gets
    a model of its gateways alone.
    """
    from chirpfix.drift.timing import MAX_MESSAGES
    from chirpfix.survey.confusions import confusions
    from chirpfix.training.gateway_model import gateway_model
    from chirpfix.training.pipeline import run_training

    with training_lock(site):
        # These are read first, so that no later change is missed.
        edits, last_message = site.edits("labels"), site.last_message_id()
        # A trained model that was copied into the site is not given up for the gateways alone.
        needs_lookup = listen or bool((in_use := summary(site, site.model_path)) and in_use.messages)
        try:
            survey, site_options = site_survey(site, listen)
        except NoLabels:
            if needs_lookup:
                raise
            _register_gateways(site, options.get("gateways"))
            positions = registered_coordinates(site)
            if not positions["latitude"].count() + positions["x"].count():
                raise
            model = gateway_model(site.latest_messages(MAX_MESSAGES), positions, site.gateway_numbers())
            model.save(site.model_path)
            return model
        if not listen and "max_kb" not in options:
            options |= budget_for_beacons(site)
        training = run_training(survey, **site_options | options)
        if needs_lookup and not training.model.table:
            raise ChirpfixError("Too few messages have a label and an RSSI to replace the model in use.")
        if listen:
            training.model.save(site.model_path_for(listen))
        else:
            _register_gateways(site, options.get("gateways"))
            install(site, training.model, edits, last_message, confusions(training))
        return training.model


def budget_for_beacons(site: Site) -> dict[str, float]:
    """Nothing, unless the default budget is too large for some of the site's beacons."""
    if not (names := beacons_needing_small_model(site)):
        return {}
    log.info("The lookup is kept to %d kB, to fit beside Wi-Fi on %s.", SMALL_MODEL_KB, listed(names, 3))
    return {"max_kb": SMALL_MODEL_KB}


def _register_gateways(site: Site, path: Path | None) -> None:
    """Keep the coordinates that training was given, for the map and for the next training."""
    if path:
        table = read_gateways(path)
        if site.gateways.by_key().keys().isdisjoint(map(gateway_key, table["gateway"])):
            raise ChirpfixError(
                f"{path}: the site has none of these gateways: {listed(table['gateway'].to_list(), 3)}. "
                "Import their messages first, or use the names of `chirpfix gateway list`."
            )
        rows = table.select("gateway", *axes(is_geographic(table))).rows(named=True)
        site.gateways.place_known({row.pop("gateway"): row for row in rows})


def options_in_use(site: Site) -> dict[str, Any]:
    """The recipe and budget of the model in use, for training that is given none."""
    try:
        table, card = read_model(site.model_path)
    except (FileNotFoundError, ChirpfixError):
        return budget_for_beacons(site)
    options: dict[str, Any] = {}
    if card.own_recipe:
        options["recipe"] = validated(Recipe, card.own_recipe, f"the recipe of {site.model_path}")
    elif card.recipe in names_in(MODELS):
        options["recipe"] = card.recipe
    # Without a budget on the card, a large lookup still shows that it was not the default.
    options["max_kb"] = card.max_kb or max(math.ceil(len(table) / 1024), DEFAULT_KB)
    return options | (budget_for_beacons(site) if options["max_kb"] == DEFAULT_KB else {})


def install(
    site: Site, model: Model, label_edits: int, last_message: int, confused: dict[str, list[str]]
) -> None:
    """Put a newly trained model in use, and keep the one that it replaces. Hold `training_lock` meanwhile."""
    site.trainings.note(model_id(model.table), label_edits, confused, last_message)
    replaced = summary(site, site.model_path)
    if replaced and replaced.id != model_id(model.table):
        write_atomically(site.previous_model_path, site.model_path.read_bytes())
    model.save(site.model_path)


def go_back(site: Site, to: str | None = None) -> None:
    """Swap the model with the previous one, so that doing it again undoes it.

    With the id of the wanted model as `to`, a repeated request changes nothing.
    """
    with training_lock(site):
        current, previous = summary(site, site.model_path), summary(site, site.previous_model_path)
        if not previous:
            raise ChirpfixError("There is no earlier model to go back to.")
        if to not in (None, previous.id):
            if current and current.id == to:
                return
            raise ChirpfixError("The models have changed meanwhile. Look at them again.")
        earlier = site.previous_model_path.read_bytes()
        later = site.model_path.read_bytes() if site.model_path.exists() else earlier
        write_atomically(site.model_path, earlier)
        write_atomically(site.previous_model_path, later)


def summary(site: Site, path: Path) -> Summary | None:
    """Describe the model in a file. None if the file is missing or damaged."""
    try:
        table, card = read_model(path)
    except (FileNotFoundError, ChirpfixError):
        return None
    noted = site.trainings.of(model_id(table))
    return Summary(
        model_id(table),
        card.messages,
        len(card.places),
        zlib.crc32(str(sorted(card.places.values())).encode()),
        card.held_out,
        card.scores,
        describe(card.held_out, card.scores) if card.scores else "",
        unbeaten_baseline(card.scores),
        noted.time if noted else None,
        noted.label_edits != site.edits("labels") if noted else None,
        _under_present_paths(site, card, noted.confused) if noted else {},
    )


def _under_present_paths(site: Site, card: Card, confused: dict[str, list[str]]) -> dict[str, list[str]]:
    """Confused places are stored under the model's paths, and may have been renamed since."""
    paths = {place.number: place.path for place in site.places.all(removed=True)} if confused else {}

    def present(path: str) -> str:
        return paths.get(card.places.get(path, 0), path)

    return {present(place): list(map(present, others)) for place, others in confused.items()}


@contextmanager
def training_lock(site: Site) -> Iterator[None]:
    """Only one process at a time may change the site's models."""
    try:
        with filelock.FileLock(site.folder / "train.lock", blocking=False):
            yield
    except filelock.Timeout:
        raise ChirpfixError("This site's model is being trained already. Wait until that ends.") from None
