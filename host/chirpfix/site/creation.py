"""Making a site's folder, so that an `init` or `restore` that was killed never passes for a finished one."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from chirpfix.core.errors import ChirpfixError

UNFINISHED_FOLDER = "unfinished-site"
_IGNORE_FILE = ".gitignore"
_IGNORE_HEADING = "# A chirpfix site holds keys."


@contextmanager
def creating_site(folder: Path, files: Sequence[str], private: Sequence[str]) -> Iterator[Path]:
    """Claim `folder` for a new site, and yield a scratch folder inside it.

    `files` are the names that a site may have. The caller must write the first of them last, because it marks
    the site as finished. While the scratch folder exists without that file, the others are leftovers of an
    attempt that was killed, and are deleted. `private` are the patterns to hide from git.
    """
    scratch, finished = folder / UNFINISHED_FOLDER, folder / files[0]
    if finished.exists() or not scratch.exists():
        for name in files:
            if (folder / name).exists():
                raise ChirpfixError(f"{folder} already holds a site's {name}; choose another folder")
    is_new = not folder.exists()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    scratch.mkdir(0o700, exist_ok=True)

    def delete_leftovers() -> None:
        if not finished.exists():
            for name in files:
                for suffix in ("", "-wal", "-shm"):  # SQLite keeps two files beside a database
                    (folder / f"{name}{suffix}").unlink(missing_ok=True)

    def clean_up() -> None:
        shutil.rmtree(scratch)
        if is_new and not finished.exists():
            (folder / _IGNORE_FILE).unlink(missing_ok=True)
            folder.rmdir()

    with ExitStack() as stack:
        lock = filelock.FileLock(scratch / "lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ChirpfixError(f"another command is making a site in {folder}") from None
        stack.callback(clean_up)
        stack.callback(lock.release)
        stack.callback(delete_leftovers)
        delete_leftovers()
        _hide_from_git(folder, private)
        (work := scratch / "files").mkdir(exist_ok=True)
        for leftover in work.iterdir():
            leftover.unlink()
        yield work


def _hide_from_git(folder: Path, private: Sequence[str]) -> None:
    """Have git ignore a folder that is the site's alone, and only the private files in any other."""
    path = folder / _IGNORE_FILE
    if path.exists() and _IGNORE_HEADING.encode() in path.read_bytes():
        return
    shared = any(entry.name != UNFINISHED_FOLDER for entry in folder.iterdir())
    patterns = [*private, f"/{UNFINISHED_FOLDER}/"] if shared else ["*"]
    with path.open("a") as file:
        file.write("\n".join(["", _IGNORE_HEADING, *patterns, ""]))
