"""Bringing the old part of a survey in line with how the gateways hear now."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from chirpfix.core.geometry import Plane, Points
from chirpfix.core.messages import Messages
from chirpfix.core.signal import SATURATED_SNR, snr_loss_db
from chirpfix.drift.history import Era, History
from chirpfix.drift.levels import Array
from chirpfix.model.readings import Readings

_ESTIMATED = "its older readings are estimated from the newer ones"
_GONE_AFTER_DAYS = 7
# Fewer outdated messages than this are outvoted by the rest, and mending them does more harm than good.
_MIN_OUTDATED = 0.25
_UNSURVEYED_DB = 5.0  # how far shadowing takes a level from that of a place some way off


def mend(
    messages: Messages, seed: int = 0, last_heard: Mapping[str, datetime] | None = None
) -> tuple[Messages, list[str]]:
    """A labelled survey as the gateways would hear it now, and a sentence on each thing that was mended.

    Where nothing changed, it is `messages` itself. Messages without a time count as the oldest.
    `last_heard` gives each gateway's latest reception, labelled or not.
    """
    if messages.table["time"].n_unique() < 2:
        return messages, []
    order = messages.table.with_row_index().sort("time", maintain_order=True)["index"].to_numpy()
    survey = messages[order]
    survey = survey.with_columns(time=pl.col("time").fill_null(pl.col("time").min() - pl.duration(days=1)))
    points = Plane.around(survey.table).metres(survey.table)
    readings = Readings.of(survey, survey.gateways)
    down = np.zeros((len(survey), len(survey.gateways)), bool)
    down[readings.owner, readings.row] = np.isnan(readings.rssi)

    history, times = History(survey, points, down), survey.table["time"]
    last_heard = last_heard or {}
    changed, notes, rng = history.eras(), [], np.random.default_rng(seed)
    for gateway in np.unique(survey.gateway).tolist():
        name, (first, end) = survey.gateways[gateway], history.absences(gateway)
        is_back = name in last_heard and last_heard[name] > times[-1]
        gone = end < len(survey) and not is_back and (times[-1] - times[end - 1]).days >= _GONE_AFTER_DAYS
        eras = changed.get(gateway, [])
        outdated = end if end < len(survey) else first + sum(era.end - max(era.start, first) for era in eras)
        if outdated < _MIN_OUTDATED * len(survey):
            continue
        if gone:
            notes.append(f"{name} has heard nothing since {times[end - 1]:%Y-%m-%d}, so it is left out.")
            survey = survey.keeping(survey.gateway != gateway)
            continue
        stale = np.zeros(len(survey), bool)
        for era in eras:
            rows = np.zeros(len(survey), bool)
            rows[era.start : era.end] = True
            notes.append(_describe(name, era, times))
            if era.db is None:
                stale |= rows
            else:
                survey = shifted(survey, gateway, era.db, rows)
        if first:
            notes.append(f"{name} appeared on {times[first]:%Y-%m-%d}, so {_ESTIMATED}.")
        if end < len(survey):
            notes.append(f"{name} fell silent on {times[end - 1]:%Y-%m-%d}, so it counts as down from then.")
            survey = _marked_down(survey, name, np.arange(len(survey)) >= end)
            down[end:, gateway] = True
        stale[:first] = True
        if stale.any():
            survey = _estimated(survey, gateway, stale, ~stale & ~down[:, gateway], points, rng)
    if not notes:
        return messages, []
    survey = survey[np.argsort(order)].with_columns(time=messages.table["time"])
    return survey[np.diff(survey.starts) > 0], notes


def _describe(name: str, era: Era, times: pl.Series) -> str:
    then = f"from {times[era.start]:%Y-%m-%d} to {times[era.end - 1]:%Y-%m-%d}"
    if era.db is None:
        return f"{name} hears the site differently than {then}, as if moved, so {_ESTIMATED}."
    change = "stronger" if era.db > 0 else "weaker"
    return f"{name} hears {abs(era.db):.0f} dB {change} than {then}, so those readings are shifted to match."


def shifted(messages: Messages, gateway: int, db: float | Array, rows: Array) -> Messages:
    """`messages`, had one gateway received `db` more of those in the mask `rows`. Some may then be lost."""
    at = (messages.gateway == gateway) & rows[messages.owner]
    rssi, snr = messages.rssi.copy(), messages.snr.copy()
    signal = rssi[at] - np.nan_to_num(snr_loss_db(snr[at])) + db
    # A saturated SNR is only a lower bound, so the signal over the noise stands in for it.
    unsaturated = (messages.gateway == gateway) & (snr <= SATURATED_SNR)
    noise = (rssi - snr_loss_db(snr) - snr)[unsaturated]
    beyond = signal - np.median(noise) if len(noise) else np.inf
    moved = np.where(snr[at] > SATURATED_SNR, np.minimum(snr[at], beyond), snr[at] + db)
    snr[at] = np.minimum(moved, np.maximum(snr[at], SATURATED_SNR + 2))
    rssi[at] = signal + np.nan_to_num(snr_loss_db(snr[at]))
    sf = messages.table["sf"].fill_null(12).to_numpy()[messages.owner]
    lost = at & (snr < messages.snr) & (snr < 10 - 2.5 * sf)  # LoRa's demodulation floor
    return replace(messages, rssi=rssi, snr=snr).keeping(~lost)


def _estimated(
    messages: Messages, gateway: int, stale: Array, fresh: Array, points: Points, rng: np.random.Generator
) -> Messages:
    """Give each stale message the gateway's reading, or silence, of a fresh one sent nearby.

    Marking the gateway as down instead would teach that, whenever it is up, a device is on the fresh ground.
    """
    takers, donors = np.flatnonzero(stale), np.flatnonzero(fresh)
    if not len(donors):
        return messages
    donor, exact = rng.choice(donors, len(takers)), np.zeros(len(takers), bool)
    located, placed = ~np.isnan(points[takers, 0]), donors[~np.isnan(points[donors, 0])]
    if len(placed) and located.any():
        # The further the fresh ground, the wider the choice. Ties fall at random.
        tree = KDTree(points[placed] + rng.normal(0, 1e-3, (len(placed), 2)))
        away = tree.query(points[takers[located]])[0]
        around = rng.normal(points[takers[located]], away[:, None] + 1e-3)
        donor[located] = placed[tree.query(around)[1]]
    table = messages.table.with_row_index()
    for keys in (["place"], ["place", "sf", "frequency_mhz"]):
        offers = table[donors].group_by(keys).agg(offers="index")
        choice = pl.Series(rng.integers(2**31, size=len(takers))) % pl.col("offers").list.len()
        joined = table[takers].join(offers, keys, "left", maintain_order="left")
        same = joined.select(pl.col("offers").list.get(choice).cast(pl.Int64).fill_null(-1)).to_series()
        donor, exact = np.where(same >= 0, same, donor), exact | (same >= 0).to_numpy()

    reception = np.full(len(messages), -1)
    own = np.flatnonzero(messages.gateway == gateway)
    reception[messages.owner[own]] = own
    heard = reception[donor] >= 0
    kept = np.flatnonzero((messages.gateway != gateway) | ~stale[messages.owner])
    source = np.append(kept, reception[donor[heard]])
    messages = Messages.assemble(
        messages.table,
        messages.gateways,
        np.append(messages.owner[kept], takers[heard]),
        messages.gateway[source],
        messages.rssi[source],
        messages.snr[source],
    )
    return shifted(messages, gateway, rng.normal(0, _UNSURVEYED_DB, heard.sum()) * ~exact[heard], stale)


def _marked_down(messages: Messages, name: str, rows: Array) -> Messages:
    longer = pl.col("down").fill_null([]).list.set_union(pl.lit([name]))
    return messages.with_columns(down=pl.when(pl.Series(rows)).then(longer).otherwise("down"))
