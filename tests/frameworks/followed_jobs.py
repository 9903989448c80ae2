"""Training loops with a mask in every step: followed_jobs.py KIND DUMP STEPS BAD_STEP

After its last step, a job that has a BAD_STEP goes on until its input is closed, and so never
closes its dump.
"""

import sys
import time

PAUSE = 0.02


def torch_step():
    import torch

    model, keep = torch.nn.Linear(4, 4), torch.tensor([True, True, False, True])
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step(floor):
        scores = model(torch.ones(4)).masked_fill(~keep, -torch.inf)
        optimizer.zero_grad()
        torch.log(scores.softmax(0) + floor).sum().backward()
        optimizer.step()

    return step


def tensorflow_loss(tf, weights, floor):
    scores = tf.where([True, True, False, True], tf.tanh(weights), -float("inf"))
    return tf.reduce_sum(tf.math.log(tf.nn.softmax(scores) + floor))


def v2_step(dump, is_eager):
    import tensorflow as tf

    tf.debugging.experimental.enable_dump_debug_info(dump, "FULL_HEALTH", circular_buffer_size=-1)
    weights = tf.Variable(tf.ones(4))

    def step(floor):
        with tf.GradientTape() as tape:
            loss = tensorflow_loss(tf, weights, floor)
        weights.assign_sub(0.01 * tape.gradient(loss, weights))
        return loss

    run = step if is_eager else tf.function(step)
    return lambda floor: run(tf.constant(floor))


def v1_step(dump):
    import tensorflow as tf
    from tensorflow.python.debug.wrappers.dumping_wrapper import DumpingDebugWrapperSession

    v1 = tf.compat.v1
    v1.disable_eager_execution()
    weights, floor = v1.placeholder(tf.float32, [4]), v1.placeholder(tf.float32, [])
    loss, session = (
        tensorflow_loss(tf, weights, floor),
        DumpingDebugWrapperSession(v1.Session(), dump),
    )
    return lambda value: session.run(loss, {weights: [1.0] * 4, floor: value})


def main(kind, dump, steps, bad_step=-1):
    makers = {"torch": torch_step, "v1": lambda: v1_step(dump)}
    step = makers.get(kind, lambda: v2_step(dump, kind == "eager"))()
    for number in range(int(steps)):
        step(0.0 if number == int(bad_step) else 1.0)
        time.sleep(PAUSE)
    if int(bad_step) >= 0:
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
