"""Training in a process of its own, so that a server neither loads TensorFlow nor waits for it.

Run as a module, this is that process. It reports in lines of JSON.
"""

import asyncio
import json
import logging
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.site import Site
from chirpfix.survey.models import train_site

log = logging.getLogger(__name__)


@dataclass
class Training:
    running: bool = False
    done: float = 0
    error: str | None = None
    notes: list[str] = field(default_factory=list)


class Trainer:
    def __init__(self, folder: Path) -> None:
        self.last = Training()
        self._folder = folder
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Train, unless that is under way."""
        if not self.last.running:
            self.last = Training(running=True)
            self._task = asyncio.create_task(self._run(self.last))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self, training: Training) -> None:
        try:
            with tempfile.TemporaryFile() as complaints:
                if code := await self._follow(training, complaints.fileno()):
                    complaints.seek(0)
                    log.warning("Training failed:\n%s", complaints.read()[-4000:].decode(errors="replace"))
                    training.error = f"Training ended with status {code}. The server's log says more."
        except OSError as error:
            training.error = f"Training could not start: {error}"
        finally:
            training.running = False

    async def _follow(self, training: Training, stderr: int) -> int:
        command = sys.executable, "-P", "-m", __name__, self._folder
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
                        case {"error": error}:
                            training.error = error
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.kill()
            raise
        finally:
            code = await process.wait()
        return code


def _report(**news: object) -> None:
    print(json.dumps(news), flush=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report(note=record.getMessage())


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(5)  # echoes have a deadline, and training has none
    logging.getLogger("chirpfix").addHandler(_Notes(logging.WARNING))
    try:
        with Site.open(sys.argv[1]) as site:
            train_site(site, progress=lambda share: _report(done=share))
    except (ChirpfixError, OSError) as error:
        _report(error=str(error))
