"""The sections on how the signals of places differ, and at which spreading factor most."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import stats

from chirpfix.core.messages import Messages
from chirpfix.evaluation.confusion import answers_by_place
from chirpfix.evaluation.holdout import Evaluation
from chirpfix.evaluation.report import charts
from chirpfix.evaluation.report.places import most_confused
from chirpfix.evaluation.report.section import Chart, Section, Sources
from chirpfix.peers import BrayCurtis
from chirpfix.peers.forest import snr_matrix
from chirpfix.training.scoring.splits import default_split

_MAX_PAIRS = 6
_MAX_GATEWAYS = 6
_MIN_PER_SF = 10  # messages at a place
_MAX_PER_SF = 5000
_WORTH_CHANGING_SF = 0.03


def signals_section(evaluation: Evaluation, survey: Messages) -> Section | None:
    """`survey` is both sides of the split."""
    answers = answers_by_place(evaluation.located, evaluation.held_out.table).drop_nulls()
    names, which = most_confused(answers)
    survey = survey[_at(survey, *names)]
    sfs = _comparable_sfs(survey)
    maps = []
    for title, some in {f" at SF{sf}": _sent_at(survey, sf) for sf in sfs}.items() or [("", survey)]:
        heard = [name for name in names if _at(some, name).any()]
        measures = {"RSSI": some.rssi_matrix(), "SNR": snr_matrix(some, some.gateways)}
        matrices = {
            name + title: _correlation(values, [_at(some, place) for place in heard])
            for name, values in measures.items()
            if len(heard) > 2 and (~np.isnan(values)).any(axis=0).sum() > 2
        }
        if matrices:
            caption = f"Correlation between places{title}{which}. Dark red off the diagonal: they look alike."
            maps.append(Chart(caption, charts.correlations(heard, matrices)))

    mistakes = answers.filter(pl.col("place") != pl.col("taken_for")).select("place", "taken_for").rows()
    neighbours = list(pairwise(names))
    pairs = dict.fromkeys(tuple(sorted(pair)) for pair in mistakes + neighbours if set(pair) <= set(names))
    overlaid = [_histograms(survey, pair) for pair in list(pairs)[:_MAX_PAIRS]]
    if not overlaid:
        return None
    source = Sources.of(survey).one
    text = (
        "Histograms show pairs of places, the most confused first. "
        f"Where two places overlap at every {source}, they are hard to part from one message."
    )
    if maps:
        text = f"Heat maps correlate the places' mean signals, each less its {source}'s average. {text}"
    return Section("How places differ", text, maps + overlaid)


def _at(messages: Messages, *places: str) -> NDArray[np.bool_]:
    keys = [place.lower() for place in places]
    return messages.table["place"].str.to_lowercase().is_in(keys).fill_null(False).to_numpy()


def _sent_at(messages: Messages, sf: int) -> Messages:
    return messages[messages.table["sf"].to_numpy() == sf]


def _correlation(values: NDArray[Any], places: list[NDArray[np.bool_]]) -> NDArray[Any]:
    """Not being heard counts as the weakest reading."""
    values = values[:, ~np.isnan(values).all(axis=0)]
    values = np.fmax(values, np.nanmin(values))
    means = np.array([values[rows].mean(axis=0) for rows in places])
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.corrcoef(means - means.mean(axis=0)))


def _histograms(survey: Messages, pair: Sequence[str]) -> Chart:
    both = [survey[_at(survey, place)].rssi_matrix() for place in pair]
    heard = sum((~np.isnan(rssi)).sum(axis=0) for rssi in both)
    shown = sorted(np.argsort(-heard, kind="stable")[: min(_MAX_GATEWAYS, np.count_nonzero(heard))])
    by_gateway = {survey.gateways[i]: [rssi[:, i] for rssi in both] for i in shown}
    return Chart(f"RSSI in dBm at {pair[0]} and {pair[1]}.", charts.histograms(pair, by_gateway))


def _shared_counts(survey: Messages) -> pl.DataFrame:
    """Messages by place and spreading factor, for the factors and places that can be compared."""
    counts = survey.table.drop_nulls(["place", "sf"]).group_by("place", "sf").len("sent")
    counts = counts.filter(pl.col("sent") >= _MIN_PER_SF)
    counts = counts.filter(2 * pl.len().over("sf") > pl.col("place").n_unique())
    return counts.filter(pl.len().over("place") == pl.col("sf").n_unique())


def _comparable_sfs(survey: Messages) -> list[int]:
    counts = _shared_counts(survey)
    return counts["sf"].unique().sort().to_list() if min(map(pl.Series.n_unique, counts[:, :2])) > 1 else []


def spreading_factor_section(survey: Messages) -> Section | None:
    if not (sfs := _comparable_sfs(survey)):
        return None
    fewest = _shared_counts(survey).group_by("place").agg(pl.col("sent").min()).sort("place")
    most = max(_MAX_PER_SF // len(fewest), _MIN_PER_SF)
    quota = {place: min(sent, most) for place, sent in fewest.iter_rows()}
    table, right = [["Spreading factor", "Right", "Gateways per message"]], {}
    for sf in sfs:
        some = _evenly(_sent_at(survey, sf), quota)
        right[sf] = _right_by_place(some, list(quota))
        table.append([f"SF{sf}", f"{np.nanmean(right[sf]):.1%}", f"{len(some.rssi) / len(some):.1f}"])
    best = max(sfs, key=lambda sf: np.nanmean(right[sf]))
    worse = [f"SF{sf}" for sf in sfs if _clearly_positive(right[best] - right[sf])]
    finding = f"SF{best} parts these places best" + (
        "." if worse else ", but by no more than chance could give."
    )
    return Section(
        "Spreading factors",
        f"{finding} Each has the same number of messages from the same {len(quota)} places, "
        "and is scored by Bray-Curtis 11-NN on its own held-out part.",
        tables=[table],
        advice=[f"Send at SF{best}: it parts places better than {' or '.join(worse)}."] if worse else [],
    )


def _evenly(messages: Messages, quota: dict[str, int]) -> Messages:
    """So many messages of each place, spread over its visits."""
    picked = []
    for place, count in quota.items():
        rows = np.flatnonzero(_at(messages, place))
        picked.append(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    return messages[np.sort(np.concatenate(picked))]


def _right_by_place(messages: Messages, places: list[str]) -> NDArray[np.float64]:
    """NaN for a place that the split holds nothing out of."""
    held_out = default_split(messages).held_out
    rssi, labels = messages.rssi_matrix(), messages.table["place"].to_numpy()
    right = BrayCurtis().fit(rssi[~held_out], labels[~held_out]).predict(rssi[held_out]) == labels[held_out]
    of_places = (right[labels[held_out] == place] for place in places)
    return np.array([some.mean() if len(some) else np.nan for some in of_places])


def _clearly_positive(gains: NDArray[np.float64]) -> bool:
    """Over places, not messages: those of one visit err together."""
    gains = gains[~np.isnan(gains)]
    if len(gains) < 2:
        return False
    chance = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    return bool(gains.mean() > max(chance, _WORTH_CHANGING_SF))
