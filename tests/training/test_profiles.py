from dataclasses import replace
from random import Random

import cv2
import numpy as np
import pytest

from traitface.alignment.crops import CANONICAL_TO_CONTEXT, detect_and_align
from traitface.alignment.quality import LANDMARK_TEMPLATE_3D, estimate_pose
from traitface.alignment.transforms import estimate_similarity_transform
from traitface.detection.landmarks import transform_points
from traitface.imaging.io import read_image
from traitface.training.profiles import has_moderate_yaw, synthesize_profile


@pytest.mark.parametrize("yaw", [-50, -25, 25, 50])
def test_synthesize_profile_moves_pixels_with_their_landmarks(detector, hopper_image, yaw):
    x, y, z = LANDMARK_TEMPLATE_3D.T
    projected = np.column_stack([x * np.cos(np.radians(yaw)) + z * np.sin(np.radians(yaw)), y])
    canonical = transform_points(
        projected, cv2.invertAffineTransform(estimate_similarity_transform(projected))
    )
    landmarks = transform_points(canonical, CANONICAL_TO_CONTEXT)
    face = detect_and_align(read_image(hopper_image), detector)
    pixels = np.zeros_like(face.pixels)
    for color, point in zip(
        ((255, 0, 0), (0, 255, 0)), landmarks[[0, 3] if yaw > 0 else [1, 4]], strict=True
    ):
        cv2.circle(pixels, point.astype(int).tolist(), 2, color, cv2.FILLED)
    marked = replace(
        face,
        pixels=pixels,
        landmarks=landmarks,
        metadata=replace(face.metadata, pose=estimate_pose(landmarks)),
    )
    assert has_moderate_yaw(marked) and not has_moderate_yaw(face)

    profile = synthesize_profile(marked, Random(0))
    assert estimate_pose(profile.landmarks).yaw == pytest.approx(profile.metadata.pose.yaw, abs=1)
    assert profile.metadata.pose.yaw >= 60
    for channel, point in enumerate(profile.landmarks[[0, 3]]):
        assert np.argwhere(profile.pixels[..., channel] > 128).mean(axis=0)[::-1] == pytest.approx(
            point, abs=3
        )
