"""Make real TensorFlow dumps, each with the facts that a reader should find in it.

Ids, timestamps and the order of independent ops differ from run to run, so a dump agrees only
with its own expected.json.
"""

import argparse
import fnmatch
import logging
import os
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser("python -m tests.corpus", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="each case becomes OUT/CASE/")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="such as 'v1_*'")
    parser.add_argument("--archive", action="store_true", help="write scrubbed OUT/CASE.tar.xz")
    args = parser.parse_args()

    # TensorFlow reads these as it is imported.
    os.environ.update(
        CUDA_VISIBLE_DEVICES="-1", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0"
    )
    from .build import build_archive, build_folder
    from .catalog import RECIPES

    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # Old APIs are used on purpose.
    for pattern in args.patterns:
        if not fnmatch.filter(RECIPES, pattern):
            parser.error(f"no case matches {pattern!r}; the cases are {', '.join(RECIPES)}")
    args.out.mkdir(parents=True, exist_ok=True)
    build = build_archive if args.archive else build_folder
    for name, recipe in RECIPES.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            print(f"{name:28}{recipe.about}", flush=True)
            build(name, args.out.resolve())


if __name__ == "__main__":
    main()
