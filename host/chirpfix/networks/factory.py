"""Open the source that a site's settings name."""

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.builtin.server import BuiltinSource
from chirpfix.networks.chirpstack import ChirpStackSource
from chirpfix.networks.clock import Clock
from chirpfix.networks.options import SECRET, options_of
from chirpfix.networks.source import Source
from chirpfix.networks.things_stack import ThingsStackSource
from chirpfix.site import Site

DEFAULT_UDP = ("0.0.0.0", 1700)


def open_source(site: Site, udp: tuple[str, int] = DEFAULT_UDP, clock: Clock | None = None) -> Source:
    """`udp` is where the built-in server listens; its `address` has the real port after `start`."""
    clock = clock or Clock()
    match site.settings.network:
        case "builtin":
            return BuiltinSource(site, udp, clock)
        case "ttn":
            return ThingsStackSource(options_of(site), site.secret(SECRET) or "", site.folder, clock)
        case "chirpstack":
            return ChirpStackSource(site, clock)
    raise ChirpfixError(
        f"the site's network is {site.settings.network!r}; use `chirpfix network set builtin|ttn|chirpstack`"
    )
