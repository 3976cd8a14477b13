"""Sending a notification through Apprise, without letting its URL reach a log or an error."""

import logging
import re
from typing import NamedTuple
from urllib.parse import unquote

from chirpfix.core.errors import ChirpfixError
from chirpfix.service.outputs.postponed import CLOSED_TO_ALL

# Apprise's own 4 s are too few for many receivers. With connecting, it is less than the page waits for Test.
ANSWER_TIMEOUT_S = 15.0
_CONNECT_TIMEOUT_S = 5
# A message that is sent again may have arrived before. A longer wait spares a slow receiver more copies.
PATIENT_TIMEOUT_S = 60.0

# These libraries quote URLs and tokens in their messages.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False
# `send` reads the debug messages, and Apprise can capture only those that its logger lets through.
logging.getLogger("apprise").setLevel(logging.DEBUG)


class Failure(NamedTuple):
    cause: str
    is_down: bool  # if not, the receiver has got this message, and may well take the next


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
        self._plugin, self._timeout_s = plugin, max(plugin.socket_read_timeout, ANSWER_TIMEOUT_S)
        self.kind = str(plugin.service_name)
        self._apprise = apprise.Apprise(plugin)

    def send(self, title: str, body: str, *, patient: bool = False) -> Failure | None:
        """Returns None if the receiver took the message."""
        answer_s = self._plugin.socket_read_timeout = max(
            self._timeout_s, PATIENT_TIMEOUT_S if patient else 0
        )
        timeout_s = _CONNECT_TIMEOUT_S + answer_s
        with self._apprise.notify(
            body, title, body_format="text", timeout=timeout_s, log_level=logging.DEBUG
        ) as result:
            if result:
                return None
            entries = list(result.logs())
            if result.timeout_count:  # a name server that hangs ends here too, so nothing may have been sent
                return Failure(f"it did not answer within {timeout_s:g} s", is_down=True)
        # Apprise tells why it failed only in its log, and only at this level whether the request went out.
        if any(f"(read timeout={answer_s})" in entry.message for entry in entries):
            return Failure(f"it did not answer within {answer_s:g} s", is_down=False)
        complaints = " ".join(entry.message for entry in entries if entry.level in ("WARNING", "ERROR"))
        if status := re.search(r"error=(\d{3})\b", complaints):
            return Failure(f"it answered with the HTTP status {status[1]}", int(status[1]) in CLOSED_TO_ALL)
        if re.search(r"(?i)connect", complaints):
            return Failure("it cannot be reached, or it refused the login", is_down=True)
        return Failure("it did not accept the message", is_down=False)
