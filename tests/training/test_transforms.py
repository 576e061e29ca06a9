from random import Random

import numpy as np
import pytest

from traitface.alignment.crops import detect_and_align
from traitface.imaging.io import read_image
from traitface.training.transforms import crop_face_tightly


def test_crop_face_tightly_keeps_face_size_and_removes_context(detector, hopper_image):
    original = detect_and_align(read_image(hopper_image), detector)
    cropped = crop_face_tightly(hopper_image, detector, Random(1))
    assert cropped.metadata.quality.face_height == pytest.approx(
        original.metadata.quality.face_height, rel=0.2
    )
    top_gradients = [
        np.abs(np.diff(face.pixels[:12].astype(int), axis=0)).mean() for face in (cropped, original)
    ]
    assert top_gradients[0] < top_gradients[1] / 2
