"""Fitting the cell classifier in Keras."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.training.recipe import Recipe

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")

import keras
import tensorflow as tf

tf.get_logger().setLevel("ERROR")  # each shape compiles a function of its own, which it would warn of

Layer = tuple[NDArray[np.float64], NDArray[np.float64]]  # weights as (inputs, outputs), and biases
# Inputs as (messages, inputs); then the target cells and their shares, each as (messages, some).
Batches = tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.float32]]

_WARM_UP_STEPS = 50
_MAX_STEPS_PER_CALL = 50
_MAX_BYTES_PER_CALL = 32_000_000


def fit_network(
    draw: Callable[[int], Batches],
    scales: NDArray[np.float64],
    widths: list[int],
    steps: int,
    recipe: Recipe,
    seed: int,
    progress: Callable[[float], None],
) -> tuple[list[Layer], list[tuple[float, float]]]:
    """Train on `draw(count)`. Returns layers that take its inputs unscaled, and the loss and accuracy."""
    at_once = min(_MAX_STEPS_PER_CALL, max(_MAX_BYTES_PER_CALL // (recipe.batch * len(scales)), 1))
    calls = -(-steps // at_once)
    rates = np.full(calls * at_once, recipe.learning_rate, np.float32)
    if recipe.cosine_decay:
        step = np.arange(len(rates))
        rates *= np.minimum((step + 1) / _WARM_UP_STEPS, (1 + np.cos(np.pi * step / len(rates))) / 2)
    trainer, curves = _trainer(len(scales), tuple(widths), recipe.weight_decay), []
    with trainer.lock:
        trainer.reset(seed)
        for call, some_rates in enumerate(rates.reshape(calls, at_once), 1):
            batches = (part.reshape(at_once, recipe.batch, -1) for part in draw(at_once * recipe.batch))
            loss, accuracy = trainer.take_steps(*batches, scales.astype(np.float32), some_rates).numpy()
            curves.append((float(loss), float(accuracy)))
            progress(call / calls)
        weights = [values.astype(np.float64) for values in trainer.network.get_weights()]
    weights[0] *= scales[:, None]
    return list(zip(weights[::2], weights[1::2], strict=True)), curves


class _Trainer:
    """A network and its optimiser. Compiling their steps takes seconds, so fits of one shape share them."""

    def __init__(self, inputs: int, widths: tuple[int, ...], weight_decay: float) -> None:
        self.lock = threading.Lock()
        hidden = [keras.layers.Dense(width, "relu") for width in widths[:-1]]
        self.network = keras.Sequential([keras.Input((inputs,)), *hidden, keras.layers.Dense(widths[-1])])
        self._optimizer = keras.optimizers.Adam(weight_decay=weight_decay or None)
        self._optimizer.exclude_from_weight_decay(var_names=["bias"])
        self._optimizer.build(self.network.trainable_variables)
        # Keras' own loop spends longer between steps of this size than in them, so XLA gets many at once.
        # AutoGraph would leave the code that it generates in the temporary folder.
        self.take_steps = tf.function(self._take_steps, jit_compile=True, autograph=False)

    def reset(self, seed: int) -> None:
        for number, layer in enumerate(self.network.layers):
            layer.kernel.assign(keras.initializers.GlorotUniform(seed + number)(layer.kernel.shape))
            layer.bias.assign(np.zeros(layer.bias.shape))
        for variable in self._optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))

    def _take_steps(self, inputs: Any, cells: Any, shares: Any, scales: Any, rates: Any) -> Any:
        (steps, batch, _), outputs = inputs.shape, self.network.output_shape[1]
        variables = self.network.trainable_variables
        first_cell = tf.range(batch)[:, None] * outputs

        def take_step(step: Any, totals: Any) -> tuple[Any, Any]:
            at = tf.reshape(cells[step] + first_cell, [-1, 1])
            targets = tf.scatter_nd(at, tf.reshape(shares[step], [-1]), [batch * outputs])
            with tf.GradientTape() as tape:
                logits = self.network(tf.cast(inputs[step], tf.float32) * scales)
                loss = tf.reduce_mean(
                    tf.nn.softmax_cross_entropy_with_logits(tf.reshape(targets, logits.shape), logits)
                )
            self._optimizer.learning_rate.assign(rates[step])
            self._optimizer.apply(tape.gradient(loss, variables), variables)
            right = tf.gather(logits, cells[step, :, 0], batch_dims=1) >= tf.reduce_max(logits, axis=1)
            return step + 1, totals + tf.stack([loss, tf.reduce_mean(tf.cast(right, tf.float32))])

        _, totals = tf.while_loop(lambda step, _: step < steps, take_step, (0, tf.zeros(2)))
        return totals / steps


_trainer = lru_cache(maxsize=8)(_Trainer)
