"""Scans as a model takes them: for many messages, what `scan_readings` and `Lookup.follow` do for one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.messages import Messages
from chirpfix.core.scans import parse_access_point
from chirpfix.model.readings import Readings
from chirpfix_core.access_points import number_in
from chirpfix_core.fingerprint import MAX_GATEWAY_NUMBER, Fingerprint


def readings_for(gateways: Mapping[str, int], messages: Messages, down: Sequence[str] = ()) -> Readings:
    """As `Readings.of`, for the gateways and access points of a model's card."""
    is_access_point = access_point_rows(gateways)
    if not is_access_point.any():
        return Readings.of(messages, list(gateways), down)
    messages = under_known_names(messages.with_rssi(), gateways)
    readings = Readings.of(messages, list(gateways), down)
    return with_down(readings, ~kinds_reported(messages), is_access_point, np.arange(len(gateways)))


def access_point_rows(gateways: Mapping[str, int]) -> NDArray[np.bool_]:
    return np.array(list(gateways.values()), int) > MAX_GATEWAY_NUMBER


def under_known_names(messages: Messages, gateways: Mapping[str, int]) -> Messages:
    """With each address under the name that its radio has in `gateways`. A radio counts at its strongest."""
    name_of = {number: name for name, number in gateways.items()}
    known = dict.fromkeys(name_of, 0)
    names = [
        name_of.get(number_in(known, found[1]), name) if (found := parse_access_point(name)) else name
        for name in messages.gateways
    ]
    signals = messages.rssi, messages.snr, messages.arrival_ns
    return Messages.assemble(messages.table, names, messages.owner, messages.gateway, *signals)


def kinds_reported(messages: Messages) -> NDArray[np.bool_]:
    """For each message, whether any gateway heard it, and whether it has a scan."""
    reported = np.zeros((len(messages), 2), bool)
    reported[messages.owner, messages.access_points.astype(int)[messages.gateway]] = True
    return reported


def with_down(
    readings: Readings, lacking: NDArray[np.bool_], is_access_point: NDArray[np.bool_], rows: NDArray[Any]
) -> Readings:
    """Where a message is `lacking` a kind, that kind has no readings, and those of `rows` are down.

    `lacking` is laid out as `kinds_reported` is.
    """
    kind = is_access_point.astype(int)
    kept = ~lacking[readings.owner, kind[readings.row]]
    incomplete = np.flatnonzero(lacking.any(axis=1))
    message, column = np.nonzero(lacking[incomplete][:, kind[rows]])
    owner, nothing = np.append(readings.owner[kept], incomplete[message]), np.full(len(message), np.nan)
    order = np.argsort(owner, kind="stable")
    return replace(
        readings,
        owner=owner[order],
        row=np.append(readings.row[kept], rows[column])[order],
        rssi=np.append(readings.rssi[kept], nothing)[order],
        snr=np.append(readings.snr[kept], nothing)[order],
    )


def of_gateways(fingerprint: Fingerprint) -> Fingerprint:
    """Without its scan, whose readings come last."""
    if not fingerprint.readings or fingerprint.readings[-1][0] <= MAX_GATEWAY_NUMBER:
        return fingerprint
    bare = Fingerprint([], fingerprint.channel, fingerprint.sf, fingerprint.down)
    bare.readings = [heard for heard in fingerprint.readings if heard[0] <= MAX_GATEWAY_NUMBER]
    return bare
