"""Geometry of the five facial landmarks."""

import math

import numpy as np

from traitface.utils.arrays import FloatArray

FLIPPED_LANDMARK_INDICES = [1, 0, 2, 4, 3]


def estimate_roll(landmarks: FloatArray) -> float:
    """Return the clockwise roll in radians. In a profile, the eye-to-mouth direction determines it."""
    left_eye, right_eye, _, left_mouth, right_mouth = (complex(x, y) for x, y in landmarks.tolist())
    horizontal = right_eye - left_eye + right_mouth - left_mouth
    vertical = left_mouth + right_mouth - left_eye - right_eye
    direction = horizontal - 1j * vertical
    return math.atan2(direction.imag, direction.real)


def transform_points(points: FloatArray, transform: FloatArray) -> FloatArray:
    """Apply an affine transform of shape (2, 3) to points of shape (..., 2)."""
    return np.asarray(points @ transform[:, :2].T + transform[:, 2])
