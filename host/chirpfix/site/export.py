"""The site's messages as the canonical CSV."""

from typing import IO

from chirpfix.formats.csv_out import write_csv
from chirpfix.site.database import last_message_id
from chirpfix.site.folder import Site
from chirpfix.site.queries import LABELLED, read_messages
from chirpfix.site.schema import messages

_MESSAGES_AT_ONCE = 100_000


def export_csv(site: Site, stream: IO[bytes], *, labelled_only: bool = False) -> None:
    """Write the store as it is at one moment, in memory that does not grow with it."""
    with site.database.reading() as connection:
        for first in range(0, last_message_id(connection) + 1, _MESSAGES_AT_ONCE):
            in_part = messages.c.id.between(first, first + _MESSAGES_AT_ONCE - 1)
            part = read_messages(connection, in_part & LABELLED if labelled_only else in_part)
            write_csv(part.receptions(), stream, header=first == 0)
