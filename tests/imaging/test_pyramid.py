import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface.imaging.pyramid import ImagePyramid


@given(st.floats(0.5, 9), st.floats(-3, 3))
def test_warp_keeps_spot_centered_at_any_scale_and_angle(scale, angle):
    y, x = np.mgrid[:400, :400] + 0.5
    spot = np.repeat(255 * np.exp(-((x - 203) ** 2 + (y - 190) ** 2) / (8 * scale**2))[..., None], 3, axis=2)
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    crop_to_image = np.column_stack([linear, (203, 190) - linear @ (12, 12)])
    crop = ImagePyramid(spot.astype(np.uint8)).warp(crop_to_image, (24, 24))[..., 0]
    centroid = [np.average(axis + 0.5, weights=crop) for axis in np.mgrid[:24, :24]]
    assert centroid == pytest.approx([12, 12], abs=0.1)


def test_warp_does_not_decode_full_size_when_limited_to_decoded_levels():
    pyramid = ImagePyramid.from_half_size(np.full((8, 8, 3), 7, np.uint8), (16, 16), pytest.fail)
    assert (pyramid.limit_to_decoded_levels().warp(np.eye(2, 3), (16, 16), None) == 7).all()
