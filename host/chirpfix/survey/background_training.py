"""Running training in a process of its own, so that a server neither loads TensorFlow nor waits for it."""

import asyncio
import json
import logging
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from chirpfix.core.errors import DatabaseUnavailable
from chirpfix.site import Site

log = logging.getLogger(__name__)


_STATE_KEY = "training"
_INTERRUPTED = "The server was restarted during the last training, so it did not finish. Train again."


@dataclass
class TrainingRun:
    """`done` is the share of the work. `result` is the verdict of a scheduled retraining.

    `edits` counts those of the registry and the labels at the end, so that the page can tell an old error.
    A run is `cut_short` if its process was killed or could not start, so that another try may succeed.
    """

    running: bool = False
    scheduled: bool = False
    cut_short: bool = False
    started: float = 0
    done: float = 0
    error: str | None = None
    result: str | None = None
    notes: list[str] = field(default_factory=list)
    edits: list[int] | None = None


def edit_counts(site: Site) -> list[int]:
    return [site.edits("registry"), site.edits("labels")]


class BackgroundTraining:
    def __init__(self, site: Site) -> None:
        self.last = TrainingRun(**site.state.load(_STATE_KEY) or {})
        if self.last.running:
            self.last = replace(self.last, running=False, cut_short=True, error=_INTERRUPTED)
        self._site = site
        self._task: asyncio.Task[None] | None = None

    def start(self, window_days: float | None = None) -> None:
        """Train, unless that is under way. With `window_days`, the model is replaced only by a better one."""
        if not self.last.running:
            self.last = TrainingRun(running=True, scheduled=bool(window_days), started=time.time())
            self._task = asyncio.create_task(self._run(self.last, window_days))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self, training: TrainingRun, window_days: float | None) -> None:
        """If this is cancelled or killed, the saved state still says `running`, which the next start sees."""
        try:
            await self._save(training)
            try:
                await self._train(training, window_days)
            except OSError as error:
                training.error = f"Training could not start: {error}"
                training.cut_short = True
            if window_days:
                log.info("Scheduled retraining: %s", training.error or training.result)
            with suppress(DatabaseUnavailable):
                training.edits = await asyncio.to_thread(edit_counts, self._site)
            await self._save(replace(training, running=False))
        finally:
            training.running = False

    async def _save(self, training: TrainingRun) -> None:
        with suppress(DatabaseUnavailable):  # the service reports that already
            await asyncio.to_thread(self._site.state.save, _STATE_KEY, asdict(training))

    async def _train(self, training: TrainingRun, window_days: float | None) -> None:
        arguments = [str(self._site.folder), *([str(window_days)] if window_days else [])]
        with tempfile.TemporaryFile() as stderr:
            if code := await self._follow(training, arguments, stderr.fileno()):
                stderr.seek(0)
                log.warning("Training failed:\n%s", stderr.read()[-4000:].decode(errors="replace"))
                training.error = f"Training ended with status {code}. The server's log says more."
                training.cut_short = True

    async def _follow(self, training: TrainingRun, arguments: list[str], stderr: int) -> int:
        command = sys.executable, "-P", "-m", "chirpfix.survey.training_process", *arguments
        process = await asyncio.create_subprocess_exec(
            *command, stdout=asyncio.subprocess.PIPE, stderr=stderr
        )
        assert process.stdout
        try:
            async for line in process.stdout:
                with suppress(ValueError):  # a library's own output
                    match json.loads(line):
                        case {"done": share}:
                            training.done = share
                        case {"note": note}:
                            training.notes.append(note)
                        case {"result": result}:
                            training.result = result
                        case {"error": error}:
                            training.error = error
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.kill()
            raise
        finally:
            code = await process.wait()
        return code
