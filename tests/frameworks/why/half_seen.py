"""Runs that go wrong where the dump does not look. None may be called healthy."""

import threading
from functools import partial

import numpy as np
import tensorflow as tf

from .registry import program

X = np.float32([-1, 4])
in_health_modes = partial(program, modes=("CURT_HEALTH", "FULL_HEALTH"))


def root_of_double(wrap):
    wrap(lambda x: tf.reduce_sum(tf.sqrt(tf.tanh(x) * 2)))(tf.constant(X))


@program("unknown", filters={"op_regex": "Tanh|Mul"})
def filtered_by_op(wrap):
    root_of_double(wrap)


@program("unknown", filters={"op_regex": "Tanh|Mul"})
def filtered_overflow(wrap):
    wrap(lambda x: tf.square(tf.tanh(x) * 1e30))(tf.constant(X))


@program("unknown", filters={"op_regex": "Tanh"})
def filtered_update(wrap):
    state = tf.Variable(X)

    @wrap
    def step(x):
        state.assign_add(x / (x - x))
        return tf.tanh(x)

    step(tf.constant(X))


@program("unknown", filters={"tensor_dtypes": [tf.float32]})
def filtered_by_dtype(wrap):
    wrap(lambda x: tf.square(tf.cast(x * 300, tf.float16)))(tf.constant(X))


@program("unknown", filters={"tensor_dtypes": [tf.float32]})
def filtered_cast(wrap):
    wrap(lambda x: tf.cast(x * 1e9, tf.float16))(tf.constant(X))


@program("unknown", filters={"tensor_dtypes": [tf.float32]})
def filtered_from_the_start(wrap):
    wrap(lambda x, half: (x * 2, half * half))(tf.constant(X), tf.constant(np.float16(300)))


@program("unknown", filters={"tensor_dtypes": [tf.float32]})
def filtered_argument_with_a_constant(wrap):
    wrap(lambda x, half: (x * 2, half * 300))(tf.constant(X), tf.constant(np.float16(300)))


@program("unknown", filters={"tensor_dtypes": [tf.float32]})
def filtered_result_before_a_measured_one(wrap):
    wrap(lambda x, half: (half * 300, x * 2))(tf.constant(X), tf.constant(np.float16(300)))


@in_health_modes("unknown")
def complex_result(wrap):
    wrap(lambda x: 1 / tf.complex(x * 0, x * 0))(tf.constant(X))


@in_health_modes("healthy")
def complex_in_between(wrap):
    wrap(lambda x: tf.abs(tf.signal.rfft(x * 2)))(tf.constant(X))


def traced_early(step):
    def prepare():
        function = tf.function(step, autograph=False)
        function(tf.constant(abs(X)))
        return function

    return prepare


def store_root(x, state=tf.Variable(X)):  # noqa: B008
    state.assign(tf.sqrt(x))
    return tf.reduce_sum(x)


@program("unknown", prepare=traced_early(store_root))
def traced_before_dumping(wrap, function):
    wrap(lambda x: function(x * 2) * 2)(tf.constant(X))


@program("fault", prepare=traced_early(tf.sqrt))
def fault_traced_before_dumping(wrap, function):
    wrap(lambda x: function(x * 2) * 2)(tf.constant(X))


@program("fault", styles=("eager",))
def fault_on_another_thread(wrap):
    roots = []
    thread = threading.Thread(target=lambda: roots.append(tf.sqrt(X)))
    thread.start()
    thread.join()
    tf.reduce_sum(roots[0])


only_float32 = partial(program, "unknown", filters={"tensor_dtypes": [tf.float32]})


def updating(wrap, state, update):
    """The function returns only what is measured."""
    wrap(lambda x: (update(state), x * 2)[1])(tf.constant(X))


@only_float32()
def filtered_variable_squared(wrap):
    updating(wrap, tf.Variable(np.float16([300, 1])), lambda v: v.assign(v * v))


@only_float32()
def filtered_variable_scaled(wrap):
    updating(wrap, tf.Variable(tf.ones(2, tf.float16)), lambda v: v.assign_sub(v * 6e4 * 9))


@only_float32(prepare=lambda: tf.Variable(np.float16([300, 1])))
def filtered_variable_made_before_dumping(wrap, state):
    updating(wrap, state, lambda v: v.assign(tf.square(v) - v))


@only_float32(prepare=lambda: (tf.Variable(np.float16(0)), tf.constant(np.float16(300))))
def filtered_argument_stored(wrap, made):
    state, half = made
    wrap(lambda x, half: (state.assign(half * half), x * 2)[1])(tf.constant(X), half)


@program("healthy")
def counters_beside_floats(wrap):
    steps, rows, hits = (tf.Variable(0) for _ in range(3))

    @wrap
    def step(x, count):
        steps.assign(steps + 1)
        rows.assign_add(tf.shape(x)[0] * 2 + count)
        hits.assign(hits + tf.reduce_sum(tf.cast(x > 0, tf.int32)))
        return x * 2

    step(tf.constant(X), tf.constant(3))
