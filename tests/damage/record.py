"""Make recordings.tar.xz again, which needs PyTorch: python -m tests.damage.record"""

import json
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.corpus.archive import PROJECT, pack
from tests.damage.forging import blocks_in, encoded
from tests.damage.subjects import RECORDINGS

RUNS = {"summary": ["bug"], "full": ["bug"], "nan-inf": ["bug"], "norm": []}
NEUTRAL_ROOTS = {
    sysconfig.get_path("purelib"): "/venv/lib/python3.11/site-packages",
    sysconfig.get_path("stdlib"): "/usr/lib/python3.11",
    str(PROJECT): "/project",
}


def scrub(ledger):
    text = json.dumps(blocks_in(ledger.read_bytes()))
    for root, neutral in NEUTRAL_ROOTS.items():
        text = text.replace(root, neutral)
    ledger.write_bytes(b"".join(map(encoded, json.loads(text))))


def main():
    with tempfile.TemporaryDirectory() as folder:
        for mode, arguments in RUNS.items():
            record = [sys.executable, "-m", "tfdbg_cli", "record", "-o", f"{folder}/{mode}"]
            program = [sys.executable, "tests/damage/train.py", *arguments]
            subprocess.run([*record, "--mode", mode, "--", *program], cwd=PROJECT, check=True)
        for ledger in Path(folder).rglob("*.ledger"):
            scrub(ledger)
        pack(Path(folder), RECORDINGS)


if __name__ == "__main__":
    main()
