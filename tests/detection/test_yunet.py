import numpy as np
import pytest
from PIL import Image

import traitface
from tests.detection.test_cascade import HOPPER_EYES
from traitface.imaging.io import read_image
from traitface.model.serialization import load_detector


@pytest.fixture(scope="module")
def yunet_path(external_data_directory):
    return external_data_directory / "teachers" / "detector-yunet.onnx"


def test_load_model_accepts_yunet_as_detector(yunet_path, hopper_image, composite_image, capfd):
    model = traitface.load_model("default", detector=yunet_path)
    assert np.abs(np.array(model.describe(hopper_image)[0].points[:2]) - HOPPER_EYES).max() < 12
    assert model.verify(hopper_image, composite_image).verdict != "same"
    assert capfd.readouterr().err == ""


def test_load_detector_names_file_when_it_is_not_yunet(hopper_image):
    with pytest.raises(traitface.ModelError, match=r"grace_hopper\.jpg: corrupt, or not a YuNet"):
        load_detector(hopper_image)


@pytest.mark.parametrize("side", [400, 1500, 3000])
def test_detect_faces_finds_large_subject_beside_small_bystander(side, yunet_path, hopper_pixels):
    hopper = Image.fromarray(hopper_pixels)
    portrait = hopper.crop((110, 70, 430, 390)).resize((side, side))
    portrait.paste(hopper.crop((110, 70, 430, 390)).resize((side // 7, side // 7)))
    faces = load_detector(yunet_path).detect_faces(read_image(portrait).pyramid)
    assert sorted(face.box.height / side for face in faces) == pytest.approx([0.1, 0.7], abs=0.1)
