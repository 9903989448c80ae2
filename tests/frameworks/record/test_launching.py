"""`tfdbg-cli record` on whole PyTorch programs, however they start and end."""

import os
import re
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest

import tfdbg_cli
from tests.corpus.archive import PROJECT

# It makes no torch.optim optimizer, whose imports would double the time of each test.
TRAINING = """
import os, signal, sys, torch
torch.manual_seed(0)
model = torch.nn.Linear(3, 1)
def step(number):
    loss = model(torch.randn(4, 3)).square().mean()
    if number == BAD:
        loss = loss + torch.zeros(()).log()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad
    print(number, loss.item(), flush=True)
"""


def training(bad=None, steps=4, then=""):
    return f"BAD = {bad}{TRAINING}for number in range({steps}):\n    step(number)\n{then}\n"


def steps_of(folder):
    return tfdbg_cli.open_dump(folder).find("Linear/addmm").values("step")


def test_output_and_exit_code_are_the_programs_and_the_verdict_follows(script, launch, tmp_path):
    ending = "print(sys.argv[1:], sys.path, torch.rand(1)); sys.exit(7)"
    path = script(training(bad=2, then=ending))
    plain = subprocess.run([sys.executable, path, "--json"], capture_output=True, text=True)
    run = launch(sys.executable, "train.py", "--json")
    assert (run.returncode, run.stdout) == (7, plain.stdout)
    assert run.stderr.startswith("FAULT  step 2: aten.log made 1 -inf at train.py:8")
    assert run.stderr.endswith("Open it with: tfdbg-cli dump\n")


def link_distribution(name, folder, seen):
    """Make an installed package and what it requires visible in another environment."""
    from packaging.requirements import Requirement

    found = distribution(name)
    if found.name not in seen:
        seen.add(found.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(found.locate_file(top))
        for requirement in map(Requirement, found.requires or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                link_distribution(requirement.name, folder, seen)


def test_a_module_behind_a_shell_wrapper_in_another_environment(script, launch, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (packages,) = (tmp_path / "other").glob("lib/python*/site-packages")
    seen = set()
    for name in ("torch", "numpy"):
        link_distribution(name, packages, seen)
    (packages / "sitecustomize.py").write_text("GREETING = 'hello'")
    checks = """
import importlib.util, sitecustomize
print(sitecustomize.GREETING, [importlib.util.find_spec(name) for name in ("click", "urwid")])
"""
    script(training(then=checks))
    script("other/bin/python -c pass && other/bin/python -m train", "run.sh")
    run = launch("--", "sh", "run.sh")
    assert run.returncode == 0, run.stderr
    assert run.stdout.endswith("hello [None, None]\n")
    assert run.stderr.startswith("HEALTHY")
    assert steps_of(tmp_path / "dump") == [0, 1, 2, 3]


def test_each_rank_of_torchrun_writes_its_own_part(script, launch, tmp_path, cli):
    # Gloo's threads abort a process, recorded or not, if they free a tensor while Python shuts
    # down. They end with the group, which the model holds, as does a `_dynamo` imported after it.
    script(
        """
        import gc, torch, torch._dynamo, torch.distributed as distributed
        distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(3):
            optimizer.zero_grad()
            model(torch.randn(4, 3)).sum().backward()
            optimizer.step()
        del model
        gc.collect()
        distributed.destroy_process_group()
        """
    )
    torchrun = Path(sys.executable).with_name("torchrun")
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    run = launch("--", torchrun, *loopback, "--nproc-per-node=2", "train.py", env=environment)
    assert run.returncode == 0, run.stderr
    dump = tfdbg_cli.open_dump(tmp_path / "dump")
    assert [part.rank for part in dump.parts] == [0, 1]
    for rank in (0, 1):
        assert dump.find("SGD/weight/add_", rank=rank).values("step") == [0, 1, 2]
    assert cli(dump.path, "check").code == 0


def test_stop_on_fault_ends_the_program_but_not_for_a_mask(script, launch, tmp_path):
    mask = "    torch.tensor([0, -torch.inf]).softmax(0)\n    loss.backward()"
    script(training(bad=3, steps=1000).replace("    loss.backward()", mask))
    run = launch("--stop-on-fault", "--", sys.executable, "train.py")
    assert run.returncode == 1
    assert run.stdout.splitlines()[-1] == "3 -inf"
    assert run.stderr.startswith("FAULT  step 3: aten.log")
    assert tfdbg_cli.open_dump(tmp_path / "dump").parts[0].facts["ending"] == "stopped at a fault"


@pytest.mark.parametrize(
    ("ending", "code", "steps", "verdict"),
    [
        ("raise ValueError", 1, [0, 1, 2, 3], "HEALTHY"),
        ("os.kill(os.getppid(), signal.SIGTERM); signal.pause()", 143, [0, 1, 2, 3], "HEALTHY"),
        ("os.kill(os.getpid(), signal.SIGKILL)", 137, [0, 1, 2], "UNKNOWN"),
    ],
    ids=["exception", "SIGTERM", "SIGKILL"],
)
def test_what_was_finished_opens(script, launch, tmp_path, ending, code, steps, verdict):
    script(training(then=ending))
    run = launch("--", sys.executable, "train.py")
    assert run.returncode == code
    assert verdict in run.stderr
    assert steps_of(tmp_path / "dump") == steps


def test_a_forked_trainer_is_a_part_and_a_spawned_loader_is_not(script, launch, tmp_path):
    script(
        f"BAD = 1{TRAINING}"
        """
if __name__ == "__main__":
    import multiprocessing
    child = multiprocessing.get_context("fork").Process(target=lambda: [step(0), step(1)])
    child.start()
    child.join()
    data = torch.utils.data.TensorDataset(torch.randn(4, 3))
    loader = torch.utils.data.DataLoader(data, 2, num_workers=1, multiprocessing_context="spawn")
    for (x,) in loader:
        model(x)
"""
    )
    run = launch("--", sys.executable, "train.py")
    assert run.stderr.startswith("FAULT"), run.stderr
    parts = tfdbg_cli.open_dump(tmp_path / "dump").parts
    assert [part.facts["ending"] for part in parts] == ["finished"] * 2


def test_importing_a_framework_records_nothing(script, launch):
    run = launch("--", sys.executable, "-c", "import torch")
    assert run.returncode == 2
    assert "nothing was recorded: the program ran no PyTorch or TensorFlow op" in run.stderr


def test_sigterm_in_the_middle_of_recording(script, launch):
    script(
        """
        import os, threading, torch
        x = torch.ones(2)
        threading.Timer(0.3, os.kill, (os.getpid(), 15)).start()
        while True:
            x.neg()
        """
    )
    run = launch("--", sys.executable, "train.py")
    assert run.returncode == 143
    assert run.stderr.startswith("HEALTHY")


def test_the_example(launch):
    run = launch("--eager", "--", sys.executable, PROJECT / "examples" / "attention.py")
    assert re.match(r"FAULT  step \d+: aten.log .* at attention.py:35: log of 0", run.stderr)
    assert "a mask, absorbed by aten._softmax" in run.stderr
