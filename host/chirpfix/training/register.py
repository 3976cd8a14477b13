"""What a register of fixed devices may teach: only the positions that its audit does not contradict."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.core.phrases import listed
from chirpfix.drift.register.audit import audit
from chirpfix.training.ground.gateway_positions import GatewayTable, gateway_points, gateway_positions

log = logging.getLogger(__name__)


def with_logged_register(messages: Messages, gateways: GatewayTable | None) -> Messages:
    """The messages of a network's log, labelled with the positions that its registry has right."""
    labelled = replace(messages.at_registered_positions(), device_positions={})
    return without_misplaced(labelled, gateways, list(messages.device_positions))


def without_misplaced(survey: Messages, gateways: GatewayTable | None, registered: Sequence[str]) -> Messages:
    """Leave out what `registered` devices sent from elsewhere than their registered position.

    A resting device always sounds the same, so a model would learn its wrong position by heart.
    """
    if not registered:
        return survey
    verdicts = audit(survey, gateway_points(gateway_positions(survey, gateways)), registered)
    judged = survey.table.join(verdicts, "device", "left", maintain_order="left")
    # Of a device that has moved, the verdict is on the time since. The register fits at most one side.
    is_wrong = judged.select(
        pl.when(pl.col("time") < pl.col("moved"))
        .then(pl.col("verdict") == "ok")
        .otherwise(pl.col("verdict").is_in(["misplaced", "moved"]))
        .fill_null(False)
    ).to_series()
    if is_wrong.any():
        names = judged["device"].filter(is_wrong).unique(maintain_order=True).to_list()
        log.warning(
            "Left out %d message(s) that do not fit the register, as `chirpfix audit` shows: %s",
            is_wrong.sum(),
            listed(names, 5),
        )
    return survey[~is_wrong.to_numpy()]
