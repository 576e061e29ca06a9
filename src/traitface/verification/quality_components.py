"""Quality components that are named after ISO/IEC 29794-5, and the decision to accept or retake."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from traitface.alignment.quality import FaceQualityMetadata, Quality
from traitface.traits.types import CORRUPTION_TRAIT, OCCLUSION_TRAIT, get_visibility_trait_name
from traitface.verification.quality_flags import QUALITY_FLAG_DESCRIPTIONS, UNUSABLE, FlagThresholds

MIN_ACCEPTED_QUALITY_SCORE = 30  # about 1% of held-out CelebA and VGGFace2 faces score less

_EYES_TRAIT, _MOUTH_TRAIT = map(get_visibility_trait_name, ("eyes", "mouth"))
QUALITY_COMPONENT_TRAITS = (CORRUPTION_TRAIT, OCCLUSION_TRAIT, _EYES_TRAIT, _MOUTH_TRAIT)

_EYE_DISTANCE_PER_FACE_HEIGHT = 0.35
_RETAKE_ADVICE = {
    UNUSABLE: "move closer and use more light",
    "covered": "uncover the eyes, nose and mouth",
    "turned": "look straight at the camera",
    "tiny": "move closer",
    "blurred": "hold the camera still and focus on the face",
    "garbled": "use more light and less compression",
}


def assess_quality(
    metadata: FaceQualityMetadata,
    eye_distance: float,
    scores: Mapping[str, float],
    flags: Collection[str],
    quality_score: float | None,
    thresholds: FlagThresholds,
) -> Quality:
    """Return the face's `Quality` with its score, components and retake reason.

    Args:
        metadata: The face's pose and image quality.
        eye_distance: The distance between the eyes, in pixels.
        scores: Scores by name for those of `QUALITY_COMPONENT_TRAITS` that the model has.
        flags: The face's quality flags.
        quality_score: The learned quality from 0 to 100, if the model predicts it.
        thresholds: The model's flag thresholds.
    """
    pose, quality = metadata.pose, metadata.quality
    min_eye_distance = thresholds.tiny_height * _EYE_DISTANCE_PER_FACE_HEIGHT
    # Each measure, and its values at which the component is 0, 50 and 100.
    measures = {
        "Sharpness": (quality.sharpness, thresholds.unusable_sharpness, thresholds.blurred_sharpness, 0.5),
        "LuminanceVariance": (quality.contrast, thresholds.unusable_contrast, 10, 25),
        "InterEyeDistance": (eye_distance, 0, min_eye_distance, 4 * min_eye_distance),
        "HeadPoseYaw": (abs(pose.yaw), 90, thresholds.yaw, 0),
        "HeadPosePitch": (abs(pose.pitch), 90, thresholds.pitch, 0),
        "HeadPoseRoll": (abs(pose.roll), 90, 30, 0),
        "NoCompressionArtifacts": (scores.get(CORRUPTION_TRAIT), 1, thresholds.corruption, -1),
        "FaceOcclusionPrevention": (scores.get(OCCLUSION_TRAIT), 1, thresholds.occlusion, -1),
        "EyesVisible": (scores.get(_EYES_TRAIT), -1, 0, 1),
        "MouthOcclusionPrevention": (scores.get(_MOUTH_TRAIT), -1, 0, 1),
    }
    components = {
        name: _scale_component(value, worst, limit, best)
        for name, (value, worst, limit, best) in measures.items()
        if value is not None
    }
    reason = _format_retake_reason(flags, quality_score)
    return replace(quality, score=quality_score, components=components, retake_reason=reason)


def _scale_component(value: float, worst: float, limit: float, best: float) -> int:
    is_passing = (value - limit) * (best - worst) >= 0
    fraction = min(abs(value - limit) / max(abs((best if is_passing else worst) - limit), 1e-9), 1)
    return math.floor(50 + 50 * (fraction if is_passing else -fraction))


def _format_retake_reason(flags: Collection[str], quality_score: float | None) -> str | None:
    for flag, advice in _RETAKE_ADVICE.items():
        if flag in flags:
            return f"The face {QUALITY_FLAG_DESCRIPTIONS[flag]}: {advice}."
    if quality_score is not None and quality_score < MIN_ACCEPTED_QUALITY_SCORE:
        return "The face is hard to recognize: move closer, use even light and look straight at the camera."
    return None
