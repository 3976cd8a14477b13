"""Reading the JSON files that flashing wrote."""

import json

from .fault import Fault

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def read_json(name: str) -> "dict[str, Any]":
    try:
        with open(name) as file:
            content = json.load(file)
    except (OSError, ValueError):
        content = None
    if not isinstance(content, dict):
        raise bad_settings(name)
    return content


def bad_settings(what: str) -> Fault:
    return Fault("Bad settings", what + " is missing or wrong. Run make flash again.")
