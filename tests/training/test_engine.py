# ruff: noqa: E402
import json
from contextlib import suppress
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch import nn

from traitface.errors import DataError
from traitface.training import engine
from traitface.training.engine import Schedule, run_training, run_with_autocast, train_network
from traitface.training.muon import Muon


def train_toy_network(checkpoint_path, interrupt_step=None):
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Dropout(0.2)),
        *(nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1), nn.Flatten(), nn.Linear(64, 1)),
    )
    steps = []

    def compute_loss(step):
        if step == interrupt_step:
            raise KeyboardInterrupt
        steps.append(step)
        inputs = torch.randn(8, 3, 4, 4)
        return (network(inputs) - inputs[:, :1, 0, 0]).square().mean()

    with suppress(KeyboardInterrupt):
        train_network(network, compute_loss, 30, checkpoint_path)
    return network, steps


def test_train_network_gives_identical_weights_when_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "Schedule", partial(Schedule, warmup_steps=5, checkpoint_steps=10))
    expected, _ = train_toy_network(tmp_path / "uninterrupted.safetensors")
    train_toy_network(tmp_path / "resumed.safetensors", interrupt_step=15)
    resumed, steps = train_toy_network(tmp_path / "resumed.safetensors")
    assert steps == list(range(10, 30))
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_run_training_lowers_loss_and_logs_each_checkpoint(tmp_path):
    torch.manual_seed(0)
    network, inputs = nn.Linear(4, 4, bias=False), torch.randn(32, 4)
    run_training(
        network,
        [Muon(network.parameters(), 0.05, 0)],
        lambda step: {"total": (network(inputs) - inputs).square().mean()},
        Schedule(50, warmup_steps=5, checkpoint_steps=20),
        tmp_path / "toy.safetensors",
        validate=lambda: {"accuracy": 0.5},
    )
    records = [json.loads(line) for line in (tmp_path / "toy.jsonl").read_text().splitlines()]
    assert [(record["step"], record["accuracy"]) for record in records] == [(20, 0.5), (40, 0.5), (50, 0.5)]
    assert records[-1]["total"] < records[0]["total"] / 2
    assert not network.training


def test_train_network_raises_when_checkpoint_is_corrupt(tmp_path):
    (tmp_path / "toy.safetensors").write_bytes(b"corrupt")
    with pytest.raises(DataError, match=r"toy\.safetensors: is not a checkpoint"):
        train_toy_network(tmp_path / "toy.safetensors")


@pytest.mark.parametrize(("step", "expected"), [(0, 0.1), (9, 1), (50, 1), (75, 0.5), (99, 0.02)])
def test_get_lr_scale_follows_warmup_plateau_and_decay(step, expected):
    assert Schedule(100, warmup_steps=10, decay_fraction=0.5).get_lr_scale(step) == pytest.approx(expected)


@pytest.mark.parametrize(("has_bfloat16", "expected"), [(False, torch.float32), (True, torch.bfloat16)])
def test_run_with_autocast_uses_bfloat16_only_when_cpu_supports_it(has_bfloat16, expected, monkeypatch):
    monkeypatch.setattr(engine, "HAS_BFLOAT16", has_bfloat16)
    layer, dtypes = nn.Linear(4, 4), []
    layer.register_forward_hook(lambda module, inputs, outputs: dtypes.append(outputs.dtype))
    assert run_with_autocast(layer, torch.ones(4)).dtype == torch.float32
    assert dtypes == [expected]
