"""Hand-written steps, most of which hold Inf on purpose."""

import contextlib

import numpy as np
import tensorflow as tf

from .registry import program

X = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
KEEP = np.tri(3, dtype=bool)
MASK = np.where(KEEP, 0, -np.inf).astype(np.float32)


def train(wrap, loss_of, *inputs, steps=2):
    weights = tf.Variable(X.T / 2)

    @wrap
    def step(x, *rest):
        with tf.GradientTape() as tape:
            loss = loss_of(x @ weights, *rest)
        weights.assign_sub(0.01 * tape.gradient(loss, weights))
        return loss

    for _ in range(steps):
        step(*map(tf.constant, (X, *inputs)))


def attend(x, mask):
    return tf.nn.softmax(x @ tf.transpose(x) / 2.0 + mask) @ x


@program("healthy")
def mask_as_argument(wrap):
    train(wrap, lambda x, mask: tf.reduce_mean(attend(attend(x, mask), mask)), MASK)


@program("healthy")
def mask_through_functions(wrap):
    make_mask = tf.function(lambda keep: tf.where(keep, 0.0, -np.inf))
    layer = tf.function(attend)
    block = tf.function(lambda x, mask: x + layer(x, mask))

    def loss_of(x, keep):
        mask = make_mask(keep)
        return tf.reduce_mean(block(block(x, mask), mask))

    train(wrap, loss_of, KEEP)


@program("fault", cause="Sqrt")
def fault_beside_masks_in_functions(wrap):
    layer = tf.function(attend)

    def loss_of(x, keep):
        mask = tf.where(keep, 0.0, -np.inf)
        x = tf.sqrt(layer(x, mask) - 5)
        return tf.reduce_mean(x + layer(x, mask))

    train(wrap, loss_of, KEEP)


@program("healthy")
def mask_in_a_variable(wrap):
    mask = tf.Variable(MASK, trainable=False)
    train(wrap, lambda x: tf.reduce_mean(attend(x, mask)))


@program("healthy")
def mask_scaled_and_sliced(wrap):
    def loss_of(x):
        mask = tf.linalg.band_part(tf.fill([5, 5], -np.inf), 0, -1)
        mask = tf.linalg.set_diag(mask, tf.zeros(5))[None, :3, :3]
        return tf.reduce_mean(tf.nn.softmax((x + mask) / 0.7) @ x)

    train(wrap, loss_of)


@program("healthy")
def log_softmax_then_gather(wrap):
    def loss_of(x, mask):
        return -tf.reduce_mean(tf.gather(tf.nn.log_softmax(x + mask), [0, 1, 1], batch_dims=1))

    train(wrap, loss_of, MASK)


@program("fault", cause="AddV2")
def gathers_a_masked_label(wrap):
    def loss_of(x, mask):
        return -tf.reduce_mean(tf.gather(tf.nn.log_softmax(x + mask), [2, 1, 1], batch_dims=1))

    train(wrap, loss_of, MASK)


@program("healthy")
def masked_cross_entropy(wrap):
    def loss_of(x, keep):
        logits = tf.where(keep, x, -np.inf)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits([0, 1, 1], logits))

    train(wrap, loss_of, KEEP)


@program("healthy")
def manual_softmax(wrap):
    def loss_of(x, mask):
        scores = x + mask
        weights = tf.exp(scores - tf.reduce_max(scores, -1, keepdims=True))
        weights /= tf.reduce_sum(weights, -1, keepdims=True)
        return tf.reduce_mean(weights @ x + tf.reduce_logsumexp(scores, -1))

    train(wrap, loss_of, MASK)


@program("healthy")
def top_k_sampling(wrap):
    @wrap
    def sample(x):
        logits = tf.tanh(x) / 0.8
        least = tf.math.top_k(logits, 2).values[:, -1:]
        logits = tf.where(logits < least, -np.inf, logits)
        return tf.random.categorical(logits, 1), tf.argmax(logits, -1)

    for _ in range(3):
        sample(tf.constant(X))


@program("healthy")
def beam_search(wrap):
    @wrap
    def search(x):
        scores = tf.constant([0.0, -np.inf, -np.inf])
        for _ in tf.range(3):
            scores = tf.math.top_k(tf.reshape(scores[:, None] + tf.nn.log_softmax(x), [-1]), 3)[0]
        return scores

    search(tf.constant(X))


@program("healthy")
def best_so_far(wrap):
    best, worst = tf.Variable(np.inf), tf.Variable(-np.inf)

    @wrap
    def step(x):
        loss = tf.reduce_mean(tf.square(x))
        worst.assign(tf.maximum(worst, loss))
        if loss < best:
            best.assign(loss)
        return loss

    for scale in (2, 1, 3):
        step(tf.constant(scale * X))


@program("healthy")
def clipping_on_one_side(wrap):
    train(wrap, lambda x: tf.reduce_mean(tf.clip_by_value(x, -np.inf, 0.5)))


@program("healthy")
def clipping_by_global_norm(wrap):
    wrap(lambda x: tf.clip_by_global_norm([x * 2, x * 0], 1.0)[0])(tf.constant(X))


@program("healthy", warning="Mul")
def overflow_like_a_mask(wrap):
    wrap(lambda x, y: tf.tanh(x * y))(tf.constant(np.float16([300])), tf.constant(np.float16(-300)))


@program("healthy")
def mask_for_a_minimum(wrap):
    wrap(lambda x, mask: tf.reduce_min(x + mask, -1))(tf.constant(X), tf.constant(-MASK))


@program("healthy")
def entropy_of_masked_scores(wrap):
    @wrap
    def entropy(x, mask):
        shares = tf.nn.softmax(x + mask)
        return -tf.reduce_sum(tf.where(shares > 0, shares * tf.math.log(shares), 0.0))

    entropy(tf.constant(X), tf.constant(MASK))


@program("fault", cause="Softmax")
def fed_mask_fills_a_row(wrap):
    step = wrap(attend)
    step(tf.constant(X), tf.constant(MASK))
    step(tf.constant(X), tf.constant(MASK + np.float32([[0], [-np.inf], [0]])))


@program("healthy")
def pipeline_fills_in_missing_values(wrap):
    rows = tf.data.Dataset.from_tensor_slices(np.where(KEEP, X, np.nan))
    for batch in rows.map(lambda x: tf.where(tf.math.is_nan(x), 0.0, x)).batch(2):
        wrap(tf.square)(batch)


@program("healthy")
def input_pipeline(wrap):
    rows = tf.data.Dataset.from_tensor_slices(X).map(lambda x: tf.math.log(tf.abs(x) + 1))
    step = wrap(lambda x: tf.reduce_sum(tf.square(x)))
    for batch in rows.shuffle(3).repeat(2).batch(2).prefetch(1):
        step(batch)


@program("fault", cause="Log")
def fault_in_input_pipeline(wrap):
    rows = tf.data.Dataset.from_tensor_slices(X).map(lambda x: tf.math.log(x * 2))
    step = wrap(lambda x: tf.reduce_sum(tf.square(x)))
    for batch in rows.batch(2):
        step(batch)


@program("fault", cause="Log")
def check_numerics_raises(wrap):
    step = wrap(lambda x: tf.debugging.check_numerics(tf.math.log(x * 2), "log") + 1)
    step(tf.constant(abs(X)))
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        step(tf.constant(X))


@program("fault", cause="Sqrt")
def assertion_raises(wrap):
    @wrap
    def step(x):
        root = tf.sqrt(x * 2)
        tf.debugging.Assert(tf.reduce_all(tf.math.is_finite(root)), ["not finite"])
        return root + 1

    with contextlib.suppress(tf.errors.InvalidArgumentError):
        step(tf.constant(X))


@program("fault", cause="Sqrt")
def stored_by_a_nested_function(wrap):
    state = tf.Variable(X)

    @tf.function
    def store(value):
        state.assign(value)

    @wrap
    def step(x):
        store(tf.sqrt(x * 2))
        return tf.reduce_sum(x)

    step(tf.constant(X))


@program("fault", cause="Sqrt")
def born_and_stored_in_a_nested_function(wrap):
    state = tf.Variable(X)

    @tf.function
    def accumulate(x):
        state.assign_add(tf.sqrt(x * 2))

    @wrap
    def step(x):
        accumulate(x)
        return tf.reduce_sum(x)

    step(tf.constant(X))


@program("fault", cause="Sqrt")
def returned_by_a_nested_function(wrap):
    same = tf.function(lambda x: x)
    wrap(lambda x: same(tf.sqrt(x * 2)))(tf.constant(X))


@program("healthy", warning="Sqrt", modes=("FULL_HEALTH", "FULL_TENSOR"))
def turned_into_labels(wrap):
    """Only integers come out, and they are nonsense."""
    wrap(lambda x: tf.argmax(tf.sqrt(x * 2), -1))(tf.constant(X))


@program("fault", cause="Sqrt")
def collected_in_a_loop(wrap):
    @wrap
    def step(x):
        roots = tf.TensorArray(tf.float32, 3)
        for i in tf.range(3):
            roots = roots.write(i, tf.sqrt(tf.abs(x[i]) - tf.cast(i == 1, tf.float32) * 9))
        return tf.reduce_sum(roots.stack())

    step(tf.constant(X))


@program("fault", cause="Log Sqrt", modes=("FULL_HEALTH", "FULL_TENSOR"))
def two_faults(wrap):
    def loss_of(x):
        entropy = tf.reduce_sum(tf.math.log(tf.nn.relu(x)))
        return entropy + tf.reduce_sum(tf.nn.relu(tf.sqrt(x)))

    train(wrap, loss_of)


@program("fault", cause="Exp")
def softmax_without_a_shift(wrap):
    def loss_of(x):
        weights = tf.exp(500 * x)
        return tf.reduce_mean(weights / tf.reduce_sum(weights, -1, keepdims=True))

    train(wrap, loss_of)


@program("fault", cause="Mul", modes=("FULL_HEALTH", "FULL_TENSOR"))
def mask_by_multiplying(wrap):
    def loss_of(x, keep):
        return tf.reduce_mean(tf.nn.softmax(x + (1 - tf.cast(keep, tf.float32)) * -np.inf) @ x)

    train(wrap, loss_of, KEEP)


@program("fault", cause="Cast")
def large_mask_in_float16(wrap):
    def loss_of(x, keep):
        penalty = tf.cast(tf.reduce_max(x * 0) - 1e9, tf.float16)
        scores = tf.cast(x, tf.float16) + (1 - tf.cast(keep, tf.float16)) * penalty
        return tf.reduce_mean(tf.cast(tf.nn.softmax(scores), tf.float32))

    train(wrap, loss_of, KEEP)
