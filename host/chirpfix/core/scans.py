"""What a device hears of Wi-Fi and Bluetooth. In tables and models an access point stands as a gateway."""

import re
from typing import NamedTuple

WIFI, BLE = "wifi", "ble"

ADDRESS = re.compile(r"(?:[0-9a-f]{2}[-:]?){5}[0-9a-f]{2}", re.IGNORECASE)
_NAME = re.compile(rf"(wifi|ble):({ADDRESS.pattern})", re.IGNORECASE)


class Heard(NamedTuple):
    """One entry of a scan. A Bluetooth beacon counts as an access point too."""

    kind: str  # WIFI or BLE
    address: bytes  # six bytes, in written order
    rssi: float

    @property
    def name(self) -> str:
        return access_point_name(self.kind, self.address)


Scan = tuple[Heard, ...]  # no address twice; empty if the device did not scan, or its scan failed


def address_of(text: str) -> bytes:
    """The bytes of a text that matches ADDRESS."""
    return bytes.fromhex(text.replace(":", "").replace("-", ""))


def access_point_name(kind: str, address: bytes) -> str:
    return f"{kind}:{address.hex(':')}"


def parse_access_point(name: str) -> tuple[str, bytes] | None:
    """The kind and address in a name like wifi:3c:9a:07:51:0e:10, or None for a gateway's name."""
    found = _NAME.fullmatch(name.strip())
    return (found[1].lower(), address_of(found[2])) if found else None


def is_access_point(name: str) -> bool:
    return bool(_NAME.fullmatch(name.strip()))
