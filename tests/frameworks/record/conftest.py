"""Recording in this process, and launching programs."""

import itertools
import subprocess
import sys
import textwrap

import pytest

import tfdbg_cli


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """PyTorch's threads spin while they wait, which is slow when tests share the cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def recorded(tmp_path):
    """`recorded(program, **options)` calls a function under the recorder and opens the dump.

    With `remote=True`, every tensor is treated as one on an accelerator is.
    """
    numbers = itertools.count()

    def run(program, remote=False, **options):
        import torch

        from tfdbg_cli.capture.pytorch import measuring

        folder = tmp_path / f"dump-{next(numbers)}"
        torch.manual_seed(0)
        with pytest.MonkeyPatch.context() as patch:
            if remote:
                patch.setattr(measuring, "HOST", "elsewhere")
            with tfdbg_cli.record(folder, quiet=True, **options):
                program()
        dump = tfdbg_cli.open_dump(folder, cache=False)
        assert [part.facts["ending"] for part in dump.parts] == ["finished"], dump.problems
        return dump

    return run


@pytest.fixture
def script(tmp_path):
    """`script(text)` writes train.py in the test's folder."""

    def write(text, name="train.py"):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip())
        return tmp_path / name

    return write


@pytest.fixture
def launch(tmp_path):
    """`launch(*words)` runs `tfdbg-cli record -o dump WORDS` in the test's folder."""

    def run(*words, **keywords):
        command = [sys.executable, "-m", "tfdbg_cli", "record", "-o", "dump", *map(str, words)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=600, **keywords
        )

    return run
