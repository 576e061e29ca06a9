"""Every hyperparameter of the fine-tuning."""

from dataclasses import dataclass

from traitface.training.face.config import FaceNetworkConfig, RegionSpec

BLOCK_SIZE = 111
"""The number of identity features of each region, and of the whole face."""

# The network reads a region's features from the cells of its last feature map that cover these rectangles.
_REGIONS = (
    RegionSpec("forehead", BLOCK_SIZE, ((16, 18, 96, 43),)),
    RegionSpec("eyes", BLOCK_SIZE, ((16, 40, 56, 66), (96, 40, 56, 66))),
    RegionSpec("nose", BLOCK_SIZE, ((42, 58, 70, 84),)),
    RegionSpec("cheeks", BLOCK_SIZE, ((12, 66, 42, 100), (100, 66, 70, 100))),
    RegionSpec("mouth", BLOCK_SIZE, ((34, 82, 78, 104),)),
    RegionSpec("jaw", BLOCK_SIZE, ((26, 100, 86, 118),)),
)


@dataclass(frozen=True)
class FineTuningConfig(FaceNetworkConfig):
    """Shares the region network's batch composition and loss weights. Its depths are not used."""

    regions: tuple[RegionSpec, ...] = _REGIONS
    face_dimension: int = BLOCK_SIZE
    region_fraction: float = 0.65
    batch_size: int = 256
    mated_fraction: float = 1 / 16
    attribute_fraction: float = 1 / 16
    synthetic_fraction: float = 0
    damage_scale: float = 1.2
    false_match_weight: float = 1
    false_match_margin: float = 0.1
    attribute_weight: float = 3
    steps: int = 1000
    warmup_steps: int = 30
    decay_fraction: float = 0.85
    muon_learning_rate: float = 0.0012
    muon_weight_decay: float = 0
    adam_learning_rate: float = 0.0002
    adam_weight_decay: float = 0
    checkpoint_steps: int = 200

    head_learning_rate: float = 0.002  # of the quality head, which starts from random weights
    attribute_sample_count: int = 64  # samples of each batch whose attributes the base model labels
    max_images_per_person: int = 12
    other_face_fraction: float = 0.5  # of the training faces that have few mates, no mask and are no child's
    # Two faces that are corrupted alike resemble each other more than a batch's small groups can show.
    corruption_typicality: float = 0.25
