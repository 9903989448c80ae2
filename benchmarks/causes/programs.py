"""Random programs: layers inside calls, loops and branches, with variables and gradients."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from .layers import DECOYS, FAULTS, ORDINARY, SIDE, Batch, Layer
from .marking import STEPS

_DEEPEST = 2


@dataclass
class Block:
    shape: str  # "call", "loop", "branch" or "residual"
    parts: list["Block | Layer | str"] = field(default_factory=list)


class Program:
    """Everything about it follows from its seed."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._random = choose = random.Random(seed)
        self._blocks: list[Block] = []
        self._top = self._block("top", depth=0)
        self.fault = FAULTS[seed // 3 % len(FAULTS)] if seed % 3 else None
        self.fault_step = choose.randrange(STEPS)
        self.learns = choose.random() < 0.5 or bool(self.fault and self.fault.is_in_gradient)
        self.has_classic_loops = choose.random() < 0.5  # Matters only in a Session.
        if self.fault:
            parts = choose.choice(self._blocks).parts
            parts.insert(choose.randint(0, len(parts)), self.fault.layer)

    def _block(self, shape: str, depth: int) -> Block:
        choose, block = self._random, Block(shape)
        self._blocks.append(block)
        for _ in range(choose.randint(1, 3) if depth else choose.randint(3, 5)):
            draw = choose.random()
            if draw < 0.3 and depth < _DEEPEST:
                inner = choose.choice(["call", "call", "loop", "branch", "residual"])
                block.parts.append(self._block(inner, depth + 1))
            elif draw < 0.6:
                block.parts.append(choose.choice(DECOYS))
            elif draw < 0.75:
                block.parts.append(choose.choice(["dense", "memory"]))
            else:
                block.parts.append(choose.choice(ORDINARY))
        return block

    def batches(self) -> list[Batch]:
        numbers, batches = np.random.default_rng(self.seed), []
        for step in range(STEPS):
            x, data = numbers.uniform(-1, 1, [2, SIDE, SIDE]).astype(np.float32)
            keep = (numbers.random([SIDE, SIDE]) < 0.5) | np.eye(SIDE, dtype=bool)
            mask = np.where(keep, 0, -np.inf).astype(np.float32)
            dose = np.zeros_like(x)
            if self.fault and step == self.fault_step:
                element = tuple(numbers.integers(SIDE, size=2))
                dose[element], data[element] = 1, np.nan
            batches.append(Batch(x, keep, mask, dose, data))
        return batches

    def model(self, *, has_functions: bool) -> "Model":
        return Model(self, self._top, has_functions)


class Model:
    """A program with its variables."""

    def __init__(self, program: Program, top: Block, has_functions: bool) -> None:
        self._learns, self._has_functions = program.learns, has_functions
        start = np.random.default_rng(program.seed).uniform(-0.4, 0.4, [SIDE, SIDE])
        self.weights = tf.Variable(start.astype(np.float32), name="weights")
        self.memory = tf.Variable(start.astype(np.float32), name="memory", trainable=False)
        self._layers = self._chain(["dense", *top.parts])

    def step(self, batch: Batch) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self._layers(batch.x, batch) - 0.5))
        if not self._learns:
            return loss
        is_in_session = not tf.compat.v1.executing_eagerly_outside_functions()
        (gradient,) = (tf.gradients if is_in_session else tape.gradient)(loss, [self.weights])
        with tf.control_dependencies([self.weights.assign_sub(0.001 * gradient)]):
            return tf.identity(loss)

    def _chain(self, parts: Sequence[Block | Layer | str]) -> Layer:
        layers = list(map(self._layer, parts))

        def chain(x: tf.Tensor, batch: Batch) -> tf.Tensor:
            for layer in layers:
                x = layer(x, batch)
            return x

        return chain

    def _layer(self, part: Block | Layer | str) -> Layer:
        if not isinstance(part, Block):
            return {"dense": self._dense, "memory": self._remember}.get(part, part)
        inner = self._chain(part.parts)

        def loop(x: tf.Tensor, batch: Batch) -> tf.Tensor:
            return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, inner(y, batch)), (0, x))[
                1
            ]

        def branch(x: tf.Tensor, batch: Batch) -> tf.Tensor:
            return tf.cond(batch.keep[0, 0], lambda: inner(x, batch), lambda: tf.math.log(x))

        def residual(x: tf.Tensor, batch: Batch) -> tf.Tensor:
            return 0.5 * (x + inner(x, batch))

        call = tf.function(inner, autograph=False) if self._has_functions else inner
        return {"call": call, "loop": loop, "branch": branch, "residual": residual}[part.shape]

    def _dense(self, x: tf.Tensor, batch: Batch) -> tf.Tensor:
        return x @ self.weights

    def _remember(self, x: tf.Tensor, batch: Batch) -> tf.Tensor:
        mixed = 0.5 * (x + tf.stop_gradient(self.memory.read_value()))
        with tf.control_dependencies([self.memory.assign(mixed)]):
            return tf.identity(mixed)
