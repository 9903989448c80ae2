"""TensorFlow programs whose dumps are too large, or too many, to be committed.

`python -m tests.frameworks.programs OUT` leaves OUT/NAME/dump for each of them.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.corpus import v1_cases
from tests.corpus.forking import run_forked
from tests.corpus.v2_cases import dumping
from tests.frameworks.samples import large_arrays

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def batches(count):
    return np.random.default_rng(0).normal(size=(count, 4, 3)).astype(np.float32)


# Session dumps


@program
def several_debug_ops(dump):
    v1_cases.prepare()
    log = tf.math.log(tf.constant([0.0, -1.0, 1.0], name="x"), name="log")
    ops = ["DebugNanCount", "DebugNumericSummary", "DebugIdentity"]
    v1_cases.run_watched(v1_cases.new_session(), dump, log, op=ops)


@program
def inexact_bounds(dump):
    v1_cases.prepare()
    x = tf.constant([0.1, 0.5, 0.7], name="x")
    op = "DebugNumericSummary(lower_bound=0.1;upper_bound=0.7)"
    v1_cases.run_watched(v1_cases.new_session(), dump, x, op=op)


@program
def large_v1(dump):
    v1_cases.prepare()
    constants = [tf.constant(array, name=name) for name, array in large_arrays().items()]
    v1_cases.run_watched(v1_cases.new_session(), dump, constants)


# Values, filters and buffers


@program
def large_v2(dump):
    with dumping(dump, "FULL_TENSOR"):
        for name, array in large_arrays().items():
            reverse = partial(tf.reverse, axis=[0], name=f"{name}_reversed")
            reverse(tf.function(reverse)(tf.constant(array)))
        tf.split(tf.constant(large_arrays()["float32"]), 2)


def log_of_relu(x):
    return tf.math.log(tf.nn.relu(x)) * 2.0


def filtered(dump, **filters):
    tf.debugging.experimental.enable_dump_debug_info(str(dump), "FULL_HEALTH", -1, **filters)
    for x in batches(3):
        tf.function(log_of_relu)(tf.constant(x))
        log_of_relu(tf.constant(x))
    tf.debugging.experimental.disable_dump_debug_info()


PROGRAMS["op_regex"] = partial(filtered, op_regex="Log")
PROGRAMS["tensor_dtypes"] = partial(filtered, tensor_dtypes=[tf.int32])


def two_lines(dump, buffer_size, turns, as_function):
    def turn(x):
        x = tf.tanh(x)
        return tf.square(x)

    turn, x = tf.function(turn) if as_function else turn, tf.constant([1.0, 2.0])
    with dumping(dump, "CURT_HEALTH", buffer_size):
        for _ in range(turns):
            x = turn(x)


PROGRAMS["small_buffer_eager"] = partial(two_lines, buffer_size=25, turns=40, as_function=False)
PROGRAMS["small_buffer_calls"] = partial(two_lines, buffer_size=25, turns=40, as_function=True)
PROGRAMS["small_buffer_traces"] = partial(two_lines, buffer_size=25, turns=20, as_function=True)
PROGRAMS["roomy_buffer"] = partial(two_lines, buffer_size=200, turns=20, as_function=True)
PROGRAMS["a_thousand_traces"] = partial(two_lines, buffer_size=-1, turns=500, as_function=True)
PROGRAMS["a_few_too_many"] = partial(two_lines, buffer_size=1000, turns=501, as_function=True)


# Steps. Each turn of a main loop takes exactly one Exp, in its loss.


def new_layers(count):
    return [tf.Variable(np.eye(3, dtype=np.float32)) for _ in range(count)]


def forward(layers, x):
    for weights in layers:
        x = tf.tanh(tf.matmul(x, weights))
    return x


def train_step(layers, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.exp(forward(layers, x)))
    for weights, gradient in zip(layers, tape.gradient(loss, layers), strict=True):
        weights.assign_sub(0.1 * gradient)
    return loss


def evaluate(layers, x):
    return tf.reduce_sum(tf.square(forward(layers, x)))


def training(dump, style, layer_count=1, epochs=1, validation=0, log_every=0):
    wrap = tf.function if style == "function" else lambda function: function
    with dumping(dump, "CURT_HEALTH"):
        layers, train, test = new_layers(layer_count), wrap(train_step), wrap(evaluate)
        for _ in range(epochs):
            for number, x in enumerate(batches(6)):
                loss = train(layers, tf.constant(x))
                if log_every and number % log_every == 0:
                    tf.sqrt(tf.abs(loss)).numpy()
            for x in batches(validation):
                test(layers, tf.constant(x))


for style in ("eager", "function"):
    PROGRAMS[f"{style}_layers"] = partial(training, style=style, layer_count=8)
    PROGRAMS[f"{style}_epochs"] = partial(training, style=style, epochs=3)
    PROGRAMS[f"{style}_logging"] = partial(training, style=style, layer_count=2, log_every=2)
    PROGRAMS[f"{style}_validation"] = partial(
        training, style=style, layer_count=2, epochs=2, validation=4
    )


@program
def one_forward_pass(dump):
    with dumping(dump, "CURT_HEALTH"):
        tf.exp(forward(new_layers(8), tf.constant(batches(1)[0])))


@program
def one_training_step(dump):
    with dumping(dump, "CURT_HEALTH"):
        train_step(new_layers(8), tf.constant(batches(1)[0]))


@program
def eager_inference(dump):
    with dumping(dump, "CURT_HEALTH"):
        layers = new_layers(4)
        for x in batches(5):
            tf.exp(forward(layers, tf.constant(x)))


@program
def eager_dataset(dump):
    with dumping(dump, "CURT_HEALTH"):
        layers = new_layers(2)
        dataset = tf.data.Dataset.from_tensor_slices(batches(4)).map(lambda x: x * 2.0)
        for _ in range(2):
            for x in dataset:
                train_step(layers, x)


@program
def layers_with_a_memory(dump):
    with dumping(dump, "CURT_HEALTH"):
        (memory,) = new_layers(1)
        for x in batches(3):
            x = tf.constant(x)
            for _ in range(4):
                x = tf.tanh(tf.square(x) @ memory)
                memory.assign(tf.matmul(x, x, transpose_a=True))
            tf.exp(x)


@program
def simulation(dump):
    with dumping(dump, "CURT_HEALTH"):
        x, (latest,) = tf.eye(3), new_layers(1)
        for _ in range(5):
            latest.assign(x := tf.exp(-x))


def keras_model():
    dense = partial(tf.keras.layers.Dense, 3, "tanh")
    return tf.keras.Sequential([tf.keras.Input([3]), dense(), dense(), dense()])


def keras_loss(labels, scores):
    return tf.reduce_mean(tf.exp(scores - labels), axis=-1)


def keras_fit(dump, run_eagerly):
    x = batches(3).reshape(-1, 3)
    with dumping(dump, "CURT_HEALTH"):
        model = keras_model()
        model.compile("adam", keras_loss, run_eagerly=run_eagerly, jit_compile=False)
        model.fit(x, x, batch_size=4, epochs=2, validation_data=(x[:8], x[:8]), verbose=0)


PROGRAMS["keras_fit"] = partial(keras_fit, run_eagerly=False)
PROGRAMS["keras_fit_eagerly"] = partial(keras_fit, run_eagerly=True)


@program
def keras_own_loop(dump):
    with dumping(dump, "CURT_HEALTH"):
        model, optimizer = keras_model(), tf.keras.optimizers.Adam()
        for x in batches(4):
            with tf.GradientTape() as tape:
                loss = keras_loss(x, model(x))
            optimizer.apply(tape.gradient(loss, model.weights), model.weights)


if __name__ == "__main__":
    for name in sys.argv[2:] or PROGRAMS:
        run_forked(PROGRAMS[name], Path(sys.argv[1], name, "dump"))
