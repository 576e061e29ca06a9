"""Synthesizing profile views from faces with moderate yaw, by rotating a generic 3D head model.

Few training images show a full profile, and fewer have a frontal image of the same person.
"""

import math
from dataclasses import replace
from functools import cache
from random import Random

import cv2
import numpy as np

from traitface.alignment.crops import CONTEXT_CROP, AlignedFace
from traitface.alignment.quality import LANDMARK_TEMPLATE_3D
from traitface.alignment.transforms import estimate_similarity_transform
from traitface.detection.landmarks import FLIPPED_LANDMARK_INDICES, transform_points
from traitface.utils.arrays import FloatArray

MODERATE_YAW_RANGE = (20, 58)
PROFILE_YAWS = (60, 68, 76, 84)
_MAX_LANDMARK_YAW = 75  # the detector never places the far eye fully behind the near one

# Horizontal cross sections by distance below the eyes, in the units of `LANDMARK_TEMPLATE_3D`.
_HEIGHTS, _HALF_WIDTHS, _FRONT_DEPTHS, _RIDGE_DEPTHS, _RIDGE_WIDTHS = np.array(
    [
        (-70, 20, -24, 0, 9),
        (-45, 36, -1, 0, 9),
        (-25, 40, 7, 0, 9),
        (-10, 40, 9, 1, 6),  # brow
        (0, 40, 4, 5, 4),
        (10, 40, 6, 9, 4.5),
        (21, 39, 7, 15, 5.5),  # tip of the nose
        (25, 38, 7, 13, 6),
        (30, 37, 7, 5, 8),
        (37, 36, 6, 7, 9),  # lips
        (45, 34, 5, 7, 9),
        (52, 31, 4, 4, 9),
        (62, 27, 2, 6, 9),  # chin
        (69, 25, -2, 3, 9),
        (76, 25, -22, 0, 9),
        (110, 27, -28, 0, 9),
    ]
).T
_CENTER_DEPTH = -48  # where the head is widest
_CONTOUR_ANGLES = np.linspace(-0.7 * math.pi, math.pi / 2, 400)


def has_moderate_yaw(face: AlignedFace) -> bool:
    """Return whether `synthesize_profile` can use the face."""
    pose = face.metadata.pose
    return MODERATE_YAW_RANGE[0] < abs(pose.yaw) < MODERATE_YAW_RANGE[1] and abs(pose.pitch) < 20


def synthesize_profile(face: AlignedFace, random: Random) -> AlignedFace:
    """Rotate a face with moderate yaw to one of `PROFILE_YAWS`, facing the viewer's right."""
    pose = face.metadata.pose
    landmarks = face.landmarks if pose.yaw > 0 else face.landmarks[FLIPPED_LANDMARK_INDICES]
    source_yaw, target_yaw = 3 * round(abs(pose.yaw) / 3), random.choice(PROFILE_YAWS)
    to_face = np.linalg.lstsq(np.c_[project_landmarks(source_yaw), np.ones(5)], landmarks - 0.5)[0].T
    grid = cv2.transform(compute_source_grid(source_yaw, target_yaw), to_face)
    pixels = cv2.remap(face.pixels, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    landmarks = transform_points(
        project_landmarks(target_yaw),
        cv2.invertAffineTransform(_compute_crop_to_view(target_yaw)).astype(float),
    )
    return AlignedFace(pixels, landmarks, replace(face.metadata, pose=replace(pose, yaw=target_yaw)))


@cache
def _compute_crop_to_view(yaw: int) -> FloatArray:
    """Return the 2 x 3 transform from an aligned context crop at `yaw` to view coordinates."""
    to_view = estimate_similarity_transform(project_landmarks(min(yaw, _MAX_LANDMARK_YAW)))
    transform: FloatArray = to_view @ CONTEXT_CROP.to_canonical
    return transform


@cache
def compute_source_grid(source_yaw: int, target_yaw: int) -> FloatArray:
    """Return a sampling grid that rotates the head model. Both yaws are in degrees.

    Returns:
        For each pixel of the context crop at `target_yaw`, its (x, y) in the view coordinates of
        `project_landmarks(source_yaw)`. The shape is (height, width, 2), and callers share the array.
    """
    centers = np.mgrid[: CONTEXT_CROP.height, : CONTEXT_CROP.width][::-1].transpose(1, 2, 0) + 0.5
    positions = transform_points(centers, _compute_crop_to_view(target_yaw))
    heights = np.rint(positions[..., 1])
    for height in np.unique(heights):
        x, z = _compute_contour(float(height))
        # Along the contour from the near ear, a point is visible only if it lies past all earlier ones.
        source_x, target_x = (
            np.maximum.accumulate(_project_x(x, z, yaw)) for yaw in (source_yaw, target_yaw)
        )
        row_x = positions[heights == height, 0]
        shift = np.interp(row_x, target_x, source_x - target_x)
        positions[heights == height, 0] += np.where(
            row_x > target_x[-1], source_x[-1] - target_x[-1] + 5, shift
        )
    return positions.astype(np.float32)


def _compute_contour(height: float) -> tuple[FloatArray, FloatArray]:
    """Return the x and z coordinates of the head model's horizontal cross section at `height`."""
    half_width, front_depth, ridge, ridge_width = (
        np.interp(height, _HEIGHTS, column)
        for column in (_HALF_WIDTHS, _FRONT_DEPTHS, _RIDGE_DEPTHS, _RIDGE_WIDTHS)
    )
    x, cosines = half_width * np.sin(_CONTOUR_ANGLES), np.cos(_CONTOUR_ANGLES)
    ridge_depths = ridge * np.exp(-0.5 * (x / ridge_width) ** 2)
    return x, _CENTER_DEPTH + (front_depth - _CENTER_DEPTH) * cosines + ridge_depths


def _project_x(x: FloatArray, z: FloatArray, yaw: float) -> FloatArray:
    return x * math.cos(math.radians(yaw)) + z * math.sin(math.radians(yaw))


def project_landmarks(yaw: float) -> FloatArray:
    """Return the head model's landmarks (5, 2) in view coordinates: an orthographic projection at `yaw`."""
    x, y, z = LANDMARK_TEMPLATE_3D.T
    return np.column_stack([_project_x(x, z, yaw), y])
