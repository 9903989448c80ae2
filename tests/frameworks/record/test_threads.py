"""The recorder follows the model to whichever thread runs it."""

import math
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

from tests.frameworks.record.lines import text_at


def on_a_thread(work, *arguments):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work, *arguments).result()


def train(model, optimizer, floor=1.0):
    for _ in range(2):
        optimizer.zero_grad()
        hidden = model(torch.randn(4, 3)).tanh()
        loss = (hidden * 0 + floor).sqrt().sum()
        loss.backward()
        optimizer.step()


def set_up():
    model = nn.Linear(3, 2)
    return model, torch.optim.SGD(model.parameters())


def test_training_that_moves_between_threads_keeps_its_steps_and_lines(recorded, cli):
    def program():
        parts = set_up()
        on_a_thread(train, *parts)
        on_a_thread(train, *parts)
        train(*parts)

    dump = recorded(program)
    assert cli(dump.path, "--json", "check").json["verdict"] == "healthy"
    backward = [row for row in dump if row.op_type == "aten.tanh_backward"]
    assert [row.step for row in backward] == list(range(6))
    assert {text_at(row.source) for row in backward} == {"hidden = model(torch.randn(4, 3)).tanh()"}


def test_a_fault_on_a_thread_is_traced_to_its_line(recorded, cli):
    dump = recorded(lambda: on_a_thread(train, *set_up(), -1.0))
    (cause,) = cli(dump.path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["step"]) == ("aten.sqrt", 0)


def test_models_on_two_threads_at_once_are_not_called_healthy(recorded, cli):
    def program():
        parts = set_up()
        train(*parts)
        on_a_thread(lambda: parts[0](torch.full((1, 3), math.nan)))

    assert cli(recorded(program).path, "--json", "check").json["verdict"] == "unknown"


def test_a_thread_that_prepares_batches_is_left_alone(recorded, cli):
    def program():
        model, _ = set_up()
        for _ in range(2):
            model(on_a_thread(lambda: nn.Softplus()(torch.ones(3))))

    dump = recorded(program)
    assert cli(dump.path, "--json", "check").json["verdict"] == "healthy"
    assert "aten.softplus" not in dump.rows.values("op_type")
