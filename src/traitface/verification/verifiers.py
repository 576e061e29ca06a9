"""SVM and cosine verifiers, their inputs and their per-trait contributions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from traitface.alignment.quality import FaceQualityMetadata
from traitface.traits.svm import RbfSvm
from traitface.traits.types import Trait, TraitVector
from traitface.utils.arrays import FloatArray, IntArray

POSE_AND_QUALITY_TRAITS = tuple(
    Trait(name, "condition", "photo")
    for name in ("Yaw", "Pitch", "Roll", "Pose Confidence", "Face Size", "File Size")
)

_QUADRATURE_NODE_COUNT = 24
_PAIR_BATCH_SIZE = 256
_ROW_BATCH_SIZE = 16
TYPICAL_LENGTH_RANGE = (0.85, 1.25)


def stack_verifier_inputs(vectors: Sequence[TraitVector]) -> FloatArray:
    """Return one row for each vector: its scores, then the values of `POSE_AND_QUALITY_TRAITS`."""
    metadata_inputs = np.tanh([_scale_metadata(vector.metadata) for vector in vectors])
    return np.hstack([np.stack([vector.scores for vector in vectors]), metadata_inputs], dtype=np.float32)


def _scale_metadata(metadata: FaceQualityMetadata) -> tuple[float, ...]:
    pose, quality = metadata.pose, metadata.quality
    file_size = math.log2(quality.bits_per_pixel / 2) / 3 if quality.bits_per_pixel else 0
    face_size = math.log2(quality.face_height / 100) / 2
    return pose.yaw / 45, pose.pitch / 45, pose.roll / 45, 2 * pose.confidence - 1, face_size, file_size


class Verifier(Protocol):
    @property
    def input_names(self) -> tuple[str, ...]:
        """The trait names of the D input columns."""

    def score(self, a: FloatArray, b: FloatArray) -> FloatArray:
        """Return similarity scores, shape (N,), for the row pairs of two (N, D) matrices."""

    def score_all(self, a: FloatArray, b: FloatArray) -> FloatArray:
        """Return the (N, M) similarity scores of an (N, D) matrix against an (M, D) matrix."""

    def explain(self, a: FloatArray, b: FloatArray) -> tuple[float, FloatArray]:
        """Return a baseline and D contributions that sum to the score of two (D,) vectors."""


def score_pairs(verifier: Verifier, inputs: FloatArray, pairs: IntArray) -> FloatArray:
    """Score `pairs`, (N, 2) row indices into `inputs`, in batches so that memory is bounded."""
    batches = np.array_split(pairs, len(pairs) // _PAIR_BATCH_SIZE + 1)
    return np.concatenate([verifier.score(inputs[batch[:, 0]], inputs[batch[:, 1]]) for batch in batches])


def compute_pair_features(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the paper's pair features: |a - b| and a * b, each weighted by a Gaussian of the mean."""
    weight = np.exp((a + b) ** 2 / -8) * (2 * np.pi) ** -0.5
    return np.concatenate([np.abs(a - b) * weight, a * b * weight], axis=-1)


@dataclass(frozen=True, eq=False)
class SvmVerifier:
    """The paper's verifier: an RBF SVM on standardized pair features."""

    input_names: tuple[str, ...]
    center: FloatArray
    scale: FloatArray
    svm: RbfSvm

    def score(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.svm.decision_function((compute_pair_features(a, b) - self.center) * self.scale)[:, 0]

    def score_all(self, a: FloatArray, b: FloatArray) -> FloatArray:
        batches = np.array_split(b, len(b) // _PAIR_BATCH_SIZE + 1)
        return np.array([np.concatenate([self.score(row, batch) for batch in batches]) for row in a])

    def explain(self, a: FloatArray, b: FloatArray) -> tuple[float, FloatArray]:
        """Attribute the score by integrated gradients, with the mean training pair as the baseline."""
        features = ((compute_pair_features(a, b) - self.center) * self.scale).astype(float)
        support_vectors, dual_coef, gamma = (
            self.svm.support_vectors_float32,
            self.svm.dual_coef[:, 0],
            self.svm.gamma,
        )
        nodes, node_weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT)
        positions, step_sizes = (nodes[:, None] + 1) / 2, node_weights / 2
        squared_norms = np.einsum("ij,ij->i", support_vectors, support_vectors, dtype=float)
        kernel_terms = dual_coef * np.exp(
            -gamma
            * (
                positions**2 * (features @ features)
                - 2 * positions * (support_vectors @ features)
                + squared_norms
            )
        )
        gradient = (
            2
            * gamma
            * (
                (step_sizes @ kernel_terms) @ support_vectors
                - features * (step_sizes @ (positions * kernel_terms)).sum()
            )
        )
        baseline = float(dual_coef @ np.exp(-gamma * squared_norms) + self.svm.bias[0])
        return baseline, (features * gradient).reshape(2, -1).sum(axis=0)


@dataclass(frozen=True, eq=False)
class CosineVerifier:
    """Scores the cosine of centered, scaled templates minus `distance_weight` times their squared distance.

    Both terms are sums over traits. Templates with large norms have higher cosines, for non-mated pairs too,
    and the distance term compensates for that. Dividing by the norms would also compensate, but removing a
    trait with a positive contribution could then raise the score.
    """

    input_names: tuple[str, ...]
    center: FloatArray
    scale: FloatArray
    distance_weight: float = 0

    def score(self, a: FloatArray, b: FloatArray) -> FloatArray:
        (a, norm_a), (b, norm_b) = self.normalize_templates(a), self.normalize_templates(b)
        return self.score_cosines(np.einsum("ij,ij->i", a, b), norm_a, norm_b)

    def score_all(self, a: FloatArray, b: FloatArray) -> FloatArray:
        (a, norm_a), (b, norm_b) = self.normalize_templates(a), self.normalize_templates(b)
        scores: FloatArray = a @ b.T
        for start in range(0, len(a), _ROW_BATCH_SIZE):
            rows = slice(start, start + _ROW_BATCH_SIZE)
            scores[rows] = self.score_cosines(scores[rows], norm_a[rows, None], norm_b)
        return scores

    def explain(self, a: FloatArray, b: FloatArray) -> tuple[float, FloatArray]:
        (a, norm_a), (b, norm_b) = self.normalize_templates(a), self.normalize_templates(b)
        differences = a * _clip_norms(norm_a) - b * _clip_norms(norm_b)
        return 0.0, (a * b - self.distance_weight * differences**2).astype(float)

    def normalize_templates(self, templates: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the centered, scaled templates at unit length, and their norms (typically 1)."""
        weighted = (templates - self.center) * self.scale
        norms = np.sqrt(np.einsum("...i,...i", weighted, weighted) + np.float32(1e-12))
        return weighted / norms[..., None], norms

    def score_cosines(self, cosines: FloatArray, norm_a: FloatArray, norm_b: FloatArray) -> FloatArray:
        a, b = _clip_norms(norm_a), _clip_norms(norm_b)
        scores: FloatArray = cosines - self.distance_weight * (a * a + b * b - 2 * a * b * cosines)
        return scores


def _clip_norms(norms: FloatArray) -> FloatArray:
    """Without clipping, two degraded faces with near-zero templates would have a small distance."""
    clipped: FloatArray = np.clip(norms, *TYPICAL_LENGTH_RANGE)
    return clipped
