"""While loops whose bodies are not dumped, with the values that the bodies really computed.

`python -m tests.frameworks.loop_programs OUT` leaves OUT/NAME/{dump,roots.npy} for each.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tests.corpus.forking import run_forked
from tests.corpus.v1_cases import new_session, run_watched

RUNS = 30


def build(dtype):
    """The loop also writes its roots to a TensorArray, which is fetched as the truth."""
    start, turns = tf.placeholder(dtype, [3], name="start"), tf.placeholder(tf.int32, [], "turns")

    def body(turn, level, product, seen):
        root = tf.sqrt(level, name="root")
        return turn + 1, level - 1, product * root, seen.write(turn, root)

    initial = (0, start, tf.ones_like(start), tf.TensorArray(dtype, turns))
    _, _, product, seen = tf.while_loop(lambda turn, *_: turn < turns, body, initial, name="loop")
    return [seen.stack().name, tf.gradients(product, start)[0].name]


def record(folder, *, lowered, optimize=False, dtype=tf.float32, iterations=None):
    tf.disable_eager_execution()
    tf.enable_control_flow_v2()
    fetches, graph_def = build(dtype), tf.get_default_graph().as_graph_def()
    for node in graph_def.node:
        if "_lower_using_switch_merge" in node.attr:
            node.attr["_lower_using_switch_merge"].b = lowered
    roots = []
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with new_session(optimize=optimize) as session:
            for run, turns in enumerate(iterations or [1 + run % 5 for run in range(RUNS)]):
                feeds = {"start:0": [2.5, 9.5, 3.0 + run], "turns:0": turns}
                roots += list(run_watched(session, folder / "dump", fetches, feeds)[0])
                if lowered:
                    keep_only_exits(folder / "dump")
    np.save(folder / "roots.npy", roots)


def keep_only_exits(dump):
    """Lowering names them only as the Session runs, so they cannot be watched by name."""
    for path in dump.glob("*/**/*_DebugIdentity_*"):
        if path.parent.name != "exit":
            path.unlink()


PROGRAMS = {
    "unlowered": {"lowered": False},
    "unlowered_half": {"lowered": False, "dtype": tf.float16},
    "unlowered_optimized": {"lowered": False, "optimize": True},
    "unlowered_long": {"lowered": False, "iterations": [3000]},
    "lowered": {"lowered": True},
    "lowered_optimized": {"lowered": True, "optimize": True},
}


def run(name, out):
    record(Path(out, name), **PROGRAMS[name])


if __name__ == "__main__":
    for name in PROGRAMS:
        run_forked(run, name, Path(sys.argv[1]).resolve())
