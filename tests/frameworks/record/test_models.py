"""Real models: healthy training raises no alarm, and a planted fault is traced to its line."""

import pytest
import torch
import transformers

from tests.frameworks.record.lines import text_at

pytestmark = pytest.mark.filterwarnings("ignore")


def distilgpt2():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokens = torch.randint(50_000, (2, 16))
    return model, {"input_ids": tokens, "labels": tokens}, "transformer.h.3.mlp.c_fc"


def bert():
    name = "google-bert/bert-base-uncased"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    is_token = torch.arange(16) < torch.tensor([[16], [5]])
    batch = {"input_ids": torch.randint(30_000, (2, 16)) * is_token, "attention_mask": is_token}
    return model, {**batch, "labels": torch.tensor([0, 1])}, "bert.encoder.layer.7.output.dense"


def resnet():
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    batch = {"pixel_values": torch.randn(2, 3, 64, 64), "labels": torch.tensor([3, 7])}
    return model, batch, "resnet.encoder.stages.2.layers.1"


def planted(module, inputs, output):
    return output + output.abs().clamp(min=1).sub(1).log()


@pytest.mark.parametrize("load", [distilgpt2, bert, resnet])
def test_training_is_healthy_until_a_fault_is_planted(recorded, cli, load):
    loaded = []

    def train():
        if not loaded:
            model, batch, victim = load()
            optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
            loaded.extend((model, batch, victim, optimizer))
        model, batch, _, optimizer = loaded
        for _ in range(2):
            optimizer.zero_grad()
            model(**batch).loss.backward()
            optimizer.step()

    report = cli(recorded(train).path, "--json", "check").json
    assert (report["verdict"], report["causes"], report["warnings"]) == ("healthy", [], [])
    assert report["coverage"]["measured"] == report["coverage"]["tensors"] > 1000

    model, _, victim, _ = loaded
    model.get_submodule(victim).register_forward_hook(planted)
    (cause,) = cli(recorded(train, mode="nan-inf").path, "--json", "check").json["causes"]
    assert (cause["op_type"], cause["module"], cause["step"]) == ("aten.log", victim, 0)
    assert cause["reason"] == "log of 0"
    assert text_at(cause["source"]).endswith(".sub(1).log()")
