"""The training loop that every network shares: schedule, logging and exact resumption."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from traitface.errors import DataError, SettingError
from traitface.training.muon import Muon
from traitface.utils.filesystem import replace_file_atomically
from traitface.utils.progress import track_progress

HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()

_LOG_STEPS = 100


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up, a constant learning rate, and a linear decay to 0 over the last `decay_fraction`."""

    steps: int
    warmup_steps: int = 100
    decay_fraction: float = 1
    checkpoint_steps: int = 500

    def get_lr_scale(self, step: int) -> float:
        return min((step + 1) / self.warmup_steps, 1, (1 - step / self.steps) / self.decay_fraction)


def parse_device(name: str) -> torch.device:
    """Return the device "cpu", "cuda" or "cuda:N".

    Raises:
        SettingError: `name` is none of these, or PyTorch has no such device.
    """
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in available:
        raise SettingError(f"--device is {name}, but PyTorch has only {', '.join(available)}")
    return torch.device(name)


def run_training(
    module: nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    compute_losses: Callable[[int], Mapping[str, Tensor]],
    schedule: Schedule,
    checkpoint_path: Path,
    validate: Callable[[], Mapping[str, float]] = dict,
) -> None:
    """Train `module` in place, resuming from `checkpoint_path` if it exists.

    Losses and validation metrics are appended to a JSON Lines file beside the checkpoint.

    Args:
        module: Holds every trained parameter.
        optimizers: Their default learning rates are scaled by the schedule.
        compute_losses: Given a step, returns the loss to minimize under "total" and any terms to log.
            Resumption is exact if all randomness depends on the step alone.
        schedule: The number of steps and the learning rate schedule.
        checkpoint_path: A safetensors file for the weights, the optimizers' state and the step.
        validate: Returns metrics to log at each checkpoint.
    """
    first_step = _load_checkpoint(checkpoint_path, module, optimizers) if checkpoint_path.exists() else 0
    module.train()
    for step in track_progress(range(first_step, schedule.steps), f"Training {checkpoint_path.stem}"):
        module.zero_grad()
        losses = compute_losses(step)
        losses["total"].backward()  # type: ignore[no-untyped-call]
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * schedule.get_lr_scale(step)
            optimizer.step()
        done = step + 1
        is_checkpoint = done % schedule.checkpoint_steps == 0 or done == schedule.steps
        if is_checkpoint:
            _save_checkpoint(checkpoint_path, module, optimizers, done)
        if is_checkpoint or done % _LOG_STEPS == 0:
            record = {"step": done, **{name: round(loss.item(), 5) for name, loss in losses.items()}}
            with checkpoint_path.with_suffix(".jsonl").open("a") as log:
                print(json.dumps({**record, **(validate() if is_checkpoint else {})}), file=log)
    module.eval()


def train_network(
    network: nn.Module,
    compute_loss: Callable[[int], Tensor],
    steps: int,
    checkpoint_path: Path,
    device: torch.device | str = "cpu",
) -> None:
    """Train a sequential network on `device` with default settings, and move it back to the CPU.

    Muon trains the hidden weight matrices, and AdamW all other parameters.
    """
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    hidden = [parameter for parameter in network.parameters() if parameter.ndim > 1][1:-1]
    others = [parameter for parameter in network.parameters() if parameter not in set(hidden)]
    optimizers = [Muon(hidden, 0.012, 0.03), torch.optim.AdamW(others, 0.003, weight_decay=0, fused=True)]

    def compute_losses(step: int) -> dict[str, Tensor]:
        torch.manual_seed(step)  # makes dropout reproducible after resumption
        return {"total": compute_loss(step)}

    run_training(network, optimizers, compute_losses, Schedule(steps), checkpoint_path)
    network.cpu()


def run_with_autocast(network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Run in bfloat16 on a GPU, or on a CPU that supports it natively, and return float32."""
    with torch.autocast(inputs.device.type, torch.bfloat16, inputs.is_cuda or HAS_BFLOAT16):
        outputs = network(inputs)
    return outputs.float()


def _save_checkpoint(
    path: Path, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer], step: int
) -> None:
    tensors = {"step": torch.tensor(step), **{f"module/{k}": v for k, v in module.state_dict().items()}}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    replace_file_atomically(path, save({key: value.cpu().contiguous() for key, value in tensors.items()}))


def _load_checkpoint(path: Path, module: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> int:
    try:
        tensors = load_file(path)
        module.load_state_dict({key: tensors[f"module/{key}"] for key in module.state_dict()})
    except (KeyError, RuntimeError, SafetensorError) as error:
        raise DataError(
            f"{path}: is not a checkpoint of this network; remove it to restart training"
        ) from error
    for number, optimizer in enumerate(optimizers):
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            if key.startswith(f"{number}/"):
                _, index, name = key.split("/")
                parameter = parameters[int(index)]
                if value.shape == parameter.shape:  # fused optimizers need the parameter's memory layout
                    value = torch.empty_like(parameter).copy_(value)
                state.setdefault(int(index), {})[name] = value
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return int(tensors["step"])
