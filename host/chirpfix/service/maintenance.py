"""The service's slow chores: pruning old messages, and retraining on a schedule."""

import asyncio
import logging
from dataclasses import asdict
from datetime import UTC, datetime

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.times import DAY_S, MAX_CLOCK_SKEW_S, SteadyDate, micros
from chirpfix.networks.clock import Clock
from chirpfix.site import Site
from chirpfix.site.messages.retention import PAUSE_S
from chirpfix.survey.background_training import BackgroundTraining

log = logging.getLogger(__name__)

INTERVAL_S = 3600
_RETRAINING_KEY = "last_retraining"
_DATE_KEY = "steady_date"


class Maintenance:
    def __init__(self, site: Site, clock: Clock) -> None:
        self.trainer = BackgroundTraining(site)
        self._site = site
        self._clock = clock
        self._started = self._dated = clock.monotonic()
        self._date = SteadyDate(**site.state.load(_DATE_KEY) or {"time": clock.now()})
        self._newest_at_start = site.timeline.time_of_last_stored() / 1e6

    @property
    def warning(self) -> str | None:
        """Why the last scheduled retraining failed, since nobody was watching it."""
        run = self.trainer.last
        if not (self._site.settings.retraining and run.scheduled and run.error):
            return None
        return run.error + (" The schedule tries again after an hour." if run.cut_short else "")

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
        days, now, monotonic = self._site.settings.retention_days, self._clock.now(), self._clock.monotonic()
        was_doubted = self._date.doubted_s > 0
        # When a jump has lasted for the whole retention, all that came before it is due anyway.
        self._date.advance(now, monotonic - self._dated, patience_s=(days or 0) * DAY_S)
        self._dated = monotonic
        await asyncio.to_thread(self._site.state.save, _DATE_KEY, asdict(self._date))
        if days is None:
            return
        earliest, latest = sorted((now, self._date.time))
        if latest > earliest and not was_doubted:
            log.warning(
                "The date has jumped, or serve was stopped for days. Pruning goes by %s for now.",
                datetime.fromtimestamp(earliest, UTC).date(),
            )
        # Just after boot the date may be wrong, and one that is too late would delete too much.
        if monotonic - self._started < INTERVAL_S:
            earliest = min(earliest, self._newest_at_start)
        before, future = micros(max(earliest - days * DAY_S, 0)), micros(latest + MAX_CLOCK_SKEW_S)
        batches = self._site.prune(before, future)
        total = 0
        while (deleted := await asyncio.to_thread(next, batches, None)) is not None:
            total += deleted
            await asyncio.sleep(PAUSE_S)
        await asyncio.to_thread(self._site.empty_journal)
        if total:
            log.info("Pruned %d messages older than %g days.", total, days)

    async def _retrain_if_due(self) -> None:
        schedule, state, now = self._site.settings.retraining, self._site.state, self._clock.now()
        if schedule is None or self.trainer.last.running:
            return
        last = await asyncio.to_thread(state.load, _RETRAINING_KEY)
        run = self.trainer.last
        # Not at once, since a training that runs out of memory may take the whole service down with it.
        wait_s = INTERVAL_S if run.scheduled and run.cut_short else schedule.every_days * DAY_S
        # A run that is dated in the future was dated by a wrong clock, and must not hold up the next.
        if last is None or abs(now - last) >= wait_s:
            await asyncio.to_thread(state.save, _RETRAINING_KEY, now)
            self.trainer.start(window_days=schedule.window_days)
