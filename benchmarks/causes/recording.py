"""Runs a program in TensorFlow. What it then holds is the truth that answers are marked by."""

import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.debug.wrappers.dumping_wrapper import DumpingDebugWrapperSession

from .layers import Batch
from .marking import Planted, Truth
from .programs import Program

v1 = tf.compat.v1
tf.get_logger().setLevel("ERROR")


def record(seed: int, style: str, mode: str, folder: Path) -> None:
    """Leaves dump/ and truth.json in the folder."""
    program, dump = Program(seed), str(folder / "dump")
    if style == "session":
        held = _run_session(program, dump)
    else:
        held = _run_v2(program, dump, mode, is_traced=style == "function")
    truth = Truth(_planted(program), not all(np.isfinite(value).all() for value in held))
    if truth.is_damaged and not truth.planted:
        raise AssertionError(f"program {seed} went non-finite with no fault in it")
    (folder / "truth.json").write_text(json.dumps(asdict(truth)))


def _planted(program: Program) -> Planted | None:
    if not (fault := program.fault):
        return None
    lines, first = inspect.getsourcelines(fault.layer)
    (line,) = (number for number, text in enumerate(lines, first) if '"planted"' in text)
    return Planted(fault.layer.__name__, fault.op_type, line, program.fault_step)


def _run_v2(program: Program, dump: str, mode: str, is_traced: bool) -> list[np.ndarray]:
    """Gives every loss, and the variables after every step."""
    model = program.model(has_functions=is_traced)
    step = tf.function(model.step, autograph=False) if is_traced else model.step
    held = []
    tf.debugging.experimental.enable_dump_debug_info(dump, mode, circular_buffer_size=-1)
    try:
        for batch in program.batches():
            held.append(step(Batch(*map(tf.constant, batch))).numpy())
            held += _unrecorded_values(model.weights, model.memory)
    finally:
        tf.debugging.experimental.disable_dump_debug_info()
    return held


def _unrecorded_values(*variables: tf.Variable) -> list[np.ndarray]:
    """Looking must not add to the dump, and TensorFlow records only the thread that asked it to."""
    with ThreadPoolExecutor(1) as elsewhere:
        return list(elsewhere.map(np.array, variables))


def _run_session(program: Program, dump: str) -> list[np.ndarray]:
    config = v1.ConfigProto()  # Rewrites would fold the planted op into others, under new names.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    (v1.disable_control_flow_v2 if program.has_classic_loops else v1.enable_control_flow_v2)()
    batches, held = program.batches(), []
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        model = program.model(has_functions=False)
        fed = Batch(*(v1.placeholder(a.dtype, a.shape, n) for n, a in batches[0]._asdict().items()))
        loss = model.step(fed)
        session.run(v1.global_variables_initializer())
        watched = DumpingDebugWrapperSession(session, dump)
        for batch in batches:
            held.append(watched.run(loss, dict(zip(fed, batch, strict=True))))
            held += session.run([model.weights, model.memory])
    v1.enable_control_flow_v2()
    return held
