"""The model of a site that has no labels yet: its gateways' coordinates alone."""

from pathlib import Path

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import axes, is_geographic
from chirpfix.core.messages import gateway_key
from chirpfix.core.phrases import listed
from chirpfix.formats.tables.gateways import read_gateways
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.site import Site
from chirpfix.survey.surveys import registered_coordinates
from chirpfix.training.ground.gateway_positions import card_fields


def gateway_model(site: Site, path: Path | None) -> Model | None:
    """From the table at `path`, and the register for the gateways that it lacks. None without coordinates."""
    table = registered_coordinates(site)
    geographic = is_geographic(table)
    if path:
        given = _under_sites_names(site, read_gateways(path), path)
        table, geographic = pl.concat([given, table]), is_geographic(given)
    table = table.drop_nulls(axes(geographic)).unique("gateway", keep="first", maintain_order=True)
    if table.is_empty():
        return None
    table = table.with_columns(pl.lit(None, pl.Float64).alias(axis) for axis in axes(not geographic))
    numbers = site.gateway_numbers()
    return Model(
        b"",
        Card({name: numbers[name] for name in table["gateway"] if name in numbers}, {}, **card_fields(table)),
    )


def _under_sites_names(site: Site, table: pl.DataFrame, path: Path) -> pl.DataFrame:
    known = {key: gateway.name for key, gateway in site.gateways.by_key().items()}
    if known.keys().isdisjoint(map(gateway_key, table["gateway"])):
        raise ChirpfixError(
            f"{path}: the site has none of these gateways: {listed(table['gateway'].to_list(), 3)}. "
            "Import their messages first, or use the names of `chirpfix gateway list`."
        )
    return table.with_columns(
        gateway=pl.Series([known.get(gateway_key(name), name) for name in table["gateway"]])
    )
