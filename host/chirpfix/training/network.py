"""Fitting the cell classifier in Keras."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.training.recipe import Recipe

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")

import keras
import tensorflow as tf

tf.get_logger().setLevel("ERROR")  # each fit compiles a function of its own, which it would warn of

Layer = tuple[NDArray[np.float64], NDArray[np.float64]]  # weights as (inputs, outputs), and biases
# Inputs as (messages, inputs); then the target cells and their shares, each as (messages, some).
Examples = tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.float32]]

_WARM_UP_STEPS = 50
_MAX_STEPS_PER_CALL = 100
_MAX_BYTES_PER_CALL = 32_000_000


def fit_network(
    draw: Callable[[int], Examples],
    scales: NDArray[np.float64],
    widths: list[int],
    steps: int,
    recipe: Recipe,
    seed: int,
    report: Callable[[float, float, float], None],
) -> list[Layer]:
    """Train on `draw(count)`, and return layers that take its inputs unscaled.

    `report` gets the share of the work done, and the loss and accuracy of the latest batches.
    """
    network = _build(scales, widths, seed)
    rate: Any = recipe.learning_rate
    if recipe.cosine_decay:
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, max(steps - _WARM_UP_STEPS, 1), warmup_target=rate, warmup_steps=_WARM_UP_STEPS
        )
    optimizer = keras.optimizers.Adam(rate, epsilon=recipe.epsilon, weight_decay=recipe.weight_decay or None)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    optimizer.build(network.trainable_variables)

    # Keras' own loop spends longer between steps of this size than in them, so XLA gets many steps at once.
    @tf.function(jit_compile=True)
    def take_steps(inputs: Any, cells: Any, shares: Any) -> Any:
        totals = tf.zeros(2)
        first_cell = tf.range(recipe.batch)[:, None] * widths[-1]
        for step in tf.range(inputs.shape[0]):
            at = tf.reshape(cells[step] + first_cell, [-1, 1])
            targets = tf.scatter_nd(at, tf.reshape(shares[step], [-1]), [recipe.batch * widths[-1]])
            with tf.GradientTape() as tape:
                logits = network(inputs[step])
                loss = tf.reduce_mean(
                    tf.nn.softmax_cross_entropy_with_logits(tf.reshape(targets, logits.shape), logits)
                )
            optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)
            right = tf.gather(logits, cells[step, :, 0], batch_dims=1) >= tf.reduce_max(logits, axis=1)
            totals += [loss, tf.reduce_mean(tf.cast(right, tf.float32))]
        return totals / inputs.shape[0]

    at_once = min(_MAX_STEPS_PER_CALL, max(_MAX_BYTES_PER_CALL // (recipe.batch * len(scales)), 1))
    calls = -(-steps // at_once)
    at_once = -(-steps // calls)
    for call in range(calls):
        examples = draw(at_once * recipe.batch)
        loss, accuracy = take_steps(*(part.reshape(at_once, recipe.batch, -1) for part in examples)).numpy()
        report((call + 1) / calls, float(loss), float(accuracy))
    weights = [values.astype(np.float64) for values in network.get_weights()]
    weights[0] *= scales[:, None]
    return list(zip(weights[::2], weights[1::2], strict=True))


def _build(scales: NDArray[np.float64], widths: list[int], seed: int) -> Any:
    layers = [keras.Input((len(scales),), dtype="uint8"), keras.layers.Rescaling(scales.tolist())]
    for i, width in enumerate(widths):
        start = keras.initializers.GlorotUniform(seed + i)
        layers.append(
            keras.layers.Dense(width, "relu" if i < len(widths) - 1 else None, kernel_initializer=start)
        )
    return keras.Sequential(layers)
