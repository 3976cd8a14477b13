"""The `network_options` of a site whose network server is not the built-in one."""

import re
import ssl

from pydantic import ValidationInfo, field_validator

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.urls import HOST, is_server_url
from chirpfix.formats.toml import Section, validated
from chirpfix.site import Site
from chirpfix.site.folder import SETTINGS_FILE

SECRET = "network_key"  # its name among the site's secrets: the API keys, or the broker's password
THINGS_ID = r"[a-z0-9](?:-?[a-z0-9]){1,35}"
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class NetworkOptions(Section):
    """`server` is the host that gateways send to, and the default for `mqtt` and `api`."""

    server: str
    application: str | list[str] | None = None
    user: str | None = None
    mqtt: str | None = None
    api: str | None = None
    ca_file: str | None = None
    webhook_only: bool = False

    @field_validator("server")
    @classmethod
    def _check_server(cls, server: str) -> str:
        if not re.fullmatch(HOST, server):
            raise ValueError("it must be a host name, without scheme or port")
        return server

    @field_validator("mqtt", "api")
    @classmethod
    def _check_url(cls, url: str | None, field: ValidationInfo) -> str | None:
        scheme = "mqtt" if field.field_name == "mqtt" else "http"
        if url is not None and not is_server_url(url, scheme):
            raise ValueError(
                f"it must be {scheme}://HOST:PORT or {scheme}s://HOST:PORT, without a login or path"
            )
        return url and url.rstrip("/")

    @property
    def applications(self) -> list[str]:
        return [self.application] if isinstance(self.application, str) else self.application or []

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
