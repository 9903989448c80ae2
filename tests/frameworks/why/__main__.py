"""`python -m tests.frameworks.why OUT GROUP` leaves OUT/NAME-STYLE-MODE for each program."""

import importlib
import itertools
import sys
from pathlib import Path

import keras
import tensorflow as tf

from .registry import PROGRAMS

out, group = sys.argv[1:]
importlib.import_module(f".{group}", __package__)
tf.get_logger().setLevel("ERROR")
for name, program in PROGRAMS.items():
    for style, mode in itertools.product(program.styles, program.modes):
        keras.utils.set_random_seed(0)
        program.record(Path(out, f"{name}-{style}-{mode}"), style, mode)
