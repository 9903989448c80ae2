"""A small classifier whose loss turns NaN after a few healthy steps.

    python examples/train.py DUMP_FOLDER

Two of its ops make -inf. One is a mask, and harmless. The other is the bug.
"""

import sys

import numpy as np
import tensorflow as tf

tf.debugging.experimental.enable_dump_debug_info(
    sys.argv[1], tensor_debug_mode="FULL_TENSOR", circular_buffer_size=-1
)

# Four sequences of up to three tokens, each sequence in one of three classes.
tokens = np.random.default_rng(0).normal(size=[4, 3, 4]).astype("float32")
is_token = tf.sequence_mask([3, 2, 3, 1])
labels = tf.one_hot([0, 1, 2, 1], depth=3)

query = tf.constant([0.5, -0.5, 1.0, 0.25])
weights = tf.Variable(tf.zeros([4, 3]), name="weights")


@tf.function
def train_step(tokens, is_token, labels, temperature):
    with tf.GradientTape() as tape:
        with tf.name_scope("attention"):
            scores = tf.einsum("btf,f->bt", tokens, query, name="scores")
            masked = tf.where(is_token, scores, -np.inf, name="masked")  # Padding gets no weight.
            attention = tf.nn.softmax(masked, name="softmax")
            pooled = tf.einsum("bt,btf->bf", attention, tokens, name="pooled")
        with tf.name_scope("classifier"):
            logits = tf.divide(pooled @ weights, temperature, name="logits")
            probabilities = tf.nn.softmax(logits, name="probabilities")
        with tf.name_scope("loss"):
            # A confident model's smallest probability underflows to 0, and 0 * log(0) is NaN.
            # tf.nn.log_softmax(logits) would stay finite.
            log = tf.math.log(probabilities, name="log")
            weighted = tf.multiply(labels, log, name="weighted")
            loss = tf.negative(tf.reduce_sum(weighted, name="sum"), name="loss")
    with tf.name_scope("update"):
        weights.assign_sub(0.1 * tape.gradient(loss, weights))
    return loss


for step in range(8):
    temperature = tf.constant(0.5**step)  # The predictions sharpen as training goes on.
    print(f"step {step}: loss {train_step(tokens, is_token, labels, temperature):.4f}")

tf.debugging.experimental.disable_dump_debug_info()
