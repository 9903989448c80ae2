"""python -m benchmarks.causes: record random programs in every way, and mark `why`'s answers."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from .marking import CLEARED, FAILURES, MARKS, RIGHT, mark

V2_MODES = ("CURT_HEALTH", "CONCISE_HEALTH", "FULL_HEALTH", "FULL_TENSOR")
WAYS = [
    *((style, mode) for style in ("eager", "function") for mode in V2_MODES),
    ("session", "DebugIdentity"),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the dumps here, and use those that exist")
    options = parser.parse_args()
    tallies = defaultdict[tuple[str, str], Counter[str]](Counter)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.first_seed, options.first_seed + options.programs):
            for style, mode in WAYS:
                folder = (options.keep or Path(scratch)) / f"{seed}-{style}-{mode}"
                if not (folder / "truth.json").exists():
                    from .recording import record

                    shutil.rmtree(folder, ignore_errors=True)
                    record(seed, style, mode, folder)
                result = mark(folder)
                tallies[style, mode][result] += 1
                if result not in (RIGHT, CLEARED):
                    print(f"{folder.name}: {result}", file=sys.stderr)
                if not options.keep:
                    shutil.rmtree(folder)
    print("| " + " | ".join(("style", "mode", *MARKS)) + " |")
    print("|---|---|" + "--:|" * len(MARKS))
    for way, tally in tallies.items():
        print("| " + " | ".join((*way, *(str(tally[result]) for result in MARKS))) + " |")
    return int(any(tally[result] for tally in tallies.values() for result in FAILURES))


if __name__ == "__main__":
    sys.exit(main())
