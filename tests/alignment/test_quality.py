import numpy as np
import pytest

from traitface.alignment.quality import estimate_pose
from traitface.alignment.transforms import LANDMARK_TEMPLATE


@pytest.mark.parametrize(
    ("offset", "angle", "minimum", "maximum"),
    [
        ((0, 0), "yaw", -1, 1),
        ((10, 0), "yaw", 15, 90),
        ((-10, 0), "yaw", -90, -15),
        ((0, -8), "pitch", 15, 90),
    ],
)
def test_estimate_pose_follows_nose_offset(offset, angle, minimum, maximum):
    pose = estimate_pose(LANDMARK_TEMPLATE + np.outer([0, 0, 1, 0, 0], offset))
    assert minimum < getattr(pose, angle) < maximum
