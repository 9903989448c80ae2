"""A program does under the recorder exactly what it does without it."""

import copy
import gc
import io
import math
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from tfdbg_cli.capture.pytorch.results import Results


def fit(model, loss_of, optimizer=torch.optim.AdamW, **flavour):
    update, losses = optimizer(model.parameters(), **flavour), []
    for _ in range(2):
        update.zero_grad()
        losses.append(loss_of(model))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        update.step()
    return losses, model.state_dict()


def convolutions():
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    return fit(model, lambda m: m(torch.randn(3, 2, 8, 8)).mean(), foreach=True)


def transformer():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    trained = fit(model, lambda m: m(x, src_key_padding_mask=padding).square().mean(), fused=True)
    with torch.no_grad():  # The fast path, on nested tensors.
        return trained, model.eval()(x, src_key_padding_mask=padding)


def recurrent():
    def loss_of(model):
        packed = nn.utils.rnn.pack_padded_sequence(torch.randn(4, 2, 3), [4, 2])
        return model(packed)[0].data.sum() + model(torch.randn(4, 2, 3))[0].sum()

    return fit(nn.LSTM(3, 4, 2), loss_of, torch.optim.RMSprop)


def autocast_with_a_scaler():
    model, scaler = nn.Linear(4, 4), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(torch.randn(3, 4)).square().sum()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()
    return model.state_dict(), torch.tensor(scaler.get_scale())


def checkpoints():
    def loss_of(model):
        x = checkpoint(model, torch.randn(3, 4, requires_grad=True), use_reentrant=True)
        return checkpoint(model, x, use_reentrant=False).sum()

    return fit(nn.Sequential(nn.Linear(4, 4), nn.Dropout()), loss_of)


def inference():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Softmax(-1))
    with torch.inference_mode():
        x = torch.randn(4, 3).T
        return model(x), model.eval()(x.reshape(6, 2).reshape(3, 4)).to(torch.half).chunk(2)


def loader_workers():
    data = torch.utils.data.TensorDataset(torch.randn(8, 4))
    batches = iter(torch.utils.data.DataLoader(data, 2, True, num_workers=2))
    return fit(nn.Linear(4, 1), lambda m: m(next(batches)[0]).sum())


def sparse_tensors():
    embedding = nn.Embedding(9, 3, sparse=True)
    optimizer = torch.optim.SparseAdam(embedding.parameters())
    for _ in range(2):
        embedding(torch.tensor([1, 4, 4])).sum().backward()
        optimizer.step()
    matrix = torch.eye(9).to_sparse_csr()
    return matrix @ embedding.weight.detach(), (matrix.to_sparse_coo() * 2).to_dense()


def meta_and_empty_tensors():
    with torch.device("meta"):
        shape = nn.Linear(3, 2)(torch.ones(4, 3)).shape
    nothing = torch.empty(0, 3, requires_grad=True)
    nn.Linear(3, 2)(nothing).sum().backward()
    return torch.tensor(shape), nothing.grad, torch.cat([torch.ones(0), torch.ones(2)])


def unusual_dtypes():
    spectrum = torch.fft.rfft(torch.randn(8)).conj()
    quantized = torch.quantize_per_tensor(torch.randn(4), 0.1, 0, torch.qint8)
    odd = torch.randn(4).to(torch.float8_e4m3fn).float(), torch.ones(2, dtype=torch.uint16)
    return spectrum @ spectrum, spectrum.imag * 2, quantized.dequantize(), odd


def second_derivatives():
    x = torch.randn(3, requires_grad=True)
    (slope,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True)
    slope.square().sum().backward()
    batch = torch.func.vmap(torch.func.grad(lambda v: v.tanh().sum()))(torch.randn(2, 3))
    return x.grad, batch, torch.func.jvp(torch.exp, (x.detach(),), (torch.ones(3),))


def closures():
    model, x = nn.Linear(3, 1), torch.randn(5, 3)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        return loss

    return [optimizer.step(closure) for _ in range(2)], model.state_dict()


def saving_copying_and_resizing():
    model = nn.Sequential(nn.LazyLinear(2), nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)))
    model(torch.ones(1, 3))
    torch.save(model.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()))
    a, b = torch.ones(2) * 2, torch.zeros(3) + 1
    torch.utils.swap_tensors(a, b)
    grown = torch.ones(2).neg().resize_(9).fill_(1).unsqueeze_(0).t_()
    return state, copy.deepcopy(model).double().state_dict(), a, grown, torch.tensor(file.tell())


def torchscript():
    traced = torch.jit.trace(nn.Linear(2, 2), torch.ones(1, 2))
    return traced(torch.randn(3, 2)), torch.tensor(len(list(traced.graph.nodes())))


def another_dispatch_mode():
    with FlopCounterMode(display=False) as counter:
        nn.Linear(70, 70)(torch.ones(70, 70)).sum().backward()
    return torch.tensor(counter.get_total_flops())


PROGRAMS = [
    *(convolutions, transformer, recurrent, autocast_with_a_scaler, checkpoints, inference),
    *(loader_workers, sparse_tensors, meta_and_empty_tensors, unusual_dtypes, second_derivatives),
    *(closures, saving_copying_and_resizing, torchscript, another_dispatch_mode),
]


def assert_unchanged(recorded, program, **options):
    def run():
        outcomes.append((program(), torch.get_rng_state()))

    outcomes = []
    torch.manual_seed(0)
    run()
    dump = recorded(run, **options)
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)
    return dump


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"mode": "full"}, {"remote": True}], ids=str)
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_and_random_state_are_identical(recorded, cli, program, options):
    dump = assert_unchanged(recorded, program, **options)
    report = cli(dump.path, "--json", "check").json
    assert (report["verdict"], report["warnings"], report["problems"]) == ("healthy", [], [])
    assert len(dump.parts) == 1


def test_a_nan_in_a_sparse_tensor_is_seen(recorded, cli):
    dump = recorded(lambda: torch.tensor([0.0, -1.0]).to_sparse().sqrt())
    (cause,) = cli(dump.path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["shape"], cause["nan"]) == ("aten.sqrt", [2], 1)


def test_an_error_in_an_op_is_the_programs_own(recorded):
    def program():
        with pytest.raises(RuntimeError, match="must match the size"):
            torch.ones(2) + torch.ones(3)
        torch.ones(2).neg()

    assert recorded(program)["neg"].health == "ok"


def test_tensors_are_freed_when_the_program_lets_go(recorded):
    def program():
        large = torch.ones(9).log().log()
        model = nn.Linear(2, 2)
        torch.optim.SGD(model.parameters())
        output = model(torch.ones(2))
        alive = [weakref.ref(tensor.untyped_storage()) for tensor in (large, output)]
        del large, output
        assert [reference() for reference in alive] == [None, None]

    gc.disable()
    try:
        recorded(program)
    finally:
        gc.enable()


def test_the_recorder_holds_no_more_objects_as_steps_go_by(recorded):
    counts = []

    def program():
        model, data = nn.Linear(2, 2), torch.randn(700, 2)
        optimizer = torch.optim.Adam(model.parameters())
        sum(torch.zeros(2000))  # So many views fill the bounded cache of their geometries.
        for step in range(301):
            model(data[step]).masked_fill(
                torch.tensor([True, False]), -math.inf
            ).exp().sum().backward()
            optimizer.step()
            data = data.clone()
            if step in (100, 300):
                gc.collect()
                counts.append(len(gc.get_objects()))

    recorded(program, budget="200kB")
    assert counts[1] - counts[0] < 100


def test_a_failure_of_the_recorder_leaves_the_program_running(tmp_path, monkeypatch, capsys, cli):
    import tfdbg_cli

    with tfdbg_cli.record(tmp_path, quiet=True):
        x = torch.ones(2)
        monkeypatch.setattr(Results, "add_computed", lambda *_: 1 / 0)
        assert (x + x).sum() == 4
    assert capsys.readouterr().err.count("recording stopped in step 0: ZeroDivisionError") == 1
    report = cli(tmp_path, "--json", "check").json
    assert (report["verdict"], report["coverage"]["measured"]) == ("unknown", 1)


def test_nothing_is_left_attached(recorded):
    def attachments():
        hooks = len(torch.optim.Optimizer.__init__.__globals__["_global_optimizer_pre_hooks"])
        patched = torch.optim.Optimizer.__init__, torch.autograd._engine_run_backward
        return hooks, patched, torch._C._len_torch_dispatch_stack()

    before = attachments()
    recorded(convolutions)
    assert attachments() == before
