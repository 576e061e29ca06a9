"""Head pose and image quality measures of a face."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from traitface.detection.landmarks import estimate_roll
from traitface.detection.types import FaceDetection
from traitface.imaging.io import DecodedImage
from traitface.utils.arrays import Array, FloatArray, RgbImage

LANDMARK_TEMPLATE_3D = np.array([(-17.7, 0, 0), (17.7, 0, 0), (0, 21, 19), (-14.6, 40.7, 2), (14.6, 40.7, 2)])
"""The five landmarks, with the origin between the eyes and the z axis toward the camera."""

_CENTERED_TEMPLATE = LANDMARK_TEMPLATE_3D - LANDMARK_TEMPLATE_3D.mean(axis=0)
_PSEUDO_INVERSE = np.linalg.pinv(_CENTERED_TEMPLATE)


@dataclass(frozen=True)
class Pose:
    """Degrees: yaw toward the viewer's right, pitch upward, roll clockwise. Confidence runs from 0 to 1."""

    yaw: float
    pitch: float
    roll: float
    confidence: float


@dataclass(frozen=True)
class Quality:
    """`face_height` is in pixels. `bits_per_pixel` is the file's, or None where there was no file.

    `sharpness` is the inner face's ratio of fine to coarse detail. `contrast` is in gray levels.
    """

    face_height: float
    bits_per_pixel: float | None
    sharpness: float
    contrast: float
    score: float | None = None
    """In a description, how well the face can be recognized, from 0 to 100, if the model predicts that."""
    components: dict[str, int] = field(default_factory=dict, repr=False, hash=False)
    """In a description, values from 0 to 100 by their names in ISO/IEC 29794-5. Below 50 is poor."""
    retake_reason: str | None = None
    """In a description, a sentence that says why to retake the photograph, or None to accept it."""

    @property
    def acceptable(self) -> bool:
        return self.retake_reason is None


@dataclass(frozen=True)
class FaceQualityMetadata:
    pose: Pose
    quality: Quality


def compute_quality_metadata(
    image: DecodedImage, face: FaceDetection, inner_face: RgbImage
) -> FaceQualityMetadata:
    bits_per_pixel = None if image.file_size is None else 8 * image.file_size / (image.width * image.height)
    gray = cv2.cvtColor(inner_face, cv2.COLOR_RGB2GRAY).astype(np.float32)
    # The first blur suppresses noise and JPEG blocks, and the crop removes the filters' border artifacts.
    fine, middle, coarse = (cv2.GaussianBlur(gray, (0, 0), sigma)[10:-10, 14:-14] for sigma in (0.8, 1.6, 4))
    sharpness = cv2.norm(fine, middle) / (cv2.norm(middle, coarse) + 1)
    # The central crop keeps the edge of a large occluder from counting as contrast.
    contrast = min(_compute_std(middle), 2 * _compute_std(middle[10:-12, 8:-8]))
    return FaceQualityMetadata(
        estimate_pose(face.landmarks), Quality(face.box.height, bits_per_pixel, sharpness, contrast)
    )


def _compute_std(gray: Array) -> float:
    return float(cv2.meanStdDev(gray)[1][0, 0])


def estimate_pose(landmarks: FloatArray) -> Pose:
    """Fit the 3D template to (5, 2) landmarks with weak perspective. The confidence measures the fit."""
    centered = landmarks - landmarks.sum(axis=0) / len(landmarks)
    _, left, right = cv2.SVDecomp((_PSEUDO_INVERSE @ centered).T)
    x_axis, y_axis = rotation = left @ right
    roll = estimate_roll(landmarks)
    projected = _CENTERED_TEMPLATE @ rotation.T
    fit = float(np.vdot(projected, centered)) / (cv2.norm(projected) * cv2.norm(centered))
    upright_x = x_axis * math.cos(roll) + y_axis * math.sin(roll)
    upright_y = y_axis * math.cos(roll) - x_axis * math.sin(roll)
    return Pose(
        yaw=math.degrees(math.atan2(upright_x[2], upright_x[0])),
        pitch=math.degrees(math.atan2(-upright_y[2], upright_y[1])),
        roll=math.degrees(roll),
        confidence=max(0.0, 1 - 2 * math.sqrt(max(0.0, 1 - fit**2))),
    )
