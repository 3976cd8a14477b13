"""The error for a file that may be skipped when others are read with it."""

from chirpfix.core.errors import ChirpfixError


class NoMessages(ChirpfixError):
    """The file is empty, or holds something other than messages."""
