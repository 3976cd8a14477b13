"""Fetching a file from the internet."""

import logging

import httpx

from chirpfix.core.errors import ChirpfixError

log = logging.getLogger(__name__)


def download(url: str, max_bytes: int, advice: str) -> bytes:
    """The content at `url`. If the download fails, the error ends with `advice`."""
    log.info("Downloading %s", url)
    content = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > max_bytes:
                    raise ChirpfixError(f"{url} is larger than {max_bytes // 10**6} MB. {advice}")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error).partition(" for url")[0]
        raise ChirpfixError(f"Could not download {url} ({cause}). {advice}") from None
    return bytes(content)
