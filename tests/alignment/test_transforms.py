import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface.alignment.transforms import (
    LANDMARK_TEMPLATE,
    estimate_affine_transform,
    estimate_similarity_transform,
)
from traitface.detection.landmarks import transform_points


@pytest.mark.parametrize(
    ("estimate", "shear"), [(estimate_similarity_transform, 0), (estimate_affine_transform, 0.4)]
)
@given(st.floats(0.2, 8), st.floats(-180, 180))
def test_estimate_transform_recovers_transform_of_template(estimate, shear, scale, degrees):
    expected = cv2.getRotationMatrix2D((30, 80), degrees, scale) + np.array([[0, shear, 0], [0, 0, 0]])
    assert estimate(transform_points(LANDMARK_TEMPLATE, expected)) == pytest.approx(expected, abs=1e-6)
