"""Distilling an identity teacher into the face network."""

from pathlib import Path

import torch
from torch import Tensor

from traitface.training.engine import Schedule, run_training
from traitface.training.face.batches import BatchBuilder
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.dataset import FaceDataset
from traitface.training.face.losses import DistillationObjective
from traitface.training.face.network import FaceNetwork, build_sampling_grid
from traitface.training.face.teacher import TorchTeacher
from traitface.training.face.validation import compute_accept_rates, embed_held_out_faces
from traitface.training.muon import Muon
from traitface.utils.arrays import BoolArray


def train_face_network(
    packed_path: Path,
    teacher_path: Path,
    config: FaceNetworkConfig,
    checkpoint_path: Path,
    device: torch.device,
) -> tuple[FaceNetwork, BoolArray]:
    """Train the network, or resume its training.

    Args:
        packed_path: The file that `pack_faces` wrote.
        teacher_path: An ONNX identity network.
        config: The hyperparameters.
        checkpoint_path: Where the training state is kept; the log is written beside it.
        device: Holds all decoded faces, at 58 kB each.

    Returns:
        The network on the CPU, and a mask of the packed faces that it was trained on.
    """
    is_gpu = device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    embed = torch.compile(TorchTeacher(teacher_path, device).embed, dynamic=False, disable=not is_gpu)
    dataset = FaceDataset(packed_path, embed, device)
    batches = BatchBuilder(dataset, embed, config, build_sampling_grid(config))
    objective = build_objective(
        config, dataset.columns["attributes"].shape[1], dataset.targets.shape[1], device
    )
    compiled = torch.compile(objective, dynamic=False, disable=not is_gpu)

    def compute_losses(step: int) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = compiled(batches.build_batch(step))
        return losses

    def validate() -> dict[str, float]:
        return compute_accept_rates(embed_held_out_faces(objective.network, dataset, config), dataset)

    schedule = Schedule(config.steps, config.warmup_steps, config.decay_fraction, config.checkpoint_steps)
    run_training(objective, build_optimizers(objective), compute_losses, schedule, checkpoint_path, validate)
    return objective.network.cpu(), dataset.is_usable.cpu().numpy()


def build_objective(
    config: FaceNetworkConfig, attribute_count: int, teacher_dimension: int, device: torch.device
) -> DistillationObjective:
    torch.manual_seed(config.seed)
    objective = DistillationObjective(config, attribute_count, teacher_dimension)
    return objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def build_optimizers(objective: DistillationObjective) -> list[torch.optim.Optimizer]:
    """Muon trains the hidden matrices, and AdamW the stems, output layers and normalizations."""
    network, config = objective.network, objective.config
    outer_layers = [network.trunk[0], network.context[0], network.gate_heads]
    outer_layers += [network.attribute_head[-1], network.quality_head[-1]]
    outer = {parameter for layer in outer_layers for parameter in layer.parameters()}
    hidden = [
        parameter for parameter in network.parameters() if parameter.ndim > 1 and parameter not in outer
    ]
    hidden_set = set(hidden)
    others = [parameter for parameter in objective.parameters() if parameter not in hidden_set]
    return [
        Muon(hidden, config.muon_learning_rate, config.muon_weight_decay),
        torch.optim.AdamW(
            others, config.adam_learning_rate, weight_decay=config.adam_weight_decay, fused=True
        ),
    ]
