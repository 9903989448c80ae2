"""Runs that are healthy, most of them in spite of non-finite values."""

import keras
import numpy as np
import tensorflow as tf

from .parts import CAUSAL, SCORES, adam, half_precision_layer, regression_batches
from .registry import Finding, scenario


@scenario(regression_batches(10))
def healthy_training():
    """ten steps of Adam on a two-layer network"""
    hidden = tf.Variable(np.linspace(-1, 1, 12, dtype="float32").reshape(3, 4), name="hidden")
    output = tf.Variable(np.full([4, 1], 0.5, "float32"), name="output")
    optimizer = adam(0.01)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.tanh(x @ hidden) @ output - y))
        gradients = tape.gradient(loss, [hidden, output])
        optimizer.apply_gradients(zip(gradients, [hidden, output], strict=True))
        return loss

    return step


@scenario([[SCORES]], harmless=[Finding("AddV2", "a constant mask, absorbed", (0, 1))])
def constant_mask():
    """a constant -inf mask is added to the scores of a softmax"""

    def step(scores):
        masked = scores + tf.constant([[0, -np.inf], [0, 0]])  # origin: AddV2
        return tf.nn.softmax(masked)

    return step


@scenario([[SCORES, CAUSAL]], harmless=[Finding("SelectV2", "a mask, absorbed", (0, 1))])
def where_mask():
    """`where` puts -inf into the scores of a softmax"""

    def step(scores, keep):
        masked = tf.where(keep, scores, -np.inf)  # origin: SelectV2
        return tf.nn.softmax(masked)

    return step


@scenario([[np.float32([-1, 4])]], harmless=[Finding("Sqrt", "never selected", (0,))])
def discarded_branch():
    """`where` discards the square root of a negative"""

    def step(x):
        root = tf.sqrt(x)  # origin: Sqrt
        return tf.reduce_sum(tf.where(x > 0, root, 0.0))

    return step


@scenario([[np.float32([-1, -4])]], harmless=[Finding("Sqrt", "never selected", (0,))])
def discarded_gradient():
    """the same with a gradient, which stays finite: TensorFlow's SqrtGrad maps 0 to 0"""

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            root = tf.sqrt(x)  # origin: Sqrt
            total = tf.reduce_sum(tf.where(x > 0, root, x))
        return tape.gradient(total, x)

    return step


@scenario(
    [[np.float32([[2]])]] * 5,
    harmless=[
        Finding("Cast", "the scaled gradient overflows; the step is skipped", (0, 0)),
        Finding("MatMul", "it overflows again at half the scale", (0, 0), step=1),
    ],
    needs_keras=True,
)
def loss_scale_settles():
    """a loss scale starts too high on purpose, and steps 0 and 1 are skipped"""
    layer = half_precision_layer()
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.01), 2.0**16)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.cast(layer(x), tf.float32))
            scaled = optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, layer.trainable_weights)  # origin: Cast, MatMul
        optimizer.apply(gradients, layer.trainable_weights)
        return loss

    return step
