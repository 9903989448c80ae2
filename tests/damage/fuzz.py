"""Fuzz a parser with atheris: python -m tests.damage.fuzz PARSER FOLDER [LIBFUZZER OPTION ...]

FOLDER keeps the corpus from run to run, and any input that fails.
"""

import importlib
import pkgutil
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import atheris

CAPS = ("-timeout=20", "-rss_limit_mb=2000", "-max_total_time=60", "-print_final_stats=1")


def main(name, folder, *options):
    with atheris.instrument_imports(include=["tfdbg_cli"]):
        from tests.damage.parsers import PARSERS
        from tests.damage.subjects import make_subjects
        from tfdbg_cli import readers

        for module in pkgutil.walk_packages(readers.__path__, f"{readers.__name__}."):
            importlib.import_module(module.name)

    parser, corpus = PARSERS[name], Path(folder, name)
    if not corpus.exists():
        corpus.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            for seed in parser.seeds(make_subjects(Path(scratch))):
                (corpus / f"seed-{zlib.crc32(seed):08x}").write_bytes(seed)

    def feed(data):
        with tempfile.TemporaryDirectory() as scratch:
            parser.feed(data, Path(scratch))

    warnings.simplefilter("error")
    atheris.Setup([name, str(corpus), f"-artifact_prefix={corpus}-", *CAPS, *options], feed)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
