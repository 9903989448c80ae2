"""Recording on a CUDA device. Without one, these are skipped."""

import math
import sys

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from tests.frameworks.record import test_behaviour as behaviour
from tests.frameworks.record.lines import text_at
from tests.frameworks.record.test_dataflow import Net
from tests.frameworks.record.test_measures import MODES, assert_measured, samples
from tests.frameworks.record.test_models import planted

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a CUDA device"),
    pytest.mark.filterwarnings("ignore"),
]


def train(model, batch_shape):
    """The batch is made on the CPU, so that it is the same on every device."""
    device = next(model.parameters()).device
    update = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        update.zero_grad()
        model(torch.randn(batch_shape).to(device)).square().mean().backward()
        update.step()


def verdict(cli, dump):
    report = cli(dump.path, "--json", "check").json
    return report["verdict"], report["causes"], report["warnings"]


@pytest.mark.parametrize("mode", MODES)
def test_statistics_are_those_of_the_values(recorded, mode):
    tensors = [*samples(), torch.randn(40_000_000).bfloat16()]
    placed = [tensor.cuda() for tensor in tensors]
    dump = recorded(lambda: [tensor.clone() for tensor in placed], mode=mode)
    for row, tensor in zip(dump.find("clone"), tensors, strict=True):
        assert row.device == "cuda:0"
        assert_measured(row, tensor, MODES[mode])


def test_the_backward_thread_gives_the_names_and_lines_of_the_cpu(recorded):
    def model_rows(device):
        model = Net().to(device)
        model.body[1] = nn.Tanh()  # Each device has a batch norm of its own.
        dump = recorded(lambda: train(model, (5, 4)))
        return [(row.name, row.step, row.source) for row in dump if row.module]

    assert model_rows("cuda") == model_rows("cpu")


def test_the_device_is_waited_for_only_at_the_update(recorded):
    def program():
        model, batch = Net().cuda(), torch.randn(5, 4).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for step in range(4):
            torch.cuda.set_sync_debug_mode("error" if step > 1 else "default")
            try:
                model(batch).square().mean().backward()
            finally:
                torch.cuda.set_sync_debug_mode("default")
            optimizer.step()

    assert None not in recorded(program).rows.values("health")


def mixed_precision():
    model, scaler = nn.Linear(64, 64).cuda(), torch.amp.GradScaler(init_scale=2.0**20)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(14):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = model(torch.randn(8, 64, device="cuda")).square().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return model.state_dict(), torch.tensor(scaler.get_scale())


def flash_attention():
    x = torch.randn(2, 4, 128, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        y = F.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True)
    y.float().sum().backward()
    return y


def checkpoints():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout()).cuda()

    def loss_of(model):
        x = checkpoint(model, torch.randn(3, 4).cuda().requires_grad_(), use_reentrant=True)
        return checkpoint(model, x, use_reentrant=False).sum()

    return behaviour.fit(model, loss_of)


def prefetching():
    model, side = nn.Linear(512, 1).cuda(), torch.cuda.Stream()

    def loss_of(model):
        with torch.cuda.stream(side):
            batch = torch.randn(512, 512).pin_memory().cuda(non_blocking=True).mul(2)
        torch.cuda.current_stream().wait_stream(side)
        batch.record_stream(torch.cuda.current_stream())
        return model(batch).sum()

    return behaviour.fit(model, loss_of)


def cudnn():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True), torch.device("cuda"):
        return behaviour.convolutions(), behaviour.recurrent()


@pytest.mark.parametrize("options", [{}, {"mode": "nan-inf"}, {"mode": "full"}], ids=str)
@pytest.mark.parametrize(
    "program", [mixed_precision, flash_attention, checkpoints, prefetching, cudnn]
)
def test_results_and_random_state_are_identical(recorded, cli, program, options):
    def run():
        return program(), torch.cuda.get_rng_state()

    assert verdict(cli, behaviour.assert_unchanged(recorded, run, **options)) == ("healthy", [], [])


def test_a_step_in_a_cuda_graph_still_works_and_is_no_all_clear(recorded, cli):
    def program():
        model, batch = nn.Linear(4, 4).cuda(), torch.ones(2, 4).cuda()
        optimizer = torch.optim.Adam(model.parameters(), capturable=True)
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        for context in (torch.cuda.stream(side), torch.cuda.stream(side), torch.cuda.graph(graph)):
            optimizer.zero_grad()
            with context:
                model(batch.log()).sum().backward()
                optimizer.step()
        graph.replay()
        return model.weight.clone()

    dump = behaviour.assert_unchanged(recorded, program)
    assert verdict(cli, dump) == ("unknown", [], [])
    assert "a CUDA graph was replayed" in dump.problems[0].message


def test_a_copy_to_main_memory_is_measured_once_it_has_arrived(recorded):
    target, slow = torch.full((9,), math.nan).pin_memory(), torch.ones(9000, 9000).cuda()

    def program():
        for _ in range(3):
            target.fill_(0).copy_((slow @ slow)[0, :9], non_blocking=True)

    assert [row.field("mean") for row in recorded(program).find("copy_")] == [9000] * 3


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_model(recorded, cli, mode):
    def program(last=1.0):
        torch.compiler.reset()
        model = nn.Linear(4, 4).cuda()
        optimizer = torch.optim.SGD(model.parameters())
        loss_of = torch.compile(lambda x: model(x.log()).sum(), mode=mode)
        for fill in (1.0, 2.0, 3.0, 4.0, last):
            optimizer.zero_grad()
            loss_of(torch.full((2, 4), fill, device="cuda")).backward()
            optimizer.step()
        return model.state_dict()

    assert verdict(cli, behaviour.assert_unchanged(recorded, program)) == ("healthy", [], [])
    (cause,) = verdict(cli, recorded(lambda: program(last=-1.0)))[1]
    assert (cause["op_type"], cause["step"]) == ("inductor.compiled_region", 4)


def gpt2():
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=4))
    tokens = torch.randint(50_000, (2, 64)).cuda()
    return model, {"input_ids": tokens, "labels": tokens}, "transformer.h.3.mlp.c_fc"


def bert():
    model = transformers.BertForSequenceClassification(transformers.BertConfig(num_hidden_layers=4))
    is_token = (torch.arange(37) < torch.tensor([[37], [5]])).cuda()
    batch = {"input_ids": is_token * 7, "attention_mask": is_token}
    return model, {**batch, "labels": torch.tensor([0, 1]).cuda()}, "bert.encoder.layer.2.output"


def resnet():
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig())
    batch = {
        "pixel_values": torch.randn(4, 3, 64, 64).cuda(),
        "labels": torch.ones(4).long().cuda(),
    }
    return model, batch, "resnet.encoder.stages.2.layers.1"


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("build", [gpt2, bert, resnet])
def test_training_is_healthy_until_a_fault_is_planted(recorded, cli, build, dtype):
    model, batch, victim = build()
    optimizer = torch.optim.AdamW(model.cuda().train().parameters(), 1e-5)
    scaler = torch.amp.GradScaler(init_scale=8, enabled=dtype is torch.float16)

    def program(faulty_from=math.inf):
        for step in range(4):
            if step == faulty_from:
                model.get_submodule(victim).register_forward_hook(planted)
            optimizer.zero_grad()
            with torch.autocast("cuda", dtype, enabled=dtype is not None):
                loss = model(**batch).loss
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    torch.full((1 << 28,), math.nan, device="cuda")  # What the allocator hands out next.
    assert verdict(cli, recorded(program)) == ("healthy", [], [])
    (cause,) = verdict(cli, recorded(lambda: program(faulty_from=2)))[1]
    assert (cause["op_type"], cause["module"], cause["step"]) == ("aten.log", victim, 2)
    assert text_at(cause["source"]).endswith(".sub(1).log()")


@pytest.mark.parametrize("mode", ["summary", "full"])
def test_a_run_on_the_gpu_is_the_same_as_on_the_cpu(recorded, cli, mode):
    def run(device, eps=1e-5):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64, eps), nn.GELU(), nn.Linear(64, 8))
        return recorded(lambda: train(model.to(device), (32, 64)), mode=mode).path

    assert cli(run("cpu"), "diff", run("cuda"), "--json").json["verdict"] == "same"
    first = cli(run("cpu"), "diff", run("cuda", 1e-3), "--json").json["first"]
    assert (first["module"], first["cause"]) == ("1", "argument")


def test_nccl(script, launch, cli, tmp_path):
    script("""
        import torch
        torch.distributed.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4).cuda())
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(5):
            optimizer.zero_grad()
            loss = (model(torch.ones(2, 4, device="cuda")) * (step < 3)).abs().sqrt().sum()
            loss.backward()
            optimizer.step()
        torch.distributed.destroy_process_group()
    """)
    torchrun = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc-per-node",
        1,
    )
    assert launch("--", *torchrun, "train.py").returncode == 0
    (cause,) = cli(tmp_path / "dump", "--json", "check").json["causes"]
    assert (cause["step"], cause["source"]["line"]) == (3, 7)
