"""Sending a notification through Apprise, without letting its URL reach a log or an error."""

import logging
import re
from typing import NamedTuple
from urllib.parse import unquote

from chirpfix.core.errors import ChirpfixError

# Apprise's own 4 s are too few for many receivers. With connecting, it is less than the page waits for Test.
ANSWER_TIMEOUT_S = 15.0
_CONNECT_TIMEOUT_S = 5
# With these a receiver objects to the message itself, so sending it again would change nothing.
_REFUSED_MESSAGE = ("400", "413", "415", "422")

# These libraries quote URLs and tokens in their messages.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False


class Failure(NamedTuple):
    cause: str
    is_final: bool = False  # whether the receiver has refused this message, or may well have taken it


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
        self._timeout_s = plugin.socket_read_timeout = max(plugin.socket_read_timeout, ANSWER_TIMEOUT_S)
        self.kind = str(plugin.service_name)
        self._apprise = apprise.Apprise(plugin)

    def send(self, title: str, body: str) -> Failure | None:
        """Returns None if the receiver took the message."""
        timeout_s = _CONNECT_TIMEOUT_S + self._timeout_s
        with self._apprise.notify(
            body, title, body_format="text", timeout=timeout_s, log_level=logging.DEBUG
        ) as result:
            if result:
                return None
            entries = list(result.logs())
            if result.timeout_count:  # a name server that hangs ends here too, so nothing may have been sent
                return Failure(f"it did not answer within {timeout_s:g} s")
        # Apprise tells why it failed only in its log, and only at this level whether the request went out.
        if any(f"(read timeout={self._timeout_s})" in entry.message for entry in entries):
            return Failure(f"it did not answer within {self._timeout_s:g} s", is_final=True)
        complaints = " ".join(entry.message for entry in entries if entry.level in ("WARNING", "ERROR"))
        if status := re.search(r"error=(\d{3})\b", complaints):
            return Failure(f"it answered with the HTTP status {status[1]}", status[1] in _REFUSED_MESSAGE)
        if re.search(r"(?i)connect", complaints):
            return Failure("it cannot be reached, or it refused the login")
        return Failure("it did not accept the message")
