"""Concentrator boards, as described in boards/concentrators/."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.paths import BOARDS
from chirpfix.formats.toml import Section, read_named

_SPI_PINS = range(8, 12)
_I2C_PINS = (2, 3)

Pin = Annotated[int, Field(ge=0, le=27)]


class Sx125xGain(Section):
    """One calibrated transmit power of an SX1255 or SX1257. The limits are those of Semtech's library."""

    dbm: int
    pa: int = Field(ge=0, le=3)
    mix: int = Field(ge=8, le=15)
    dig: int = Field(ge=0, le=3)

    def settings(self) -> dict[str, int]:
        return {"pa_gain": self.pa, "mix_gain": self.mix, "dig_gain": self.dig, "dac_gain": 3}


class Sx1250Gain(Section):
    """One transmit power of an SX1250. `index` is the radio's own output in dBm, before the amplifier."""

    dbm: int
    pa: int = Field(ge=0, le=1)
    index: int = Field(ge=0, le=22)

    def settings(self) -> dict[str, int]:
        return {"pa_gain": self.pa, "pwr_idx": self.index}


Gain = Sx125xGain | Sx1250Gain


class Band(Section):
    regions: tuple[str, ...]
    gains: tuple[Gain, ...] = Field(min_length=1)


class Concentrator(Section):
    name: str
    title: str
    chip: Literal["SX1301", "SX1302", "SX1303"] = "SX1301"
    radio: Literal["SX1255", "SX1257", "SX1250"]
    clock_source: Literal[0, 1]
    rssi_offset: float
    has_temperature_sensor: bool = True  # matters only with an SX1302 or SX1303
    enable_pins: tuple[Pin, ...] = ()  # held high while the gateway runs
    reset_pins: dict[str, Pin] = Field(min_length=1)
    bands: tuple[Band, ...]

    @property
    def family(self) -> str:
        """The chip that the forwarders are built for. An SX1303 is an SX1302 with fine timestamps."""
        return "SX1301" if self.chip == "SX1301" else "SX1302"

    @property
    def has_fine_timestamps(self) -> bool:
        return self.chip == "SX1303"

    @model_validator(mode="after")
    def _check_radio(self) -> Self:
        is_sx1250 = self.radio == "SX1250"
        if is_sx1250 != (self.family == "SX1302"):
            raise ValueError("an SX1302 or SX1303 needs the radio SX1250, and an SX1301 an SX1255 or SX1257")
        if any(isinstance(gain, Sx1250Gain) != is_sx1250 for band in self.bands for gain in band.gains):
            raise ValueError("the gains of an SX1250 have an index, and those of other radios mix and dig")
        return self

    def gains_in(self, region: str) -> tuple[Gain, ...]:
        for band in self.bands:
            if region in band.regions:
                return _with_lower_powers(band.gains)
        served = ", ".join(name for band in self.bands for name in band.regions)
        raise ChirpfixError(f"The {self.title} cannot serve {region}: it is built for {served} only.")

    def reset_pin(self, backplane: str | None) -> int:
        """The BCM pin of a named backplane, of `gpioN` for other wiring, or of the board's usual one."""
        if backplane is None:
            return next(iter(self.reset_pins.values()))
        taken = sorted({*_SPI_PINS, *self.enable_pins, *(_I2C_PINS if self.family == "SX1302" else ())})
        free = {f"gpio{pin}": pin for pin in range(2, 28) if pin not in taken}
        pin = (free | self.reset_pins).get(backplane.lower())
        if pin is None:
            raise ChirpfixError(
                f"The {self.title} has no backplane {backplane!r}. Choose from {', '.join(self.reset_pins)}, "
                f"or name the BCM reset pin: gpio2 to gpio27, except {', '.join(map(str, taken))}."
            )
        return pin


def _with_lower_powers(gains: tuple[Gain, ...]) -> tuple[Gain, ...]:
    """An SX1250's table starts at 12 dBm, too high for a good antenna. Each index below is 1 dB less."""
    lowest = min(gains, key=lambda gain: gain.dbm)
    if not isinstance(lowest, Sx1250Gain):
        return gains
    lower = [
        Sx1250Gain(dbm=lowest.dbm - (lowest.index - index), pa=lowest.pa, index=index)
        for index in range(lowest.index)
    ]
    return (*lower, *gains)


def load_concentrator(name: str) -> Concentrator:
    return read_named(name, Concentrator, BOARDS / "concentrators", "board")
