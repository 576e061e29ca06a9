"""Every hyperparameter of the face network."""

from dataclasses import dataclass
from typing import NamedTuple


class RegionSpec(NamedTuple):
    """A face region and the tiles from which its embedding is computed.

    Attributes:
        name: The region's name in traits and results.
        dimension: Length of the region's embedding.
        tiles: Rectangles (left, top, right, bottom) in the canonical frame. A tile with
            left > right is mirrored, so that both sides of a face look alike to the network.
    """

    name: str
    dimension: int
    tiles: tuple[tuple[int, int, int, int], ...]


@dataclass(frozen=True)
class FaceNetworkConfig:
    """The architecture, batch composition, loss weights and optimizer settings."""

    regions: tuple[RegionSpec, ...] = (
        RegionSpec("forehead", 48, ((14, 0, 98, 40),)),
        RegionSpec("eyes", 112, ((13, 30, 59, 65), (99, 30, 53, 65))),
        RegionSpec("nose", 64, ((33, 50, 79, 84),)),
        RegionSpec("cheeks", 64, ((-2, 58, 44, 106), (114, 58, 68, 106))),
        RegionSpec("mouth", 64, ((32, 79, 80, 109),)),
        RegionSpec("jaw", 32, ((14, 98, 98, 127),)),
    )
    face_dimension: int = 256
    trunk_depth: int = 6
    fusion_depth: int = 4
    region_fraction: float = 0.6  # weight of the regions in the training score

    batch_size: int = 2048
    mated_fraction: float = 1 / 8  # each of these anchors has a mate in the batch
    attribute_fraction: float = 3 / 32  # unaugmented samples with attribute targets
    synthetic_fraction: float = 7 / 16
    synthetic_reuse: int = 3  # how often a teacher-labeled synthetic face is sampled, on average
    synthetic_refresh_steps: int = 240
    profile_probability: float = 0.35
    damage_scale: float = 0.9  # multiplies the fraction of samples that each kind of damage gets
    damage_group_size: int = 8  # different people who get identical damage

    single_region_weight: float = 0.3
    similarity_weight: float = 15
    false_match_weight: float = 0.25
    false_match_margin: float = 0.15
    mated_weight: float = 0.5
    attribute_weight: float = 0.6
    visibility_weight: float = 0.3
    quality_weight: float = 2

    steps: int = 24_000
    warmup_steps: int = 200
    decay_fraction: float = 0.7  # the final part of the run, over which the learning rate falls to 0
    muon_learning_rate: float = 0.012
    muon_weight_decay: float = 0.03
    adam_learning_rate: float = 0.003
    adam_weight_decay: float = 0.01
    checkpoint_steps: int = 2000
    seed: int = 0
