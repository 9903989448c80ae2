"""Names, lines, edges and steps of a PyTorch recording."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tfdbg_cli
from tests.frameworks.record.lines import text_at
from tests.frameworks.record.test_cases import dirty_empty
from tfdbg_cli.model.rows import Row
from tfdbg_cli.model.table import Role


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
        self.act = nn.Tanh()
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        hidden = self.act(self.body(x))
        return self.act(self.head(hidden))

    def predict(self, x):
        return self.head(self.body(x))


def train(steps=3, optimizer=torch.optim.Adam, **flavour):
    model = Net()
    update = optimizer(model.parameters(), **flavour)
    for _ in range(steps):
        update.zero_grad()
        model(torch.randn(5, 4)).square().mean().backward()
        update.step()
    return model


def inputs(row):
    part = row.part
    start, stop = part.edge_starts[row.index : row.index + 2]
    return [Row(part, int(target)) for target in part.edge_targets[start:stop]]


def names(rows):
    return [row.name for row in rows]


def of_type(dump, op_type):
    return [row for row in dump if row.op_type == op_type]


def role(row):
    return Role(row.part.table.at("role", row.index))


def variable(row):
    return row.part.graph.tensor_variables[row.tensor]


def test_names_are_the_same_in_every_step_and_run(recorded):
    first, second = recorded(train), recorded(train)
    assert names(first) == names(second)
    by_step = [[row.name for row in first if row.step == step] for step in (1, 2)]
    assert by_step[0] == by_step[1]
    assert {"body.0/addmm:0", "head/addmm.backward/mm:0", "head.weight:0"} < set(by_step[0])


def test_a_backward_op_has_the_module_and_line_of_its_forward_op(recorded):
    dump = recorded(lambda: train(1))
    lines = ["hidden = self.act(self.body(x))", "return self.act(self.head(hidden))"]
    forward, backward = of_type(dump, "aten.tanh"), of_type(dump, "aten.tanh_backward")
    assert [text_at(row.source) for row in forward] == lines
    assert [text_at(row.source) for row in backward] == lines[::-1]
    assert {row.module for row in forward + backward} == {"act"}


def test_backward_lines_of_in_place_ops_and_custom_functions(recorded):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0].square() * 3

    def program():
        y = torch.ones(4, requires_grad=True) + 1
        y[:2].sin_()
        other = torch.ones(4)
        (Cube.apply(y) + other).sum().backward()

    dump = recorded(program)
    assert text_at(of_type(dump, "aten.cos")[0].source) == "y[:2].sin_()"
    assert text_at(dump["pow.backward/pow"].source) == "return x**3"


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_is_recomputed_under_the_same_names(recorded, reentrant):
    def program():
        model = Net()
        x = torch.randn(5, 4, requires_grad=True)
        checkpoint(model, x, use_reentrant=reentrant).sum().backward()

    dump = recorded(program)
    assert dump.find("body.0/addmm").values("iteration") == [0, 1]
    assert dump["body.0/addmm.backward/mm"].module == "body.0"
    assert [row.name for row in dump if role(row) is Role.RESULT] == ["sum:0"]


def test_the_source_is_kept(recorded, cli):
    listing = cli(recorded(lambda: train(1)).path, "ps", __file__).out
    assert "hidden = self.act(self.body(x))" in listing


def test_arguments_include_defaults(recorded, cli):
    def program():
        x = torch.randn(2, 3)
        nn.functional.layer_norm(x, (3,), eps=1e-3).softmax(dim=1) + x

    dump = recorded(program)
    assert dump["native_layer_norm:0"].arguments == {"normalized_shape": [3], "eps": 1e-3}
    assert dump["_softmax"].arguments["dim"] == 1
    assert dump["add"].arguments == {"alpha": 1}
    assert "0.001" in cli(dump.path, "ni", "-a", "native_layer_norm").out


def test_operands_are_in_order_and_overwritten_ones_are_left_out(recorded):
    def program():
        a, b = torch.ones(2), torch.zeros(2)
        b - a
        torch.mul(a, a, out=b)
        a.copy_(b)
        a.fill_(2)

    dump = recorded(program)
    assert names(inputs(dump["sub"])) == ["zeros:0", "ones:0"]
    assert names(inputs(dump["mul"])) == ["ones:0", "ones:0"]
    assert names(inputs(dump["copy_"])) == ["mul:0"]
    assert inputs(dump["fill_"]) == []
    graph = dump.parts[0].graph
    assert graph.op_inputs[dump["sub"].op] == [dump["zeros"].tensor, dump["ones"].tensor]


def test_a_write_through_one_view_shows_in_another(recorded):
    def program():
        x = torch.ones(2, 2)
        top, bottom, left = x[0], x[1], x[:, 0]
        top.sub_(1).log_()
        bottom.exp()
        left.sin()

    dump = recorded(program)
    (untouched,), (touched,) = inputs(dump["exp"]), inputs(dump["sin"])
    assert (untouched.health, names(inputs(untouched))) == ("ok", ["ones:0"])
    assert (touched.neg_inf, names(inputs(touched))) == (1, ["ones:0", "log_:0"])


def test_a_nan_that_was_overwritten_is_not_blamed(recorded, cli):
    def program():
        x = torch.tensor([-1.0, 1.0]).sqrt()
        x[0] = 0
        x[1] = torch.tensor(-1.0).log()
        x.sum()

    causes = cli(recorded(program).path, "--json", "why", "sum").json["causes"]
    assert [cause["op_type"] for cause in causes] == ["aten.log"]


def test_a_view_is_never_a_cause(recorded, cli):
    def program():
        x = torch.tensor([[1.0, -1.0]]).log()
        x[:, 0].sum()
        x.T.expand(2, 3)[1].sum()

    dump = recorded(program)
    assert (dump["select"].health, dump["expand"].nan) == ("ok", 3)
    causes = cli(dump.path, "--json", "check").json["causes"]
    assert [cause["op_type"] for cause in causes] == ["aten.log"]


def test_reused_memory_keeps_no_history(recorded):
    def program():
        memory = np.zeros(4, np.float32)  # Like an allocator, it hands out one address twice.
        torch.from_numpy(memory).fill_(math.nan)
        memory[:] = 1
        torch.from_numpy(memory).neg()

    (source,) = inputs(recorded(program)["neg"])
    assert (source.op_type, source.health) == ("Placeholder", "ok")


def test_a_buffer_filled_slot_by_slot_has_few_edges_per_row(recorded, cli):
    def program():
        buffer = torch.empty(1000)
        for slot in range(1000):
            buffer[slot] = torch.tensor(slot - 7.0).reciprocal()
        buffer.sum()

    dump = recorded(program)
    assert np.diff(dump.parts[0].edge_starts).max() < 300
    (cause,) = cli(dump.path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["iteration"]) == ("aten.reciprocal", 7)


def test_a_write_by_numpy_is_not_blamed_on_the_next_op(recorded, cli):
    def program():
        x = torch.ones(3)
        x.numpy()[1] = np.nan
        x.exp()

    (cause,) = cli(recorded(program).path, "--json", "check").json["causes"]
    assert (cause["name"], cause["index"]) == ("additional_input_0:0", [1])


def test_an_empty_tensor_that_a_custom_kernel_fills_is_not_blamed(recorded, cli):
    def program():
        out = dirty_empty()
        out.numpy()[:] = [1, -1]
        out.sqrt()

    (cause,) = cli(recorded(program).path, "--json", "check").json["causes"]
    assert cause["op_type"] == "aten.sqrt"


@pytest.mark.parametrize("flavour", [{}, {"foreach": True}, {"fused": True}], ids=str)
def test_updates_write_each_parameter_from_its_own_gradient(recorded, flavour):
    models = []
    dump = recorded(lambda: models.append(train(2, **flavour)), mode="full")
    for name, parameter in models[0].named_parameters():
        writes = [row for row in dump if role(row) is Role.STATE and variable(row) == name]
        np.testing.assert_array_equal(writes[-1].value(), parameter.detach())
        assert inputs(dump.find(name, step=1)[0]) == [writes[-2]]
        seen, waiting = set(), [writes[-1]]
        while waiting:
            seen.add(row := waiting.pop())
            waiting += inputs(row) if row.name.startswith("Adam/") else []
        assert {row.name for row in seen if ".grad/" in row.name} == {f"{name}.grad/detach:0"}
        assert any(variable(row) == f"{name}.exp_avg_sq" for row in dump if row.step == 0)


def test_batch_norm_writes_its_running_statistics(recorded):
    models = []
    dump = recorded(lambda: models.append(train(2)), mode="full")
    writes = [row for row in dump if role(row) is Role.STATE and "running_var" in variable(row)]
    assert [(row.op_type, row.step) for row in writes] == [
        ("aten.native_batch_norm", step) for step in (0, 1)
    ]
    np.testing.assert_array_equal(writes[-1].value(), models[0].body[1].running_var)


def test_a_second_model_and_a_method_that_skips_forward(recorded):
    def program():
        first, second = Net(), Net()
        second(first.predict(torch.ones(2, 4)).repeat(1, 2))

    dump = recorded(program)
    assert {"head.weight:0", "Net.head.weight:0"} < set(names(dump))
    assert dump["Net.body.0/addmm"].module == "Net.body.0"


def test_steps_follow_the_optimizer_through_accumulation_and_evaluation(recorded):
    model = Net()
    optimizer = torch.optim.SGD(model.parameters())

    def program():
        for _ in range(2):
            for _ in range(3):
                model(torch.randn(5, 4)).sum().backward()
            optimizer.step()

    assert recorded(program).find("head/addmm").values("step") == [0, 0, 0, 1, 1, 1]


def test_optimizers_that_share_a_backward_pass_share_a_step(recorded):
    def program():
        model = Net()
        pair = torch.optim.SGD(model.body.parameters()), torch.optim.Adam(model.head.parameters())
        for _ in range(3):
            model(torch.randn(5, 4)).sum().backward()
            for optimizer in pair:
                optimizer.step()

    dump = recorded(program)
    for name in ("head/addmm", "SGD/body.0.bias/add_", "Adam/head.bias/addcdiv_"):
        assert dump.find(name).values("step") == [0, 1, 2]


def test_a_closure_is_no_part_of_the_update(recorded):
    def program():
        model = Net()
        pair = torch.optim.SGD(model.body.parameters()), torch.optim.SGD(model.head.parameters())
        for optimizer in pair * 2:
            optimizer.step(lambda: model(torch.randn(5, 4)).exp().sum().backward())

    dump = recorded(program)
    assert dump.find("exp.backward/mul").values("step") == [0, 1, 2, 3]
    assert dump.find("SGD/head.bias/add_").values("step") == [1, 3]


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_without_an_optimizer_a_step_is_a_call_with_its_input_and_loss(recorded, context):
    def program():
        model, criterion = Net().eval(), nn.MSELoss()
        with context():
            for _ in range(3):
                output = model(torch.randn(5, 4))
                (criterion(output, output) + criterion(output, output)).exp()

    dump = recorded(program)
    for name in ("randn", "head.weight", "exp"):
        assert dump.find(name).values("step") == [0, 1, 2]


def test_the_program_can_end_steps_itself(tmp_path):
    with tfdbg_cli.record(tmp_path, quiet=True) as recorder:
        model = Net()
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(3):
            loss = model(torch.randn(5, 4)).sum()
            loss.backward()
            optimizer.step()
            recorder.watch("loss", loss)
            recorder.step()
    dump = tfdbg_cli.open_dump(tmp_path)
    assert dump.find("loss").values("step") == dump.find("sum").values("step") == [0, 1, 2]
    assert inputs(dump.find("loss")[2]) == [dump.find("sum")[2]]


def test_skipped_tensors_keep_their_reason_and_their_edges(recorded, cli):
    dump = recorded(lambda: train(1), exclude_module=["^body"], include_type=["addmm"])
    assert dump["body.0/addmm"].health == "ok"
    norm = dump["body.1/native_batch_norm:0"]
    assert (norm.health, norm.dtype, norm.shape) == (None, "float32", (5, 8))
    assert inputs(dump.find("act/tanh")[0]) == [norm]
    skipped = {
        one["name"]: one["reason"] for one in cli(dump.path, "--json", "skipped").json["skipped"]
    }
    assert skipped[norm.name] == "It matches --exclude-module ^body."
    assert "head/addmm:0" not in skipped


def test_an_unmeasured_loss_is_never_healthy(recorded, cli):
    def program():
        (torch.ones(2, requires_grad=True).sum() + math.nan).backward()

    assert cli(recorded(program, scalars=False).path, "check").code == 3
    assert cli(recorded(program).path, "check").code == 1


@pytest.mark.parametrize("trains", [True, False])
def test_chosen_steps_are_measured_afresh_and_prove_nothing_of_the_rest(recorded, cli, trains):
    def infer():
        model = Net()
        for _ in range(9):
            model(torch.randn(5, 4))

    dump = recorded((lambda: train(9)) if trains else infer, steps="2:8", every=2)
    whole = recorded((lambda: train(9)) if trains else infer)
    assert dump.find("head/addmm").values("step") == [2, 4, 6]
    assert sorted(set(dump.rows.values("step"))) == [2, 4, 6]
    assert dump.find("head.bias").values("max") == whole.find("head.bias").values("max")[2:8:2]
    assert cli(dump.path, "check").code == 3
