"""Seeded damage to valid input. Set CHIRPFIX_FUZZ=100 to try a hundred times as many cases."""

import copy
import os
import random

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    2**32,
    2**63,
    1e308,
    -1e308,
    "",
    "x",
    "7",
    "\0",
    "é" * 300,
    [],
    [1],
    {},
    {"a": None},
]
_ODD_TEXT = [
    *(bytes([byte]) for byte in b",;\t| \"'\n\r#-.:/=<>[]{}09eZ\0\xff"),
    *b"nan inf 1e999 99999999999999999999 -200 null 31/12/27 12:30 +99:99 rssi_1 gateway x date".split(),
    "\u0663\u2028".encode(),
    b"",
]


def seeds(count):
    return map(random.Random, range(count * int(os.environ.get("CHIRPFIX_FUZZ", 1))))


def damaged(content, rng):
    """`content` with a few stretches replaced, dropped or repeated, or cut off."""
    for _ in range(rng.randint(1, 3)):
        at, source = rng.randint(0, len(content)), rng.randint(0, len(content))
        piece = rng.choice([*rng.choices(_ODD_TEXT, k=3), content[source : source + 20], rng.randbytes(1)])
        content = content[:at] + piece + content[at + rng.choice([0, 1, len(piece), 8]) :]
    return content[: rng.randint(0, len(content))] if rng.random() < 0.1 else content


def with_odd_value(document, rng):
    """A copy of parsed JSON with one value, at any depth, replaced or removed."""
    part = document = copy.deepcopy(document)
    while True:
        key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
        if not (part[key] and isinstance(part[key], dict | list) and rng.random() < 0.75):
            break
        part = part[key]
    if rng.random() < 0.1:
        del part[key]
    else:
        part[key] = rng.choice(ODD_VALUES)
    return document
