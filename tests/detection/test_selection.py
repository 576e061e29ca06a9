import cv2
import numpy as np
import pytest

import traitface
from traitface.detection import selection
from traitface.imaging.io import read_image


def make_two_face_image(pixels, right_scale):
    canvas = np.full((600, 1024, 3), 200, np.uint8)
    right = cv2.resize(pixels, None, fx=right_scale, fy=right_scale, interpolation=cv2.INTER_AREA)
    canvas[:, :512], canvas[: right.shape[0], 512 : 512 + right.shape[1]] = pixels, right
    return canvas


def test_verify_raises_when_image_has_no_face(hopper_image, no_face_image):
    with pytest.raises(traitface.NoFaceError, match=r"china\.jpg: no face"):
        traitface.verify(hopper_image, no_face_image)


def test_verify_selects_dominant_face(hopper_image, hopper_pixels):
    result = traitface.verify(make_two_face_image(hopper_pixels, 0.4), hopper_image)
    assert [(face.number, face.faces_found) for face in result.faces] == [(1, 2), (1, 1)]


def test_verify_requires_face_number_when_no_face_dominates(hopper_image, hopper_pixels):
    pixels = make_two_face_image(hopper_pixels, 0.9)
    with pytest.raises(traitface.SeveralFacesError, match=r"photograph B.*--face-b.*1 at x=.*2 at x="):
        traitface.verify(hopper_image, pixels)
    for number in (2, 2.0):  # a table may supply a float
        assert traitface.verify(hopper_image, pixels, face_b=number).faces[1].box.x > 512
    for number in (3, 1.5):
        with pytest.raises(traitface.NoFaceError, match=f"no face {number}"):
            traitface.verify(hopper_image, pixels, face_b=number)


def test_select_central_face_prefers_position_to_size(detector, hopper_pixels):
    image = read_image(make_two_face_image(hopper_pixels, 0.5)[:, 100:])
    assert selection.select_central_face(image, detector).box.height < 150


def test_detect_sorted_faces_raises_when_over_face_limit(detector, two_face_image, monkeypatch):
    monkeypatch.setattr(selection, "MAX_FACES", 1)
    with pytest.raises(traitface.PhotoError, match=r"two\.png: .*limit of 1 faces"):
        selection.detect_sorted_faces(read_image(two_face_image), detector)
