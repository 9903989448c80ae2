"""Keras's `fit`, with validation and several epochs."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from .registry import program

program = partial(program, modes=("FULL_HEALTH",))


def data(*shape):
    return np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)


def fit(wrap, model, x, loss="sparse_categorical_crossentropy", optimizer="adam"):
    labels = np.arange(len(x)) % 2
    model.compile(
        optimizer,
        loss,
        metrics=["accuracy"],
        run_eagerly=wrap is not tf.function,
        jit_compile=False,
    )
    model.fit(x, labels, 2, epochs=2, validation_data=(x[:2], labels[:2]), shuffle=False, verbose=0)


def classifier(shape, *hidden):
    return keras.Sequential([keras.Input(shape), *hidden, layers.Dense(2, "softmax")])


@program("healthy")
def dense(wrap):
    fit(wrap, classifier([3], layers.Dense(4, "gelu")), data(3))


@program("healthy")
def convolutional(wrap):
    hidden = [layers.Conv2D(2, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D()]
    model = classifier([6, 6, 1], *hidden, layers.Dropout(0.3), layers.Flatten())
    fit(wrap, model, data(6, 6, 1), optimizer="rmsprop")


def tokens():
    return np.int32([[1, 2, 0], [3, 0, 0], [2, 2, 1], [1, 3, 0]])


@program("healthy")
def recurrent(wrap):
    model = classifier([3], layers.Embedding(4, 2, mask_zero=True), layers.LSTM(2))
    fit(wrap, model, tokens(), optimizer="sgd")


@program("healthy")
def transformer(wrap):
    words = keras.Input([3], dtype="int32")
    x = layers.Embedding(4, 4, mask_zero=True)(words)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
    x = layers.Dense(2, "softmax")(layers.GlobalAveragePooling1D()(x))
    fit(wrap, keras.Model(words, x), tokens(), optimizer="sgd")


@program("healthy", modes=("CURT_HEALTH", "FULL_TENSOR"))
def mixed_precision(wrap):
    """Large inputs make the scaled gradients overflow at first."""
    model = classifier([3], layers.Dense(4, "relu", dtype="mixed_float16"))
    fit(
        wrap,
        model,
        20 * data(3),
        optimizer=keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD()),
    )


@program("fault", cause="Sqrt", modes=("CURT_HEALTH", "FULL_TENSOR"))
def root_in_a_layer(wrap):
    model = classifier([3], layers.Dense(4), layers.Lambda(tf.sqrt), layers.BatchNormalization())
    fit(wrap, model, data(3))


@program("fault", cause="SqrtGrad")
def norm_of_nothing(wrap):
    """The loss is finite, and the optimizer works on copies of the gradients."""
    add_norm = layers.Lambda(lambda x: x + tf.sqrt(tf.reduce_sum(0 * x * x, -1, keepdims=True)))
    fit(wrap, classifier([3], layers.Dense(4), layers.Dense(4), add_norm), data(3))


@program("fault", cause="Log")
def log_before_a_loop(wrap):
    model = classifier([3, 2], layers.Dense(2), layers.Lambda(tf.math.log), layers.GRU(2))
    fit(wrap, model, data(3, 2), optimizer="sgd")


@program("fault", cause="OptionalGetValue")
def missing_value(wrap):
    x = data(3)
    x[3, 1] = np.nan
    fit(wrap, classifier([3], layers.Dense(4, "relu")), x)
