"""torch.compile, and the higher-order ops that rely on it."""

import pytest
import torch
from torch import nn
from torch.nn.attention.flex_attention import flex_attention

from tests.frameworks.record.lines import text_at
from tests.frameworks.record.test_behaviour import assert_unchanged
from tfdbg_cli.capture.pytorch.compiling import CAN_COMPILE

pytestmark = pytest.mark.filterwarnings("ignore")
needs_compilation = pytest.mark.skipif(not CAN_COMPILE, reason="this PyTorch is recorded eagerly")


@pytest.fixture(autouse=True)
def no_compiled_code():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


class Root(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4))

    def forward(self, x):
        return (x * self.scale).sqrt().sum()


def training(batches, **options):
    def program():
        model = Root()
        compiled, optimizer = torch.compile(model, **options), torch.optim.SGD(model.parameters())
        for batch in batches:
            compiled(torch.full((4,), batch)).backward()
            optimizer.step()
        return model.state_dict()

    return program


@needs_compilation
def test_a_compiled_region_is_measured_at_its_boundary(recorded, cli):
    dump = assert_unchanged(recorded, training([1.0, 2.0], fullgraph=True))
    report = cli(dump.path, "--json", "check").json
    assert report["verdict"] == "healthy"
    assert "is unseen" in report["problems"][0]["message"]
    assert "aten.sqrt" not in dump.rows.values("op_type")

    dump = recorded(training([1.0, -1.0], fullgraph=True))
    (cause,) = cli(dump.path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["step"]) == ("inductor.compiled_region", 1)
    assert "--eager" in cause["remedy"]
    assert cause["source"]["function"] == "forward"
    assert dump.find("scale").values("step") == [0, 1]


def test_eager_looks_inside(recorded, cli):
    dump = recorded(training([1.0, -1.0], fullgraph=True), eager=True)
    (cause,) = cli(dump.path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["step"], cause["module"]) == ("aten.sqrt", 1, "Root")
    assert text_at(cause["source"]) == "return (x * self.scale).sqrt().sum()"
    assert not dump.problems


@needs_compilation
def test_compilation_still_happens(recorded):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    recorded(training([1.0, 2.0], backend=backend, fullgraph=True))
    assert len(graphs) == 1


@needs_compilation
def test_a_compiled_update_still_ends_the_step(recorded):
    def program():
        model = Root()
        step = torch.compile(torch.optim.Adam(model.parameters()).step, backend="aot_eager")
        for _ in range(3):
            model(torch.ones(4)).backward()
            step()
        return model.state_dict()

    assert assert_unchanged(recorded, program).find("Root/sqrt").values("step") == [0, 1, 2]


@pytest.mark.parametrize("eager", [False, True])
def test_higher_order_ops_work(recorded, eager):
    def program():
        x = torch.randn(1, 1, 16, 16)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), flex_attention(x, x, x)

    dump = assert_unchanged(recorded, program, eager=eager)
    assert "higher_order.flex_attention" in dump.rows.values("op_type")
    assert any("flex_attention is unseen" in problem.message for problem in dump.problems)
