"""Read the answer out of either side's output, so that a fast wrong answer never counts."""

import re

from .jobs import Answer


def first_tensor_is(*words: str) -> Answer:
    """The first line that names a tensor holds all of these words."""

    def answer(output: str) -> bool:
        line = re.search(r"^.*\w:\d+\b.*$", output, re.MULTILINE)
        return line is not None and set(words) <= set(re.findall(r"\w+", line[0]))

    return answer


def cause_is(*words: str) -> Answer:
    """The line of `why` that names the cause holds all of these words."""
    return lambda output: first_tensor_is(*words)(output.partition("\nCause ")[2])


def summary_counts(output: str) -> dict[str, int]:
    """The table of counts in a numeric summary, such as {"nan": 3, "-": 5, "total": 8}."""
    table = re.search(r"^(\|\s*nan\b.*)\n(\|.*)$", output, re.MULTILINE)
    if table is None:
        return {}
    names, counts = (line.replace("|", " ").split() for line in table.groups())
    return dict(zip(names, map(int, counts), strict=True))


def printed_elements(output: str) -> tuple[int, ...]:
    """How many floats an array's text holds, and how many of them are NaN."""
    array = output.partition("array(")[2].rpartition("]")[0]
    elements = re.findall(r"nan|inf|\d+\.", array)
    return (len(elements), elements.count("nan")) if elements else ()


def decimals(output: str) -> tuple[str, ...]:
    """Every number with a point in an array's text."""
    return tuple(re.findall(r"-?\d+\.\d*", output.partition("array(")[2]))
