"""A TensorFlow 1 style while loop that turns NaN in one iteration.

    python examples/drain.py DUMP_FOLDER

Three tanks drain at a rate that goes with the square root of their level. The time step is too
coarse, so the emptiest one overshoots below zero.
"""

import sys
from pathlib import Path

import tensorflow.compat.v1 as tf
from tensorflow.python.debug.lib import debug_utils

tf.disable_v2_behavior()


def drain(level):
    outflow = tf.sqrt(level, name="outflow")
    return tf.subtract(level, outflow, name="level")


start = tf.placeholder(tf.float32, [3], name="start")
end = tf.while_loop(lambda level: True, drain, [start], maximum_iterations=5, name="drain")

with tf.Session() as session:
    options = tf.RunOptions()
    debug_utils.watch_graph(options, session.graph, debug_urls=Path(sys.argv[1]).resolve().as_uri())
    print(session.run(end, {start: [36.0, 4.0, 25.0]}, options=options))
