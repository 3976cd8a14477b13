"""Beacon boards: which GPIO each part is wired to. `Board.model_dump(exclude_none=True)` is plain data."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from chirpfix.core.paths import BOARDS
from chirpfix.formats.toml import Section, names_in, read_named
from chirpfix.provision.beacon.chips import CHIPS, Chip

_INPUT, _OUTPUT = "input", "output"
Input = Annotated[StrictInt, _INPUT]
Output = Annotated[StrictInt, _OUTPUT]
OptionalInput = Annotated[StrictInt | None, _INPUT]
OptionalOutput = Annotated[StrictInt | None, _OUTPUT]

_TCXO_VOLTS = (1.6, 1.7, 1.8, 2.2, 2.4, 2.7, 3.0, 3.3)
_KEYS_OF_ONE_RADIO = {
    "tcxo_enable": "sx1276",
    "busy": "sx1262",
    "rx_enable": "sx1262",
    "tcxo_volts": "sx1262",
}


class Radio(Section):
    chip: Literal["sx1276", "sx1262"] = "sx1276"
    sck: Output
    miso: Input
    mosi: Output
    cs: Output
    reset: Output
    dio0: OptionalInput = None  # the firmware polls, and does not need it
    tcxo_enable: OptionalOutput = None  # high powers an SX1276's TCXO
    busy: OptionalInput = None
    rx_enable: OptionalOutput = None  # high while receiving
    tcxo_volts: float | None = None  # which the SX1262 gives its TCXO through DIO3

    @model_validator(mode="after")
    def _keys_suit_the_chip(self) -> Self:
        for key, chip in _KEYS_OF_ONE_RADIO.items():
            if getattr(self, key) is not None and chip != self.chip:
                raise ValueError(f'{key} is only for chip = "{chip}"')
        if self.chip == "sx1262" and self.busy is None:
            raise ValueError("an SX1262 needs its busy pin")
        if self.tcxo_volts not in (None, *_TCXO_VOLTS):
            raise ValueError(f"tcxo_volts must be one of {', '.join(map(str, _TCXO_VOLTS))}")
        return self


class I2cBus(Section):
    sda: Output
    scl: Output


class Display(I2cBus):
    reset: OptionalOutput = None
    add_on: bool = False  # the board is sold without it


class Led(Section):
    pin: Output
    active_low: bool = False


class Battery(Section):
    pin: Input
    divider: float = Field(ge=1)  # battery volts per volt at the pin
    enable: OptionalOutput = None  # connects the divider


class Gps(Section):
    rx: Input  # as the ESP32 sees them
    tx: Output
    baud: int = Field(default=9600, gt=0)


class Board(Section):
    name: str
    title: str
    chip: Literal["esp32", "esp32s3"] = "esp32"
    buttons: tuple[StrictInt, ...] = Field(min_length=1)  # low when pressed
    radio: Radio
    display: Display
    vext: OptionalOutput = None  # driven low to power the display and the battery divider
    led: Led | None = None
    battery: Battery | None = None
    pmu: I2cBus | None = None
    gps: Gps | None = None

    @property
    def processor(self) -> Chip:
        return CHIPS[self.chip]

    @model_validator(mode="after")
    def _each_pin_has_one_job_that_it_can_do(self) -> Self:
        chip, owners = self.processor, dict[int, str]()
        for key, pin, is_output in [*(("buttons", pin, False) for pin in self.buttons), *_pins_of(self)]:
            if pin not in chip.usable_pins:
                raise ValueError(
                    f"{key}: GPIO {pin} does not exist on an {chip.title}, "
                    "or belongs to its flash, USB or serial line"
                )
            if is_output and pin in chip.input_only_pins:
                raise ValueError(f"{key}: GPIO {pin} can only be an input")
            job = key[-3:] if key.endswith((".sda", ".scl")) else key  # parts may share an I2C bus
            if owners.setdefault(pin, job) != job:
                raise ValueError(f"GPIO {pin} is both {owners[pin]} and {job}")
        return self


def _pins_of(section: Section, prefix: str = "") -> Iterator[tuple[str, int, bool]]:
    """Each pin's key and number, and whether the ESP32 drives it."""
    for key, value in section:
        marks = type(section).model_fields[key].metadata
        if isinstance(value, Section):
            yield from _pins_of(value, f"{key}.")
        elif value is not None and (_INPUT in marks or _OUTPUT in marks):
            yield prefix + key, value, _OUTPUT in marks


def board_names() -> list[str]:
    return names_in(BOARDS)


def load_board(name: str) -> Board:
    """A bundled board by its name, or the user's own by the path of its .toml file."""
    return read_named(name, Board, BOARDS, "board")
