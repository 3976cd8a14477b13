"""The gateways' coordinates that training is given."""

import os
from pathlib import Path

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import axes, is_geographic
from chirpfix.core.messages import Messages, conform, gateway_key
from chirpfix.core.phrases import listed
from chirpfix.formats.tables.gateways import GATEWAY_SCHEMA, read_gateways

GatewayTable = pl.DataFrame | str | os.PathLike[str]


def gateway_positions(messages: Messages, given: GatewayTable | None) -> pl.DataFrame:
    """Those given, and otherwise those in the messages' logs. All are in the survey's kind of coordinates,
    and named as the messages name them."""
    if given is None:
        given = pl.DataFrame(schema=GATEWAY_SCHEMA)
    given = conform(given if isinstance(given, pl.DataFrame) else read_gateways(Path(given)), GATEWAY_SCHEMA)
    logged = [
        (name, latitude, longitude, None, None)
        for name, (latitude, longitude) in messages.gateway_positions.items()
    ]
    table = pl.concat([given, pl.DataFrame(logged, GATEWAY_SCHEMA, orient="row")])
    surveyed = messages.table["latitude"].count() or messages.table["x"].count()
    geographic = is_geographic(messages.table if surveyed else given if len(given) else table)
    if len(given) and not given[axes(geographic)[0]].count():
        kind = "latitude and longitude" if geographic else "x and y"
        raise ChirpfixError(f"The survey has {kind}, so the gateways' coordinates must be {kind} too.")
    spelling = {gateway_key(name): name for name in messages.gateways}
    keys = [gateway_key(name) for name in table["gateway"]]
    if len(given) and spelling.keys().isdisjoint(keys[: len(given)]):
        raise ChirpfixError(
            f"None of the gateways with coordinates heard a message. They have names like "
            f"{given['gateway'][0]!r}, and the messages have {listed(list(messages.gateways), 3)}."
        )
    names = pl.Series(
        [spelling.get(key, name) for key, name in zip(keys, table["gateway"], strict=True)], dtype=pl.String
    )
    table = table.select(*axes(geographic), gateway=names).drop_nulls()
    return conform(table.unique("gateway", keep="first", maintain_order=True), GATEWAY_SCHEMA)


def gateway_points(positions: pl.DataFrame, geographic: bool | None = None) -> dict[str, list[float]]:
    """A table of coordinates as a card has them. By default they are of the kind that most gateways have."""
    positions = conform(positions, GATEWAY_SCHEMA)
    columns = axes(is_geographic(positions) if geographic is None else geographic)
    return {name: point for name, *point in positions.select("gateway", *columns).drop_nulls().rows()}
