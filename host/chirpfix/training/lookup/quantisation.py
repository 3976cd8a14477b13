"""From a network of floats to the kernel's integers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.training.lookup.inputs import Inputs
from chirpfix_core import kernel
from chirpfix_core.layout import MAX_GAIN

_MAX_INPUT_GAIN = 64
_MAX_ACTIVATION = 900  # of kernel.MAX_ACTIVATION, leaving room for messages unlike the sample
_BIAS_INPUT = 256
_TINY = 1e-9


@dataclass(frozen=True)
class IntegerLayer:
    weights: NDArray[np.uint8]  # 128 too high; the last row holds the biases
    gains: NDArray[np.int64]  # per output, and empty for the last layer
    shift: int
    bias_input: int


@dataclass(frozen=True)
class IntegerNetwork:
    term_gains: list[int]
    context_gain: int
    layers: list[IntegerLayer]

    @classmethod
    def blank(cls, inputs: Inputs, widths: list[int]) -> "IntegerNetwork":
        """Of the right size, with gains of 1: enough to encode messages for training."""
        layers = [
            IntegerLayer(np.zeros((rows + 1, width), np.uint8), np.zeros(width, np.int64), 1, 0)
            for rows, width in pairwise([inputs.width, *widths])
        ]
        return cls([1] * len(inputs.terms), 1, layers)


def quantise(
    layers: list[tuple[NDArray[np.float64], NDArray[np.float64]]],
    inputs: Inputs,
    sample: NDArray[np.uint8],
    temperature: float,
) -> IntegerNetwork:
    """Scale every unit and term so that its weights fill 8 bits. `sample` shows how large activations get."""
    sizes = np.abs(layers[0][0]).max(axis=1)
    term_of = inputs.per_input(np.arange(len(inputs.terms)), len(inputs.terms))
    largest = np.array([sizes[term_of == i].max(initial=_TINY) for i in range(len(inputs.terms) + 1)])
    *term_gains, context_gain = np.ceil(largest / largest.max() * _MAX_INPUT_GAIN).astype(int).tolist()
    scale = inputs.per_input(term_gains, context_gain)  # integer units per float unit, for each input

    # Softmax ignores what all cells share, so each row of the last layer is centred on its own range.
    weights, biases = (_centred(values) * kernel.PER_NAT / temperature for values in layers[-1])
    layers = [*layers[:-1], (weights, biases)]
    activations, result, last_shift = sample.astype(np.float32), [], 1
    for i, ((weights, biases), (following, _)) in enumerate(pairwise(layers)):
        activations = np.maximum(activations @ weights.astype(np.float32) + biases, 0)
        weights = weights / scale[:, None]
        # A unit that is all bias must not coarsen the biases of the others.
        largest = np.maximum(np.abs(weights).max(axis=0), np.abs(biases) / _BIAS_INPUT)
        unit_scale = 127 / largest.clip(_TINY)
        importance = np.abs(following).max(axis=1).clip(_TINY)
        per_importance = _MAX_ACTIVATION / max((activations.max(axis=0) * importance).max(), 1.0)
        if i == len(layers) - 2:  # costs come from the last sums by a shift alone
            last_shift = max(int(np.log2(126 * per_importance)), 1)
            per_importance = 2**last_shift / 126
        ratio = importance * per_importance / unit_scale
        shift = int(np.clip(np.log2(MAX_GAIN / ratio.max()), 1, 30))
        gains = np.ceil(ratio * 2**shift).clip(1, MAX_GAIN).astype(np.int64)
        result.append(_rounded(weights * unit_scale, biases * unit_scale, gains, shift))
        scale = gains * unit_scale / 2**shift
    weights, biases = (values * 2**last_shift for values in layers[-1])
    result.append(_rounded(weights / scale[:, None], biases, np.zeros(0, np.int64), last_shift))
    return IntegerNetwork(term_gains, context_gain, result)


def _centred(values: NDArray[np.float64]) -> Any:
    return values - (values.max(axis=-1, keepdims=True) + values.min(axis=-1, keepdims=True)) / 2


def _rounded(
    weights: NDArray[Any], biases: NDArray[Any], gains: NDArray[np.int64], shift: int
) -> IntegerLayer:
    bias_input = int(np.clip(np.ceil(np.abs(biases).max() / 127), 1, 0xFFFF))
    rows = np.vstack([weights, biases / bias_input]).round().clip(-127, 127)
    return IntegerLayer((rows + 128).astype(np.uint8), gains, shift, bias_input)
