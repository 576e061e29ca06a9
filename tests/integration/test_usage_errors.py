"""Common usage errors give the correct result, or a message that names the cause."""

import shutil

import pytest
from PIL import Image

import traitface


def test_describe_raises_when_pillow_file_is_closed(hopper_image):
    with Image.open(hopper_image) as image:
        pass
    with pytest.raises(traitface.PhotoError, match="closed before"):
        traitface.describe(image)


def test_describe_raises_when_path_is_empty():
    with pytest.raises(traitface.PhotoError, match="path is empty"):
        traitface.describe("")


def test_bulk_functions_accept_model_name(hopper_image, tmp_path):
    (described,) = traitface.describe_all([hopper_image], model="paper")
    assert described.faces[0].traits.fingerprint == traitface.load_model("paper").fingerprint
    shutil.copy(hopper_image, tmp_path)
    assert traitface.build_index(tmp_path, tmp_path / "index", model="paper").faces == 1
    assert traitface.open_index(tmp_path / "index", "paper").search(like=hopper_image)[0].log10_lr > 0


def test_describe_all_and_score_all_raise_when_argument_type_is_wrong(default_model, hopper_image):
    with pytest.raises(traitface.PhotoError, match=r"expected the path.*bytes"):
        list(traitface.describe_all([hopper_image.read_bytes()]))
    traits = default_model.describe(hopper_image)[0].traits
    with pytest.raises(traitface.ModelError, match="two lists"):
        default_model.score_all(traits, traits)


def test_verify_rejects_unwritable_report_path_before_reading_images(run_cli, hopper_image):
    run = run_cli("verify", "missing.jpg", hopper_image, "--report", hopper_image / "why.html")
    assert run.exit_code == 2 and "is not a writable directory" in run.stderr
