"""Sharing memory between Python and the Wi-Fi driver, which takes its own from ESP-IDF."""

import os

import esp32
import network
from micropython import const

_KEPT_BYTES = const(17 * 1024)  # less overheads and the other drivers, that leaves over 10 kB for a scan
_MIN_FREE_BYTES = const(8 * 1024)
_MAX_STEP_BYTES = const(96 * 1024)  # with PSRAM there is no need to take it all
_REMAINDER_WORDS = const(16)  # MicroPython takes a step for empty if only its first 16 bytes are in use
_step: "list[int]" = []


def reserve() -> None:
    """Call it before the heap first grows, and so before the kernel is loaded.

    Left alone, a classic ESP32's heap grows by 56 kB and then by all the rest, and no driver works any more.
    One large request makes it grow once, by all that can be spared. What is left of the list keeps that step
    from being given back.
    """
    global _step
    if _step:
        return
    network.WLAN(network.STA_IF)  # the driver keeps its memory until the next start
    _, free, largest_block, _ = max(esp32.idf_heap_info(esp32.HEAP_DATA), key=lambda region: region[2])
    code_room = sum([region[1] for region in esp32.idf_heap_info(esp32.HEAP_EXEC)]) - free
    for_kernel = max(os.stat("chirpfix_core/kernel.mpy")[6] - code_room, 0)
    remainder = [0] * _REMAINDER_WORDS
    _step = [0] * (min(largest_block - for_kernel - _KEPT_BYTES, _MAX_STEP_BYTES) // 4)
    _step.clear()
    _step.extend(remainder)  # in place, and with no allocation in between that could start a collection


def check() -> None:
    """Raise MemoryError if the heap has grown into what was kept, for lack of which a driver may crash."""
    if sum([region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA)]) < _MIN_FREE_BYTES:
        raise MemoryError("no memory is left for Wi-Fi")
