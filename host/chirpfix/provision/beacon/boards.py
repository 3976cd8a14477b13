"""Beacon boards: which GPIO each part is wired to. `Board.model_dump(exclude_none=True)` is plain data."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictInt, model_validator

from chirpfix.core.paths import BOARDS
from chirpfix.formats.toml import Section, names_in, read_named

# The ESP32 has no 20, 24 or 28-31; 6-11 hold its flash, and 1 and 3 are the serial line that we flash over.
_USABLE = frozenset(range(40)) - {1, 3, *range(6, 12), 20, 24, *range(28, 32)}
_FIRST_INPUT_ONLY = 34


def _usable(pin: int) -> int:
    if pin not in _USABLE:
        raise ValueError(f"GPIO {pin} does not exist on an ESP32, or belongs to its flash or serial line")
    return pin


def _drivable(pin: int) -> int:
    if pin >= _FIRST_INPUT_ONLY:
        raise ValueError(f"GPIO {pin} can only be an input")
    return pin


Input = Annotated[StrictInt, AfterValidator(_usable)]
Output = Annotated[Input, AfterValidator(_drivable)]


class Radio(Section):
    sck: Output
    miso: Input
    mosi: Output
    cs: Output
    reset: Output
    dio0: Input


class I2cBus(Section):
    sda: Output
    scl: Output


class Display(I2cBus):
    reset: Output | None = None


class Led(Section):
    pin: Output
    active_low: bool = False


class Battery(Section):
    pin: Input
    divider: float = Field(ge=1)  # battery volts per volt at the pin


class Gps(Section):
    rx: Input  # as the ESP32 sees them
    tx: Output
    baud: int = Field(default=9600, gt=0)


class Board(Section):
    name: str
    title: str
    buttons: tuple[Input, ...] = Field(min_length=1)  # low when pressed
    radio: Radio
    display: Display
    vext: Output | None = None  # driven low to power the display and the battery divider
    led: Led | None = None
    battery: Battery | None = None
    pmu: I2cBus | None = None
    gps: Gps | None = None

    @model_validator(mode="after")
    def _each_pin_has_one_job(self) -> Self:
        jobs = [("buttons", pin) for pin in self.buttons] + [("vext", self.vext)]
        for part in ("radio", "display", "led", "battery", "pmu", "gps"):
            for key, pin in getattr(self, part) or ():
                if key not in ("active_low", "divider", "baud"):
                    jobs.append((key if key in ("sda", "scl") else f"{part}.{key}", pin))  # I2C is shared
        owners: dict[int, str] = {}
        for job, pin in jobs:
            if pin is not None and owners.setdefault(pin, job) != job:
                raise ValueError(f"GPIO {pin} is both {owners[pin]} and {job}")
        return self


def board_names() -> list[str]:
    return names_in(BOARDS)


def load_board(name: str) -> Board:
    """A bundled board by its name, or the user's own by the path of its .toml file."""
    return read_named(name, Board, BOARDS, "board")
