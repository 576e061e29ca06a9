"""Nearest neighbors by dot product, with Faiss, for vectors that are converted to float32 on demand."""

from collections.abc import Callable, Iterator
from functools import cached_property

import faiss
import numpy as np

from traitface.utils.arrays import Float32Array, FloatArray, IntArray, split_into_chunks

MAX_EXACT_COMPARISONS = 100_000_000

_NEIGHBOR_COUNT = 12
_CELL_SIZE = 400
_PROBED_CELL_COUNT = 8
_SAMPLES_PER_CELL = 24


class NeighborSearch:
    """An exact search for small inputs, and otherwise an inverted file whose cells k-means defines.

    Each cell is compared with all its queries in one matrix product, and no second copy of the vectors is
    kept. Faiss's own inverted file scans a cell once for each query.

    Args:
        get_vectors: Returns the current float32 vectors, shape (M, D), of M indices.
        count: The number of vectors.
    """

    def __init__(self, get_vectors: Callable[[IntArray], Float32Array], count: int) -> None:
        self._get_vectors, self._count = get_vectors, count

    def find_pairs(self, queries: IntArray, candidates: IntArray) -> tuple[IntArray, FloatArray]:
        """Return the pairs of a query and a near candidate, shape (P, 2), and their dot products."""
        heap = faiss.ResultHeap(len(queries), _NEIGHBOR_COUNT, keep_max=True)
        for probing_positions, members in self._iter_cells(queries, candidates):
            member_vectors, count = self._get_vectors(members), min(_NEIGHBOR_COUNT, len(members))
            for positions in split_into_chunks(probing_positions):
                products, nearest = faiss.knn(
                    self._get_vectors(queries[positions]), member_vectors, count, faiss.METRIC_INNER_PRODUCT
                )
                heap.add_result_subset(
                    positions.astype(np.int64), products, members[nearest].astype(np.int64)
                )
        heap.finalize()
        positions, ranks = np.nonzero((heap.I >= 0) & (queries[:, None] != heap.I))
        return np.column_stack([queries[positions], heap.I[positions, ranks]]), heap.D[positions, ranks]

    def _iter_cells(self, queries: IntArray, candidates: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the positions in `queries` that probe a cell, and the candidates in that cell."""
        if len(queries) * len(candidates) <= MAX_EXACT_COMPARISONS:
            yield from ((np.arange(len(queries)), members) for members in split_into_chunks(candidates))
            return
        probed_cells = self._find_cells(queries, min(_PROBED_CELL_COUNT, len(self._centroids)))
        is_self_join = np.array_equal(queries, candidates)
        own_cells = probed_cells[:, :1] if is_self_join else self._find_cells(candidates, 1)
        for positions, members in zip(
            self._group_by_cell(probed_cells), self._group_by_cell(own_cells), strict=True
        ):
            yield from ((positions, candidates[chunk]) for chunk in split_into_chunks(members))

    def _find_cells(self, indices: IntArray, count: int) -> IntArray:
        results = (
            faiss.knn(self._get_vectors(chunk), self._centroids, count, faiss.METRIC_INNER_PRODUCT)
            for chunk in split_into_chunks(indices)
        )
        return np.concatenate([cells.astype(np.int32) for _, cells in results])

    def _group_by_cell(self, cells: IntArray) -> list[IntArray]:
        """Return, for each cell, the rows of `cells` that list it."""
        counts = np.bincount(cells.ravel(), minlength=len(self._centroids))
        return np.split(np.argsort(cells.ravel(), kind="stable") // cells.shape[1], counts.cumsum()[:-1])

    @cached_property
    def _centroids(self) -> Float32Array:
        cell_count = self._count // _CELL_SIZE + 1
        sample_count = min(cell_count * _SAMPLES_PER_CELL, self._count)
        samples = self._get_vectors(np.random.default_rng(0).choice(self._count, sample_count, replace=False))
        kmeans = faiss.Kmeans(
            samples.shape[1], cell_count, niter=6, spherical=True, min_points_per_centroid=1
        )
        kmeans.train(samples)
        return np.asarray(kmeans.centroids)
