"""Quality flags: properties that make a face weak evidence."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from traitface.alignment.quality import FaceQualityMetadata
from traitface.traits.types import CORRUPTION_TRAIT, OCCLUSION_TRAIT, RECOGNIZABILITY_TRAIT

UNUSABLE = "unusable"

QUALITY_FLAG_DESCRIPTIONS = {
    UNUSABLE: "is too small, blurred, faint or garbled to tell anything from",
    "tiny": "is very small",
    "blurred": "is blurred",
    "garbled": "is garbled by noise, blocks, blur or the like",
    "covered": "is partly covered",
    "turned": "is turned away",
    "baby": "looks like a baby's, and babies look alike",
    "child": "looks like a child's, and children look alike",
}

DEGRADED_PAIR = "doubly weak"
"""A flag of a pair: non-mated scores rise if both images are degraded, or with degradation and a child."""
CALIBRATED_FLAGS = tuple(sorted({*QUALITY_FLAG_DESCRIPTIONS, DEGRADED_PAIR} - {UNUSABLE}))
QUALITY_FLAG_TRAITS = ("Baby", "Child", OCCLUSION_TRAIT, CORRUPTION_TRAIT, RECOGNIZABILITY_TRAIT)

_FULL_QUALITY_MARGIN = 0.6
_DEGRADATION_FLAGS = frozenset(("blurred", "garbled", "covered"))
AGE_FLAGS = frozenset(("baby", "child"))


@dataclass(frozen=True)
class FlagThresholds:
    """The values past which a face is flagged. The defaults are those of models in format 1."""

    unusable_height: float = 20
    unusable_sharpness: float = 0.23
    unusable_contrast: float = 3
    unusable_corruption: float = 0
    unusable_recognizability: float = -1
    tiny_height: float = 40
    blurred_sharpness: float = 0.33
    corruption: float = -0.6
    occlusion: float = 0.3
    yaw: float = 30
    pitch: float = 20
    age: float = 0.3


def compute_quality_flags(
    metadata: FaceQualityMetadata, scores: Mapping[str, float], thresholds: FlagThresholds
) -> tuple[str, ...]:
    """Flag a face.

    Args:
        metadata: The face's pose and image quality.
        scores: Scores by name for those of `QUALITY_FLAG_TRAITS` that the model has.
        thresholds: The model's thresholds.

    Returns:
        Keys of `QUALITY_FLAG_DESCRIPTIONS`. `UNUSABLE` replaces all other flags.
    """
    pose, quality, corruption = metadata.pose, metadata.quality, scores.get(CORRUPTION_TRAIT, -1)
    if (
        quality.face_height < thresholds.unusable_height
        or quality.sharpness < thresholds.unusable_sharpness
        or quality.contrast < thresholds.unusable_contrast
        or corruption > thresholds.unusable_corruption
        or scores.get(RECOGNIZABILITY_TRAIT, 1) < thresholds.unusable_recognizability
    ):
        return (UNUSABLE,)
    baby, child = scores.get("Baby", -1), scores.get("Child", -1)
    is_tiny = quality.face_height < thresholds.tiny_height
    flags = {
        "tiny": is_tiny,
        "blurred": not is_tiny and quality.sharpness < thresholds.blurred_sharpness,
        "garbled": corruption > thresholds.corruption,
        "covered": scores.get(OCCLUSION_TRAIT, -1) > thresholds.occlusion,
        "turned": abs(pose.yaw) > thresholds.yaw or abs(pose.pitch) > thresholds.pitch,
        "baby": baby > max(child, thresholds.age),
        "child": child >= max(baby, thresholds.age),
    }
    return tuple(name for name, present in flags.items() if present)


def compute_quality_score(recognizability: float, typicality: float) -> float:
    """Return the margin by which a face's own person should outscore its lookalikes, from 0 to 100."""
    return min(max(100 * (recognizability - typicality) / _FULL_QUALITY_MARGIN, 0.0), 100.0)


def combine_quality_flags(a: Collection[str], b: Collection[str]) -> frozenset[str]:
    """Return the flags of a pair: those of both faces, plus `DEGRADED_PAIR` where it applies."""
    flags = frozenset((*a, *b))
    both_degraded = _DEGRADATION_FLAGS.intersection(a) and _DEGRADATION_FLAGS.intersection(b)
    young_and_degraded = flags & AGE_FLAGS and flags & _DEGRADATION_FLAGS
    return flags | {DEGRADED_PAIR} if both_degraded or young_and_degraded else flags
