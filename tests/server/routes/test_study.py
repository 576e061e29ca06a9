from tests.helpers import decode_data_uri
from tests.server.helpers import open_test_client
from traitface.annotation.study import Study
from traitface.datasets.pairs import Pair
from traitface.enums import Mask
from traitface.model.extraction import FaceSelection
from traitface.server.routes.study import create_study_router, render_trial_image


def test_get_trial_shows_a_pair_only_whole_when_it_lacks_a_face(
    hopper_image, no_face_image, detector, tmp_path
):
    study = Study(tmp_path / "study.sqlite", [Pair(hopper_image, no_face_image, False)], required_judgments=1)
    with open_test_client(create_study_router(study, detector)) as client:
        tokens = [client.post("/api/trial", json={"participant": name}).json()["trial"] for name in "AB"]
    assert tokens[0] and not tokens[1]
    assert study.get_next_trial("A").mask is None


def test_render_trial_image_enlarges_the_whole_face_when_mask_is_tight(composite_image, detector):
    pixels = decode_data_uri(render_trial_image(composite_image, FaceSelection(Mask.TIGHT), detector))
    is_visible = pixels.max(axis=2) > 16
    assert is_visible.any(axis=0).mean() > 0.8
    assert not is_visible[[0, -1]].any() and not is_visible[:, [0, -1]].any()
