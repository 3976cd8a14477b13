"""The processors that a beacon can have, as far as flashing tells them apart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str  # as esptool's --chip takes it
    title: str  # as esptool reports it
    image_name: str  # MicroPython's generic board
    release: str  # the newest on which the firmware has run in an emulator, as the image's name has it
    image_address: int
    image_chip_id: int  # in an image's header
    usable_pins: frozenset[int]
    input_only_pins: frozenset[int]
    has_usb: bool


ESP32 = Chip(
    name="esp32",
    title="ESP32",
    image_name="ESP32_GENERIC",
    release="20260406-v1.28.0",
    image_address=0x1000,
    image_chip_id=0,
    # It has no 20, 24 or 28-31; 6-11 hold its flash, and 1 and 3 are the serial line that we flash over.
    usable_pins=frozenset(range(40)) - {1, 3, *range(6, 12), 20, 24, *range(28, 32)},
    input_only_pins=frozenset(range(34, 40)),
    has_usb=False,
)
ESP32_S3 = Chip(
    name="esp32s3",
    title="ESP32-S3",
    image_name="ESP32_GENERIC_S3",
    release="20250911-v1.26.1",
    image_address=0,
    image_chip_id=9,
    # It has no 22-25; 26-32 hold its flash, 19 and 20 are USB, and 43 and 44 the serial line.
    usable_pins=frozenset(range(49)) - {19, 20, *range(22, 33), 43, 44},
    input_only_pins=frozenset(),
    has_usb=True,
)
CHIPS = {chip.name: chip for chip in (ESP32, ESP32_S3)}
