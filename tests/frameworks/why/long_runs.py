"""Runs with many thousands of bad rows."""

from functools import partial

import numpy as np
import tensorflow as tf

from .registry import program

program = partial(program, "fault", cause="Sqrt", modes=("FULL_HEALTH",))
TURNS = 2000


@program(styles=("function",))
def many_steps(wrap):
    weights = tf.Variable([-1.0, 1.0])
    step = wrap(lambda: weights.assign(tf.tanh(tf.sqrt(weights)) * 2))
    for _ in range(TURNS):
        step()


@program(styles=("function",))
def long_loop(wrap):
    """There is a mask in every turn, and the fault comes halfway."""

    @wrap
    def total(x):
        total = 0.0
        for turn in tf.range(TURNS):
            weights = tf.nn.softmax(tf.where([True, False], x * 2, -np.inf))
            total += tf.sqrt(TURNS / 2 - 0.5 - tf.cast(turn, tf.float32)) * weights[0]
        return total

    total(tf.constant([1.0, 2.0]))


@program(styles=("eager",))
def loop_on_one_line(wrap):
    x = tf.sqrt(tf.constant([-1.0, 2.0]) * 2)
    for _ in range(TURNS):
        x = tf.tanh(x) * x + 1
