"""Inference with RBF support vector machines, and the paper's trait scorer that uses them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from traitface.alignment.crops import AlignedFace
from traitface.traits.features import PixelMaps, Projection
from traitface.traits.types import Trait
from traitface.utils.arrays import FloatArray, l2_normalize


@dataclass(frozen=True, eq=False)
class RbfSvm:
    """RBF SVMs that share their support vectors. `dual_coef` has shape (support vectors, SVMs)."""

    support_vectors: FloatArray
    dual_coef: FloatArray
    bias: FloatArray
    gamma: float

    def decision_function(self, features: FloatArray) -> FloatArray:
        """Return decision values, shape (samples, SVMs), for features of shape (samples, dimensions)."""
        decisions: FloatArray = (
            compute_rbf_kernel(features, self.support_vectors_float32, self.gamma) @ self.dual_coef
            + self.bias
        )
        return decisions

    @cached_property
    def support_vectors_float32(self) -> FloatArray:
        """Support vectors are stored as float16, which NumPy multiplies slowly."""
        return self.support_vectors.astype(np.float32)


def compute_rbf_kernel(features: FloatArray, support_vectors: FloatArray, gamma: float) -> FloatArray:
    """Return exp(-gamma * squared distance), shape (samples, support vectors)."""
    kernel: FloatArray = (2 * gamma * features) @ support_vectors.T
    kernel -= gamma * np.einsum("ij,ij->i", features, features)[:, None]
    kernel -= gamma * np.einsum("ij,ij->i", support_vectors, support_vectors)
    np.exp(kernel, out=kernel)
    return kernel


@dataclass(frozen=True, eq=False)
class TraitClassifier:
    """One SVM for each of `traits`, on the scorer's projections at `projection_indices`."""

    traits: tuple[Trait, ...]
    projection_indices: tuple[int, ...]
    svm: RbfSvm


@dataclass(frozen=True, eq=False)
class SvmScorer:
    """The paper's scorer: RBF SVMs on projected low-level features."""

    projections: tuple[Projection, ...]
    classifiers: tuple[TraitClassifier, ...]

    @property
    def traits(self) -> tuple[Trait, ...]:
        return tuple(trait for classifier in self.classifiers for trait in classifier.traits)

    def score(self, faces: Sequence[AlignedFace]) -> FloatArray:
        get_values = cache(PixelMaps(faces).get_values)
        projected = [
            projection.apply(projection.feature.extract_from_values(get_values(*projection.feature[:2])))
            for projection in self.projections
        ]
        decisions = [
            classifier.svm.decision_function(
                concatenate_features([projected[index] for index in classifier.projection_indices])
            )
            for classifier in self.classifiers
        ]
        scores: FloatArray = np.tanh(np.hstack(decisions))
        return scores


def concatenate_features(projected: Sequence[FloatArray]) -> FloatArray:
    """Concatenate and L2-normalize features, which reduces the effect of contrast and blur."""
    features = np.hstack(projected, dtype=np.float32)
    # The constant column preserves the magnitude of low-dimensional features, such as moments.
    return l2_normalize(np.pad(features, ((0, 0), (0, 1)), constant_values=0.5))
