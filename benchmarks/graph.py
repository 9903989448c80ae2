"""The graph, history and source commands: beside TensorFlow's, and beside our own `info`."""

import re

from .jobs import Answer, ours
from .rows import Row, same_command

AT_MOST_TWICE = 0.5  # As a speed-up.


def layers(output: str) -> tuple[str, ...]:
    """The links of the chain that the output names, in its order."""
    return tuple(re.findall(r"block\d+/layer\d+", output))


def shows(pattern: str) -> Answer:
    return lambda output: re.search(pattern, output) is not None


INFO = ours("info", shows(r"step 2,?199"), indexed=True)


def beside_info(line: str, pattern: str) -> Row:
    name = f"{line.split()[0]}, indexed, beside our `info`"
    return Row(name, "v2-health", ours(line, shows(pattern), indexed=True), INFO, AT_MOST_TWICE)


ROWS = [
    same_command("ni", "v1-many", "ni culprit", layers, target=10),
    same_command("li -r", "v1-many", "li -r culprit", layers, target=10),
    same_command("lo -r", "v1-many", "lo -r block0/layer0", layers, target=10),
    same_command("lt", "v1-many", "lt", layers, target=10),
    same_command("lt -s tensor_name", "v1-many", "lt -s tensor_name", layers, target=10),
    beside_info("ni culprit", r"At: step 2199\n  Value: culprit:0  \d+ -inf"),
    beside_info("history culprit", r"2,200 values, first bad at step 2199"),
    beside_info("ps workloads.py", r"L\d+!.*culprit"),
]
