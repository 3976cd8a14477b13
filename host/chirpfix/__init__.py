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
    from chirpfix.evaluation.indoor_paper import indoor_paper
    from chirpfix.evaluation.outdoor_paper import outdoor_paper
    from chirpfix.formats.reader import read
    from chirpfix.model.model import Model, load
    from chirpfix.training.estimator import neg_mean_error_m
    from chirpfix.training.locator import Locator
    from chirpfix.training.pipeline import train
    from chirpfix.training.scoring.splits import HoldOut

__all__ = [
    "ChirpfixError",
    "HoldOut",
    "Locator",
    "Messages",
    "Model",
    "compare",
    "evaluate",
    "indoor_paper",
    "load",
    "metres",
    "neg_mean_error_m",
    "outdoor_paper",
    "peers",
    "read",
    "train",
]

# Loaded on first use, so that locating never waits for the libraries of training.
_MODULES = {
    "HoldOut": "training.scoring.splits",
    "Locator": "training.locator",
    "Messages": "core.messages",
    "Model": "model.model",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.holdout",
    "indoor_paper": "evaluation.indoor_paper",
    "load": "model.model",
    "metres": "core.geometry",
    "neg_mean_error_m": "training.estimator",
    "outdoor_paper": "evaluation.outdoor_paper",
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
