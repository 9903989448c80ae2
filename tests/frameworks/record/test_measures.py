"""What the recorder measures with PyTorch, against what the reader measures from the values."""

import math

import numpy as np
import pytest
import torch

from tfdbg_cli.model.fingerprint import fingerprint
from tfdbg_cli.model.statistics import summarize
from tfdbg_cli.model.table import Stored


def spoiled(x):
    x.view(-1)[[0, 5, -1, -2]] = torch.tensor([math.nan, math.inf, -math.inf, math.nan]).to(x)
    return x


def samples():
    generator = torch.Generator().manual_seed(1)
    for size in (1, 7, 3000, 20_000, (1 << 20) + 1500):
        normal = torch.randn(size, generator=generator)
        yield from (normal, normal * 1e-3 + 50, normal * 1e30, normal * 1e-30, normal * 0 + 3)
        if size > 5:
            yield spoiled(normal.clone())
    grid = torch.randn(40, 70, generator=generator)
    yield from (grid.T, grid[::2, 3:9], grid[:1].expand(9, 70), grid.double() * 1e300, grid > 0)
    for dtype in (torch.float16, torch.bfloat16, torch.float64, torch.complex64):
        yield from (grid.to(dtype), spoiled(grid.to(dtype)))
    yield from ((grid * 50).to(dtype) for dtype in (torch.int8, torch.int64, torch.float8_e5m2))
    yield from (torch.full((3,), math.nan), torch.tensor(math.inf), torch.tensor([3e38, 3e38]))


def expected(tensor):
    array = tensor.float() if tensor.dtype in (torch.bfloat16, torch.float8_e5m2) else tensor
    summary = summarize(array.numpy())
    facts = {name: getattr(summary, name) for name in ("nan", "neg_inf", "pos_inf", "min", "max")}
    facts |= {"mean": summary.mean, "std": summary.std, "norm": None, "max_abs": None}
    if summary.bad < summary.size:
        facts["norm"] = math.sqrt(summary.size - summary.bad) * math.hypot(
            summary.mean, summary.std
        )
        facts["max_abs"] = max(-summary.min, summary.max)
    return {**facts, "fingerprint": fingerprint([array.numpy().reshape(-1)])}


def assert_measured(row, tensor, names):
    facts, table = expected(tensor), row.part.table
    assert (row.nan, row.neg_inf, row.pos_inf) == (facts["nan"], facts["neg_inf"], facts["pos_inf"])
    for name in names:
        found = table.at(name, row.index)
        if facts[name] is None:
            assert math.isnan(found)
        else:
            scale = {"mean": facts["max_abs"], "fingerprint": facts["norm"]}.get(name) or 0
            assert found == pytest.approx(facts[name], rel=1e-4, abs=scale * 1e-4), (row, name)


MODES = {
    "nan-inf": (),
    "norm": ("norm",),
    "max-abs": ("max_abs",),
    "summary": ("min", "max", "mean", "std", "fingerprint"),
}


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_statistics_are_those_of_the_values(recorded, mode, remote):
    tensors = list(samples())
    dump = recorded(lambda: [tensor.clone() for tensor in tensors], mode=mode, remote=remote)
    for name in ("additional_input_0", "clone"):
        for row, tensor in zip(dump.find(name), tensors, strict=True):
            assert_measured(row, tensor, MODES[mode])


@pytest.mark.parametrize("mode", MODES)
def test_statistics_that_are_worked_out_for_views_and_updates(recorded, mode):
    def program():
        layer = torch.nn.Linear(300, 300)
        optimizer = torch.optim.AdamW(layer.parameters(), eps=1e-3)
        for _ in range(2):
            layer(torch.randn(30, 300)).view(100, 90).T.unsqueeze(0)[
                :, 5:
            ].square().sum().backward()
            optimizer.step()

    cheap, full = recorded(program, mode=mode), recorded(program, mode="full")
    for row, stored in zip(cheap, full, strict=True):
        is_left_out = math.isnan(row.part.table.at("fingerprint", row.index))
        assert mode != "summary" or not is_left_out or row.op_type in ("aten.t", "aten.detach")
        names = [name for name in MODES[mode] if not (name == "fingerprint" and is_left_out)]
        assert_measured(row, torch.from_numpy(stored.value()), names)


def test_full_mode_keeps_every_value(recorded):
    tensors = [t for t in samples() if t.numel() < 10_000] + [
        torch.randn(3).cfloat().mul(1j).conj()
    ]
    dump = recorded(lambda: [tensor.unsqueeze(0).clone() for tensor in tensors], mode="full")
    for row, tensor in zip(dump.find("clone"), tensors, strict=True):
        assert row.dtype == str(tensor.dtype).removeprefix("torch.")
        wide = tensor.resolve_conj().to(torch.complex128).numpy()
        np.testing.assert_array_equal(row.value()[0].astype(complex), wide)


def with_values(dump):
    return [(row.name, row.step) for row in dump if row.stored == Stored.VALUE]


def training(fault, size=4, steps=6):
    def program():
        p = torch.ones(size, requires_grad=True)
        optimizer = torch.optim.SGD([p], 0)
        for step in range(steps):
            for _ in range(30):  # Harmless, each of them.
                p.masked_fill(torch.arange(size) > 0, -math.inf).softmax(0)
                torch.where(p > 5, (p.detach() - 2).sqrt(), 0)
            (p.sum() + fault(torch.full((size,), float(step < 3))).sum()).backward()
            optimizer.step()

    return program


def test_harmless_repeats_do_not_use_up_the_evidence(recorded):
    dump = recorded(training(torch.log), mode="nan-inf")
    kept = with_values(dump)
    assert {("full:0", 3), ("log:0", 3)} < set(kept)
    assert {step for _, step in kept} == {0, 3}
    assert len(kept) < 20
    assert not dump.find("full", step=3)[0].value().any()


def test_an_overwritten_operand_is_kept_at_once_if_small_and_else_when_it_recurs(recorded):
    small, large = (recorded(training(torch.log_, size)) for size in (4, 20_000))
    assert ("full:0", 3) in with_values(small)
    assert [step for name, step in with_values(large) if name == "full:0"] == [4]
    assert not large.find("full", step=4)[0].value().any()


def test_on_an_accelerator_numbers_are_fetched_once_a_step(recorded, monkeypatch):
    from tfdbg_cli.capture.pytorch.measuring import Meter

    events = []
    for name in ("fetch", "measure"):
        real = getattr(Meter, name)

        def counted(self, *arguments, name=name, real=real):
            events.append(name)
            return real(self, *arguments)

        monkeypatch.setattr(Meter, name, counted)
    dump = recorded(training(torch.exp), remote=True)
    assert events.count("fetch") == 7  # Before each update, and at the end.
    assert events.count("measure") <= 2  # The sqrt, once, for its operands.
    assert None not in dump.rows.values("health")
    assert dump.find("SGD/p/add_").values("step") == list(range(6))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("sync", "step"), [(False, 4), (True, 3)])
def test_on_an_accelerator_operands_are_kept_when_a_fault_recurs(recorded, cli, mode, sync, step):
    dump = recorded(training(torch.log), remote=True, sync=sync, mode=mode)
    assert [at for name, at in with_values(dump) if name == "full:0"] == [step]
    (cause,) = cli(dump.path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["step"]) == ("aten.log", 3)
    assert "log of 0" in cause["reason"]


def test_a_cuda_graph_is_captured_with_nothing_waiting_and_replayed_unseen(
    recorded, cli, monkeypatch
):
    from tfdbg_cli.capture.pytorch.measuring import Meter

    events, graph, fetch = [], torch.cuda.CUDAGraph, Meter.fetch
    monkeypatch.setattr(Meter, "fetch", lambda meter: (events.append("fetch"), fetch(meter)))
    monkeypatch.setattr(graph, "capture_begin", lambda _: events.append("capture"))
    monkeypatch.setattr(graph, "replay", lambda output: output.fill(7))

    def program():
        output = torch.ones(2)
        memory = output.numpy()
        graph.capture_begin(None)
        graph.replay(memory)
        output.neg()

    dump = recorded(program, remote=True)
    assert events[:2] == ["fetch", "capture"]
    assert dump["additional_input_0"].field("mean") == 7
    assert cli(dump.path, "--json", "check").json["verdict"] == "unknown"
