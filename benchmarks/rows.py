"""What is measured, and what each job must reach. A new benchmark is a new row."""

from dataclasses import dataclass

from .answers import cause_is, decimals, first_tensor_is, printed_elements, summary_counts
from .jobs import Answer, Job, ours, tensorflow


@dataclass(frozen=True)
class Row:
    """Both jobs must give the same answer. Rows that share a job share its measurements."""

    name: str
    workload: str
    ours: Job
    peer: Job
    target: float
    """The least ratio of the peer's time to ours."""
    memory_limit: int | None = 200_000_000


CULPRIT = first_tensor_is("Log", "culprit")
A_LOG = first_tensor_is("Log")  # Eager ops have no names.

FIRST_BAD = "lt -f has_inf_or_nan"
SUMMARY = "pt culprit:0 -s"
MILLION_ELEMENTS = "pt 'culprit:0[:128]' -a"

PEER_FIRST_BAD = {
    "v2-small": tensorflow("first-bad-health", CULPRIT),
    "v2-health": tensorflow("first-bad-health", CULPRIT),
    "v2-eager": tensorflow("first-bad-health", A_LOG),
    "v2-full": tensorflow("first-bad-value", CULPRIT),
    "v1-many": tensorflow(FIRST_BAD, CULPRIT),
    "v1-big": tensorflow(FIRST_BAD, CULPRIT),
}


def first_bad(name: str, workload: str, target: float, indexed: bool = False) -> Row:
    peer = PEER_FIRST_BAD[workload]
    return Row(name, workload, ours(FIRST_BAD, peer.answer, indexed), peer, target)


def why(workload: str, target: float, indexed: bool = False) -> Row:
    """The peer only finds the first bad tensor, which in these dumps is also the cause."""
    answer = cause_is("Log") if workload == "v2-eager" else cause_is("Log", "culprit")
    name = "why, opened again" if indexed else "why"
    return Row(name, workload, ours("why", answer, indexed), PEER_FIRST_BAD[workload], target)


def same_command(name: str, workload: str, line: str, answer: Answer, target: float) -> Row:
    return Row(name, workload, ours(line, answer), tensorflow(line, answer), target)


ROWS = [
    first_bad("first bad", "v2-small", target=12),
    first_bad("first bad", "v2-health", target=25),
    first_bad("first bad, opened again", "v2-health", target=80, indexed=True),
    first_bad("first bad", "v2-eager", target=10),
    first_bad("first bad", "v2-full", target=10),
    first_bad("first bad", "v1-many", target=10),
    first_bad("first bad", "v1-big", target=20),
    why("v2-small", target=12),
    why("v2-health", target=25),
    why("v2-health", target=80, indexed=True),
    why("v2-eager", target=10),
    why("v2-full", target=10),
    why("v1-many", target=10),
    why("v1-big", target=20),
    same_command("pt -s, 67M elements", "v1-big", SUMMARY, summary_counts, target=12),
    same_command("pt -a, 1M elements", "v1-big", MILLION_ELEMENTS, printed_elements, target=20),
    same_command("pt -a, 1M float16", "v1-float16", "pt value:0 -a", decimals, target=10),
    same_command("pt -a, 1M strings", "v1-strings", "pt value:0 -a", decimals, target=10),
    same_command("eval", "v1-many", "eval np.sin(`block9/layer450:0`)", decimals, target=10),
]
