import base64
import hashlib
import io
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from traitface import Evidence, comparison_page, load_model
from traitface.imaging.pyramid import PADDING_COLOR
from traitface.reporting.attributes import format_appearance, format_conditions, select_reasons
from traitface.reporting.crops import FacePictures
from traitface.reporting.html import render_comparison_section
from traitface.reporting.regions import build_region_rows
from traitface.verification.regions import RegionEvidence


@pytest.fixture(scope="module")
def comparison(default_model, hopper_image):
    return default_model.verify(hopper_image, hopper_image)


def decode_data_uri(data_uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_uri.partition(",")[2]))), int)


@pytest.mark.parametrize(
    ("name", "scores", "contribution", "visible", "expected"),
    [
        ("Mustache", (1, 1), 1, (True, True), ["both show a moustache"]),
        ("Mustache", (-1, 1), -1, (True, True), ["only B shows a moustache"]),
        ("Mustache", (-0.3, 1), -1, (True, True), []),
        ("Mustache", (0.3, 1), 1, (True, True), []),
        ("Mustache", (1, 1), 1e-4, (True, True), []),
        ("Mustache", (-1, 1), -1, (False, True), []),
        ("Mustache", (None, None), 1, (True, True), []),
        ("Smiling", (1, 1), 1, (True, True), []),
    ],
)
def test_select_reasons_requires_a_certain_visible_and_weighty_attribute(
    comparison, default_model, name, scores, contribution, visible, expected
):
    result = replace(
        comparison,
        evidence=(Evidence(name, "attribute", "mouth", *scores, contribution),),
        regions=(RegionEvidence("mouth", 0, None, visible),),
    )
    assert [reason.text for reason in select_reasons(result, default_model, contribution > 0)] == expected
    assert select_reasons(result, default_model, contribution < 0) == []
    assert select_reasons(replace(result, weaknesses=(("unusable",), ())), default_model, True) == []


def test_descriptions_separate_conditions_and_omit_common_attributes(comparison, default_model):
    arguments = ("Color Photo", "No Eyewear", "Smiling", "Senior"), comparison.traits[0], default_model
    assert format_appearance(*arguments) == "an elderly person"
    assert format_conditions(*arguments) == "a smile"


def test_build_region_rows_sorts_by_ratio_and_gives_no_evidence_for_a_hidden_region(
    comparison, default_model
):
    regions = (
        RegionEvidence("mouth", 0.3, None, (True, False)),
        RegionEvidence("nose", 0.2, 1.0, (True, True), 499, 512),
        RegionEvidence("eyes", 0.1, -2.0, (True, True), 3, 512),
    )
    eyes, nose, mouth = build_region_rows(replace(comparison, regions=regions), default_model)
    assert (eyes.summary, eyes.resemblance) == ("100x for two people", "")
    assert (nose.summary, nose.rarity) == ("10x for one person", "499 of 512 reference noses")
    assert eyes.bar_fraction == pytest.approx(-2 * nose.bar_fraction)
    assert (mouth.summary, mouth.bar_fraction, mouth.closest_people) == ("not visible in B", 0, ())


@pytest.mark.parametrize("model_name", ["default", "default-v1", "paper"])
def test_comparison_section_is_small_and_shows_each_region_of_both_faces(model_name, hopper_image):
    model = load_model(model_name)
    result = model.verify(hopper_image, hopper_image)
    section = render_comparison_section(result, model, ("a.jpg", "b.jpg"))
    assert section.count("data-region=") == len(result.regions) >= 7
    assert section.count('in photograph A"') == section.count('in photograph B"') == len(result.regions) + 1
    assert ('class="reference"' in section) == (model.region_scorer is not None)
    assert len(section) < 1_000_000 and section.count("<tr") < 40


def test_report_shows_an_original_only_while_its_checksum_matches(
    default_model, hopper_image, composite_image, tmp_path
):
    path = shutil.copy(hopper_image, tmp_path / "a.jpg")
    result = pickle.loads(pickle.dumps(default_model.verify(path, composite_image.read_bytes())))
    before = comparison_page(result, default_model)
    shutil.copy(composite_image, path)
    after = comparison_page(result, default_model)
    assert [page.count("with a box around") for page in (before, after)] == [2, 1]
    assert "original file is not available" in after
    for image in (hopper_image, composite_image):
        assert hashlib.sha256(image.read_bytes()).hexdigest() in after


def test_report_shows_only_the_photograph_when_one_side_is_a_template(default_model, hopper_image):
    result = default_model.verify(default_model.enroll([hopper_image]), hopper_image)
    page = comparison_page(result, default_model)
    assert "The nose in photograph B" in page and "in photograph A" not in page
    assert hashlib.sha256(hopper_image.read_bytes()).hexdigest() in page


def test_face_picture_has_the_original_resolution_and_constant_padding(
    comparison, default_model, hopper_image
):
    x, y, width, height = comparison.faces[0].box.to_int_list()
    with Image.open(hopper_image) as image:
        close_crop = image.crop((x - 30, y - 10, x + width + 30, y + height + 30))
    buffer = io.BytesIO()
    close_crop.resize((3 * close_crop.width, 3 * close_crop.height)).save(buffer, "JPEG")
    face = default_model.verify(buffer.getvalue(), hopper_image).faces[0]
    pixels = decode_data_uri(FacePictures(face, default_model, max_scale=8).encode_face())
    assert len(pixels) > 3 * height
    assert np.abs(pixels[:8] - PADDING_COLOR).max() <= 2
