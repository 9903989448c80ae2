"""Record a scenario in every way, and check its declared answer against what TensorFlow wrote."""

import time
from pathlib import Path

import tensorflow as tf
from tensorflow.python.debug.wrappers.dumping_wrapper import DumpingDebugWrapperSession

from .. import v1_cases
from ..facts import Facts, array_facts
from ..forking import run_forked
from ..v2_cases import dumping
from .evidence import confirm, v1_results, v2_results
from .registry import SCENARIOS

MODES = {"health": "FULL_HEALTH", "values": "FULL_TENSOR"}


def record(folder: Path, name: str) -> Facts:
    variants = {}
    for style in ("eager", "function"):
        for detail, mode in MODES.items():
            dump = folder / f"{style}_{detail}"
            variants[dump.name] = run_forked(record_v2, dump, name, mode, style == "function")
    if not SCENARIOS[name].needs_keras:
        variants["v1"] = run_forked(record_v1, folder / "v1", name)
    return {**SCENARIOS[name].facts(), "variants": variants}


def record_v2(dump: Path, name: str, mode: str, as_function: bool) -> Facts:
    scenario = SCENARIOS[name]
    step_times, returned = [], []
    with dumping(dump, mode):
        step = tf.function(scenario.program()) if as_function else scenario.program()
        for batch in scenario.batches:
            step_times.append(time.time())
            returned.append(step(*map(tf.constant, batch)))
    confirm(scenario, v2_results(dump, step_times))
    return {"mode": mode, "returned": [array_facts(value) for value in returned]}


def record_v1(dump: Path, name: str) -> Facts:
    """Each step is one run_* folder."""
    v1_cases.prepare()
    scenario = SCENARIOS[name]
    inputs = [tf.compat.v1.placeholder(x.dtype, x.shape, "input") for x in scenario.batches[0]]
    result = scenario.program()(*inputs)
    fetches = [result, *tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.TRAIN_OP)]
    with v1_cases.new_session() as session:
        session.run(tf.compat.v1.global_variables_initializer())
        watched = DumpingDebugWrapperSession(session, str(dump))
        feeds = [dict(zip(inputs, batch, strict=True)) for batch in scenario.batches]
        returned = [watched.run(fetches, feed)[0] for feed in feeds]
    confirm(scenario, v1_results(dump))
    return {"mode": "DebugIdentity", "returned": [array_facts(value) for value in returned]}
