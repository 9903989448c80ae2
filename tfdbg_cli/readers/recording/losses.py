"""What a recording lacks, and whether its ledger vouches for that."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from tfdbg_cli.model.builder import PartBuilder
from tfdbg_cli.model.names import printable
from tfdbg_cli.model.problems import Problem
from tfdbg_cli.readers.format import File, Origin
from tfdbg_cli.readers.recording.ledger import Ledger
from tfdbg_cli.store.recording import ROWS, VALUES, StepHealth, segment_name

_MOST_STRETCHES = 4  # Of steps, in one message.


def recording_call(ledger: Ledger, flags: str) -> str:
    program = printable(str(ledger.header.get("program", "")))
    program = shlex.quote(program) if program.endswith(".py") else "..."
    return " ".join(filter(None, ("tfdbg-cli record", flags, "-o DUMP -- python", program)))


def why_no_value(mode: str | None, ledger: Ledger) -> str:
    if mode == "full":
        return "It is sparse or uninitialized, or its value did not fit within --budget."
    kept = f"The mode {mode} keeps values only where NaN or Inf is born."
    return f"{kept} For all of them, record with {recording_call(ledger, '--mode full')}"


def report(
    origin: Origin,
    ledger: Ledger,
    files: dict[tuple[int, str], File],
    patterns: set[int],
    builder: PartBuilder,
) -> None:
    """`patterns` are those of the steps that are there."""

    def say(message: str, *, loses: bool, flags: str | None = None, heals: bool = False) -> None:
        builder.problems.append(Problem(ledger.name, None, message, loses, heals))
        if flags is not None and (call := recording_call(ledger, flags)) not in builder.advice:
            builder.advice.append(call)

    for message, loses, flags in ledger.notices:
        say(message, loses=loses, flags=flags)
    if not any(file.name == ledger.name for file in origin.files):
        say("the file is missing, so names and source lines are unknown", loses=True)
    elif ledger.ending is None:
        message = "the recording is not closed: the program was killed, or is still running"
        say(f"{message}. Its last step may be missing", loses=True, heals=True)

    for (segment, kind), size in ledger.sizes.items():
        file, name = files.get((segment, kind)), segment_name(origin.key, segment, kind)
        if file is None and (segment, kind) not in ledger.dropped:
            builder.problems.append(Problem(name, None, "the file is missing", kind == ROWS))
        elif file and file.size < size and all(p.file != name for p in builder.problems):
            builder.problems.append(Problem(name, file.size, "the file is cut short", kind == ROWS))

    gone = [
        health
        for segment, steps in ledger.steps.items()
        for health in steps
        if not health.written
        or ((segment, ROWS) in ledger.dropped and (segment, ROWS) not in files)
    ]
    larger = "--budget SIZE"
    if cleared := [health for health in gone if _is_vouched_for(health, patterns)]:
        steps = _steps_text(cleared)
        say(f"{steps} had to go for --budget; the ledger shows nothing new there", loses=False)
    if doubtful := [health for health in gone if not _is_vouched_for(health, patterns)]:
        steps = _steps_text(doubtful)
        found = "NaN or Inf" if any(h.pattern for h in doubtful) else "unmeasured tensors"
        say(f"{steps} had to go for --budget, and held {found}", loses=True, flags=larger)
    if gone and not patterns:
        say("no step fits within --budget", loses=True, flags=larger)
    if dropped := [s for s, kind in ledger.dropped if kind == VALUES and (s, ROWS) in files]:
        steps = _steps_text(health for s in sorted(dropped) for health in ledger.steps.get(s, ()))
        say(f"the values of {steps} had to go for --budget", loses=False, flags=larger)
    if ledger.unfit_values:
        say(
            f"{ledger.unfit_values:,} values did not fit within --budget", loses=False, flags=larger
        )


def _is_vouched_for(health: StepHealth, patterns: set[int]) -> bool:
    """It was clean, or like a step that can be examined, or a gradient scaler dealt with it."""
    is_known = not health.pattern or health.pattern in patterns
    return not health.unmeasured and (is_known or (health.skipped and not health.damaged))


def _steps_text(lines: Iterable[StepHealth]) -> str:
    stretches: list[list[int]] = []
    for first, last, *_ in sorted(lines):
        if stretches and first <= stretches[-1][1] + 1:
            stretches[-1][1] = max(last, stretches[-1][1])
        else:
            stretches.append([first, last])
    texts = [str(a) if a == b else f"{a} to {b}" for a, b in stretches]
    if len(texts) > _MOST_STRETCHES:
        texts[_MOST_STRETCHES - 1 : -1] = ["..."]
    is_one = len(stretches) == 1 and stretches[0][0] == stretches[0][1]
    return f"{'step' if is_one else 'steps'} {', '.join(texts)}"
