import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers import encode_image
from traitface.alignment.quality import estimate_pose
from traitface.detection import cascade
from traitface.detection.landmarks import transform_points
from traitface.imaging.io import read_image

HOPPER_EYES = np.array([(222, 191), (305, 187)])


def detect_faces(detector, source):
    return detector.detect_faces(read_image(source).pyramid)


def test_detect_faces_locates_eyes(detector, hopper_image):
    (face,) = detect_faces(detector, hopper_image)
    assert np.abs(face.landmarks[:2] - HOPPER_EYES).max() < 6


@pytest.mark.parametrize("angle", [-45, 45])
def test_detect_faces_locates_eyes_when_face_is_rolled(detector, hopper_pixels, angle):
    rotation = cv2.getRotationMatrix2D((264, 220), angle, 1)
    (face,) = detect_faces(detector, cv2.warpAffine(hopper_pixels, rotation, (512, 600)))
    assert np.abs(face.landmarks[:2] - transform_points(HOPPER_EYES, rotation)).max() < 8
    assert estimate_pose(face.landmarks).roll == pytest.approx(-angle - 2, abs=5)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_detect_faces_finds_face_that_fills_frame(detector, hopper_pixels, quarter_turns):
    assert len(detect_faces(detector, np.rot90(hopper_pixels[150:310, 190:340], quarter_turns))) == 1


@pytest.mark.parametrize(
    ("size", "face_height"), [((4000, 3000), 40), ((6000, 4000), 40), ((12_000, 2500), 60)]
)
def test_detect_faces_finds_small_faces_when_large_face_is_present(
    detector, hopper_pixels, size, face_height
):
    canvas, hopper = Image.new("RGB", size, "olive"), Image.fromarray(hopper_pixels)
    canvas.paste(hopper)
    side = round(320 * face_height / 226)
    small = hopper.crop((106, 62, 426, 382)).resize((side, side))
    corners = [(1000 + 501 * index, 2000 + 3 * index) for index in range(4)]
    for corner in corners:
        canvas.paste(small, corner)
    large, *others = sorted(face.box.center for face in detect_faces(detector, encode_image(canvas, "JPEG")))
    assert large == pytest.approx((266, 222), abs=15)
    assert np.array(others) == pytest.approx(np.array(corners) + side / 2, abs=6)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_detect_faces_finds_rotated_face_when_upright_face_is_present(detector, hopper_pixels, quarter_turns):
    square = hopper_pixels[:512]
    pixels = np.hstack([square, np.rot90(square, quarter_turns)])
    upright, rotated = sorted(detect_faces(detector, pixels), key=lambda face: face.box.x)
    rotation = cv2.getRotationMatrix2D((256, 256), 90 * quarter_turns, 1)
    assert np.abs(upright.landmarks[:2] - HOPPER_EYES).max() < 6
    assert np.abs(rotated.landmarks[:2] - (512, 0) - transform_points(HOPPER_EYES, rotation)).max() < 10


def test_detect_faces_finds_one_face_in_each_small_gray_portrait(detector, images_by_identity):
    assert all(
        len(detect_faces(detector, path)) == 1 for paths in images_by_identity.values() for path in paths
    )


@given(st.integers(1, 70), st.integers(1, 900), st.integers(0, 255), st.booleans())
def test_detect_faces_finds_nothing_when_image_is_blank(detector, short, long, gray, is_wide):
    assert (
        detect_faces(detector, np.full((short, long, 3) if is_wide else (long, short, 3), gray, np.uint8))
        == []
    )


def test_propose_returns_same_proposals_when_scanning_in_strips(detector, two_face_image, monkeypatch):
    pyramid = read_image(Image.open(two_face_image).reduce(2)).pyramid
    expected = detector._proposer.propose(pyramid, range(3), -5)
    monkeypatch.setattr(cascade, "MAX_WORKING_PIXELS", 5000)
    assert len(expected) > 2 and np.allclose(
        detector._proposer.propose(pyramid, range(3), -5), expected, atol=1e-3
    )
