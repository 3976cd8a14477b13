"""How a model numbers access points: by a hash of their address, so that a beacon needs no list of them."""

from binascii import crc32

from .fingerprint import MAX_GATEWAY_NUMBER, reading

_FIRST_NUMBER = MAX_GATEWAY_NUMBER + 1
_NUMBERS = 65536 - _FIRST_NUMBER


def number_of(address: bytes) -> int:
    return _FIRST_NUMBER + int(crc32(address)) % _NUMBERS


def radio_of(address: bytes) -> bytes:
    """What the addresses of one radio share: makers vary the first byte and the last hex digit."""
    return address[1:5] + bytes([address[5] & 0xF0])


def number_in(known: "dict[int, int]", address: bytes) -> int:
    """The address's own number, unless the model knows only its radio. `known` is a lookup's `rows`."""
    own, radio = number_of(address), number_of(radio_of(address))
    return radio if own not in known and radio in known else own


def scan_readings(known: "dict[int, int]", scan: "list[tuple[bytes, int]]") -> "list[tuple[int, int, int]]":
    """A fingerprint's readings for addresses with their RSSI. Each radio counts once, at its strongest."""
    weakest_first = sorted(scan, key=lambda heard: heard[1])
    strongest = {number_in(known, address): rssi for address, rssi in weakest_first}
    return [reading(number, rssi, None) for number, rssi in strongest.items()]
