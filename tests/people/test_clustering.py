import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface.people import neighbors
from traitface.people.clustering import cluster_faces
from traitface.people.vectors import FaceThresholds, compute_thresholds
from traitface.utils.arrays import factorize, l2_normalize
from traitface.verification.quality_calibration import CLEAR_QUALITY


def make_vectors(labels, seed=0):
    random = np.random.default_rng(seed)
    return l2_normalize(
        random.normal(size=(max(labels) + 1, 96))[labels] + 0.5 * random.normal(size=(len(labels), 96))
    )


def cluster(vectors, poor=(), fixed=None, cannot_link=()):
    count = len(vectors)
    thresholds = FaceThresholds(np.full(count, 0.3), np.zeros(count), np.isin(np.arange(count), poor))
    fixed = np.zeros(count, int) if fixed is None else np.array(fixed)
    roots = cluster_faces(lambda rows: np.float32(vectors)[rows], thresholds, fixed, cannot_link)
    return factorize(roots.tolist())[0].tolist()


@pytest.mark.parametrize("max_exact_comparisons", [neighbors.MAX_EXACT_COMPARISONS, 0])
def test_cluster_faces_recovers_identities(monkeypatch, max_exact_comparisons):
    monkeypatch.setattr(neighbors, "MAX_EXACT_COMPARISONS", max_exact_comparisons)
    monkeypatch.setattr(neighbors, "_CELL_SIZE", 40)
    labels = np.random.default_rng(0).permutation([0] * 300 + [*range(1, 100)] * 7 + [*range(100, 150)])
    assert cluster(make_vectors(labels)) == factorize(labels.tolist())[0].tolist()


def test_cluster_faces_merges_bursts_longer_than_neighbor_count():
    assert set(cluster(np.repeat(make_vectors([0, 0, 0]), 40, axis=0))) == {0}


def test_cluster_faces_never_connects_clusters_through_poor_faces():
    vectors = np.array([[1, 0], *[[0.866, 0.5]] * 8, [0.5, 0.866]])
    assert len(set(cluster(vectors))) == 1
    labels = cluster(vectors, poor=range(1, 9))
    assert labels[0] != labels[-1] and len(set(labels)) == 2


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.booleans()), min_size=1, max_size=16))
def test_cluster_faces_separates_faces_of_one_photograph(faces):
    identities, photos, is_poor = zip(*faces, strict=True)
    groups = [np.flatnonzero(np.equal(photos, photo)).tolist() for photo in set(photos)]
    labels = cluster(make_vectors(list(identities)), np.flatnonzero(is_poor), cannot_link=groups)
    assert len(set(zip(labels, photos, strict=True))) == len(faces)


def test_cluster_faces_extends_fixed_clusters_without_merging_or_splitting():
    assert cluster(make_vectors([0, 0, 1, 1, 2, 2, 3]), fixed=[5, 6, 7, 0, 8, 0, 8])[:4] == [0, 1, 2, 2]
    assert cluster(make_vectors([0, 1]), fixed=[4, 4]) == [0, 0]


def test_degraded_faces_are_poor_and_need_higher_cosines(default_model):
    qualities = np.array([CLEAR_QUALITY[0, 0], [0.15, 0.45, 0, 0.9]])
    thresholds = compute_thresholds(default_model, [(), ("blurred", "covered")], qualities)
    clear, degraded = 2 * thresholds.offsets + thresholds.penalties**2
    assert thresholds.poor_mask.tolist() == [False, True]
    assert 0 < clear < degraded
