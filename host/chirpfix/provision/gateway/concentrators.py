"""SX1301 concentrator boards, as described in boards/concentrators/."""

from typing import Annotated, Literal

from pydantic import Field

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.paths import BOARDS
from chirpfix.formats.toml import Section, read_named

_SPI_PINS = range(8, 12)


class Gain(Section):
    """One calibrated transmit power. The limits are those of Semtech's library."""

    dbm: int
    pa: int = Field(ge=0, le=3)
    mix: int = Field(ge=8, le=15)
    dig: int = Field(ge=0, le=3)


class Band(Section):
    regions: tuple[str, ...]
    gains: tuple[Gain, ...] = Field(min_length=1)


class Concentrator(Section):
    name: str
    title: str
    radio: Literal["SX1255", "SX1257"]
    clock_source: Literal[0, 1]
    rssi_offset: float
    reset_pins: dict[str, Annotated[int, Field(ge=0, le=27)]] = Field(min_length=1)
    bands: tuple[Band, ...]

    def gains_in(self, region: str) -> tuple[Gain, ...]:
        for band in self.bands:
            if region in band.regions:
                return band.gains
        served = ", ".join(name for band in self.bands for name in band.regions)
        raise ChirpfixError(f"The {self.title} cannot serve {region}: it is built for {served} only.")

    def reset_pin(self, backplane: str | None) -> int:
        """The BCM pin of a named backplane, of `gpioN` for other wiring, or of the board's usual one."""
        if backplane is None:
            return next(iter(self.reset_pins.values()))
        free = {f"gpio{pin}": pin for pin in range(2, 28) if pin not in _SPI_PINS}
        pin = (free | self.reset_pins).get(backplane.lower())
        if pin is None:
            raise ChirpfixError(
                f"The {self.title} has no backplane {backplane!r}. Choose from {', '.join(self.reset_pins)}, "
                "or name the reset pin by its BCM number: gpio2 to gpio27, but not SPI's 8 to 11."
            )
        return pin


def load_concentrator(name: str) -> Concentrator:
    return read_named(name, Concentrator, BOARDS / "concentrators", "board")
