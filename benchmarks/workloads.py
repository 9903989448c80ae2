"""Write a large dump with real TensorFlow: python workloads.py WORKLOAD FOLDER

In most, the first non-finite value comes late, from a Log named "culprit", so a search has to read
nearly everything. TensorFlow's debug state is global, so each workload needs its own process.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.debug.lib import debug_utils
from tensorflow.python.debug.wrappers.dumping_wrapper import DumpingDebugWrapperSession

RANDOM = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def train(out: Path, mode: str, steps: int, depth: int, width: int, eager: bool = False) -> None:
    """A v2 dump of a deep tanh network, whose last step takes log(0)."""
    tf.debugging.experimental.enable_dump_debug_info(str(out), mode, circular_buffer_size=-1)
    weights = [tf.Variable(noise(width, width) * width**-0.5) for _ in range(depth)]

    def step(x: tf.Tensor, floor: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            for weight in weights:
                x = tf.tanh(x @ weight)
            loss = tf.reduce_mean(tf.math.log(tf.nn.relu(x) + floor, name="culprit"))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(1e-6 * gradient)
        return loss

    run = step if eager else tf.function(step)
    for index in range(steps):
        run(tf.constant(noise(width, width)), tf.constant(0.0 if index == steps - 1 else 1.0))
    tf.debugging.experimental.disable_dump_debug_info()


def chain(out: Path, depth: int, width: int) -> None:
    """A v1 dump of one run through a chain of sines, and then a log."""
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    feed = x = v1.placeholder(tf.float32, [width, width], name="input")
    for index in range(depth):
        x = tf.sin(x, name=f"block{index // 50}/layer{index}")
    run_watched(out, tf.math.log(x, name="culprit"), {feed: noise(width, width)})


def converted(out: Path, rows: int, convert: Callable[[tf.Tensor], tf.Tensor]) -> None:
    """A v1 dump whose last tensor, "value", has rows of 1,000 elements."""
    tf.compat.v1.disable_eager_execution()
    feed = tf.compat.v1.placeholder(tf.float32, [rows, 1000])
    run_watched(out, tf.identity(convert(feed), name="value"), {feed: noise(rows, 1000)})


float16s = partial(converted, convert=partial(tf.cast, dtype=tf.float16))
strings = partial(converted, convert=tf.as_string)


def run_watched(out: Path, fetch: tf.Tensor, feeds: dict[tf.Tensor, np.ndarray]) -> None:
    v1 = tf.compat.v1
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with v1.Session(config=config) as session:
        options = v1.RunOptions()
        debug_utils.watch_graph(options, session.graph, debug_urls=f"file://{out.resolve()}")
        session.run(fetch, feeds, options=options)


def runs(out: Path, count: int, depth: int) -> None:
    """A v1 dump with a folder for each of many runs. Only the last takes the log of a negative."""
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    feed = x = v1.placeholder(tf.float32, [8, 8], name="input")
    for index in range(depth):
        x = tf.sin(x, name=f"layer{index}")
    x = tf.math.log(x, name="culprit")
    with DumpingDebugWrapperSession(v1.Session(), str(out.resolve())) as session:
        for index in range(count):
            session.run(x, {feed: np.full((8, 8), -1.0 if index == count - 1 else 1.0)})


WORKLOADS = {
    "v2-small": partial(train, mode="FULL_HEALTH", steps=5, depth=10, width=8),
    "v2-health": partial(train, mode="FULL_HEALTH", steps=2200, depth=50, width=8),
    "v2-eager": partial(train, mode="FULL_HEALTH", steps=250, depth=50, width=8, eager=True),
    "v2-full": partial(train, mode="FULL_TENSOR", steps=12, depth=10, width=512),
    "v1-many": partial(chain, depth=20_000, width=8),
    "v1-runs": partial(runs, count=400, depth=50),
    "v1-float16": partial(float16s, rows=1000),
    "v1-strings": partial(strings, rows=1000),
    "v1-big": partial(chain, depth=3, width=8192),
}

if __name__ == "__main__":
    workload, folder = sys.argv[1:]
    WORKLOADS[workload](Path(folder))
