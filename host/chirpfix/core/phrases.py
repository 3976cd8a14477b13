"""Helpers for wording messages to the user, and for matching what the user types."""

from collections.abc import Sequence

from anyascii import anyascii


def listed(names: Sequence[str], limit: int) -> str:
    """The first `limit` names and a count of the rest, such as "roof, cellar and 3 more"."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 message" or "2,000 messages"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def searchable(text: str) -> str:
    """A text without letter case and accents, so that "kuche" finds "Küche"."""
    return anyascii(text).casefold()
