"""Logs name gateways and devices by EUI, while a site and its models know them by name."""

from collections.abc import Iterable

import polars as pl

from chirpfix.core.messages import Messages, gateway_key
from chirpfix.site import Site
from chirpfix.site.registers.names import as_eui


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
