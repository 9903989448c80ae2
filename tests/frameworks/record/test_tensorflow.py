"""`tfdbg-cli record` on TensorFlow programs. Each is a process, since dumping cannot be undone."""

import sys

import tfdbg_cli
from tfdbg_cli.capture.options import bytes_recorded


def test_a_fault_is_found_in_a_long_run(script, launch, tmp_path):
    script(
        """
        import tensorflow as tf
        level = tf.Variable(3.0)
        @tf.function
        def step():
            level.assign_sub(1.0)
            return tf.math.log(tf.abs(level))
        for _ in range(600):
            step()
        print(level.numpy())
        """
    )
    run = launch("--", sys.executable, "train.py")
    assert (run.returncode, run.stdout) == (0, "-597.0\n")
    assert "Log made 1 -inf at train.py:6" in run.stderr
    dump = tfdbg_cli.open_dump(tmp_path / "dump")
    assert (dump.format, dump.parts[0].facts["mode"]) == ("tfdbg v2", "FULL_HEALTH")
    assert not dump.problems
    assert dump.rows.values("op_type").count("Log") == 600


XLA = """
import keras, numpy as np, tensorflow as tf
weight = tf.Variable([1.0, 4.0])
@tf.function
def root(x):
    return tf.cond(x[0] > 0, lambda: tf.sqrt(x), lambda: x)
@tf.function(jit_compile=True)
def fused(x):
    return tf.reduce_sum(root(x * weight))
@tf.function
def outer():
    with tf.GradientTape() as tape:
        loss = fused(tf.ones(2))
    return tape.gradient(loss, weight) + 0.0
with tf.GradientTape() as tape:
    loss = fused(tf.ones(2))
print(loss.numpy(), tape.gradient(loss, weight).numpy(), outer().numpy())
print(tf.cast(tf.cast(weight, tf.dtypes.experimental.float8_e4m3fn), tf.float32).numpy())
tf.config.list_physical_devices = lambda *_: [tf.config.PhysicalDevice("gpu", "GPU")]
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((4, 2)), np.ones(4), verbose=0)
print(model.jit_compile)
"""
XLA_OUTPUT = "3.0 [0.5  0.25] [0.5  0.25]\n[1. 4.]\nFalse\n"


def test_what_dumping_would_crash_runs_and_is_reported(script, launch, tmp_path):
    script(XLA)
    run = launch("--", sys.executable, "train.py")
    assert (run.returncode, run.stdout) == (0, XLA_OUTPUT), run.stderr
    assert 'jit_compile="auto" is off' in run.stderr
    dump = tfdbg_cli.open_dump(tmp_path / "dump")
    problems = " ".join(map(str, dump.problems))
    assert "the inside of fused is unseen" in problems
    assert "float8_e4m3fn tensors are unseen" in problems
    assert "no tensor's health was recorded" not in run.stderr
    op_types = dump.rows.values("op_type")
    assert "Sqrt" not in op_types
    assert "MatMul" in op_types


def test_eager_looks_inside_and_op_types_can_be_left_out(script, launch, tmp_path):
    script(XLA.partition("@tf.function\ndef outer")[0] + "fused(tf.ones(2))")
    run = launch("--eager", "--mode=full", "--exclude-type=^Mul$", "--", sys.executable, "train.py")
    assert run.returncode == 0, run.stderr
    rows = {row.op_type: row for row in tfdbg_cli.open_dump(tmp_path / "dump")}
    assert rows["Sqrt"].value().tolist() == [1, 2]
    assert "Mul" not in rows


def test_dumping_stops_at_the_budget(script, launch, tmp_path, cli):
    script(
        """
        import tensorflow as tf
        step = tf.function(lambda x: tf.sin(x) + 1)
        x = tf.ones(10_000)
        for _ in range(500):
            x = step(x)
        print("done")
        """
    )
    run = launch("--mode=full", "--budget=10MB", "--", sys.executable, "train.py")
    assert (run.returncode, run.stdout) == (0, "done\n")
    assert 8e6 < bytes_recorded(tmp_path / "dump") <= 10e6
    report = cli(tmp_path / "dump", "--json", "check").json
    assert report["verdict"] == "unknown"
    assert [p["message"].partition(",")[0] for p in report["problems"]] == [
        "dumping stopped at --budget"
    ]


def test_an_option_that_cannot_apply_is_refused(script, launch):
    script("import tensorflow as tf\ntf.ones(2) + 1\nprint('went on')")
    run = launch("--mode=norm", "--every=2", "--", sys.executable, "train.py")
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.endswith("--mode norm, --every cannot apply to TensorFlow's dumping\n")
