"""Agglomerative clustering of unit vectors on a nearest-neighbor graph, under cannot-link constraints."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from traitface.people.neighbors import NeighborSearch
from traitface.people.vectors import FaceThresholds
from traitface.utils.arrays import BoolArray, Float32Array, FloatArray, IntArray, split_into_chunks
from traitface.utils.progress import track_progress

NORM_EXPONENT = 0.15
"""A cluster's mean is divided by this power of its norm: 0 is average linkage, and 1 is centroid linkage.

Average linkage splits people whose photographs vary much, and centroid linkage merges lookalikes. The value
was tuned on held-out training identities."""

_MAX_ROUNDS = 10
_MARGIN_LEVELS = (0.4, 0.3, 0.25, 0.2, 0.16, 0.12, 0.09, 0.06, 0.04, 0.02, 0.0)
_INT16_STEPS = 32_000


def cluster_faces(
    get_vectors: Callable[[IntArray], FloatArray],
    thresholds: FaceThresholds,
    fixed_labels: IntArray,
    cannot_link: Iterable[Sequence[int]] = (),
) -> IntArray:
    """Cluster N faces. Good faces are clustered first; poor faces then join without connecting clusters.

    Args:
        get_vectors: Returns the float32 unit vectors, shape (M, D), of M face indices.
        thresholds: The cosines above which faces match.
        fixed_labels: Shape (N,). Faces with the same positive label form a cluster that can grow, but is
            never split or merged with another such cluster. Other faces have 0.
        cannot_link: Sets of face indices, of which no two may be put into one cluster.

    Returns:
        For each face, the index of the face that represents its cluster, shape (N,).
    """
    if not len(fixed_labels):
        return np.zeros(0, int)
    clusters = _Clusters(get_vectors, thresholds, cannot_link)
    clusters.fix_clusters(fixed_labels)
    is_free = fixed_labels == 0
    clusters.agglomerate(
        is_free & ~thresholds.poor_mask, ~is_free | ~thresholds.poor_mask, "Clustering faces"
    )
    clusters.is_fixed |= ~thresholds.poor_mask
    clusters.agglomerate(is_free & thresholds.poor_mask, np.ones_like(is_free), "Adding poor faces")
    return clusters.find_roots()


class _Clusters:
    """A disjoint-set forest. The arrays describe a cluster at the index of its root."""

    def __init__(
        self,
        get_vectors: Callable[[IntArray], FloatArray],
        thresholds: FaceThresholds,
        cannot_link: Iterable[Sequence[int]],
    ) -> None:
        count = len(thresholds.offsets)
        self._parents, self._sizes = np.arange(count), np.ones(count)
        # Means are int16, which takes half the memory of float32 and converts faster than float16.
        self._means = np.empty((count, get_vectors(self._parents[:1]).shape[1]), np.int16)
        for chunk in split_into_chunks(self._parents):
            self._means[chunk] = np.rint(get_vectors(chunk) * _INT16_STEPS)
        self._scales = np.full(count, 1 / _INT16_STEPS, np.float32)
        self._offsets, self._penalties = thresholds.offsets.astype(float), thresholds.penalties.astype(float)
        self.is_fixed = np.zeros(count, bool)
        self._constraints: dict[int, set[int]] = {}
        for constraint, faces in enumerate(cannot_link):
            for face in faces:
                self._constraints.setdefault(face, set()).add(constraint)
        self._search = NeighborSearch(self._get_vectors, count)

    def fix_clusters(self, labels: IntArray) -> None:
        root_by_label: dict[int, int] = {}
        faces = np.flatnonzero(labels)
        for face, label in zip(faces.tolist(), labels[faces].tolist(), strict=True):
            root_by_label[label] = self._merge(root_by_label[label], face) if label in root_by_label else face
        self.is_fixed[faces] = True

    def agglomerate(self, query_mask: BoolArray, candidate_mask: BoolArray, description: str) -> None:
        """Merge the queries with their neighbors, and repeat that for the clusters that have changed."""
        queries = np.flatnonzero(query_mask)
        for _ in track_progress(range(_MAX_ROUNDS if len(queries) else 0), description):
            if not len(queries):
                continue
            is_root, previous_sizes = self.find_roots() == np.arange(len(self._sizes)), self._sizes.copy()
            pairs, products = self._search.find_pairs(queries, np.flatnonzero(is_root & candidate_mask))
            margins = products - self._get_thresholds(*pairs.T)
            pairs, margins = pairs[margins > 0], margins[margins > 0]
            for level in _MARGIN_LEVELS:
                self._merge_pairs(pairs[margins > level], level)
            queries = np.unique(self.find_roots()[self._sizes != previous_sizes])

    def find_roots(self) -> IntArray:
        while not np.array_equal(grandparents := self._parents[self._parents], self._parents):
            self._parents = grandparents
        return self._parents

    def _merge_pairs(self, pairs: IntArray, min_margin: float) -> None:
        """Merge pairs in descending order of margin. Each margin is computed again before its merge."""
        pairs, count = self.find_roots()[pairs], len(self._sizes)
        pairs = np.sort(pairs[(pairs[:, 0] != pairs[:, 1]) & ~self.is_fixed[pairs].all(axis=1)], axis=1)
        if not len(pairs):
            return
        pairs = np.column_stack(np.divmod(np.unique(pairs[:, 0] * count + pairs[:, 1]), count))
        margins = np.concatenate([self._compute_margins(*chunk.T) for chunk in split_into_chunks(pairs)])
        order = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > min_margin)]
        for chunk in split_into_chunks(pairs[order]):
            for first, second in chunk.tolist():
                a, b = self._find_root(first), self._find_root(second)
                if a != b and self._can_merge(a, b) and self._compute_margins(a, b) > min_margin:
                    self._merge(a, b)

    def _find_root(self, face: int) -> int:
        while (parent := self._parents.item(face)) != face:
            face = parent
        return face

    def _can_merge(self, a: int, b: int) -> bool:
        if self.is_fixed[a] and self.is_fixed[b]:
            return False
        return a not in self._constraints or self._constraints[a].isdisjoint(self._constraints.get(b, set()))

    def _merge(self, a: int, b: int) -> int:
        """Merge two roots, and return the root of the result."""
        if self._sizes[a] < self._sizes[b]:
            a, b = b, a
        self._parents[b] = a
        self._sizes[a] += self._sizes[b]
        self.is_fixed[a] |= self.is_fixed[b]
        weight = float(self._sizes[b] / self._sizes[a])
        mean = (1 - weight) * self._means[a] + weight * self._means[b]
        self._means[a] = np.rint(mean)
        norm = max(float(mean @ mean), 1) ** 0.5 / _INT16_STEPS
        self._scales[a] = norm**-NORM_EXPONENT / _INT16_STEPS
        for values in (self._offsets, self._penalties):
            values[a] += weight * (values[b] - values[a])
        if b in self._constraints:
            self._constraints.setdefault(a, set()).update(self._constraints.pop(b))
        return a

    def _get_vectors(self, roots: IntArray | int) -> Float32Array:
        return np.asarray(self._means[roots] * self._scales[roots, None])

    def _get_thresholds(self, a: IntArray | int, b: IntArray | int) -> FloatArray:
        return np.asarray(self._offsets[a] + self._offsets[b] + self._penalties[a] * self._penalties[b])

    def _compute_margins(self, a: IntArray | int, b: IntArray | int) -> FloatArray:
        return np.asarray(np.vecdot(self._get_vectors(a), self._get_vectors(b)) - self._get_thresholds(a, b))
