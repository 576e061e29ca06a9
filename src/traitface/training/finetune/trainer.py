"""Self-distillation: a damaged face must give the base model's features of the undamaged photograph."""

from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, normalize, pad

from traitface.training.engine import Schedule, run_training
from traitface.training.face.augment import sample_cells
from traitface.training.face.batches import Batch, BatchBuilder
from traitface.training.face.dataset import FaceDataset, Occluder, Role
from traitface.training.face.losses import compute_false_match_loss, compute_quality_terms, sum_terms
from traitface.training.face.validation import compute_accept_rates
from traitface.training.finetune.base_model import BaseModel
from traitface.training.finetune.config import BLOCK_SIZE, FineTuningConfig
from traitface.training.finetune.network import FineTunedNetwork, compute_gates
from traitface.training.muon import Muon
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.utils.arrays import BoolArray, IntArray
from traitface.verification.verifiers import TYPICAL_LENGTH_RANGE


def fine_tune_network(
    packed_path: Path, base: BaseModel, config: FineTuningConfig, checkpoint_path: Path
) -> tuple[FineTunedNetwork, BoolArray]:
    """Train on a CPU, or resume. Returns the network and a mask of the packed faces that it learned from."""
    rows, face_count = select_rows(packed_path, config)
    dataset = FaceDataset(packed_path, base.embed, torch.device("cpu"), torch.tensor(rows))
    is_usable = np.zeros(face_count, bool)
    is_usable[rows] = dataset.is_usable.numpy()
    return fit_network(dataset, base, config, checkpoint_path), is_usable


def fit_network(
    dataset: FaceDataset, base: BaseModel, config: FineTuningConfig, checkpoint_path: Path
) -> FineTunedNetwork:
    """Run the training loop on `dataset`, which `base.embed` labelled."""
    torch.manual_seed(config.seed)
    network = FineTunedNetwork(config, base)
    network.to(memory_format=torch.channels_last)
    # A person's other photographs are an unpredictable target, whose noise costs accuracy in a short run.
    # Only really covered faces need them, since the base model is wrong about those.
    is_covered = dataset.columns["occluder"][:, None] > Occluder.NONE
    dataset.targets = torch.where(is_covered, dataset.centroids, dataset.embeddings)
    builder = BatchBuilder(dataset, base.embed, config, base.grid)
    run_training(
        network,
        _build_optimizers(network),
        lambda step: compute_losses(network, builder.build_batch(step), dataset.teacher_mean),
        Schedule(config.steps, config.warmup_steps, config.decay_fraction, config.checkpoint_steps),
        checkpoint_path,
        lambda: compute_accept_rates(_embed_held_out_faces(network, dataset), dataset),
    )
    return network


def compute_losses(network: FineTunedNetwork, batch: Batch, teacher_mean: Tensor) -> dict[str, Tensor]:
    """Return the loss under "total", and its unweighted terms.

    The feature loss is a squared error rather than a cosine, so that features shrink where the network is
    uncertain. The quality head reads their lengths.
    """
    base, config = network.base, network.config
    pixels = base.convert_to_pixels(batch.cells)
    early, late = network.compute_feature_maps(pixels)
    features, outputs = network.split_logits(network.read_feature_maps(early, late))
    targets = (batch.targets + teacher_mean) * batch.target_lengths[:, None]
    errors = (features - targets).square() * _expand_gates(compute_gates(batch.visibility))
    errors = errors * batch.targets.any(1, keepdim=True)  # a covered face without mates has no target
    vectors = _project_features(features, outputs.gates)
    scores = vectors @ vectors.T
    labeled = slice(-config.attribute_sample_count, None)
    attribute_targets = base.compute_logits(pixels[labeled])[:, base.feature_count :]
    terms = {
        "face": errors.sum(1).mean(),
        "false_match": compute_false_match_loss(scores, batch, config),
        "attribute": mse_loss(
            network.compute_attribute_logits(early[labeled], late[labeled]), attribute_targets
        ),
    }
    estimate = normalize(vectors).detach()
    return sum_terms(terms | compute_quality_terms(outputs, estimate, scores.detach(), batch), config)


def _expand_gates(gates: Tensor) -> Tensor:
    return pad(gates, (0, 1), value=1).repeat_interleave(BLOCK_SIZE, 1)


def _project_features(features: Tensor, gates: Tensor) -> Tensor:
    """Near the match threshold, the factor from the length has the effect of the verifier's distance term."""
    lengths = features.detach().norm(dim=1, keepdim=True).clamp(*TYPICAL_LENGTH_RANGE)
    vectors: Tensor = normalize(features * _expand_gates(gates)) * lengths**-0.5
    return vectors


@torch.no_grad()
def _embed_held_out_faces(network: FineTunedNetwork, dataset: FaceDataset) -> Tensor:
    base, parts = network.base, []
    network.eval()
    for rows in torch.split((dataset.columns["role"] >= Role.CELEBA).nonzero()[:, 0], 128):
        cells = sample_cells(dataset.get_images(rows), base.grid, torch.zeros(len(rows)))
        features, outputs = network.split_logits(network(base.convert_to_pixels(cells)))
        parts.append(_project_features(features, outputs.gates))
    network.train()
    return torch.cat(parts)


def _build_optimizers(network: FineTunedNetwork) -> list[torch.optim.Optimizer]:
    config, head = network.config, list(network.quality_head.parameters())
    trunk = [value for value in network.parameters() if value.requires_grad and value not in set(head)]
    output_weights = {network.attributes[-1].weight, network.opinion.joined[-1].weight}
    hidden = [value for value in trunk if value.ndim > 1 and value not in output_weights]
    others = [value for value in trunk if value not in set(hidden)]
    return [
        Muon(hidden, config.muon_learning_rate, config.muon_weight_decay),
        torch.optim.AdamW(others, config.adam_learning_rate, weight_decay=config.adam_weight_decay),
        torch.optim.AdamW(head, config.head_learning_rate, weight_decay=config.adam_weight_decay),
    ]


def select_rows(packed_path: Path, config: FineTuningConfig) -> tuple[IntArray, int]:
    """Return the packed faces that fine-tuning needs, and the number of all faces.

    These are the test people and the validation people, to keep them out of training; people with many
    photographs; masks, sunglasses and children; and a sample of the rest.
    """
    packed = safetensors.numpy.load_file(packed_path)
    identities, role = packed["identity"], packed["role"]
    order = np.argsort(identities, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(identities[order], identities[order])
    has_mates = np.bincount(identities)[identities] >= config.max_images_per_person
    ages = [list(ATTRIBUTE_CATALOG).index(name) for name in ("Baby", "Child")]
    is_child = (packed["attributes"][:, ages] > 0.5).any(axis=1)
    is_sampled = np.random.default_rng(config.seed).random(len(role)) < config.other_face_fraction
    is_chosen = np.where(has_mates, ranks < config.max_images_per_person, is_sampled)
    is_chosen |= is_child | (packed["occluder"] > Occluder.NONE)
    return np.flatnonzero(
        np.where(role == Role.TRAINING, is_chosen, np.isin(role, (Role.TEST, Role.VGGFACE2, Role.OCCLUDED)))
    ), len(role)
