"""Whose a token is, and which role a request needs."""

import logging
import re
from typing import get_args

from chirpfix.core.errors import ChirpfixError
from chirpfix.site import Site
from chirpfix.site.registers.tokens import Holder, Role, digest_of

log = logging.getLogger(__name__)

WEBHOOK_PATH = "/api/webhook"
LOCATE_PATH = "/api/locate"  # a POST that changes nothing
_ROLES = get_args(Role)  # each may do all that those before it may
# What the views Set up, Survey and Visits add and edit. Joining places removes one, so it is not here.
_SURVEY_PATHS = re.compile(r"/api/(survey/\w+|visits|gateways|places(/\d+)?|plans(/\d+(/image)?)?)")


def role_needed(method: str, path: str) -> Role:
    """A route that changes something is for `admin`, unless it is named here."""
    if method == "GET" or path == LOCATE_PATH:
        return "read"
    return "survey" if method != "DELETE" and _SURVEY_PATHS.fullmatch(path) else "admin"


def includes(role: Role, needed: Role) -> bool:
    return _ROLES.index(role) >= _ROLES.index(needed)


class Holders:
    """The holders of the site's two shared tokens and of its named ones, which may change at any time."""

    def __init__(self, site: Site) -> None:
        self._tokens = site.tokens
        self._shared = [
            Holder(name="read_token", role="read", digest=digest_of(site.read_token)),
            Holder(name="http_token", role="admin", digest=digest_of(site.token)),
        ]
        self._webhook_token = site.secret("webhook_token")
        self._version: object = None
        self._by_digest: dict[str, Holder] = {}

    def of(self, token: str) -> Holder | None:
        """The time that this takes tells something of the digest only, and so nothing of a token."""
        if (version := self._file_version()) != self._version:
            self._version = version
            self._by_digest = {holder.digest: holder for holder in [*self._named(), *self._shared]}
        return self._by_digest.get(digest_of(token))

    def of_webhook(self, token: str) -> Holder | None:
        """As `of`, but the token that a restored site had before counts too."""
        if self._webhook_token and digest_of(token) == digest_of(self._webhook_token):
            return Holder(name="webhook_token", role="admin", digest=digest_of(token))
        return self.of(token)

    def _file_version(self) -> tuple[int, ...]:
        try:
            status = self._tokens.path.stat()
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_ctime_ns, status.st_size

    def _named(self) -> list[Holder]:
        try:
            return self._tokens.all()
        except (ChirpfixError, OSError) as error:
            log.error("No named token is accepted until this is mended: %s", error)
            return []
