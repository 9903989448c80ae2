"""The failures that users meet in PyTorch, and what `check` must say of each."""

import math
import runpy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.frameworks.record.lines import text_at

INF = math.inf


@pytest.fixture(params=["nan-inf", "summary", "full"])
def check(request, recorded, cli):
    def run(program, *flags):
        dump = recorded(program, mode=request.param)
        outcome = cli(dump.path, "--json", "check", *flags)
        return {**outcome.json, "code": outcome.code, "dump": dump, "mode": request.param}

    return run


def only_cause(report):
    assert (report["verdict"], report["code"]) == ("fault", 1)
    (cause,) = report["causes"]
    return cause


def only_harmless(report):
    assert (report["verdict"], report["code"]) == ("healthy", 0)
    assert report["causes"] == report["warnings"] == []
    assert report["harmless"]
    return report["harmless"]


def dirty_empty():
    """What `torch.empty` gives when the allocator reuses memory that held NaN."""
    torch.use_deterministic_algorithms(True)  # Which fills it with NaN.
    try:
        return torch.empty(2)
    finally:
        torch.use_deterministic_algorithms(False)


MASKS = {
    "constant": lambda: torch.tensor([0.0, -INF]),
    "masked_fill": lambda: torch.zeros(2).masked_fill(torch.tensor([False, True]), -INF),
    "where": lambda: torch.where(torch.tensor([True, False]), torch.zeros(2), -INF),
    "added": lambda: torch.zeros(2, 2) + torch.full((2, 2), -INF).triu(1),
}


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_is_harmless(check, mask):
    (finding,) = only_harmless(check(lambda: MASKS[mask]().softmax(-1)))
    assert "mask" in finding["reason"]


def test_a_branch_that_is_never_selected_is_harmless(check):
    def program():
        x = torch.tensor([-1.0, 4.0])
        torch.where(x > 0, x.sqrt(), 0).sum()

    (finding,) = only_harmless(check(program))
    assert finding["op_type"] == "aten.sqrt"


def best_score():
    best = -torch.tensor(INF)
    torch.gt(torch.ones(()), best)


def filled_buffer():
    scores = torch.full((2,), math.nan)
    for place in range(2):
        scores[place] = torch.ones(())
    scores.mean()


def ctc_loss():
    logits = torch.randn(6, 1, 5, requires_grad=True)
    functional.ctc_loss(logits.log_softmax(-1), torch.tensor([[1, 2]]), [6], [2]).backward()


@pytest.mark.parametrize(
    "program", [best_score, lambda: torch.full((), INF).clone(), filled_buffer, ctc_loss]
)
def test_starting_values_and_an_ops_own_logarithms_are_harmless(check, program):
    only_harmless(check(program))


@pytest.mark.parametrize(
    "program",
    [
        lambda: torch.tensor(INF) * torch.ones(()),
        lambda: torch.full((2,), math.nan)[:1].mean(),
        lambda: (-torch.tensor(INF, requires_grad=True)).backward(),
    ],
)
def test_a_starting_value_that_is_computed_with_is_a_fault(check, program):
    only_cause(check(program))


def test_a_nan_argument_is_no_overflow(check):
    cause = only_cause(check(lambda: (torch.ones(2) * math.nan).sum()))
    assert cause["reason"] == "its argument `other` is NaN"


def in_modules(function, count):
    """Ops in modules of their own are findings of their own."""
    stage = type("Stage", (nn.Module,), {"forward": lambda self, x: x + function()})
    return nn.Sequential(*(stage() for _ in range(count)))


def test_none_of_very_many_causes_is_called_harmless(check):
    report = check(lambda: in_modules(lambda: torch.zeros(2).log(), 50)(torch.ones(2)).sum())
    assert (len(report["causes"]), report["harmless"]) == (32, [])
    assert "too many" in report["notes"][0]


def test_very_many_masks_do_not_crowd_out_the_cause(check):
    def program():
        masked = in_modules(lambda: torch.tensor([0, -INF]), 50)(torch.ones(2))
        (masked + torch.tensor([1, -1e30]) * 1e30).sum()

    assert only_cause(check(program))["op_type"] == "aten.mul"


def test_memory_that_is_overwritten_is_harmless(check):
    (finding,) = only_harmless(check(lambda: dirty_empty().zero_()))
    assert finding["op_type"] == "aten.empty"


def scaled_training(loss_of, parameters, steps, **options):
    optimizer = torch.optim.SGD(parameters, 1e-3, **options)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = loss_of()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("reduce", [torch.sum, torch.clone])
def test_a_loss_scale_that_settles_is_harmless(check, fused, reduce):
    def program():
        model = nn.Linear(1, 1, bias=False)
        nn.init.ones_(model.weight)
        x = torch.tensor([[2.0]])
        scaled_training(lambda: reduce(model(x)), model.parameters(), 5, fused=fused)

    report = check(program)
    assert {finding["step"] for finding in only_harmless(report)} == {0, 1}
    assert report["dump"].find("weight").values("step")[:5] == [0, 1, 2, 3, 4]


def test_the_log_is_blamed_and_not_the_mask_or_the_product(check):
    def program():
        attention = MASKS["masked_fill"]().softmax(-1)
        p = torch.tensor([0.5, 0.0])
        (attention.sum() + (p * p.log()).sum()).item()

    report = check(program)
    cause = only_cause(report)
    assert (cause["op_type"], cause["reason"]) == ("aten.log", "log of 0")
    assert (cause["index"], cause["inputs"][0]["value"]) == ([1], 0)
    assert "p.log()" in text_at(cause["source"])
    assert [finding["op_type"] for finding in report["harmless"]] == ["aten.masked_fill"]


def test_a_wholly_masked_row_names_the_softmax_and_the_mask(check):
    def program():
        mask = torch.tensor([[False, True], [True, True]])
        torch.zeros(2, 2).masked_fill(mask, -INF).softmax(-1)

    cause = only_cause(check(program))
    assert cause["op_type"] == "aten._softmax"
    assert "row 1 is wholly masked" in cause["reason"]
    assert "aten.masked_fill" in [related["op_type"] for related in cause["related"]]


def test_a_float16_overflow_is_blamed_and_not_the_norm_after_it(check):
    def program():
        a = torch.tensor([[200.0, 200.0]], dtype=torch.float16)
        h = a @ a.T
        h * torch.rsqrt((h**2).mean())

    cause = only_cause(check(program))
    assert cause["op_type"] == "aten.mm"
    assert "65,504" in cause["reason"]


def test_the_gradient_of_a_branch_not_taken(check):
    def program():
        x = torch.tensor([-1.0, -4.0], requires_grad=True)
        root = x.sqrt()
        torch.where(x > 0, root, x).sum().backward()

    cause = only_cause(check(program))
    assert cause["name"].startswith("sqrt.backward/")
    assert "backward of aten.sqrt" in cause["reason"]
    assert "branch not taken" in cause["reason"]
    assert text_at(cause["source"]) == "root = x.sqrt()"


@pytest.mark.parametrize("flavour", [{}, {"foreach": True}, {"fused": True}], ids=str)
def test_the_gradient_of_sqrt_at_0_is_followed_to_the_parameter(check, flavour):
    def program():
        p = torch.zeros(1, requires_grad=True)
        optimizer = torch.optim.Adam([p], **flavour)
        p.sqrt().sum().backward()
        optimizer.step()

    cause = only_cause(check(program))
    assert "backward of aten.sqrt" in cause["reason"]
    assert "epsilon under the root" in cause["remedy"]
    assert "p.sqrt()" in text_at(cause["source"])
    assert cause["damage"] == "p"
    assert cause["chain"][-1]["name"].startswith("Adam/p/")


def test_a_mean_over_no_targets(check):
    cause = only_cause(
        check(lambda: functional.cross_entropy(torch.zeros(1, 3), torch.tensor([-100])))
    )
    assert cause["op_type"] == "aten.nll_loss_forward"
    assert "a mean over no targets" in cause["reason"]


def test_a_label_on_a_masked_class(check):
    def program():
        logits = torch.zeros(1, 3).masked_fill(torch.tensor([False, False, True]), -INF)
        functional.cross_entropy(logits, torch.tensor([2]))

    assert "takes a class that is masked" in only_cause(check(program))["reason"]


def test_the_deviation_of_a_batch_of_one(check):
    with pytest.warns(UserWarning, match="degrees of freedom"):
        cause = only_cause(check(lambda: torch.ones(1, 3).std(0)))
    assert cause["reason"] == "0/0: the variance of a single element"


def test_an_epsilon_that_float16_loses(check):
    cause = only_cause(check(lambda: torch.ones(2).half() / (torch.zeros(2).half() + 1e-8)))
    assert "1e-8 is 0 in float16" in cause["remedy"]


def test_garbage_that_a_ctc_loss_saves_is_harmless(check):
    def program():
        scores = torch.randn(6, 2, 4, requires_grad=True).log_softmax(-1)
        torch.use_deterministic_algorithms(True)  # It fills new memory with NaN.
        try:
            loss = functional.ctc_loss(scores, torch.tensor([[1, 2], [3, 0]]), [6, 3], [2, 1])
        finally:
            torch.use_deterministic_algorithms(False)
        loss.backward()

    assert any(finding["nan"] for finding in only_harmless(check(program)))


def test_uninitialized_memory_that_is_read(check):
    cause = only_cause(check(lambda: dirty_empty() + 1))
    assert cause["reason"] == "uninitialized memory was read"


def test_a_loop_that_passes_0(check):
    def program():
        c = torch.tensor(2.0)
        for _ in range(4):
            c.sqrt().item()
            c = c - 1

    cause = only_cause(check(program))
    assert (cause["op_type"], cause["iteration"]) == ("aten.sqrt", 3)
    assert cause["inputs"][0]["value"] == -1


def batches_made_anew(data):
    return (torch.tensor(batch) for batch in data)


def batches_cut_from_a_data_set(data):
    return torch.from_numpy(data)


def batches_from_a_loader(data):
    rows = torch.utils.data.TensorDataset(torch.from_numpy(data.reshape(-1, 3)))
    return (batch for (batch,) in torch.utils.data.DataLoader(rows, 4))


def one_buffer_refilled_by_numpy(data):
    buffer = np.zeros((4, 3), np.float32)
    tensor = torch.from_numpy(buffer)
    for buffer[:] in data:
        yield tensor


@pytest.mark.parametrize("trains", [True, False], ids=["training", "inference"])
@pytest.mark.parametrize(
    "batches",
    [
        batches_made_anew,
        batches_cut_from_a_data_set,
        batches_from_a_loader,
        one_buffer_refilled_by_numpy,
    ],
)
def test_a_bad_batch(check, batches, trains):
    data = np.ones((42, 4, 3), np.float32)
    data[40, 2, 1] = np.nan

    def program():
        model = nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.01) if trains else None
        for batch in batches(data):
            loss = model(batch).square().mean()
            if optimizer:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    cause = only_cause(check(program))
    assert (cause["op_type"], cause["step"]) == ("Placeholder", 40)
    assert cause["reason"].startswith("bad input data")
    assert cause["index"] == ([1] if batches is batches_from_a_loader else [2, 1])


def test_a_scaler_that_skips_every_step(check):
    def program():
        p = torch.zeros(1, requires_grad=True)
        scaled_training(lambda: p.sqrt().sum(), [p], 25)

    cause = only_cause(check(program))
    assert "backward of aten.sqrt" in cause["reason"]
    assert "every update is skipped" in cause["reason"]


def test_a_learning_rate_far_too_high(check):
    def program():
        model, x = nn.Linear(4, 1), torch.randn(16, 4)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(60):
            optimizer.param_groups[0]["lr"] = 0.01 if step < 20 else 30
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

    report = check(program)
    cause = only_cause(report)
    assert "float32 overflow" in cause["reason"]
    if report["mode"] != "nan-inf":
        assert 20 <= cause["growth_began"] <= 22


@pytest.mark.parametrize("hide", [lambda h: h.clamp(max=6e4), torch.nan_to_num])
def test_an_overflow_that_is_hidden_is_a_warning(check, hide):
    def program():
        hide(torch.tensor([300.0], dtype=torch.float16) * 300).sum()

    report = check(program)
    assert (report["verdict"], report["code"], report["causes"]) == ("healthy", 0, [])
    (warning,) = [w for w in report["warnings"] if w["health"] == "bad"]
    assert warning["op_type"] == "aten.mul"
    assert "it was changed" in warning["reason"]
    assert check(program, "--strict")["code"] == 1


def test_a_fault_inside_a_library_shows_that_line_too(recorded, cli, tmp_path):
    library = tmp_path / "site-packages" / "losses.py"
    library.parent.mkdir()
    library.write_text("def average(total, count):\n    return total / count\n")
    average = runpy.run_path(str(library))["average"]
    path = recorded(lambda: average(torch.zeros(()), 0)).path
    (cause,) = cli(path, "--json", "why").json["causes"]
    assert "average(torch.zeros" in text_at(cause["source"])
    assert cause["library_source"] == {"file": str(library), "line": 2, "function": "average"}
    assert "  library  losses.py:2  return total / count\n" in cli(path, "why").out
