"""Data and optimizers that several scenarios share."""

import keras
import numpy as np
import tensorflow as tf

from .registry import Batch

SCORES = np.float32([[1, 2], [3, 4]])
CAUSAL = np.array([[True, False], [True, True]])
LARGE_HALVES = np.float16([[200, 200]])


def regression_batches(steps: int) -> list[Batch]:
    """Four rows of three features, and a target that is linear in them."""
    inputs = np.random.default_rng(0).standard_normal([steps, 4, 3], np.float32)
    return [(x, x @ np.float32([[1], [-2], [0.5]])) for x in inputs]


def sgd(rate: float):
    """Keras optimizers do not run in a Session, so there TensorFlow 1's stand in."""
    if tf.executing_eagerly():
        return keras.optimizers.SGD(rate)
    return tf.compat.v1.train.GradientDescentOptimizer(rate)


def adam(rate: float):
    if tf.executing_eagerly():
        return keras.optimizers.Adam(rate)
    return tf.compat.v1.train.AdamOptimizer(rate)


def half_precision_layer() -> keras.Layer:
    """One weight, which is 1: kept in float32 and used in float16."""
    keras.mixed_precision.set_global_policy("mixed_float16")
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", name="dense")
    layer.build([None, 1])
    return layer
