"""How a program is declared, and recorded."""

import json
from dataclasses import dataclass, field

import tensorflow as tf

STYLES = ("eager", "function")
PROGRAMS = {}


@dataclass
class Program:
    """`run(wrap)` passes its step through `wrap`, which is tf.function or nothing."""

    run: object
    verdict: str
    cause: str | None = None  # Op types, with spaces between.
    warning: str | None = None
    styles: tuple = STYLES
    modes: tuple = ("CURT_HEALTH", "FULL_HEALTH", "FULL_TENSOR")
    filters: dict = field(default_factory=dict)
    prepare: object = None  # Runs before dumping begins, and gives `run` its other argument.

    def record(self, folder, style, mode):
        wrap = tf.function if style == "function" else lambda step: step
        prepared = [self.prepare()] if self.prepare else []
        tf.debugging.experimental.enable_dump_debug_info(
            str(folder / "dump"), mode, circular_buffer_size=-1, **self.filters
        )
        self.run(wrap, *prepared)
        tf.debugging.experimental.disable_dump_debug_info()
        owed = {"verdict": self.verdict, "cause": self.cause, "warning": self.warning}
        (folder / "expected.json").write_text(json.dumps(owed))


def program(verdict, **details):
    def register(run):
        PROGRAMS[run.__name__] = Program(run, verdict, **details)
        return run

    return register
