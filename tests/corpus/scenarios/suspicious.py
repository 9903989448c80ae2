"""Runs whose results are finite, but were changed by an overflow."""

import keras
import tensorflow as tf

from .parts import LARGE_HALVES
from .registry import Finding, scenario

HIDDEN_OVERFLOW = Finding("MatMul", "a float16 overflow that a later op hides", (0, 0))


@scenario([[LARGE_HALVES]], warnings=[HIDDEN_OVERFLOW])
def clipped_overflow():
    """clipping hides a float16 overflow"""
    weights = tf.Variable(LARGE_HALVES.T, name="weights")

    def step(x):
        hidden = x @ weights  # origin: MatMul
        return tf.clip_by_value(hidden, -1000, 1000)

    return step


@scenario([[LARGE_HALVES]], warnings=[HIDDEN_OVERFLOW], needs_keras=True)
def replaced_overflow():
    """nan_to_num hides a float16 overflow"""
    weights = tf.Variable(LARGE_HALVES.T, name="weights")

    def step(x):
        hidden = x @ weights  # origin: MatMul
        return keras.ops.nan_to_num(hidden)

    return step
