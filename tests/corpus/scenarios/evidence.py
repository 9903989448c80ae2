"""A scenario's answer is written by hand, so it is checked with TensorFlow's own readers."""

import bisect
from pathlib import Path

import numpy as np

from .. import v1_facts, v2_facts
from ..facts import Facts
from .registry import Scenario


def v1_results(dump: Path) -> list[Facts]:
    runs = enumerate(sorted(dump.iterdir()))
    return [{**t, "step": step} for step, run in runs for t in v1_facts.read_dump(run)["tensors"]]


def v2_results(dump: Path, step_times: list[float]) -> list[Facts]:
    def step(record) -> Facts:
        return {"step": bisect.bisect(step_times, record.wall_time) - 1}

    with v2_facts.Reader(str(dump)) as reader:
        reader.update()
        traces = reader.graph_execution_traces()
        results = [v2_facts.trace_facts(reader, trace) | step(trace) for trace in traces]
        for execution in reader.executions():
            facts = v2_facts.execution_facts(reader, execution) | step(execution)
            results += [facts | tensor for tensor in facts.get("tensors", ())]
    return results


def is_bad(result: Facts) -> bool:
    return any(result.get(count) for count in ("nan", "neg_inf", "pos_inf"))


def confirm(scenario: Scenario, results: list[Facts]) -> None:
    """Each finding is where its op first goes bad, and nothing goes bad before the earliest."""
    facts = scenario.facts()
    findings = facts["causes"] + facts["warnings"] + facts["harmless"]
    earliest = min((result["step"] for result in results if is_bad(result)), default=None)
    declared = min((finding["step"] for finding in findings), default=None)
    assert earliest == declared, f"the first bad step is {earliest}, not {declared}"
    for finding in findings:
        confirm_finding(finding, results)


def confirm_finding(finding: Facts, results: list[Facts]) -> None:
    line = f"{finding['file']}:{finding['line']}"
    made_there = [
        result
        for result in results
        if (result["op_type"], result["step"]) == (finding["op_type"], finding["step"])
        and result.get("user_frame", line) == line  # A v1 dump has no source lines.
    ]
    first = next(filter(is_bad, made_there), None)
    assert first, f"no non-finite result matches {finding}"
    if finding["iteration"] is not None:
        assert made_there.index(first) == finding["iteration"], f"{first} is not {finding}"
    if "values" in first:
        values = np.array(first["values"], float).reshape(first["shape"])
        index = tuple(np.argwhere(~np.isfinite(values))[0])
        assert index == finding["index"], f"{first} is not {finding}"
