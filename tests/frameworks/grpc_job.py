"""A TensorFlow job that does what each line of its input says, and answers each with a line.

A line is `PROGRAM URL FILE STEPS`. What the last step computed is saved in FILE.
"""

import sys

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python import debug

LARGE = (1500, 1000)  # Two chunks of float32.


def model():
    x = tf.placeholder(tf.float32, [3], name="x")
    log = tf.log(x, name="log")  # The fault.
    loss = tf.reduce_sum(log * 2, name="loss")
    return {"log": log, "loss": loss}, lambda step: {x: [2.0 - step, 3, 4]}


def loop():
    start = tf.placeholder(tf.float32, [], name="start")
    end = tf.while_loop(lambda n: n < 5, lambda n: tf.add(n, 1, name="next"), [start])
    return {"end": end}, lambda step: {start: 0}


def large():
    """Its graph, its numbers and its strings each come in several chunks, some at once."""
    numbers = tf.constant(np.random.default_rng(0).normal(size=LARGE).astype("f4"), name="numbers")
    text = tf.placeholder(tf.string, [3], name="text")
    values = {f"times_{n}": tf.multiply(numbers, n, name=f"times_{n}") for n in (2.0, 3.0)}
    values["same"] = tf.identity(text, name="same")
    return values, lambda step: {text: [letter * 3_000_000 for letter in "abc"]}


def wrapped(session, url, is_gated):
    if is_gated:
        return debug.TensorBoardDebugWrapperSession(session, url)
    return debug.GrpcDebugWrapperSession(session, url)


def main():
    config = tf.ConfigProto(inter_op_parallelism_threads=4)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    for line in sys.stdin:
        program, url, file, steps = line.split()
        with tf.Graph().as_default(), tf.Session(config=config) as plain:
            fetches, feed = {"model": model, "loop": loop, "large": large}[program]()
            session = wrapped(plain, url, is_gated=program != "large")
            for step in range(int(steps)):
                values = session.run(fetches, feed(step))
        np.savez(file, **{k: v.astype("S") if v.dtype == object else v for k, v in values.items()})
        print("done", flush=True)


if __name__ == "__main__":
    main()
