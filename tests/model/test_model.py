import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations
from random import Random

import cv2
import numpy as np
import pytest
from PIL import Image

import traitface
from traitface.alignment.crops import CONTEXT_CROP, detect_and_align
from traitface.alignment.regions import GRID_REGIONS
from traitface.datasets.samples import simulate_old_print
from traitface.imaging.io import read_image
from traitface.traits.catalog import ATTRIBUTE_CATALOG

SENSITIVE = {"Asian", "Attractive Woman", "Black", "Indian", "White"}


@pytest.fixture(scope="module")
def vectors(model, images_by_identity):
    return [
        [model.describe(photo)[0].traits for photo in photos[:3]] for photos in images_by_identity.values()
    ]


def test_model_has_paper_attributes_and_similes(model):
    assert [trait.name for trait in model.traits if trait.kind == "attribute"] == list(ATTRIBUTE_CATALOG)
    assert len(ATTRIBUTE_CATALOG) == 65
    assert len({trait.person for trait in model.traits if trait.person}) >= 60
    assert all(record["positives"] >= 500 for record in model.card["attributes"])


def test_describe_returns_visible_attributes(model, hopper_image, composite_image):
    (neutral,), (smiling,) = model.describe(hopper_image), model.describe(composite_image)
    assert neutral.attributes["Eyeglasses"] > smiling.attributes["Eyeglasses"]
    assert neutral.attributes["Wearing Hat"] > max(0, smiling.attributes["Wearing Hat"])
    assert "Smiling" in smiling.summary
    assert np.abs(neutral.traits.scores).max() <= 1


def test_describe_reports_sunglasses_only_for_dark_lenses(model, hopper_pixels, detector):
    darkened = hopper_pixels.copy()
    for eye in detector.detect_faces(read_image(hopper_pixels).pyramid)[0].landmarks[:2]:
        cv2.ellipse(darkened, eye.astype(int), (38, 28), 0, 0, 360, (15, 15, 15), cv2.FILLED)
    (clear,), (dark,) = model.describe(hopper_pixels), model.describe(darkened)
    assert clear.attributes["Sunglasses"] < 0
    assert "Sunglasses" in dark.summary


def test_describe_rarely_reports_smiling_for_neutral_face(model, hopper_pixels):
    # A shift of one pixel moves `paper`'s score here by up to 0.6, so it is held to the stated one in five.
    reported = ["Smiling" in model.describe(hopper_pixels[shift:, shift:])[0].summary for shift in range(10)]
    assert sum(reported) <= {"default": 0, "paper": 2}[model.name]


def test_verify_matches_mated_pair_and_rejects_non_mated_pair(model, hopper_image, composite_image):
    assert model.verify(hopper_image, simulate_old_print(hopper_image)).verdict == "same"
    assert model.verify(hopper_image, composite_image).log10_lr < 0


def test_compare_separates_mated_from_non_mated_pairs(model, vectors):
    mated = [model.compare(samples[0], other) for samples in vectors for other in samples[1:]]
    non_mated = [
        model.compare(samples[0], other[0])
        for index, samples in enumerate(vectors)
        for other in vectors[:index]
    ]
    assert np.mean([result.log10_lr > 0 for result in mated]) > 0.9
    assert np.mean([result.verdict == "same" for result in non_mated]) < 0.02
    assert not any(result.verdict == "different" for result in mated)


def test_verify_evidence_sums_to_score_in_either_order(model, hopper_image, composite_image):
    forward, backward = (
        model.verify(hopper_image, composite_image),
        model.verify(composite_image, hopper_image),
    )
    contributions = [item.contribution for item in forward.evidence]
    assert forward.baseline + sum(contributions) == pytest.approx(forward.score, abs=1e-9)
    assert contributions == sorted(contributions, key=abs, reverse=True)
    assert [replace(item, a=item.b, b=item.a) for item in backward.evidence] == list(forward.evidence)


def test_compare_score_drops_most_when_strongest_evidence_is_neutralized(model, vectors):
    random, neutral = np.random.default_rng(0), np.zeros(len(model.traits), np.float32)
    columns = {trait.name: index for index, trait in enumerate(model.traits)}
    if model.name == "default":  # its verifier counts from the average face, which has, say, no mustache
        center = model.verifier.attribute_center
        neutral[[columns[name] for name in model.verifier.input_names[: len(center)]]] = center

    def compute_score_drop(a, b, result, items):
        keep = ~np.isin(np.arange(len(columns)), [columns[item.trait] for item in items])
        neutralized = (replace(vector, scores=np.where(keep, vector.scores, neutral)) for vector in (a, b))
        return result.score - model.compare(*neutralized).score

    for a, b, _ in vectors:
        result = model.compare(a, b)
        strongest = [item for item in result.evidence if item.contribution > 0][:30]
        assert compute_score_drop(a, b, result, strongest) > compute_score_drop(
            a, b, result, random.choice(result.evidence, 30)
        )


def test_describe_and_verify_withhold_sensitive_scores_by_default(model, hopper_image, composite_image):
    assert set(ATTRIBUTE_CATALOG) - set(model.describe(hopper_image)[0].attributes) == SENSITIVE
    assert set(model.describe(hopper_image, sensitive=True)[0].attributes) == set(ATTRIBUTE_CATALOG)
    for sensitive in (False, True):
        items = [
            item
            for item in model.verify(hopper_image, composite_image, sensitive=sensitive).evidence
            if item.trait in SENSITIVE
        ]
        assert len(items) == (5 if model.name == "paper" else 0)
        assert all((item.a is not None) == sensitive for item in items)
        assert sensitive or len({item.contribution for item in items}) <= 1


@pytest.mark.parametrize(
    ("flag", "degrade"),
    [
        ("unusable", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 9)),
        ("blurred", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 5)),
        ("tiny", lambda pixels: cv2.resize(pixels, None, fx=0.15, fy=0.15, interpolation=cv2.INTER_AREA)),
        (
            "covered",
            lambda pixels: cv2.ellipse(pixels.copy(), (266, 278), (80, 56), 0, 0, 360, (150, 190, 230), -1),
        ),
    ],
)
def test_verify_flags_degraded_face_and_lowers_likelihood_ratio(model, hopper_pixels, flag, degrade):
    clear, weak = (
        model.verify(hopper_pixels, hopper_pixels),
        model.verify(hopper_pixels, degrade(hopper_pixels)),
    )
    assert clear.weaknesses == ((), ())
    assert flag in weak.weaknesses[1]
    assert 0 <= weak.log10_lr < clear.log10_lr


def test_verify_is_inconclusive_when_both_faces_are_unusable(model, hopper_pixels):
    smear = cv2.GaussianBlur(hopper_pixels, (0, 0), 9)
    result = model.verify(smear, smear, prior=0.2)
    assert (result.verdict, result.probability) == ("inconclusive", pytest.approx(0.2))
    assert model.describe(smear)[0].summary == ()


@pytest.mark.parametrize(
    "degrade",
    [
        lambda image: image.reduce(7).resize(image.size, Image.Resampling.NEAREST),
        lambda image: image.convert("1"),
        lambda image: Image.blend(
            image, Image.frombytes("L", image.size, Random(0).randbytes(138 * 168)), 0.4
        ),
        lambda image: Image.composite(image.point(lambda _: 0), image, make_eye_bar_mask(image.size)),
    ],
    ids=["mosaic", "dither", "noise", "bar"],
)
def test_compare_gives_no_false_match_when_both_images_share_a_corruption(
    model, detector, images_by_identity, degrade
):
    degraded = (
        read_image(degrade(Image.open(samples[0]).resize((138, 168))))
        for samples in images_by_identity.values()
    )
    faces = [face for photo in degraded if (face := detect_and_align(photo, detector))]
    results = [model.compare(*pair) for pair in combinations(model.compute_trait_vectors(faces), 2)]
    assert len(results) >= 10
    assert not any(result.verdict == "same" for result in results)
    assert all(any(result.weaknesses) for result in results)


def make_eye_bar_mask(size):
    mask = Image.new("L", size)
    mask.paste(255, (15, 62, 123, 92))
    return mask


# The cells of the face network's last feature map: 20 units square, from (6, 18) in the canonical frame.
CELL_LAYOUT = np.array(
    [
        ["forehead"] * 5,
        ["eyes"] * 5,
        ["cheeks", "cheeks", "nose", "cheeks", "cheeks"],
        ["cheeks", "mouth", "mouth", "mouth", "cheeks"],
        ["jaw"] * 5,
    ]
)


def swap_region(pixels, source_pixels, region):
    result = pixels.copy()
    for top, left in 20 * np.argwhere(region == CELL_LAYOUT) + (18 - CONTEXT_CROP.top, 6 - CONTEXT_CROP.left):
        cell = slice(top, top + 20), slice(left, left + 20)
        result[cell] = source_pixels[cell]
    return result


def test_similes_of_swapped_region_change_most(detector, images_by_identity):
    model = traitface.load_model("default")
    regions = np.array([trait.region if trait.person else "" for trait in model.traits])
    faces = [detect_and_align(read_image(photos[0]), detector) for photos in images_by_identity.values()]
    hits = []
    for source, face in combinations(faces, 2):
        for region in GRID_REGIONS:
            changed = replace(face, pixels=swap_region(face.pixels, source.pixels, region))
            before, after = (vector.scores for vector in model.compute_trait_vectors([face, changed]))
            hits.append(
                region
                == max(
                    [*GRID_REGIONS, "face"], key=lambda name: np.abs(after - before)[regions == name].mean()
                )
            )
    assert np.mean(hits) >= 0.9


def test_compare_raises_when_vectors_are_from_another_model(hopper_image):
    with pytest.raises(traitface.ModelError, match="another model"):
        traitface.load_model("paper").compare(*[traitface.describe(hopper_image)[0].traits] * 2)


def test_verify_returns_same_scores_when_called_from_threads(model, images_by_identity):
    photos = [photos[0] for photos in images_by_identity.values()]

    def score(photo):
        return model.verify(photo, photos[0]).score

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, photos)) == list(map(score, photos))


def test_description_repr_omits_scores(model, hopper_image):
    (face,) = model.describe(hopper_image)
    assert json.dumps(face.attributes["Male"])[:6] not in repr(face) + repr(face.traits)


def test_comparison_raises_type_error_when_used_as_boolean(model, vectors):
    with pytest.raises(TypeError, match=r"\.verdict"):
        bool(model.compare(vectors[0][0], vectors[1][0]))
