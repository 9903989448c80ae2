"""Variants of one TensorFlow program: python -m tests.frameworks.diff_programs FOLDER"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

RANDOM = np.random.default_rng(0)
BATCHES, WEIGHTS = RANDOM.normal(size=(2, 16, 16)), RANDOM.normal(size=(16, 16)) / 4


def network(x, weights, *, epsilon=1e-5, axis=-1, extra=False, scale=0.25, seed=1):
    x = tf.identity(x) * 1.0 if extra else x
    h = tf.nn.tanh(tf.matmul(x * 2.0, weights))
    with tf.name_scope("norm"):
        mean, variance = tf.nn.moments(h, [axis], keepdims=True)
        h = (h - mean) * tf.math.rsqrt(variance + epsilon)
    keep = tf.random.stateless_uniform([16, 16], [seed, 0]) > 0.1
    scores = tf.matmul(h * tf.cast(keep, h.dtype), h, transpose_b=True) * scale
    return tf.nn.softmax(tf.where(np.tri(16, dtype=bool), scores, -np.inf))


def variant(dtype=tf.float32, batch=0, **options):
    def run():
        weights = tf.Variable(tf.constant(WEIGHTS, dtype))
        tf.function(lambda x: network(x, weights, **options))(tf.constant(BATCHES[batch], dtype))

    return run


def sums(add):
    return lambda: tf.function(lambda: add(*(tf.constant(n, tf.bfloat16) for n in (1, 2**-8))))()


def looping(*, offset=0.0, ahead=1, logs=False, column=0):
    """The input pipeline works ahead of the steps."""

    @tf.function
    def step(batch):
        if logs:
            tf.print(tf.reduce_max(batch))
        return tf.reduce_sum(tf.sin(batch[:, column : column + 4]))

    def run():
        data = tf.data.Dataset.from_tensor_slices(WEIGHTS).map(lambda row: row * 2 + offset)
        for batch in data.batch(4).prefetch(ahead):
            step(batch)

    return run


VARIANTS = {
    "loop": looping(),
    "prefetching": looping(ahead=4),
    "logging": looping(logs=True),
    "other data": looping(offset=1.0),
    "other slice": looping(column=1),
    "plain": variant(),
    "again": variant(),
    "bfloat16": variant(tf.bfloat16),
    "extra": variant(extra=True),
    "extra and fault": variant(extra=True, scale=0.3),
    "epsilon": variant(tf.bfloat16, epsilon=1e-6),
    "axis": variant(tf.bfloat16, axis=0),
    "seed": variant(seed=2),
    "batch": variant(batch=1),
    "left sum": sums(lambda one, e: (one + e) + e),
    "right sum": sums(lambda one, e: one + (e + e)),
}

if __name__ == "__main__":
    for name, run in VARIANTS.items():
        folder = str(Path(sys.argv[1]) / name)
        tf.debugging.experimental.enable_dump_debug_info(folder, "FULL_TENSOR", -1)
        run()
        tf.debugging.experimental.disable_dump_debug_info()
