"""What the user says about how to read a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from chirpfix.core.errors import ChirpfixError

PLACE_LEVELS = ("building", "floor", "sector", "room", "point")
MESSAGE_ROLES = (
    *("message", "time", "date", "device", "f_cnt", "sf", "frequency_mhz", "gateway", "rssi", "snr"),
    *("arrival_ns", "place", *PLACE_LEVELS, "latitude", "longitude", "x", "y"),
)


@dataclass(frozen=True)
class ReadOptions:
    """The options `--column`, `--header` and `--place-from-name`. `chirpfix.read` describes them."""

    columns: Mapping[str, str] = field(default_factory=dict)  # headings by role; "" means that there is none
    header: Sequence[str] = ()
    place_from_name: bool = False

    def check_roles(self, roles: Sequence[str]) -> None:
        for role in self.columns:
            if role not in roles:
                raise ChirpfixError(
                    f"--column: there is no role {role[:60]!r}. Choose from {', '.join(roles)}."
                )
        if self.place_from_name and self.columns.keys() & {"place", *PLACE_LEVELS}:
            raise ChirpfixError("Take the place either from a --column or with --place-from-name, not both.")


def header_names(header: str | Sequence[str] | None) -> list[str]:
    """The names of `--header`, given as a list or separated by commas."""
    names = header.split(",") if isinstance(header, str) and header else header
    return [name.strip() for name in names or ()]


NO_OPTIONS = ReadOptions()
