"""Scanning with the ESP32's own Wi-Fi radio, which is on for no longer than that."""

import gc

import network

from chirpfix_core.scans import MAX_ACCESS_POINTS, strongest


def scan() -> "list[tuple[bytes, int]]":
    """Blocks for about 2.5 s. The driver reports most failures as an empty list, like hearing nothing."""
    gc.collect()
    station = network.WLAN(network.STA_IF)
    try:
        station.active(True)
        return strongest(station.scan(), MAX_ACCESS_POINTS)
    finally:
        station.active(False)  # after a sleep with the radio on, it may not work again
