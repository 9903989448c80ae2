"""Real jobs of three ranks, over gloo on loopback.

To make the committed ones again, which needs PyTorch: python -m tests.corpus.ranks
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from .archive import PROJECT, pack

ARCHIVE = PROJECT / "tests" / "analysis" / "ranks.tar.xz"
PROGRAM = Path(__file__).with_name("ranks_job.py")


def torchrun(*arguments, under=()):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    place = ("--nproc-per-node", 3, "--master-addr", "127.0.0.1", "--master-port", port)
    command = [*under, sys.executable, "-m", "torch.distributed.run", *place, PROGRAM, *arguments]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return subprocess.run(
        list(map(str, command)), env=loopback, capture_output=True, text=True, timeout=600
    )


if __name__ == "__main__":
    from tests.frameworks.record.fixture import scrub

    with tempfile.TemporaryDirectory() as folder:
        torchrun(folder).check_returncode()
        for ledger in Path(folder).rglob("*.ledger"):
            scrub(ledger)
        pack(Path(folder), ARCHIVE)
