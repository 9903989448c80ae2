"""Graphs whose traces are easy to misread. `python -m tests.frameworks.tracer_programs OUT`."""

import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.tpu import tensor_tracer

from tests.corpus import tracer_cases

SPOTS = (0, 7, 500, 1002)  # Of one NaN. Vector instructions treat the head, body and tail apart.
RUNS = {
    "nan-inf": ("nan-inf", ""),
    "norm": ("norm", ""),
    "max-abs": ("max-abs", ""),
    "inspected": ("norm", "--inspect_trace=1"),
    "summary": ("summary", ""),
    "extremes": ("summary", "--signatures=min,max"),
    "full": ("full-tensor", "--trace_scalar=1"),
    "part": ("part-tensor", ""),
    "level": ("norm", "--trace_level=6"),
    "included": ("norm", "--included_opnames=copy,total"),
}


def build() -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The scale is 1 in step 0, and 1e12 in step 1."""
    scale = tf.placeholder(tf.float32, [1], name="scale")
    x = tf.multiply(tf.ones([1003]), scale, name="x")
    fetches = [
        tf.multiply(x, np.where(np.arange(1003) == at, np.nan, 1), f"nan_{at}") for at in SPOTS
    ]
    start = tf.constant([2.5, 9.5])
    in_loop = tf.while_loop(
        lambda level, _: level[0] > -2,
        lambda level, total: (level - 1, total + tf.sqrt(level, name="root")),
        (start, start),
        parallel_iterations=1,
        name="loop",
    )
    fetches += [
        in_loop[1],
        tf.square(x, name="huge"),
        tf.negative(tf.zeros([0, 3]), name="empty"),
        tf.complex([1.0, 2.0], [np.nan, 3.0], name="complex"),
        tf.negative(tf.constant([2**53 + 1, 4], tf.int64), name="long"),
        tf.less(start, 5.0, name="bool"),
        tf.negative(tf.constant([0.5, np.inf], tf.float16), name="half"),
        tf.negative(tf.ones([2, 1, 1, 1, 1, 7, 2]), name="deep"),
        tf.reduce_sum(tf.identity(start, name="copy"), name="total"),
    ]
    return scale, fetches


def trace(folder: Path, mode: str, flags: str) -> None:
    folder.mkdir()
    tracer_cases.set_flags(folder, mode, flags)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.train.get_or_create_global_step()
        scale, fetches = build()
        traced = tensor_tracer.TensorTracer().trace_cpu(graph, fetches)
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        for value in (1.0, 1e12):
            session.run(traced, {scale: [value]})
        for writer in tf.get_collection(tensor_tracer.TENSOR_TRACER_SUMMARY_COLLECTION):
            session.run(writer.flush())


def write_like_a_tpu(folder: Path) -> None:
    """full_tensor_summary runs only on a TPU, so its events come from the writer that it calls."""
    with tf.Graph().as_default(), tf.Session() as session:
        writer = tf.compat.v2.summary.create_file_writer(
            str(folder), filename_suffix=".tensor_tracer"
        )
        step, cores = tf.placeholder(tf.int64, []), tf.placeholder(tf.float32, [2, 3])
        with writer.as_default():
            write = tf.compat.v2.summary.write(
                f"tensor_tracer_summary/log:0.{'a' * 32}", cores, step
            )
        session.run(writer.init())
        session.run(write, {step: 10, cores: [[1, 2, 3], [4, np.nan, 6]]})
        session.run(write, {step: 11, cores: [[7, 8, 9], [-1, -1, -1]]})
        session.run(writer.flush())


if __name__ == "__main__":
    tracer_cases.prepare()
    for name, mode_and_flags in RUNS.items():
        trace(Path(sys.argv[1], name), *mode_and_flags)
    write_like_a_tpu(Path(sys.argv[1], "cores"))
