"""The parts of a random program. Each maps a square matrix of modest numbers to another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

SIDE = 4
CAUSAL = np.triu(np.full([SIDE, SIDE], -np.inf, np.float32), 1)


class Batch(NamedTuple):
    x: tf.Tensor
    keep: tf.Tensor  # True on the diagonal, and at random elsewhere.
    mask: tf.Tensor  # 0 where `keep` is true, -inf elsewhere.
    dose: tf.Tensor  # Zeros. In the step that sets the fault off, one element is 1.
    data: tf.Tensor  # Ordinary numbers. In that step, the same element is NaN.


Layer = Callable[[tf.Tensor, Batch], tf.Tensor]

ORDINARY: list[Layer] = [
    lambda x, batch: tf.tanh(x),
    lambda x, batch: tf.sigmoid(x) - 0.5,
    lambda x, batch: tf.nn.relu(x) - 0.25,
    lambda x, batch: tf.sin(x) * batch.x,
    lambda x, batch: tf.transpose(x),
    lambda x, batch: tf.concat([x[2:], x[:2]], 0),
    lambda x, batch: x - tf.reduce_mean(x, -1, keepdims=True),
    lambda x, batch: x * tf.math.rsqrt(tf.reduce_mean(tf.square(x)) + 1.0),
    lambda x, batch: tf.math.log(tf.square(x) + 1.0),
    lambda x, batch: x / (tf.abs(x) + 1.0),
    lambda x, batch: tf.where(batch.keep, x, -x),
    lambda x, batch: tf.cast(tf.cast(x, tf.float16) * 0.5, tf.float32),
]


def selected_mask(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.nn.softmax(tf.where(batch.keep, x, -np.inf)) @ x


def constant_mask(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.nn.softmax(x + CAUSAL) @ x


def fed_mask(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.nn.softmax(x + batch.mask) @ x


def computed_mask(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.nn.softmax(x + tf.math.log(tf.cast(batch.keep, tf.float32))) @ x


def manual_softmax(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    scores = tf.where(batch.keep, x, -np.inf)
    weights = tf.exp(scores - tf.reduce_max(scores, -1, keepdims=True))
    return weights / tf.reduce_sum(weights, -1, keepdims=True) + x


def masked_maximum(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return x - tf.reduce_max(tf.where(batch.keep, x, -np.inf), -1, keepdims=True)


def masked_log_softmax(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return 0.5 * tf.where(batch.keep, tf.nn.log_softmax(x + batch.mask), x)


def discarded_root(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    signs = 2.0 * tf.cast(batch.keep, tf.float32) - 1.0
    return tf.where(batch.keep, tf.sqrt(signs), x)


def discarded_quotient(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    counts = tf.cast(batch.keep, tf.float32)
    return x * tf.where(counts > 0, 1.0 / counts, 0.5)


def dead_op(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    if not tf.executing_eagerly():  # In eager code, whatever is computed is a result.
        tf.math.log(-tf.abs(x))
    return x * 0.9


# Each makes NaN or Inf in every step, and does no harm.
DECOYS: list[Layer] = [
    *(selected_mask, constant_mask, fed_mask, computed_mask, manual_softmax, masked_maximum),
    *(masked_log_softmax, discarded_root, discarded_quotient, dead_op),
]


class Fault(NamedTuple):
    """The op to blame is named "planted". If it is a gradient, its forward op has that name."""

    layer: Layer
    op_type: str
    is_in_gradient: bool = False


def log_of_zero(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    share = (tf.square(x) + 0.5) * (1.0 - batch.dose)
    return x * tf.math.log(share, name="planted")


def root_of_negative(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    variance = tf.sigmoid(x) + 0.5 - 2.0 * batch.dose
    return tf.sqrt(variance, name="planted")


def division_by_zero(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    count = 1.0 - batch.dose
    return tf.realdiv(tf.sigmoid(x) + 0.5, count, name="planted")


def zero_over_zero(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    count = 1.0 - batch.dose
    return tf.realdiv(x * count, count, name="planted")


def norm_of_zero(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    variance = 1.0 - batch.dose
    return x * tf.math.rsqrt(variance, name="planted")


def exp_overflow(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    logits = tf.tanh(x) + 100.0 * batch.dose
    return tf.exp(logits, name="planted")


def half_overflow(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    half = tf.cast(tf.tanh(x) + 300.0 * batch.dose, tf.float16)
    return tf.cast(tf.multiply(half, half, name="planted"), tf.float32)


def masked_row(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    is_padding = tf.reduce_max(batch.dose, -1, keepdims=True) > 0
    scores = tf.where(batch.keep & ~is_padding, x, -np.inf)
    return tf.nn.softmax(scores, name="planted")


def bad_data(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.subtract(x, batch.data, name="planted")


def slope_of_root(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    distance = (tf.square(x) + 0.5) * (1.0 - batch.dose)
    return tf.sqrt(distance, name="planted")


def slope_of_discarded_log(x: tf.Tensor, batch: Batch) -> tf.Tensor:
    share = (tf.square(x) + 0.5) * (1.0 - batch.dose)
    log = tf.math.log(share, name="planted")
    return tf.where(batch.dose > 0, x, log)


FAULTS = [
    Fault(log_of_zero, "Log"),
    Fault(root_of_negative, "Sqrt"),
    Fault(division_by_zero, "RealDiv"),
    Fault(zero_over_zero, "RealDiv"),
    Fault(norm_of_zero, "Rsqrt"),
    Fault(exp_overflow, "Exp"),
    Fault(half_overflow, "Mul"),
    Fault(masked_row, "Softmax"),
    Fault(bad_data, "Sub"),
    Fault(slope_of_root, "SqrtGrad", is_in_gradient=True),
    Fault(slope_of_discarded_log, "Reciprocal", is_in_gradient=True),
]
