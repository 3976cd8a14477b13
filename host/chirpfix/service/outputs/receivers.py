"""Sending a notification through Apprise, without letting its URL reach a log or an error."""

import logging
import re
from urllib.parse import unquote

from chirpfix.core.errors import ChirpfixError

SEND_TIMEOUT_S = 20  # less than the page waits for the answer to Test

# These libraries quote URLs and tokens in their messages.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False


class Receiver:
    """A mailbox, chat or webhook. Making one and sending both block, so they belong in a thread."""

    def __init__(self, url: str) -> None:
        import apprise  # slow to import, and needed only by sites that have rules

        if re.search(r"(?i)[?&;]\s*template\s*=", unquote(url)):
            raise ChirpfixError(
                "A receiver's URL may not have a template, which would send a file of the server."
            )
        plugin = apprise.Apprise.instantiate(url)
        if plugin is None:
            raise ChirpfixError(
                "Apprise does not understand this URL. Examples are mailtos://USER:PASSWORD@example.com, "
                "ntfys://ntfy.sh/TOPIC and, for a webhook, json://HOST/PATH or jsons://HOST/PATH."
            )
        self.kind = str(plugin.service_name)
        self._apprise = apprise.Apprise(plugin)

    def send(self, title: str, body: str) -> str | None:
        """Returns None if the receiver took the message, and otherwise why it did not."""
        with self._apprise.notify(
            body, title, body_format="text", timeout=SEND_TIMEOUT_S, log_level=logging.WARNING
        ) as result:
            if result:
                return None
            complaints = " ".join(entry.message for entry in result.logs())
            if result.timeout_count:
                return f"it did not answer within {SEND_TIMEOUT_S} s"
        if status := re.search(r"error=(\d{3})\b", complaints):
            return f"it answered with the HTTP status {status[1]}"
        if re.search(r"(?i)connect", complaints):
            return "it cannot be reached, or it refused the login"
        return "it did not accept the message"
