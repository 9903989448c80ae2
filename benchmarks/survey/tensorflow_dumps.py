"""Dumps that TensorFlow writes. Its debug state is global, so each needs its own process."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from absl import flags
from tensorflow.core.protobuf import debug_event_pb2 as events
from tensorflow.python.debug.lib import debug_events_writer
from tensorflow.python.tpu import tensor_tracer

from ..workloads import chain, float16s, noise, run_watched, strings, train

v1 = tf.compat.v1


def _dumping(out: Path, mode: str, program: Callable[[], object]) -> None:
    tf.debugging.experimental.enable_dump_debug_info(str(out), mode, circular_buffer_size=-1)
    program()
    tf.debugging.experimental.disable_dump_debug_info()


def _countdown(x: tf.Tensor, iterations: int) -> tf.Tensor:
    """Its last iteration takes log(0)."""

    def body(left: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return left - 1, total + tf.math.log(left - 1, name="culprit")

    return tf.while_loop(lambda left, _: left > 0, body, (float(iterations), x))[1]


def v2_keras(out: Path, steps: int) -> None:
    def fit() -> None:
        layers = tf.keras.layers
        hidden = [layers.Conv1D(4, 3), layers.BatchNormalization(), layers.Flatten()]
        model = tf.keras.Sequential([*hidden, layers.Dense(1)])
        model.compile("adam", "mse")
        inputs = noise(2 * steps, 8, 2)
        inputs[-1] = np.inf
        model.fit(inputs, noise(2 * steps, 1), batch_size=2, shuffle=False, verbose=0)

    _dumping(out, "FULL_HEALTH", fit)


def v2_loop(out: Path, iterations: int) -> None:
    _dumping(out, "FULL_HEALTH", lambda: tf.function(_countdown)(tf.zeros(4), iterations))


def v2_all_nan(out: Path, steps: int) -> None:
    @tf.function
    def step(x: tf.Tensor) -> tf.Tensor:
        for _ in range(25):
            x = tf.tanh(x * x)
        return x

    _dumping(out, "FULL_TENSOR", lambda: [step(tf.fill([4, 4], np.nan)) for _ in range(steps)])


def v2_eager(out: Path, steps: int) -> None:
    train(out, "FULL_TENSOR", steps, depth=4, width=4, eager=True)


def v2_names(out: Path, ops: int) -> None:
    """A chain, handed straight to TensorFlow's writer: tracing so many ops takes minutes."""
    writer = debug_events_writer.DebugEventsWriter(str(out), "run", circular_buffer_size=-1)
    writer.WriteDebuggedGraph(events.DebuggedGraph(graph_id="graph", graph_name="chain"))
    inputs: list[str] = []
    for index in range(ops):
        name, nan = f"block{index // 50}/layer{index}", 4 * (index == ops - 1)
        op = {"op_type": "Sin", "op_name": name, "input_names": inputs, "num_outputs": 1}
        writer.WriteGraphOpCreation(
            events.GraphOpCreation(graph_id="graph", output_tensor_ids=[index], **op)
        )
        trace = events.GraphExecutionTrace(
            tfdbg_context_id="graph", op_name=name, tensor_debug_mode="FULL_HEALTH"
        )
        health = np.array([index, -1, 1, 1, 4, 0, 0, nan, 0, 0, 4 - nan], np.float64)
        trace.tensor_proto.CopyFrom(tf.make_tensor_proto(health))
        writer.WriteGraphExecutionTrace(trace)
        inputs = [f"{name}:0"]
    writer.Close()


def v1_names(out: Path, ops: int) -> None:
    chain(out, ops, width=8)


def v1_loop(out: Path, iterations: int) -> None:
    v1.disable_v2_behavior()
    run_watched(out, _countdown(tf.zeros(4), iterations), {})


v1_float16, v1_strings = float16s, strings


def _traced(out: Path, mode: str, steps: int) -> None:
    v1.disable_v2_behavior()
    flags.FLAGS.mark_as_parsed()
    os.environ["TENSOR_TRACER_FLAGS"] = (
        f"--enable=1 --trace_mode={mode} --trace_dir='{out}' --report_file='{out}/report.txt'"
    )
    v1.train.get_or_create_global_step()
    feed = x = v1.placeholder(tf.float32, [4, 4])
    for _ in range(20):
        x = tf.sin(x)
    loss = tf.math.log(x, name="culprit")
    traced = tensor_tracer.TensorTracer().trace_cpu(v1.get_default_graph(), [loss])
    with v1.Session() as session:
        session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
        for step in range(steps):
            session.run(traced, {feed: abs(noise(4, 4)) % 1 * (step < steps - 1)})


def tracer_norm(out: Path, steps: int) -> None:
    _traced(out, "norm", steps)


def tracer_full(out: Path, steps: int) -> None:
    _traced(out, "full-tensor", steps)
