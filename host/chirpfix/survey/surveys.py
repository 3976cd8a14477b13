"""A site has a survey and a model for each mode: of uplinks as gateways heard them, and of anchors' pings."""

import logging
from dataclasses import replace
from typing import Any

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import axes, is_geographic
from chirpfix.core.messages import Messages
from chirpfix.core.phrases import listed
from chirpfix.core.times import from_micros
from chirpfix.formats.tables.gateways import GATEWAY_SCHEMA
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.site import Site
from chirpfix.site.labels.register import registered_devices
from chirpfix.site.labels.sources import is_left_out, training_messages
from chirpfix.site.messages.fingerprints import has_fingerprints, read_fingerprints
from chirpfix.site.registers.roles import anchor_numbers
from chirpfix.survey.names import with_present_names
from chirpfix.training.ground.gateway_positions import gateway_points
from chirpfix.training.register import without_misplaced

log = logging.getLogger(__name__)

# A gateway that heard none of this many latest messages may be taken for one that has gone silent.
_RECENT_MESSAGES = 50_000
# The ground on which a recent label replaces older ones: about 100 m outdoors, and 2 m on a plan.
_SQUARE = {"latitude": 0.001, "longitude": 0.001, "x": 2, "y": 2}
SQUARES = [(pl.col(axis) / side).floor() for axis, side in _SQUARE.items()]


class NoLabels(ChirpfixError):
    """The site has nothing to train on."""


def means_listen(site: Site, mode: str | None) -> bool:
    """Whether to use the listen survey. Without a `mode`, it is used only if the site has no other."""
    if mode or not has_fingerprints(site):
        return mode == "listen"
    if labelled := site.has_labels():
        log.warning("Using the survey by uplinks. `--mode listen` takes the one that was pulled.")
    return not labelled


def site_survey(
    site: Site, listen: bool, window_days: float | None = None
) -> tuple[Messages, dict[str, Any]]:
    """The messages to train on in one mode, and the options that training on them needs.

    `window_days` is as for `training_messages`, but older labels stay where there is no newer one.
    """
    survey = read_fingerprints(site) if listen else training_messages(site, window_days)
    if window_days:
        survey = Messages.concat([_older_labels_elsewhere(site, survey.table), survey])
    if not len(survey):
        raise NoLabels(
            "No fingerprints have been pulled yet. Survey in listen mode, and run `chirpfix beacon pull`."
            if listen
            else "No message has a label yet. Survey some places, or use `chirpfix import` or `label`. "
            "Until then, the gateways' coordinates give rough positions. `train --gateways FILE` takes them."
        )
    left_out = is_left_out(site, survey.table)
    if left_out.all():
        raise ChirpfixError("Every label is from a device that is left out. See `chirpfix learning list`.")
    if left_out.any():
        names = survey.table["device"].filter(left_out).unique(maintain_order=True).to_list()
        log.warning(
            "Left out %d message(s) of removed or excluded devices: %s", left_out.sum(), listed(names, 5)
        )
        survey = survey[~left_out.to_numpy()]
    survey = _in_sites_coordinates(site, survey)
    options: dict[str, Any] = {"place_numbers": site.place_numbers()}
    if listen:
        return survey, options | {"gateway_numbers": anchor_numbers(site)}
    numbers = site.gateway_numbers()
    times = site.timeline.last_heard(_RECENT_MESSAGES)
    gateways = _gateway_coordinates(site, survey)
    return without_misplaced(survey, gateways, registered_devices(site)), options | {
        "gateway_numbers": numbers,
        "gateways": gateways,
        "last_heard": {
            name: from_micros(times[number]) for name, number in numbers.items() if number in times
        },
    }


def _older_labels_elsewhere(site: Site, recent: pl.DataFrame) -> Messages:
    """Without these, a model that learns from a few sensors would forget a GPS drive through the town."""
    labelled = site.messages(labelled_only=True)
    covered = recent.filter(~is_left_out(site, recent)).select(SQUARES).unique()
    older = labelled.table.with_row_index().join(recent, "message", "anti", maintain_order="left")
    elsewhere = older.with_columns(SQUARES).join(
        covered, list(_SQUARE), "anti", nulls_equal=True, maintain_order="left"
    )
    return labelled[elsewhere["index"].to_numpy()]


def registered_coordinates(site: Site) -> pl.DataFrame:
    """A row for each of the site's gateways, with the columns of `read_gateways`."""
    rows = [(each.name, each.latitude, each.longitude, each.x, each.y) for each in site.gateways.all()]
    return pl.DataFrame(rows, GATEWAY_SCHEMA, orient="row")


def with_registered_gateways(site: Site, model: Model | None) -> Model | None:
    """The model with the gateways' present names, and their coordinates if the site has any of its kind."""
    model = model and with_present_names(site, model)
    table = registered_coordinates(site)
    card = model.card if model else Card({}, {})
    geographic = card.gateways_in_degrees if card.gateway_positions else is_geographic(table)
    points = gateway_points(table, geographic)
    if not points:
        return model
    card = replace(card, gateway_positions=points, gateways_in_degrees=geographic)
    return Model(model.table if model else b"", card)


def _gateway_coordinates(site: Site, survey: Messages) -> pl.DataFrame | None:
    """The gateways that have coordinates of the survey's kind. None unless one of them is in the survey."""
    table = registered_coordinates(site)
    has_coordinates = survey.table["latitude"].count() or survey.table["x"].count()
    columns = axes(is_geographic(survey.table if has_coordinates else table))
    table = table.select("gateway", *columns).drop_nulls()
    return table if table["gateway"].is_in(list(survey.gateways)).any() else None


def _in_sites_coordinates(site: Site, survey: Messages) -> Messages:
    """A site that was surveyed on floor plans stays in metres, however many GPS fixes it has collected."""
    table = survey.table
    if not (site.plans.all() and table["x"].count() and table["latitude"].count()):
        return survey
    indoors = table["place"].is_not_null() | table["x"].is_not_null()
    if not indoors.all():
        log.warning("Left out %d GPS fix(es), because this site uses floor plans.", (~indoors).sum())
    nothing = pl.lit(None, pl.Float64)
    return survey[indoors.to_numpy()].with_columns(latitude=nothing, longitude=nothing)
