import io
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import traitface
from tests.helpers import DATA_DIRECTORY
from traitface import DifferentPeopleError, PhotoError, SettingError, Template, TemplateError
from traitface.model.template_codec import TemplateCodec


@pytest.fixture(scope="module")
def person_a(images_by_identity):
    return images_by_identity["Person 1"]


@pytest.fixture(scope="module")
def person_b(images_by_identity):
    return images_by_identity["Person 4"]


@pytest.fixture(scope="module")
def template(default_model, person_a):
    return default_model.enroll(person_a[:5])


@pytest.fixture(scope="module")
def id_card(hopper_image):
    """A portrait, and a smaller copy at the center that is too large for the portrait to dominate."""
    canvas, portrait = Image.new("RGB", (1000, 400), "gray"), Image.open(hopper_image)
    canvas.paste(portrait.resize((320, 375)), (10, 10))
    canvas.paste(portrait.resize((256, 300)), (380, 50))
    return canvas


def append_checksum(content):
    return content + zlib.crc32(content).to_bytes(4, "little")


def test_template_matches_only_its_person_on_either_side(template, person_a, person_b):
    result, swapped = traitface.verify(template, person_a[6]), traitface.verify(person_a[6], template)
    assert (result.verdict, result.template_sizes, result.faces[0]) == ("same", (5, None), None)
    assert swapped.log10_lr == pytest.approx(result.log10_lr)
    assert result.baseline + sum(item.contribution for item in result.evidence) == pytest.approx(result.score)
    assert traitface.verify(template, person_b[0]).verdict == "different"
    assert traitface.verify(template, traitface.enroll(person_a[5:])).verdict == "same"


def test_bytes_round_trip_and_keep_the_score(model, hopper_image, composite_image):
    enrolled, probe = (model.describe(path)[0].traits for path in (hopper_image, composite_image))
    template = model.enroll([enrolled])
    assert len(template.to_bytes()) <= 2000
    assert Template.from_bytes(template.to_bytes()) == template == model.enroll(hopper_image)
    expected = model.compare(enrolled, probe).score
    assert model.compare(template, probe).score == pytest.approx(expected, abs=0.02)
    assert model.score_all([template], [probe])[0, 0] == pytest.approx(expected, abs=0.02)


def test_verify_reads_a_template_from_bytes_a_file_or_a_path(template, person_a, tmp_path):
    (path := tmp_path / "without-suffix").write_bytes(template.to_bytes())
    expected = traitface.verify(template, person_a[6])
    for source in (template.to_bytes(), io.BytesIO(template.to_bytes()), path):
        assert traitface.verify(source, person_a[6]) == expected


def test_repeating_a_photograph_adds_no_evidence(default_model, person_a):
    enrolled, probe = (default_model.describe(path)[0].traits for path in person_a[:2])
    once, repeated = (default_model.compare(default_model.enroll([enrolled] * n), probe) for n in (1, 5))
    assert repeated.log10_lr == pytest.approx(once.log10_lr, abs=0.02)


def test_sensitive_attributes_are_stored_only_for_a_verifier_that_reads_them(default_model, hopper_image):
    model, vector = default_model, default_model.describe(hopper_image)[0].traits
    is_sensitive = np.array([trait.sensitive for trait in model.traits])
    changed = replace(vector, scores=np.where(is_sensitive, -vector.scores, vector.scores))
    assert model.enroll([changed]) == model.enroll([vector])
    codec = TemplateCodec(model.traits, model.trait_indices, model.simile_codec, model.fingerprint)
    decoded = codec.decode(codec.encode(vector, 1, 1))
    assert decoded.scores[is_sensitive] == pytest.approx(vector.scores[is_sensitive], abs=1e-4)
    with pytest.raises(TemplateError, match="lacks the sensitive attributes"):
        codec.decode(model.enroll([vector]))


@pytest.mark.parametrize("stranger_count", [1, 2])
def test_photographs_of_someone_else_are_refused_by_name(person_a, person_b, stranger_count):
    with pytest.raises(DifferentPeopleError) as error:
        traitface.enroll([*person_b[:stranger_count], *person_a[:3]])
    assert error.value.indices == tuple(range(stranger_count))
    assert str(error.value).startswith(", ".join(map(str, person_b[:stranger_count])) + ": ")


def test_all_photographs_are_named_if_no_person_has_a_majority(person_a, person_b):
    with pytest.raises(DifferentPeopleError, match=r"^photograph 1, photograph 2: "):
        traitface.enroll([person_a[0].read_bytes(), person_b[0].read_bytes()])


def test_invalid_enrollments_are_refused(default_model, template, hopper_image):
    vector = default_model.describe(hopper_image)[0].traits
    for photos in ([], [vector] * 201, iter([vector] * 300)):
        with pytest.raises(SettingError, match="from 1 to 200"):
            traitface.enroll(photos)
    metadata = replace(vector.metadata, quality=replace(vector.metadata.quality, face_height=5))
    with pytest.raises(PhotoError, match="photograph 2: the face is too small"):
        traitface.enroll([vector, replace(vector, metadata=metadata)])
    with pytest.raises(PhotoError, match="got a template"):
        traitface.enroll([template])
    with pytest.raises(traitface.ModelError, match="another model"):
        traitface.enroll([replace(vector, fingerprint="0" * 16)])


@given(st.data())
def test_any_changed_byte_or_truncation_is_refused(template, data):
    content = bytearray(template.to_bytes())
    index = data.draw(st.integers(0, len(content) - 1))
    content[index] ^= data.draw(st.integers(1, 255))
    for corrupt in (content, content[:index]):
        with pytest.raises(TemplateError):
            Template.from_bytes(corrupt)


def test_newer_foreign_and_inconsistent_templates_are_refused(template, hopper_image):
    newer = append_checksum(b"TFtp" + struct.pack("<H", 2) + template.to_bytes()[6:-4])
    for source, message in [
        (newer, "format 2.*upgrade traitface"),
        (replace(template, fingerprint="0" * 16), "another model"),
        (replace(template, payload=template.payload[1:]), "does not fit"),
        (replace(template, coherence=float("nan")).to_bytes(), "out of range"),
        ("missing.tft", "missing.tft: cannot be read"),
    ]:
        with pytest.raises(TemplateError, match=message):
            traitface.verify(source, hopper_image)


def test_rules_select_a_face_on_a_card_with_a_ghost_portrait(id_card, hopper_image):
    with pytest.raises(traitface.SeveralFacesError):
        traitface.verify(id_card, hopper_image)
    for rule, expected in (("largest", 1), ("central", 2)):
        result = traitface.verify(id_card, hopper_image, face_a=rule)
        assert (result.verdict, result.faces[0].number) == ("same", expected)
    assert traitface.verify(traitface.enroll(id_card, face="largest"), hopper_image).verdict == "same"
    with pytest.raises(SettingError, match="face_a"):
        traitface.verify(id_card, hopper_image, face_a="leftmost")


def test_best_match_selects_the_mated_face_and_averages_the_ratios(two_face_image, composite_image, person_a):
    result = traitface.verify(composite_image, two_face_image, face_b="best_match")
    assert (result.verdict, result.faces[1].number) == ("same", 2)
    ratios = [10 ** traitface.verify(composite_image, two_face_image, face_b=n).log10_lr for n in (1, 2)]
    assert result.log10_lr == pytest.approx(np.log10(np.mean(ratios)), abs=1e-3)
    assert traitface.verify(two_face_image, person_a[0], face_a="best_match").verdict != "same"


def test_quality_gives_a_reason_to_retake(default_model, hopper_image):
    clear = default_model.describe(hopper_image)[0].quality
    small = default_model.describe(Image.open(hopper_image).resize((77, 90)))[0].quality
    assert (clear.acceptable, clear.retake_reason) == (True, None)
    assert not small.acceptable
    assert "move closer" in small.retake_reason
    assert small.components["InterEyeDistance"] < 50 <= clear.components["InterEyeDistance"]
    assert all(0 <= value <= 100 for value in small.components.values())


def test_stored_format_1_template_decodes_to_the_traits_of_its_photograph(hopper_image):
    model = traitface.load_model(DATA_DIRECTORY / "format-1")
    template = Template.from_bytes((DATA_DIRECTORY / "template-1.tft").read_bytes())
    expected = model.describe(hopper_image)[0].traits
    assert model.template_codec.decode(template).scores == pytest.approx(expected.scores, abs=0.01)
    assert template.metadata.quality.face_height == pytest.approx(
        expected.metadata.quality.face_height, abs=1
    )
