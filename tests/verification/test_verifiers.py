import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm
from sklearn.svm import SVC

from traitface.enums import VerifierKind
from traitface.fitting.classifiers import fit_svm, reduce_support_vectors, select_features_forward
from traitface.fitting.verifier import fit_verifier
from traitface.traits.types import Trait
from traitface.verification.verifiers import CosineVerifier, compute_pair_features

INPUTS = [Trait(f"trait {number}", "attribute", "face") for number in range(12)]
SCORES = arrays(np.float32, len(INPUTS), elements=st.floats(-1, 1, width=32))


def make_synthetic_pairs(seed):
    """The first eight traits belong to the person; the last four are noise."""
    random = np.random.default_rng(seed)
    a, b = random.normal(0, 0.6, (2, 600, len(INPUTS))).astype(np.float32)
    is_mated = np.arange(600) % 2 == 0
    b[is_mated, :8] = a[is_mated, :8] + random.normal(0, 0.2, (300, 8))
    return np.tanh(a), np.tanh(b), is_mated


@pytest.fixture(scope="module", params=list(VerifierKind))
def verifier(request):
    return fit_verifier(request.param, INPUTS, *make_synthetic_pairs(0))


def test_compute_pair_features_matches_paper_formula():
    weight = norm.pdf([0.1, 0.9])
    expected = [0.8 * weight[0], 0.2 * weight[1], -0.15 * weight[0], 0.8 * weight[1]]
    assert compute_pair_features(np.array([0.5, 1.0]), np.array([-0.3, 0.8])) == pytest.approx(expected)


def test_verifier_separates_unseen_pairs_by_identity_traits(verifier):
    a, b, is_mated = make_synthetic_pairs(1)
    scores = verifier.score(a, b)
    assert np.mean((scores > np.median(scores)) == is_mated) > 0.95
    weight = np.mean([np.abs(verifier.explain(*pair)[1]) for pair in zip(a, b, strict=True)], axis=0)
    assert weight[:8].min() > 2 * weight[8:].max()


@given(SCORES, SCORES)
def test_explain_sums_to_score_and_is_symmetric(verifier, a, b):
    baseline, contributions = verifier.explain(a, b)
    assert baseline + contributions.sum() == pytest.approx(verifier.score(a[None], b[None])[0], abs=2e-3)
    assert np.array_equal(contributions, verifier.explain(b, a)[1])


def test_rbf_svm_matches_scikit_learn_before_and_after_reduction():
    features = np.random.default_rng(0).normal(0, 0.5, (900, 5)).astype(np.float32)
    positive = features[:, 0] + features[:, 1] ** 2 + 0.3 * np.sin(40 * features[:, 2]) > 0.3
    expected = (
        SVC(gamma=0.5, class_weight="balanced")
        .fit(features[:600], positive[:600])
        .decision_function(features[600:])
    )
    svm = fit_svm(features[:600], positive[:600], 0.5, 1)
    assert svm.decision_function(features[600:])[:, 0] == pytest.approx(expected, abs=0.01)
    reduced = reduce_support_vectors(svm, features[:600], 60)
    assert len(reduced.support_vectors) == 60 < len(svm.support_vectors)
    assert np.abs(reduced.decision_function(features[600:])[:, 0] - expected).mean() < 0.06


@pytest.mark.parametrize(
    ("gains", "expected"), [([0.1, 0.3, 0, 0.2], [1, 3, 0]), ([0.1] * 9, [0, 1, 2, 3, 4, 5])]
)
def test_select_features_forward_takes_best_first_and_at_most_six(gains, expected):
    def evaluate_subset(indices):
        return 1 - sum(gains[index] for index in indices), np.zeros(1)

    assert select_features_forward(lambda _: range(len(gains)), evaluate_subset, min_gain=0.01) == expected


def test_fit_verifier_raises_distance_weight_when_noise_is_constant():
    def fit_with_noise(constant_noise):
        random = np.random.default_rng(0)
        is_mated = np.arange(6000) % 2 == 0
        identities = random.normal(size=(2, 6000, 60))
        identities[1, is_mated] = identities[0, is_mated]
        magnitudes = random.uniform(0.25, 1.2, (2, 6000, 1))
        noise = random.normal(0, 0.9, identities.shape) * (1 if constant_noise else magnitudes)
        a, b = (0.2 * (identities * magnitudes + noise)).astype(np.float32)
        inputs = [Trait(f"face like {number}", "simile", "face") for number in range(60)]
        return fit_verifier(VerifierKind.COSINE, inputs, a, b, is_mated)

    assert (
        fit_with_noise(constant_noise=True).distance_weight
        > fit_with_noise(constant_noise=False).distance_weight
    )


def make_cosine_verifier(count):
    names = tuple(map(str, range(count)))
    return CosineVerifier(names, np.zeros(count, np.float32), np.ones(count, np.float32), distance_weight=0.2)


@given(st.integers(0, 1000), st.floats(-0.3, 0.95), st.floats(0.5, 1.5), st.floats(0.5, 1.5))
def test_cosine_score_moves_against_strongest_contributions_when_they_are_removed(
    seed, cosine, norm_a, norm_b
):
    shared, independent = np.random.default_rng(seed).normal(0, 800**-0.5, (2, 1, 800))
    a, b = norm_a * shared, norm_b * (cosine * shared + (1 - cosine**2) ** 0.5 * independent)
    verifier = make_cosine_verifier(800)
    score, (_, contributions) = verifier.score(a, b)[0], verifier.explain(a[0], b[0])
    assert contributions.sum() == pytest.approx(score) == verifier.score_all(a, b)[0, 0]
    for sign in (1, -1):
        kept = sign * contributions < np.sort(sign * contributions)[-30]
        assert sign * (score - verifier.score(a * kept, b * kept)[0]) > 0


def test_cosine_score_is_low_when_both_templates_are_near_zero():
    a, b = np.random.default_rng(0).normal(0, 800**-0.5, (2, 1, 800))
    assert make_cosine_verifier(800).score(0.01 * a, 0.01 * b)[0] < -0.2
