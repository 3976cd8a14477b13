"""The service's slow chores: pruning old messages, and retraining on a schedule."""

import asyncio
import logging

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.clock import Clock
from chirpfix.site import Site
from chirpfix.site.messages.retention import PAUSE_S, prune
from chirpfix.site.micros import micros
from chirpfix.site.saved_state import load_state, save_state
from chirpfix.survey.trainer import Trainer

log = logging.getLogger(__name__)

INTERVAL_S = 3600
_DAY_S = 86400
_STATE_KEY = "last_retraining"


class Maintenance:
    def __init__(self, site: Site, clock: Clock) -> None:
        self.trainer = Trainer(site)
        self._site = site
        self._clock = clock
        self._started = clock.monotonic()
        self._newest_at_start = site.timeline.time_of_last_stored() / 1e6

    async def run(self) -> None:
        while True:
            await self.do_chores()
            await asyncio.sleep(INTERVAL_S)

    async def do_chores(self) -> None:
        try:
            await self._retrain_if_due()
            await self._prune()
        except ChirpfixError as error:
            log.warning("Maintenance is put off for an hour: %s", error)

    async def _prune(self) -> None:
        days = self._site.settings.retention_days
        if days is None:
            return
        now = self._clock.now()
        # Just after boot the date may be wrong, and one that is too late would delete too much.
        if self._clock.monotonic() - self._started < INTERVAL_S:
            now = min(now, self._newest_at_start)
        batches = prune(self._site.database, micros(max(now - days * _DAY_S, 0)))
        total = 0
        while (deleted := await asyncio.to_thread(next, batches, None)) is not None:
            total += deleted
            await asyncio.sleep(PAUSE_S)
        if total:
            log.info("Deleted %d unlabelled messages older than %g days.", total, days)

    async def _retrain_if_due(self) -> None:
        schedule, database, now = self._site.settings.retraining, self._site.database, self._clock.now()
        if schedule is None or self.trainer.last.running:
            return
        last = await asyncio.to_thread(load_state, database, _STATE_KEY)
        # A run that is dated in the future was dated by a wrong clock, and must not hold up the next.
        if last is None or abs(now - last) >= schedule.every_days * _DAY_S:
            await asyncio.to_thread(save_state, database, _STATE_KEY, now)
            self.trainer.start(window_days=schedule.window_days)
