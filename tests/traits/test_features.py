from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface.alignment.crops import CANONICAL_TO_CONTEXT, detect_and_align
from traitface.alignment.transforms import LANDMARK_TEMPLATE
from traitface.detection.landmarks import transform_points
from traitface.imaging.io import read_image
from traitface.traits.features import ALL_FEATURES, Feature, PixelMaps


@pytest.fixture(scope="module")
def face(detector, hopper_image):
    aligned = detect_and_align(read_image(hopper_image), detector)
    return replace(aligned, landmarks=transform_points(LANDMARK_TEMPLATE, CANONICAL_TO_CONTEXT))


def make_pair_maps(face, pixels):
    return PixelMaps([face, replace(face, pixels=np.ascontiguousarray(pixels))])


def test_extract_is_finite_when_image_is_black(face):
    maps = make_pair_maps(face, np.zeros_like(face.pixels))
    assert len(set(ALL_FEATURES)) == 10 * 4 * 3 * 3
    assert all(np.isfinite(feature.extract(maps)).all() for feature in ALL_FEATURES)


def test_extract_is_unchanged_when_background_changes(face):
    changed = face.pixels.copy()
    for rows in (slice(0, 12), slice(140, 152)):
        changed[rows, :12] = changed[rows, -12:] = (255, 0, 255)
    maps = make_pair_maps(face, changed)
    assert all(np.array_equal(*feature.extract(maps)) for feature in ALL_FEATURES)


def test_extract_is_unchanged_when_another_region_changes(face):
    changed = face.pixels.copy()
    changed[110:125, 50:78] = 0
    maps = make_pair_maps(face, changed)
    assert np.array_equal(*Feature("eyes", "rgb", "none", "all").extract(maps))
    assert not np.allclose(*Feature("mouth", "rgb", "none", "all").extract(maps))


@pytest.mark.parametrize("pixel_value", ["rgb", "hsv", "edges", "direction"])
def test_extract_is_unchanged_when_image_is_mirrored(face, pixel_value):
    plain, mirror = Feature("face", pixel_value, "none", "all").extract(
        make_pair_maps(face, face.pixels[:, ::-1])
    )
    assert np.abs(plain - mirror).mean() < 0.002


@given(st.floats(0.5, 0.8))
def test_extract_is_less_sensitive_to_exposure_when_normalized(face, gain):
    maps = make_pair_maps(face, (face.pixels * gain).astype(np.uint8))

    def compute_change(normalization):
        bright, dark = Feature("nose", "rgb", normalization, "all").extract(maps)
        return np.linalg.norm(bright - dark) / np.linalg.norm(bright)

    assert max(compute_change("mean"), compute_change("standard")) < compute_change("none") / 2


def test_extract_from_values_returns_known_moments_and_histogram():
    values = np.array([[[0.0, 0.0, 0.5, 1.0]]], np.float32)
    assert Feature("nose", "edges", "none", "moments").extract_from_values(values)[0] == pytest.approx(
        [0.375, 0.171875]
    )
    frequencies = Feature("nose", "edges", "none", "histogram").extract_from_values(values)[0] ** 2
    assert frequencies[[0, 8, 15]] == pytest.approx([0.5, 0.25, 0.25])
