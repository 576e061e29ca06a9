import pytest
from hypothesis import given
from hypothesis import strategies as st

import traitface
from traitface.model.extraction import batch_images


def test_describe_all_keeps_order_and_continues_when_a_file_is_missing(
    hopper_image, no_face_image, two_face_image, tmp_path
):
    paths = [two_face_image, tmp_path / "missing.jpg", no_face_image, hopper_image]
    results = list(traitface.describe_all(iter(paths)))
    assert [result.path for result in results] == paths
    assert [len(result.faces) for result in results] == [2, 0, 0, 1]
    assert [bool(result.error) for result in results] == [False, True, False, False]
    assert results[3].faces[0].attributes == pytest.approx(
        traitface.describe(hopper_image)[0].attributes, abs=1e-5
    )


@given(st.lists(st.sampled_from([0, 20_000, 3_000_000, 50_000_000]), max_size=90))
def test_batch_images_keeps_order_and_limits_count_and_bytes(sizes):
    batches = list(batch_images(range(len(sizes)), sizes.__getitem__))
    assert [index for batch in batches for index in batch] == list(range(len(sizes)))
    assert all(0 < len(batch) <= 32 and sum(sizes[index] for index in batch[:-1]) <= 8e6 for batch in batches)


def test_score_all_returns_scores_of_compare(model, two_face_image, hopper_image):
    vectors = [face.traits for path in (two_face_image, hopper_image) for face in model.describe(path)]
    expected = [model.compare(a, b).score for a in vectors[:2] for b in vectors]
    assert model.score_all(vectors[:2], vectors).ravel().tolist() == pytest.approx(expected, abs=1e-3)
