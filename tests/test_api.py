import json

import numpy as np
import pytest

import traitface
from tests.helpers import encode_tiff
from traitface.alignment.transforms import LANDMARK_TEMPLATE
from traitface.detection.cascade import CascadeDetector


def test_describe_returns_empty_list_when_image_has_no_face(no_face_image):
    assert traitface.describe(no_face_image) == []


def test_describe_skips_detection_when_points_are_given(hopper_image, monkeypatch):
    (expected,) = traitface.describe(hopper_image)
    monkeypatch.setattr(CascadeDetector, "detect_faces", pytest.fail)
    (actual,) = traitface.describe(hopper_image, points=expected.points)
    assert actual.points == expected.points and actual.box.compute_iou(expected.box) > 0.7
    assert np.array_equal(actual.traits.scores, expected.traits.scores)


@pytest.mark.parametrize("margin", [-10, 0, 60])
def test_describe_returns_only_face_in_box(margin, two_face_image):
    for expected in traitface.describe(two_face_image):
        box = np.array(expected.box) + margin * np.array([-1, -1, 2, 2])
        (actual,) = traitface.describe(two_face_image, box=box)
        assert np.abs(np.subtract(actual.points, expected.points)).max() < 4


def test_describe_returns_empty_list_when_box_has_no_face(two_face_image):
    assert traitface.describe(two_face_image, box=(700, 300, 150, 150)) == []


@pytest.mark.parametrize(
    "options",
    [
        {"points": [(1, 2)] * 4},
        {"points": [(100, 100)] * 5},
        {"points": "eyes"},
        {"points": LANDMARK_TEMPLATE / 112},
        {"points": LANDMARK_TEMPLATE + 5000},
        {"points": LANDMARK_TEMPLATE * np.nan},
        {"box": (10, 10, 0, 50)},
        {"box": (0.1, 0.1, 0.5, 0.5)},
        {"box": (900, 900, 50, 50)},
        {"box": (10, 10, np.inf, 50)},
        {"box": (10, 10, 50, 50), "points": LANDMARK_TEMPLATE},
        {"channel_order": "hsv"},
    ],
)
def test_describe_raises_setting_error_when_option_is_invalid(options, hopper_pixels):
    with pytest.raises(traitface.SettingError, match=next(iter(options))):
        traitface.describe(hopper_pixels, **options)


def test_describe_and_verify_match_rgb_results_when_array_is_bgr(hopper_pixels, composite_image):
    bgr = hopper_pixels[..., ::-1]
    (actual,), (expected,) = traitface.describe(bgr, channel_order="bgr"), traitface.describe(hopper_pixels)
    assert actual.attributes == expected.attributes
    for pair in ((bgr, composite_image), (composite_image, bgr)):
        score = traitface.verify(*pair, channel_order="bgr").score
        assert score == pytest.approx(traitface.verify(hopper_pixels, composite_image).score)


def test_describe_reports_page_when_file_has_several(hopper_pixels, run_cli, tmp_path):
    path = tmp_path / "pages.tif"
    path.write_bytes(encode_tiff(np.zeros((50, 50), np.uint8), hopper_pixels, hopper_pixels[50:]))
    faces = traitface.describe(path)
    assert [(face.number, face.page) for face in faces] == [(1, 2), (2, 3)]
    lines = run_cli("describe", path, "--json").stdout.splitlines()
    assert [json.loads(line)["page"] for line in lines] == [2, 3]
    expected_crop = traitface.crop_face(hopper_pixels[50:], *traitface.describe(hopper_pixels[50:]))
    assert np.array_equal(traitface.crop_face(path, faces[1]), expected_crop)
    assert "page" not in traitface.describe(hopper_pixels)[0].to_dict()


def test_crop_face_puts_landmarks_on_template(hopper_pixels):
    (face,) = traitface.describe(hopper_pixels)
    crop = traitface.crop_face(hopper_pixels, face, size=224)
    assert crop.shape == (224, 224, 3)
    assert np.abs(traitface.describe(crop)[0].points - 2 * LANDMARK_TEMPLATE).mean() < 5
    bgr_crop = traitface.crop_face(hopper_pixels[..., ::-1], face, size=224, channel_order="bgr")
    assert np.array_equal(bgr_crop, crop[..., ::-1])
