"""`diff` on programs that PyTorch runs just now."""

import copy
import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import tfdbg_cli
from tests.frameworks import diff_edits as edits

MODES = ["summary", "full"]


@pytest.fixture
def diff(cli, tmp_path):
    """`diff(a, b)` records two functions and compares them."""
    numbers = itertools.count()

    def recorded(program, mode):
        folder = tmp_path / str(next(numbers))
        with tfdbg_cli.record(folder, mode=mode, quiet=True):
            program()
        return folder

    def compare(a, b, *options, mode="summary"):
        answer = cli(recorded(a, mode), "diff", recorded(b, mode), "--json", *options)
        assert answer.code == {"same": 0, "different": 1, "unknown": 3}[answer.json["verdict"]]
        return answer.json

    return compare


def small(*changes, dtype=torch.float32, steps=0, seed=0, batch=0, autocast=False, **adam):
    """A program that runs the small model, or trains it for some steps."""
    torch.manual_seed(0)
    model = edits.Model()
    for change in changes:
        change(model)
    model.to(dtype)
    tokens = torch.randint(50, (3, 16), generator=torch.Generator().manual_seed(batch))
    optimizer = torch.optim.Adam(model.parameters(), **{"lr": 1e-4, **adam})

    def program():
        torch.manual_seed(seed)
        for _ in range(steps or 1):
            with torch.set_grad_enabled(steps > 0), torch.autocast("cpu", enabled=autocast):
                logits = model(tokens)
            if steps:
                optimizer.zero_grad()
                F.cross_entropy(logits.flatten(0, 1).float(), tokens.flatten()).backward()
                optimizer.step()

    return program


def blame(answer):
    return answer["first"] and (answer["first"]["module"], answer["first"]["cause"])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_made_inside", [False, True])
def test_sums_in_another_order_are_the_same(diff, mode, is_made_inside):
    def terms():
        return [torch.full((1,), value, dtype=torch.bfloat16) for value in (1, 2**-8)]

    outside = terms()

    def program(add):
        return lambda: add(*(terms() if is_made_inside else outside))

    left, right = program(lambda one, e: (one + e) + e), program(lambda one, e: one + (e + e))
    assert diff(left, right, mode=mode)["verdict"] == "same"
    assert diff(left, right, "--exact", mode=mode)["verdict"] == "different"


@pytest.mark.parametrize("mode", MODES)
def test_identical_runs_with_a_mask_are_the_same(diff, mode):
    answer = diff(small(), small(), "--exact", mode=mode)
    assert (answer["verdict"], answer["not_compared"]) == ("same", 0)


@pytest.mark.parametrize("mode", MODES)
def test_an_extra_clone_hides_no_later_fault(diff, mode):
    fault, module, cause = edits.FAULTS["weights"]
    answer = diff(small(), small(edits.EXTRA_CLONE, fault), mode=mode)
    assert blame(answer) == (module, cause)
    assert [(row["side"], row["op_type"]) for row in answer["unmatched"]] == [("B", "aten.clone")]


@pytest.mark.parametrize(("mode", "dtype"), [("summary", torch.bfloat16), ("full", torch.float32)])
@pytest.mark.parametrize("name", edits.HARMLESS)
def test_a_refactor_is_the_same(diff, name, mode, dtype):
    assert diff(small(), small(edits.HARMLESS[name], dtype=dtype), mode=mode)["verdict"] == "same"


@pytest.mark.parametrize("name", ["norm by hand", "fused attention", "scaled early"])
def test_a_refactor_trains_the_same(diff, name):
    assert diff(small(edits.HARMLESS[name], steps=1), small(steps=1))["verdict"] == "same"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", edits.FAULTS)
def test_a_fault_shows_through_bfloat16(diff, name, mode):
    fault, module, cause = edits.FAULTS[name]
    assert blame(diff(small(), small(fault, dtype=torch.bfloat16), mode=mode)) == (module, cause)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("module", ["blocks.0.up", "blocks.2.attention", "head"])
def test_a_factor_smaller_than_the_noise_shows_in_the_norm(diff, module, mode):
    scaled = small(edits.then(module, lambda y: y * 1.02), dtype=torch.bfloat16)
    assert blame(diff(small(), scaled, mode=mode)) == (module, "computation")


def test_the_verdict_says_what_rounding_could_hide(diff):
    rough, sharp = (diff(small(), small(dtype=dtype)) for dtype in (torch.bfloat16, torch.float64))
    assert (rough["verdict"], sharp["verdict"]) == ("same", "same")
    assert sharp["resolution"] < 1e-3 < 0.03 < rough["resolution"] < 0.2
    assert ("could pass" in rough["reason"], "could pass" in sharp["reason"]) == (True, False)


@pytest.mark.parametrize("name", ["nothing", "scaled early"])
def test_training_under_autocast_is_the_same(diff, name):
    other = small(edits.HARMLESS[name], steps=2, autocast=True)
    assert diff(small(steps=2), other)["verdict"] == "same"


def test_a_run_that_ends_early_is_unknown(diff):
    assert diff(small(steps=5), small(steps=4))["verdict"] == "unknown"
    x = torch.linspace(1, 2, 9)
    assert diff(lambda: x.sin().cos(), lambda: x.sin().cos().sum())["verdict"] == "unknown"


def test_unused_zeros_are_no_version_of_an_aside(diff):
    zeros, norm = (
        small(edits.then("blocks.0.up", lambda y, aside=aside: (aside(y), y)[1]))
        for aside in (torch.zeros_like, torch.norm)
    )
    assert diff(zeros, norm)["verdict"] == "same"


def test_two_asides_may_be_versions_of_one_thing(diff):
    def logging(measure):
        return small(edits.then("blocks.0.up", lambda y: (measure(y), y)[1]))

    norm = logging(torch.norm)
    assert diff(norm, logging(lambda y: y.abs().mean()))["verdict"] == "unknown"
    assert diff(norm, logging(lambda y: y.square().sum().sqrt()))["verdict"] == "same"


@pytest.mark.parametrize("mode", MODES)
def test_a_fault_in_one_of_many_like_steps(diff, mode):
    def program(wrong_step):
        weight = nn.Parameter(torch.ones(5))
        optimizer = torch.optim.SGD([weight], 0.01)
        batches = [torch.arange(5.0) + (step == wrong_step) for step in range(12)]

        def train():
            for batch in batches:
                optimizer.zero_grad()
                (weight * batch).sin().sum().backward()
                optimizer.step()

        return train

    first = diff(program(None), program(7), mode=mode)["first"]
    assert (first["step"], first["cause"]) == (7, "input")


@pytest.mark.parametrize("kernel", ["foreach", "fused"])
def test_another_kernel_of_the_optimizer_is_the_same(diff, kernel):
    assert diff(small(steps=2), small(steps=2, **{kernel: True}))["verdict"] == "same"


def test_another_learning_rate(diff):
    first = diff(small(steps=1), small(steps=1, lr=2e-4))["first"]
    assert (first["cause"], first["name"].partition("/")[0]) == ("argument", "Adam")


@pytest.mark.parametrize("mode", MODES)
def test_dropout_under_two_seeds(diff, mode):
    dropout = edits.setting("blocks.1.drop", "p", 0.1)
    answer = diff(small(dropout, seed=1), small(dropout, seed=2), mode=mode)
    assert blame(answer) == ("blocks.1.drop", "random")


@pytest.mark.parametrize("mode", MODES)
def test_different_batches(diff, mode):
    first = diff(small(batch=1), small(batch=2), mode=mode)["first"]
    assert (first["cause"], first["reason"]) == ("input", "the inputs differ")


def test_unrelated_programs_are_unknown(diff):
    answer = diff(lambda: torch.arange(5.0).sin(), lambda: torch.eye(3).cumsum(0))
    assert (answer["verdict"], answer["compared"]) == ("unknown", 0)


def test_recordings_of_health_alone_are_unknown(diff):
    assert diff(small(), small(batch=1), mode="nan-inf")["verdict"] == "unknown"


@pytest.mark.parametrize("side", [8, 300])
def test_only_the_fingerprint_shows_a_transposition(diff, side):
    x = torch.randn(side, side, generator=torch.Generator().manual_seed(0))
    programs = (lambda: x.tanh().permute(0, 1).exp(), lambda: x.tanh().permute(1, 0).exp())
    assert diff(*programs)["first"]["op_type"] == "aten.permute"


@pytest.mark.parametrize("mode", MODES)
def test_an_overflow_is_blamed_unless_it_is_absorbed(diff, mode):
    def program(dtype):
        x = torch.tensor([[200.0, 200.0]], dtype=dtype)
        return lambda: (x.pow(3).tanh() * x) @ x.T

    first = diff(program(torch.float32), program(torch.float16), mode=mode)["first"]
    assert (first["op_type"], first["cause"], first["side"]) == ("aten.mm", "overflow", "B")
    assert "65,504" in first["reason"]
    assert first["source"]["file"] == __file__


@pytest.mark.parametrize("mode", MODES)
def test_cancellation_that_swamps_the_result(diff, mode):
    def program(dtype):
        x = (100 + torch.randn(64, 50, generator=torch.Generator().manual_seed(0))).to(dtype)
        return lambda: ((x * x).mean(1) - x.mean(1) ** 2).abs().sqrt()

    first = diff(program(torch.float32), program(torch.bfloat16), mode=mode)["first"]
    assert (first["op_type"], first["cause"]) == ("aten.sub", "precision")


def test_a_large_residual_does_not_undo_an_edit(diff):
    x = torch.linspace(1, 2, 50, dtype=torch.bfloat16)
    programs = (lambda: x * 1000 + x.sin(), lambda: x * 1000 + x.sin().square())
    assert diff(*programs, mode="full")["first"]["op_type"] == "aten.pow"


def test_a_changed_shape(diff):
    x = torch.ones(4, 6)
    first = diff(lambda: x.sum(0).exp(), lambda: x.sum(1).exp())["first"]
    assert (first["op_type"], first["cause"]) == ("aten.sum", "shape")


def test_a_wrong_gradient(diff):
    class Halved(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: gradient / 2)

    wrong = edits.then("blocks.1.up", Halved.apply)
    first = diff(small(steps=1), small(wrong, steps=1))["first"]
    assert (first["module"], first["op_type"]) == ("blocks.1.up", "aten.div")


def test_a_scaled_loss_trains_the_same(diff):
    def program(is_scaled):
        torch.manual_seed(0)
        model, x = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)), torch.randn(4, 8)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        scaler = torch.amp.GradScaler("cpu", init_scale=128, enabled=is_scaled)

        def train():
            for _ in range(2):
                optimizer.zero_grad()
                with torch.autocast("cpu", torch.float16, enabled=is_scaled):
                    loss = model(x).float().square().mean()
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()

        return train

    assert diff(program(False), program(True))["verdict"] == "same"


def layer(make, call, *, steps=0, dtype=torch.float32, update=torch.optim.SGD, **options):
    """A program that calls one module on a batch, or trains it for some steps."""
    torch.manual_seed(0)
    module, x = make().to(dtype), torch.randn(6, 4, 8).to(dtype)
    optimizer = update(list(module.parameters()), **options)

    def program():
        for _ in range(steps or 1):
            y = call(module, x)
            if steps:
                optimizer.zero_grad()
                (y - 1).square().mean().backward()
                optimizer.step()

    return program


LINEAR = (lambda: nn.Linear(8, 5), lambda linear, x: linear(x))
LSTM = (lambda: nn.LSTM(8, 16), lambda lstm, x: lstm(x)[0])
LABELS = torch.tensor([[1, 2, 3], [2, 4, 0], [1, 0, 0], [3, 1, 0]])
WITH_SCRATCH = {
    "lstm": LSTM,
    "ctc": (
        LINEAR[0],
        lambda linear, x: F.ctc_loss(linear(x).log_softmax(-1), LABELS, [6, 4, 2, 5], [3, 2, 1, 2]),
    ),
    "bag": (lambda: nn.EmbeddingBag(5, 4, mode="sum"), lambda bag, x: bag(LABELS)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", WITH_SCRATCH)
def test_a_kernels_working_memory_is_not_compared(diff, name, dtype, mode):
    """In float64, PyTorch also runs an LSTM op by op."""
    a, b = (layer(*WITH_SCRATCH[name], steps=2, dtype=each) for each in (torch.float32, dtype))
    assert diff(a, b, mode=mode)["verdict"] == "same"


def test_a_gradient_that_is_zero_in_theory(diff):
    def make():
        return nn.Sequential(nn.Conv2d(6, 32, 3, padding=1), nn.BatchNorm2d(32), nn.Tanh())

    def call(net, x):
        return net(x.repeat(8, 1, 8, 4).sin() * torch.linspace(0, 1, 32))

    a, b = (layer(make, call, steps=1, dtype=each) for each in (torch.float32, torch.float64))
    assert diff(a, b, mode="full")["verdict"] == "same"


def test_inference_mode_is_the_same(diff):
    """It shows `linear` whole, so the batch is first read in another shape."""

    def loss(linear, x):
        return F.cross_entropy(linear(x).flatten(0, 1), torch.ones(24, dtype=torch.long))

    other = torch.inference_mode()(layer(LINEAR[0], loss))
    assert diff(layer(LINEAR[0], loss), other)["verdict"] == "same"


def test_a_batch_of_another_shape(diff):
    x, labels = torch.randn(8, 1), torch.randn(8)
    first = diff(lambda: x.sin() - labels[:, None], lambda: x.sin() - labels)["first"]
    assert (first["op_type"], first["cause"]) == ("Placeholder", "shape")


def test_fused_momentum_is_the_same(diff):
    a, b = (layer(*LINEAR, steps=2, momentum=0.9, fused=fused) for fused in (False, True))
    assert diff(a, b)["verdict"] == "same"


@pytest.mark.parametrize("change", [{"eps": 1e-7}, {"weight_decay": 0.02}])
def test_a_small_argument_of_a_foreach_op(diff, change):
    a = layer(*LINEAR, steps=1, update=torch.optim.AdamW)
    b = layer(*LINEAR, steps=1, update=torch.optim.AdamW, foreach=True, **change)
    assert diff(a, b, mode="full")["first"]["cause"] == "argument"


def test_a_refactor_hides_no_epsilon(diff):
    x = torch.linspace(1, 2, 50)
    a, b = lambda: x * (x.pow(2).mean() + 1e-6).rsqrt(), lambda: x / ((x * x).mean() + 1e-5).sqrt()
    assert "other is 1e-06 in A, 1e-05 in B" in diff(a, b)["first"]["reason"]


def test_an_approximation_shows_through_bfloat16(diff):
    rough = edits.setting("blocks.1.act", "approximate", "tanh")
    assert blame(diff(small(), small(rough, dtype=torch.bfloat16))) == ("blocks.1.act", "argument")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("low", [-1e4, -torch.inf, torch.finfo().min])
def test_any_low_number_makes_the_same_mask(diff, low, mode):
    x = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))

    def masked(low, bound=1):
        return lambda: x.masked_fill(x > bound, low).softmax(-1)

    assert diff(masked(-1e9), masked(low), mode=mode)["verdict"] == "same"
    assert diff(masked(-1e9), masked(low, bound=0), mode=mode)["verdict"] == "different"
    assert diff(masked(-9.0), masked(low), mode=mode)["verdict"] == "different"


def test_swapped_operands(diff):
    x = torch.linspace(1, 2, 9)
    first = diff(lambda: x.sin() - x, lambda: x - x.sin())["first"]
    assert (first["op_type"], "another order" in first["reason"]) == ("aten.sub", True)


def test_values_against_statistics(cli, tmp_path):
    for name, mode, seed in (("full", "full", 0), ("same", "summary", 0), ("other", "summary", 1)):
        program = small(edits.setting("blocks.0.drop", "p", 0.1), seed=seed)
        with tfdbg_cli.record(tmp_path / name, mode=mode, quiet=True):
            program()
    same, other = (cli(tmp_path / "full", "diff", tmp_path / name) for name in ("same", "other"))
    assert (same.code, other.code) == (0, 1)
    assert "by statistics and a fingerprint" in same.out


LAYER = "transformer.h.{}".format
GPT_FAULTS = {
    LAYER("0.attn.c_proj"): edits.transposing(LAYER("0.attn.c_proj.weight")),
    LAYER("1.ln_2"): edits.setting(LAYER("1.ln_2"), "eps", 1e-6),
    LAYER("2.ln_1"): edits.replacing(LAYER("2.ln_1"), "forward", edits.norm_by_hand(axis=1)),
    LAYER("3.mlp.c_fc"): edits.scaling(LAYER("3.mlp.c_fc.weight"), 1.02),
    LAYER("4.mlp.act"): edits.setting(LAYER("4.mlp"), "act", nn.ReLU()),
    LAYER("5.attn.c_proj"): edits.then(LAYER("5.attn.c_proj"), lambda y: y * 1.1),
}


@pytest.fixture(scope="module")
def distilgpt2(tmp_path_factory):
    """`distilgpt2(dtype, edit, attention)` is a recording of one forward pass."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    text = "The quick brown fox jumps over the lazy dog, and runs into the forest."
    tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    original = AutoModelForCausalLM.from_pretrained(name).eval()

    def record(dtype, edit=lambda model: None, attention="sdpa"):
        model, folder = copy.deepcopy(original), tmp_path_factory.mktemp("distilgpt2")
        model.set_attn_implementation(attention)
        edit(model)
        model.to(dtype)
        with tfdbg_cli.record(folder, quiet=True), torch.no_grad():
            model(tokens, labels=tokens)
        return folder

    record.reference = record(torch.float32)
    return record


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_distilgpt2_is_the_same_in_bfloat16(cli, distilgpt2, attention):
    other = distilgpt2(torch.bfloat16, attention=attention)
    assert cli(distilgpt2.reference, "diff", other).code == 0


@pytest.mark.parametrize("module", GPT_FAULTS)
def test_a_fault_in_distilgpt2_is_traced_to_its_module(cli, distilgpt2, module):
    other = distilgpt2(torch.bfloat16, GPT_FAULTS[module])
    assert cli(distilgpt2.reference, "diff", other, "--json").json["first"]["module"] == module
