"""Checking the addresses of servers that users type into settings."""

import re
from urllib.parse import urlsplit

HOST = r"(?:[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*|\[[0-9A-Fa-f:]+\])"


def is_server_url(url: str, scheme: str, *, allow_user: bool = False) -> bool:
    """Whether `url` is SCHEME[s]://[USER@]HOST[:PORT], with no password or path.

    Raises ValueError if the port is out of range.
    """
    user = r"(?:[^/:@\s]+@)?" if allow_user else ""
    return bool(re.fullmatch(rf"{scheme}s?://{user}{HOST}(?::\d+)?/?", url)) and urlsplit(url).port != 0
