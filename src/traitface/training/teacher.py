"""Identity teacher embeddings, and label cleaning with them.

`embeddings` are L2-normalized with shape (N, D); `identity_ids` count from 0 and have shape (N,).
"""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from traitface.alignment.crops import AlignedFace
from traitface.fitting.embedding import compute_embeddings
from traitface.traits.neural import Embedder
from traitface.utils.arrays import BoolArray, FloatArray, IntArray, l2_normalize
from traitface.utils.filesystem import replace_file_atomically
from traitface.utils.hashing import compute_fingerprint

# Thresholds on the teacher's cosine similarity.
_NON_MATCH_THRESHOLD, _STRICT_MATCH_THRESHOLD = 0.2, 0.55


def compute_teacher_embeddings(
    teacher: Embedder, faces: Mapping[Path, AlignedFace], cache_directory: Path
) -> FloatArray:
    """Return the embeddings of `faces`, cached on disk by teacher and image paths."""
    fingerprint = compute_fingerprint([teacher.network.model_bytes, *map(bytes, faces)])
    cache_path = cache_directory / f"embeddings-{fingerprint}.npy"
    if not cache_path.exists():
        buffer = io.BytesIO()
        np.save(buffer, compute_embeddings(teacher, list(faces.values())))
        replace_file_atomically(cache_path, buffer.getvalue())
    embeddings: FloatArray = np.load(cache_path)
    return embeddings


def find_mislabeled_samples(embeddings: FloatArray, identity_ids: IntArray) -> BoolArray:
    """Flag samples far from their identity's leave-one-out centroid, including an identity's only sample."""
    centroids = l2_normalize(_compute_leave_one_out_centroids(embeddings, identity_ids))
    similarities: FloatArray = np.vecdot(centroids, embeddings)
    return similarities < _NON_MATCH_THRESHOLD


def find_duplicate_identities(embeddings: FloatArray) -> BoolArray:
    """Flag samples that match an earlier sample."""
    similarities: FloatArray = np.tril(embeddings @ embeddings.T, -1).max(axis=1)
    return similarities > _STRICT_MATCH_THRESHOLD


def _compute_leave_one_out_centroids(embeddings: FloatArray, identity_ids: IntArray) -> FloatArray:
    sums = np.zeros((identity_ids.max() + 1, embeddings.shape[1]), np.float32)
    np.add.at(sums, identity_ids, embeddings)
    counts = np.bincount(identity_ids).astype(np.float32)
    centroids: FloatArray = (sums[identity_ids] - embeddings) / counts[identity_ids, None]
    return centroids
