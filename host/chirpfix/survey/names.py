"""Logs name gateways and devices by EUI, while a site and its models know them by name."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import polars as pl

from chirpfix.core.messages import Messages, gateway_key
from chirpfix.model.model import Model
from chirpfix.site import Site
from chirpfix.site.registers.names import as_eui

T = TypeVar("T")


def under_sites_names(site: Site, messages: Messages, gateways: Iterable[str]) -> Messages:
    """Rename devices to the site's names, and each gateway to the name that it has in `gateways`."""
    number = {key: gateway.number for key, gateway in site.gateways.by_key().items()}
    wanted = {gateway_key(name): name for name in gateways}
    by_number = {number[key]: name for key, name in wanted.items() if key in number}
    names = [
        wanted.get(key := gateway_key(name)) or by_number.get(number.get(key, 0), name)
        for name in messages.gateways
    ]
    by_eui = {device.dev_eui: device.name for device in site.devices.all(removed=True) if device.dev_eui}
    reported = messages.table["device"].drop_nulls().unique()
    devices = {device: by_eui.get(as_eui(device) or "", device) for device in reported}
    table = messages.table.with_columns(pl.col("device").replace(devices))
    signals = messages.rssi, messages.snr, messages.arrival_ns
    return Messages.assemble(table, names, messages.owner, messages.gateway, *signals)


def with_present_names(site: Site, model: Model) -> Model:
    """The model for the site's stored messages, which name each gateway as it is called now."""
    card, registered = model.card, site.gateways.by_key()
    names = {name: name for name in (*card.gateways, *card.gateway_positions, *card.left_out)}
    taken = set(map(gateway_key, names))
    for name in names:
        if (gateway := registered.get(gateway_key(name))) and gateway_key(gateway.name) not in taken:
            names[name] = gateway.name
            taken.add(gateway_key(gateway.name))
    if all(old == new for old, new in names.items()):
        return model

    def renamed(by_name: dict[str, T]) -> dict[str, T]:
        return {names.get(name, name): value for name, value in by_name.items()}

    card = replace(
        card,
        gateways=renamed(card.gateways),
        gateway_positions=renamed(card.gateway_positions),
        often_heard=renamed(card.often_heard),
        scatter_db=renamed(card.scatter_db),
        left_out=[names[name] for name in card.left_out],
        timing=card.timing.by(names),
    )
    return Model(model.table, card)
