"""Bringing the old part of a survey in line with how the gateways hear now."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages
from chirpfix.core.signal import SATURATED_SNR, margin_db, snr_loss_db
from chirpfix.drift.history import Era, History
from chirpfix.drift.levels import Array
from chirpfix.model.readings import Readings
from chirpfix.model.scans import kinds_reported

_GONE_AFTER_DAYS = 7
# Fewer outdated messages than this are outvoted by the rest, and mending them does more harm than good.
_MIN_OUTDATED = 0.25
_INSTALLATION_S = 12 * 3600  # a pause in a survey in which a gateway may have been added


def mend(messages: Messages, last_heard: Mapping[str, datetime] | None = None) -> tuple[Messages, list[str]]:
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
    down |= ~kinds_reported(survey)[:, :1]  # a stored scan says nothing about gateways
    of_gateways = survey.keeping(~survey.access_points[survey.gateway])

    history, times = History(of_gateways, points, down), survey.table["time"]
    last_heard = last_heard or {}
    sessions = (times.diff().dt.total_seconds() >= _INSTALLATION_S).fill_null(False).cum_sum().to_numpy()
    changed, notes = history.eras(), []
    for gateway in np.unique(of_gateways.gateway).tolist():
        name, (first, end) = survey.gateways[gateway], history.absences(gateway)
        is_back = name in last_heard and last_heard[name] > times[-1]
        gone = end < len(survey) and not is_back and (times[-1] - times[end - 1]).days >= _GONE_AFTER_DAYS
        eras = changed.get(gateway, [])
        outdated = end if end < len(survey) else sum(era.end - max(era.start, first) for era in eras)
        before = np.arange(len(survey)) < first if first else _before_arrival(survey, gateway, sessions)
        if before.any() and not gone:
            came = times[int(survey.owner[survey.gateway == gateway][0])]
            notes.append(f"{name} appeared on {came:%Y-%m-%d}, so it counts as down before then.")
            survey = _marked_down(survey, name, before)
        if outdated < _MIN_OUTDATED * len(survey):
            continue
        if gone:
            notes.append(f"{name} has heard nothing since {times[end - 1]:%Y-%m-%d}, so it is left out.")
            survey = survey.keeping(survey.gateway != gateway)
            continue
        for era in eras:
            rows = np.zeros(len(survey), bool)
            rows[era.start : era.end] = True
            notes.append(_describe(name, era, times))
            if era.db is None:
                survey = _marked_down(
                    survey.keeping((survey.gateway != gateway) | ~rows[survey.owner]), name, rows
                )
            else:
                survey = shifted(survey, gateway, era.db, rows)
        if end < len(survey):
            notes.append(f"{name} fell silent on {times[end - 1]:%Y-%m-%d}, so it counts as down from then.")
            survey = _marked_down(survey, name, np.arange(len(survey)) >= end)
    if not notes:
        return messages, []
    survey = survey[np.argsort(order)].with_columns(time=messages.table["time"])
    return survey[np.diff(survey.starts) > 0], notes


def _before_arrival(survey: Messages, gateway: int, sessions: Array) -> Array:
    """The earlier messages that a gateway might have heard, if it came together with new ground.

    Nothing tells such a gateway from one that is out of range of the old ground. But to take it for silent
    there would teach that whatever it hears is on the new ground, which is the greater harm.
    """
    owner, heard = survey.owner, np.zeros(len(survey), bool)
    heard[owner[survey.gateway == gateway]] = True
    since = sessions >= sessions[heard.argmax()]
    if since.all() or 2 * heard.sum() < since.sum():
        return np.zeros(len(survey), bool)
    hears_with_it = (
        2 * np.bincount(survey.gateway[heard[owner]], minlength=len(survey.gateways)) > heard.sum()
    )
    return np.isin(np.arange(len(survey)), owner[hears_with_it[survey.gateway] & ~since[owner]])


def _describe(name: str, era: Era, times: pl.Series) -> str:
    then = f"from {times[era.start]:%Y-%m-%d} to {times[era.end - 1]:%Y-%m-%d}"
    if era.db is None:
        return (
            f"{name} hears the site differently than {then}, as if moved, so it counts as down for that time."
        )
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
    lost = at & (snr < messages.snr) & (margin_db(snr, sf) < 0)
    return replace(messages, rssi=rssi, snr=snr).keeping(~lost)


def _marked_down(messages: Messages, name: str, rows: Array) -> Messages:
    longer = pl.col("down").fill_null([]).list.set_union(pl.lit([name]))
    return messages.with_columns(down=pl.when(pl.Series(rows)).then(longer).otherwise("down"))
