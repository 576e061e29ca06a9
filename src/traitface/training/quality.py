"""Training the networks that score occlusion and corruption."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from traitface.alignment.crops import AlignedFace
from traitface.datasets.labels import AttributeLabelSet
from traitface.datasets.rof import read_rof
from traitface.fitting.splits import is_held_out
from traitface.model.model import Model
from traitface.training.data import TrainingContext
from traitface.training.engine import run_with_autocast, train_network
from traitface.training.export import export_quality_scorer
from traitface.training.losses import compute_attribute_loss
from traitface.training.networks import (
    OCCLUSION_CROP,
    QUALITY_CROP,
    build_occlusion_network,
    build_quality_network,
)
from traitface.training.transforms import (
    add_occlusion,
    apply_random_corruption,
    augment_photometric,
    is_high_resolution,
    jitter_color,
    random_affine_crop,
)
from traitface.traits.neural import NetworkScorer
from traitface.traits.types import CORRUPTION_TRAIT, OCCLUSION_TRAIT
from traitface.utils.arrays import FloatArray

OCCLUSION_BATCH_SIZE, OCCLUSION_STEPS = 128, 2000
CORRUPTION_PAIRS_PER_BATCH = 48


def train_occlusion_scorer(
    context: TrainingContext, label_sets: Sequence[AttributeLabelSet]
) -> NetworkScorer:
    """Train on real occlusions (ROF's masks and the Sunglasses label set) and on synthetic ones."""
    sunglasses = next(labels for labels in label_sets if labels.name == "Sunglasses")
    samples = [sample for sample in sunglasses.samples if not is_held_out(sample.identity)]
    masked = read_rof(context.corpus.root / "rof", ("masked",))
    occluded_paths = [path for name, paths in masked.items() if not is_held_out(name) for path in paths]
    occluded_paths += [sample.image_path for sample in samples if sample.is_positive]
    clear_paths = [sample.image_path for sample in samples if not sample.is_positive]
    occluded, clear = (
        list(context.face_cache.get_faces(paths).values()) for paths in (occluded_paths, clear_paths)
    )
    torch.manual_seed(0)
    network, batch_size = build_occlusion_network(), OCCLUSION_BATCH_SIZE

    def compute_loss(step: int) -> Tensor:
        random = Random(step)
        faces = [
            add_occlusion(face, random.choice(clear).pixels, random)
            for face in random.choices(clear, k=batch_size // 4)
        ]
        faces += random.choices(occluded, k=batch_size // 8)
        signs: FloatArray = np.where(np.arange(batch_size)[:, None] < len(faces), 1, -1).astype(np.float32)
        faces += random.choices(clear, k=batch_size - len(faces))
        crops = [
            augment_photometric(random_affine_crop(face, OCCLUSION_CROP, random), random, 0.5)
            for face in faces
        ]
        pixels = torch.from_numpy(np.stack(crops)).to(context.device)
        return compute_attribute_loss(run_with_autocast(network, pixels), signs)

    checkpoint_path = context.cache_directory / "occlusion.safetensors"
    train_network(network, compute_loss, OCCLUSION_STEPS, checkpoint_path, context.device)
    return export_quality_scorer(OCCLUSION_TRAIT, network, OCCLUSION_CROP)


def train_corruption_scorer(
    teacher: Model,
    faces: Sequence[AlignedFace],
    steps: int,
    checkpoint_path: Path,
    device: torch.device | str = "cpu",
) -> NetworkScorer:
    """Distill the corruption trait of `teacher` into a small network, for a model without a face network."""
    torch.manual_seed(0)
    network, column = build_quality_network(), teacher.trait_indices[CORRUPTION_TRAIT]
    high_resolution_faces = list(filter(is_high_resolution, faces))

    def compute_loss(step: int) -> Tensor:
        random, count = Random(step), CORRUPTION_PAIRS_PER_BATCH // 2
        # Unaugmented faces, including small and blurred ones, replace half of the uncorrupted samples.
        batch = (
            random.choices(faces, k=count) + sample_corruption_pairs(high_resolution_faces, random)[count:]
        )
        targets = np.array([vector.scores[column] for vector in teacher.compute_trait_vectors(batch)])
        crops = np.stack([random_affine_crop(face, QUALITY_CROP, random, 0.5) for face in batch])
        scores = run_with_autocast(network, torch.from_numpy(crops).to(device))[:, 0].tanh()
        return mse_loss(scores, torch.from_numpy(targets).to(device))

    train_network(network, compute_loss, steps, checkpoint_path, device)
    return export_quality_scorer(CORRUPTION_TRAIT, network, QUALITY_CROP)


def sample_corruption_pairs(faces: Sequence[AlignedFace], random: Random) -> list[AlignedFace]:
    """Return `CORRUPTION_PAIRS_PER_BATCH` uncorrupted faces, followed by a corrupted copy of each."""
    batch = [
        replace(face, pixels=jitter_color(face.pixels, random))
        for face in random.choices(faces, k=CORRUPTION_PAIRS_PER_BATCH)
    ]
    # A sixth are occluded, so that the network does not take an occlusion for a corruption.
    start = len(batch) - len(batch) // 6
    batch[start:] = [add_occlusion(face, batch[0].pixels, random) for face in batch[start:]]
    return batch + [apply_random_corruption(face, random) for face in batch]
