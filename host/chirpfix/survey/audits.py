"""The audit of a site's register."""

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import is_geographic
from chirpfix.drift.register.audit import audit
from chirpfix.model.model import load
from chirpfix.site import Site
from chirpfix.site.labels.sources import is_left_out, label_sources, training_messages
from chirpfix.survey.surveys import with_registered_gateways


def audit_site(site: Site) -> pl.DataFrame:
    """As `audit`, for the sensors at known positions. A site without any goes by its labels."""
    sensors = [source for source in label_sources(site) if source.place or source.latitude is not None]
    messages = training_messages(site, overrule_labels=True)
    names = [sensor.device for sensor in sensors]
    in_use = messages.table["device"].is_in([device.name for device in site.devices.all()])
    is_judged = messages.table["device"].is_in(names) & in_use
    messages = messages[(is_judged.fill_null(False) | ~is_left_out(site, messages.table)).to_numpy()]
    model = with_registered_gateways(site, load(site.model_path) if site.model_path.exists() else None)
    fits = model and model.card.gateways_in_degrees == is_geographic(messages.table)
    rows = audit(messages, model.card.gateway_positions if model and fits else {}, names or None)
    if rows.is_empty() and not sensors:
        raise ChirpfixError(
            "No device has a registered position. "
            "`chirpfix beacon import` takes a table of name, latitude and longitude."
        )
    judged = set(rows["device"])
    unheard = [
        {"device": each.device, "registered_latitude": each.latitude, "registered_longitude": each.longitude}
        for each in sensors
        if each.device not in judged and each.training != "places only"
    ]
    unheard_rows = pl.DataFrame(unheard, rows.schema).with_columns(messages=0, verdict=pl.lit("unheard"))
    return pl.concat([rows, unheard_rows], how="vertical_relaxed")
