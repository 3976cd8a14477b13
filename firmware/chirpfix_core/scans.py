"""What a beacon keeps of a Wi-Fi scan, and how its uplinks carry that. See docs/reference/payloads.md."""

import struct

from .access_points import radio_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

VERSION_WITH_SCAN = 2  # of an uplink
ENTRY_FORMAT = ">6sb"  # address, RSSI
ENTRY_BYTES = 7
MAX_ACCESS_POINTS = 7  # a plain uplink then has 51 bytes


def strongest(networks: "Iterable[tuple[Any, ...]]", count: int) -> "list[tuple[bytes, int]]":
    """The address and RSSI of the `count` strongest radios, from rows like those of `WLAN.scan`.

    A radio goes by its lowest address, which varies less than its strongest. Networks whose owners have
    opted out of positioning, by their name or by hiding it, are left out.
    """
    radios: dict[bytes, tuple[bytes, int]] = {}
    for network in sorted(networks, key=lambda network: -network[3]):
        name, address, channel, rssi = network[:4]
        if name.strip(b"\0") and not name.lower().endswith(b"_nomap"):
            radio = radio_of(address) + bytes([channel])
            if radio in radios:
                radios[radio] = min(address, radios[radio][0]), radios[radio][1]
            elif len(radios) < count:  # a busy building must not fill the heap
                radios[radio] = address, rssi
    return sorted(radios.values(), key=lambda entry: -entry[1])


def with_scan(payload: bytes, scan: "list[tuple[bytes, int]]") -> bytes:
    """An uplink's payload with these access points. Without any, it stays of version 1."""
    if not scan:
        return payload
    entries = b"".join([struct.pack(ENTRY_FORMAT, *entry) for entry in scan])
    return bytes([VERSION_WITH_SCAN << 4 | payload[0] & 0x0F]) + payload[1:] + entries
