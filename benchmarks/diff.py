"""`diff`: beside a loop over NumPy's own functions, and beside itself on a tenth of the tensors."""

import re
import sys

from .jobs import DUMP, HERE, Answer, Job, ours
from .rows import Row

NEAR_LINEAR = 1 / 13  # As a speed-up: ten times the tensors in at most 13 times as long.


def first_layer(output: str) -> str | None:
    found = re.search(r"layer_\d+", output)
    return found and found[0]


def names_the_fault(output: str) -> bool:
    return "other is 0.5 in A, 0.75 in B" in output.partition("\n")[0]


def diff(pair: str, answer: Answer) -> Job:
    program = ours("", answer).command[0]
    return Job((program, f"{DUMP}/{pair}/a", "diff", f"{DUMP}/{pair}/b"), answer, exit_code=1)


ALLCLOSE = Job((sys.executable, str(HERE / "diff_peer.py"), DUMP), first_layer)

ROWS = [
    Row("diff, beside np.allclose", "diff-arrays", diff(".", first_layer), ALLCLOSE, target=2),
    Row(
        "diff of 1M tensors, beside 100,000",
        "diff-chains",
        diff("1000000", names_the_fault),
        diff("100000", names_the_fault),
        target=NEAR_LINEAR,
        memory_limit=None,
    ),
]
