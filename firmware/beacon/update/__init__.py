"""Updates by downlink: a model with its places, and settings. docs/updates.md describes them."""

from chirpfix_core.updates import COMPLETE_FILE

from .files import exists


def install_download() -> None:
    """If a download is complete, install it and restart. Call this before the lookup is read."""
    if exists(COMPLETE_FILE):
        from .installer import install_and_restart

        install_and_restart()
