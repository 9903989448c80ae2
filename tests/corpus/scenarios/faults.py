"""Runs in which a NaN or Inf does damage."""

import keras
import numpy as np
import tensorflow as tf

from .parts import CAUSAL, LARGE_HALVES, SCORES, adam, half_precision_layer, regression_batches, sgd
from .registry import Finding, scenario

IGNORED_LABEL = -100


@scenario(
    [[SCORES, CAUSAL, np.float32([1, 0])]],
    causes=[Finding("Log", "log of 0", (1,))],
    harmless=[Finding("SelectV2", "a mask, absorbed", (0, 1))],
)
def mask_and_log():
    """a harmless mask, and elsewhere 0 * log(0)"""

    def step(scores, keep, counts):
        masked = tf.where(keep, scores, -np.inf)  # origin: SelectV2
        attention = tf.nn.softmax(masked)
        share = counts / tf.reduce_sum(counts)
        log = tf.math.log(share)  # origin: Log
        return tf.reduce_mean(attention) - tf.reduce_sum(share * log)

    return step


@scenario(
    [[SCORES, np.array([[True, False], [False, False]])]],
    causes=[Finding("Softmax", "row 1 is wholly masked", (1, 0), related="SelectV2")],
)
def masked_row():
    """a softmax row is wholly masked"""

    def step(scores, keep):
        masked = tf.where(keep, scores, -np.inf)  # origin: SelectV2
        return tf.nn.softmax(masked)  # origin: Softmax

    return step


@scenario([[LARGE_HALVES]], causes=[Finding("MatMul", "float16 overflow", (0, 0))])
def half_overflow():
    """a float16 product overflows, and its norm turns that into NaN"""
    weights = tf.Variable(LARGE_HALVES.T, name="weights")

    def step(x):
        hidden = x @ weights  # origin: MatMul
        return hidden * tf.math.rsqrt(tf.reduce_mean(hidden**2))

    return step


@scenario(
    [[np.float32([0, 4])]],
    causes=[Finding("Reciprocal", "through the branch not taken", (0,), related="Log")],
)
def where_gradient():
    """the gradient passes through the branch that `where` discarded"""

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            log = tf.math.log(x)  # origin: Log
            total = tf.reduce_sum(tf.where(x > 0, log, x))
        return tape.gradient(total, x)  # origin: Reciprocal

    return step


@scenario([[]], causes=[Finding("SqrtGrad", "the slope at 0", (0,), related="Sqrt", parameter="p")])
def sqrt_at_zero():
    """the loss is finite, but one Adam step ruins the parameter"""
    p = tf.Variable([0.0], name="p")
    optimizer = adam(0.001)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sqrt(p))  # origin: Sqrt
        gradient = tape.gradient(loss, p)  # origin: SqrtGrad
        optimizer.apply_gradients([(gradient, p)])
        return loss

    return step


@scenario(
    [[np.zeros([1, 3], np.float32), np.int32([IGNORED_LABEL])]],
    causes=[Finding("RealDiv", "0/0: a mean over no targets", ())],
)
def no_targets():
    """every label of the batch is to be ignored"""

    def step(logits, labels):
        counted = tf.cast(tf.not_equal(labels, IGNORED_LABEL), tf.float32)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
        return tf.reduce_sum(losses * counted) / tf.reduce_sum(counted)  # origin: RealDiv

    return step


@scenario([[np.float32(2)]], causes=[Finding("Sqrt", "square root of -1", (), iteration=3)])
def loop_past_zero():
    """a loop counts down from 2 and sums the square roots"""

    def add_root(i, c, total):
        root = tf.sqrt(c)  # origin: Sqrt
        return i + 1, c - 1, total + root

    def step(c):
        return tf.while_loop(lambda i, *_: i < 5, add_root, (0, c, 0.0))[2]

    return step


def batches_with_one_nan():
    batches = regression_batches(43)
    batches[40][0][2, 1] = np.nan
    return batches


@scenario(
    batches_with_one_nan(),
    causes=[Finding("MatMul", "bad input data", (2, 0), 40, fed_index=(2, 1), parameter="weights")],
)
def nan_batch():
    """the batch of step 40 holds one NaN"""
    weights = tf.Variable(np.zeros([3, 1], "float32"), name="weights")
    optimizer = sgd(0.05)

    def step(x, y):
        with tf.GradientTape() as tape:
            predicted = x @ weights  # origin: MatMul
            loss = tf.reduce_mean(tf.square(predicted - y))
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    return step


@scenario(
    [[np.float32([[0]])]] * 20,
    causes=[Finding("SqrtGrad", "the slope at 0, at any scale", (0, 0), related="Sqrt")],
    needs_keras=True,
)
def loss_scale_stuck():
    """the gradient is non-finite however far the loss scale falls, so every step is skipped"""
    layer = half_precision_layer()
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.01))

    def step(x):
        with tf.GradientTape() as tape:
            root = tf.sqrt(layer(x))  # origin: Sqrt
            loss = tf.reduce_sum(tf.cast(root, tf.float32))
            scaled = optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, layer.trainable_weights)  # origin: SqrtGrad
        optimizer.apply(gradients, layer.trainable_weights)
        return loss

    return step


@scenario(
    regression_batches(24),
    causes=[Finding("Square", "float32 overflow", (0, 0), step=10, growth_step=0)],
)
def diverging():
    """the learning rate is far too high"""
    weights = tf.Variable(np.zeros([3, 1], "float32"), name="weights")
    optimizer = sgd(50.0)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(x @ weights - y))  # origin: Square
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    return step


@scenario(
    regression_batches(26),
    causes=[Finding("Square", "float32 overflow", (0, 0), step=23, growth_step=12)],
    needs_keras=True,
)
def diverging_late():
    """a schedule raises the learning rate far too high at step 12"""
    weights = tf.Variable(np.zeros([3, 1], "float32"), name="weights")
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([11], [0.05, 50.0])
    optimizer = keras.optimizers.SGD(schedule)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(x @ weights - y))  # origin: Square
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    return step
