"""The `network_options` of a site whose network server is not the built-in one."""

import re
import ssl
from urllib.parse import urlsplit

from pydantic import ValidationInfo, field_validator

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.toml import Section, validated
from chirpfix.site import Site
from chirpfix.site.folder import SETTINGS_FILE

SECRET = "network_key"  # its name among the site's secrets: an API key, or the broker's password
THINGS_ID = r"[a-z0-9](?:-?[a-z0-9]){1,35}"
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_HOST = r"(?:[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*|\[[0-9A-Fa-f:]+\])"
_FORMS = {
    "server": (_HOST, "a host name, without scheme or port"),
    "mqtt": (rf"mqtts?://{_HOST}(:\d{{1,5}})?/?", "mqtt://HOST:PORT or mqtts://HOST:PORT, without a login"),
    "api": (rf"https?://{_HOST}(:\d{{1,5}})?/?", "https://HOST:PORT, without a login or path"),
}


class NetworkOptions(Section):
    """`server` is the host that gateways send to, and the default for `mqtt` and `api`."""

    server: str
    application: str | None = None
    user: str | None = None
    mqtt: str | None = None
    api: str | None = None
    ca_file: str | None = None
    webhook_only: bool = False

    @field_validator(*_FORMS)
    @classmethod
    def _check_form(cls, text: str | None, field: ValidationInfo) -> str | None:
        pattern, form = _FORMS[str(field.field_name)]
        if text is not None and not (re.fullmatch(pattern, text) and urlsplit(text).port != 0):
            raise ValueError(f"it must be {form}")
        return text and text.rstrip("/")

    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise ChirpfixError(f"{self.ca_file}: {cause}") from None


def options_of(site: Site) -> NetworkOptions:
    return validated(
        NetworkOptions, site.settings.network_options, f"{site.folder / SETTINGS_FILE}, network_options"
    )
