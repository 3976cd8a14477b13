"""Which entries of a Wi-Fi scan count. An entry is an access point's address of six bytes, and its RSSI."""

MAX_ACCESS_POINTS = 7  # in an uplink: 51 bytes, which Europe allows at every spreading factor
ADDRESS_BYTES = 6

_NO_ADDRESSES = (bytes(ADDRESS_BYTES), b"\xff" * ADDRESS_BYTES)


def is_mappable(name: bytes) -> bool:
    """False for a network whose owner has opted out of positioning, by its name or by hiding that."""
    return bool(name) and not name.lower().endswith(b"_nomap")


def radio_of(address: bytes) -> bytes:
    """What the addresses of one radio share. Makers vary the first byte or the last hex digit."""
    return address[1:5] + bytes([address[5] & 0xF0])


def strongest(entries: "list[tuple[bytes, int]]", count: int) -> "list[tuple[bytes, int]]":
    """The `count` strongest radios, strongest first, each by its strongest address."""
    kept, radios = [], set()
    for address, rssi in sorted(entries, key=lambda entry: (-entry[1], entry[0])):
        radio = radio_of(address)
        if radio not in radios and address not in _NO_ADDRESSES:
            radios.add(radio)
            kept.append((address, rssi))
    return kept[:count]
