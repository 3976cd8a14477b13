"""Checking an output path before a long job, and writing files atomically."""

import os
import secrets
import sys
from pathlib import Path

from chirpfix.core.errors import ChirpfixError


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write `content` to `path`, all or nothing. `mode` applies from the first byte, less the umask."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if sys.platform != "win32" and os.geteuid() == 0 and path.exists():
                # A command under sudo must not take a site's file away from the user that serves it.
                status = path.stat()
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def check_output(path: Path, *suffixes: str) -> None:
    """Refuse a path that cannot be written. Requiring a suffix keeps a typo from overwriting a survey."""
    if path.suffix.lower() not in suffixes:
        raise ChirpfixError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise ChirpfixError(f"{path}: this is a folder.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ChirpfixError(f"{path}: its folder does not exist or cannot be written to.")
