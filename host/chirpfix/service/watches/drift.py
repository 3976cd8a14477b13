"""Drift in the live service: checked now and then, on a thread, from the stored messages."""

import asyncio
import logging
import time
from contextlib import suppress

from chirpfix.core.errors import DatabaseUnavailable
from chirpfix.core.messages import gateway_key
from chirpfix.core.scans import is_access_point
from chirpfix.drift.findings import ACCESS_POINTS, MAX_MESSAGES, Drift, Finding, find_level_drift, last_days
from chirpfix.model.model import Model
from chirpfix.site import Site
from chirpfix.survey.names import with_present_names

INTERVAL_S = 900

log = logging.getLogger(__name__)


class DriftWatch:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._findings: dict[str, Finding] = {}
        self._model: Model | None = None
        self._due = 0.0

    def advice(self, gateway: str) -> str | None:
        finding = self._findings.get(gateway_key(gateway))
        return finding.advice if finding else None

    @property
    def access_points_warning(self) -> str:
        """Access points have no register, so what is found about them is not listed with the gateways."""
        findings = self._findings.items()
        return " ".join(
            found.advice for name, found in findings if name == ACCESS_POINTS or is_access_point(name)
        )

    async def check(self, model: Model | None) -> None:
        """Look for drift if a check is due or the model is new. Gateways alone cannot drift."""
        if model is not self._model:
            self._model, self._findings, self._due = model, {}, 0
        if model is None or not model.table or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + INTERVAL_S
        with suppress(DatabaseUnavailable):  # the recorder reports it
            drift = await asyncio.to_thread(self._find_drift, model)
            known = {(finding.gateway, finding.change) for finding in self._findings.values()}
            for finding in drift.findings:
                if (finding.gateway, finding.change) not in known:
                    log.warning("%s", finding.advice)
            self._findings = {gateway_key(finding.gateway): finding for finding in drift.findings}

    def _find_drift(self, model: Model) -> Drift:
        messages = last_days(self._site.latest_messages(MAX_MESSAGES))
        return find_level_drift(with_present_names(self._site, model), messages)
