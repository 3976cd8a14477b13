"""Locate things with LoRaWAN signal fingerprints and no GPS.

>>> model = chirpfix.train(chirpfix.read("survey.csv"))
>>> model.locate(chirpfix.read("today.csv"))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chirpfix.core.errors import ChirpfixError

if TYPE_CHECKING:
    from chirpfix import peers
    from chirpfix.core.geometry import metres
    from chirpfix.core.messages import Messages
    from chirpfix.evaluation.comparison import compare
    from chirpfix.evaluation.holdout import evaluate
    from chirpfix.formats.reader import read
    from chirpfix.model.model import Model, load
    from chirpfix.training.locator import Locator
    from chirpfix.training.pipeline import train

__all__ = [
    "ChirpfixError",
    "Locator",
    "Messages",
    "Model",
    "compare",
    "evaluate",
    "load",
    "metres",
    "peers",
    "read",
    "train",
]

# Loaded on first use, so that locating never waits for the libraries of training.
_MODULES = {
    "Locator": "training.locator",
    "Messages": "core.messages",
    "Model": "model.model",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.holdout",
    "load": "model.model",
    "metres": "core.geometry",
    "read": "formats.reader",
    "train": "training.pipeline",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name == "peers":
        return import_module("chirpfix.peers")
    if name not in _MODULES:
        raise AttributeError(f"module 'chirpfix' has no attribute {name!r}")
    return getattr(import_module(f"chirpfix.{_MODULES[name]}"), name)
