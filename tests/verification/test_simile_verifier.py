import numpy as np
import pytest

from traitface.traits.references import RegionReferences
from traitface.utils.arrays import l2_normalize
from traitface.verification.simile_verifier import SimileVerifier

DIMENSIONS = {"eyes": 6, "nose": 4, "face": 8}


def build_case(seed):
    """Return a verifier, and two faces' embeddings and input rows."""
    random = np.random.default_rng(seed)
    references = tuple(
        RegionReferences(region, random.normal(size=(30, size)), random.uniform(0.3, 1))
        for region, size in DIMENSIONS.items()
    )
    embeddings = [random.normal(0, 0.35, (2, size)) for size in DIMENSIONS.values()]
    similes = [embedding @ region.basis.T for embedding, region in zip(embeddings, references, strict=True)]
    verifier = SimileVerifier(tuple(map(str, range(92))), references, 0.6, 0.37, np.zeros(2), np.full(2, 0.1))
    return verifier, embeddings, np.hstack([random.uniform(-1, 1, (2, 2)), *similes])


@pytest.mark.parametrize("seed", range(5))
def test_score_equals_weighted_cosines_of_embeddings_behind_similes(seed):
    verifier, (eyes, nose, face), rows = build_case(seed)
    expected = sum(
        weight * np.dot(*l2_normalize(pair))
        for weight, pair in ((0.6, np.hstack([eyes, nose])), (0.37, face))
    )
    squares = np.linalg.norm(face, axis=1).clip(0.85, 1.25) ** 2
    expected = (expected * np.sqrt(1 + 0.4 * squares).prod() - 0.2 * (squares - 1).sum()) / 1.4
    expected += 0.01 * rows[0, :2] @ rows[1, :2]
    assert verifier.score(rows[:1], rows[1:])[0] == pytest.approx(expected, abs=1e-5)
    assert verifier.score_all(rows, rows)[1, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_explain_gives_symmetric_contributions_that_add_up_to_score(seed):
    verifier, _, (a, b) = build_case(seed)
    baseline, contributions = verifier.explain(a, b)
    assert baseline + contributions.sum() == pytest.approx(verifier.score(a[None], b[None])[0], abs=1e-5)
    assert contributions == pytest.approx(verifier.explain(b, a)[1])


def test_explain_gives_no_contribution_when_one_face_hides_region():
    verifier, _, (a, b) = build_case(0)
    a[32:62] = 0
    assert not verifier.explain(a, b)[1][32:62].any()
