"""What the model `default` promises about altered, cut and related faces."""

from itertools import combinations

import cv2
import numpy as np
import pytest
from PIL import Image

import traitface
from traitface.alignment.crops import CANONICAL_TO_CONTEXT, detect_and_align
from traitface.fitting.custom import add_similes
from traitface.imaging.io import read_image


def draw_shapes(crop, *shapes):
    crop = crop.copy()
    for x, y, width, height, color in shapes:
        cv2.ellipse(
            crop, (CANONICAL_TO_CONTEXT @ (x, y, 1)).astype(int), (width, height), 0, 0, 360, color, -1
        )
    return crop


DARK, SKIN, BLUE = (10, 10, 10), (220, 160, 140), (140, 190, 230)
ALTERATIONS = {
    "squeezed": lambda crop: cv2.resize(crop, None, fx=0.6, fy=1),
    "cut at the eyes": lambda crop: crop[76:].copy(),
    "cut at the nose": lambda crop: crop[:102].copy(),
    "disguise": lambda crop: draw_shapes(
        crop, (38, 34, 16, 5, DARK), (74, 34, 16, 5, DARK), (56, 68, 11, 16, SKIN), (56, 87, 23, 6, DARK)
    ),
    "mask and sunglasses": lambda crop: draw_shapes(
        crop, (37, 52, 17, 12, DARK), (75, 52, 17, 12, DARK), (56, 94, 42, 30, BLUE)
    ),
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_compare_gives_no_false_match_when_strangers_are_altered_alike(
    default_model, images_by_identity, alteration
):
    crops = [
        detect_and_align(read_image(paths[0]), default_model.detector).pixels
        for paths in images_by_identity.values()
    ]
    faces = [found[0] for crop in crops if (found := default_model.describe(ALTERATIONS[alteration](crop)))]
    results = [default_model.compare(a.traits, b.traits) for a, b in combinations(faces, 2)]
    assert len(results) >= 20
    assert not any(result.verdict == "same" for result in results)
    assert np.mean([result.log10_lr >= 2 for result in results]) <= 0.02


def test_verify_marks_regions_not_visible_when_frame_cuts_them_off(default_model, hopper_pixels):
    nose_y = int(default_model.describe(hopper_pixels)[0].points[2][1])
    regions = {
        item.region: item
        for item in default_model.verify(hopper_pixels, hopper_pixels[: nose_y + 12]).regions
    }
    for name in ("mouth", "jaw"):
        assert (regions[name].visible, regions[name].log10_lr) == ((True, False), None)
        assert abs(regions[name].contribution) < 0.005
    assert regions["eyes"].visible == (True, True) and regions["eyes"].log10_lr > 1


def test_verify_gives_lower_ratio_against_relative_than_against_stranger(default_model, images_by_identity):
    first, second, *_ = next(iter(images_by_identity.values()))
    result = default_model.verify(first, second)
    assert result.relative_log10_lr < result.log10_lr


def test_describe_gives_lower_quality_score_when_face_is_blurred(default_model, hopper_pixels):
    (sharp,), (blurred,) = map(
        default_model.describe, (hopper_pixels, cv2.GaussianBlur(hopper_pixels, (0, 0), 7))
    )
    assert 0 <= blurred.quality.score < sharp.quality.score - 10 < 90


def test_reference_picture_has_its_own_person_as_closest_whole_face_simile(default_model):
    people = default_model.region_scorer.people
    assert len(people.names) >= 500
    for name in ("Zendaya", "reference 300"):
        similes = default_model.describe(people.get_picture(name))[0].similes
        whole_face = [simile for simile in similes if simile.startswith("whole face")]
        assert max(whole_face, key=similes.get) == f"whole face like {name}"


def test_add_similes_adds_one_person_and_keeps_scores(default_model, images_by_identity, tmp_path):
    paths, strangers, *_ = images_by_identity.values()
    (tmp_path / "Aunt May").mkdir()
    for path in paths[:5]:
        Image.open(path).save(tmp_path / "Aunt May" / f"{path.stem}.png")
    extended = add_similes(default_model, tmp_path)
    own, other = (
        extended.describe(path)[0].similes["eyes like Aunt May"] for path in (paths[7], strangers[0])
    )
    assert own > other
    assert extended.verify(paths[6], paths[7]).score == pytest.approx(
        default_model.verify(paths[6], paths[7]).score, abs=1e-4
    )


def test_search_gives_scores_of_verify_when_index_stores_compact_codes(
    default_model, image_directory, hopper_image, tmp_path
):
    traitface.build_index(image_directory, tmp_path / "index", model="default")
    hits = traitface.open_index(tmp_path / "index").search(like=hopper_image, top=5)
    assert hits[0].verdict == "same"
    for hit in hits:
        assert hit.score == pytest.approx(
            default_model.verify(hopper_image, hit.path, face_b=hit.number).score, abs=0.005
        )


def test_enroll_gives_small_template_that_matches_only_its_person(default_model, images_by_identity):
    paths, strangers, *_ = images_by_identity.values()
    template = traitface.Template.from_bytes(default_model.enroll(paths[:5]).to_bytes())
    assert len(template.to_bytes()) <= 2000
    assert (
        default_model.verify(template, paths[7]).log10_lr
        > 1
        > default_model.verify(template, strangers[0]).log10_lr
    )


def test_comparison_page_shows_closest_reference_person(default_model, images_by_identity):
    first, second, *_ = next(iter(images_by_identity.values()))
    page = traitface.comparison_page(default_model.verify(first, second), default_model)
    similes = default_model.describe(first)[0].similes
    closest = max((name for name in similes if name.startswith("whole face")), key=similes.get)
    assert "closest to A" in page and closest.removeprefix("whole face like ") in page


@pytest.mark.parametrize("as_file", [False, True])
def test_search_gives_ratios_of_verify_when_probe_is_template(
    as_file, default_model, images_by_identity, tmp_path
):
    paths, strangers, *_ = images_by_identity.values()
    (tmp_path / "photos").mkdir()
    for name, path in (("own", paths[7]), ("stranger", strangers[0])):
        Image.open(path).save(tmp_path / "photos" / f"{name}.png")
    traitface.build_index(tmp_path / "photos", tmp_path / "index", model=default_model)
    template = default_model.enroll(paths[:5])
    (tmp_path / "person.tft").write_bytes(template.to_bytes())
    hits = traitface.open_index(tmp_path / "index").search(
        like=tmp_path / "person.tft" if as_file else template
    )
    assert [hit.path.stem for hit in hits] == ["own", "stranger"]
    for hit in hits:
        assert hit.log10_lr == pytest.approx(default_model.verify(template, hit.path).log10_lr, abs=0.05)
