"""Trait scorers that run neural networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from traitface.alignment.crops import STANDARD_CROP, AlignedFace, CropSpec
from traitface.traits.types import Trait
from traitface.utils.arrays import FloatArray, IntArray, l2_normalize
from traitface.utils.onnx_model import OnnxModel


@dataclass(frozen=True, eq=False)
class NetworkBranch:
    """A network whose outputs are the logits of the scorer's traits at `trait_indices`."""

    network: OnnxModel
    crop_spec: CropSpec
    average_flipped: bool
    trait_indices: IntArray

    def compute_logits(self, faces: Sequence[AlignedFace]) -> FloatArray:
        crops = [face.crop(self.crop_spec) for face in faces]
        if not self.average_flipped:
            return self.network(np.array(crops))
        logits = self.network(np.array(crops + [cv2.flip(crop, 1) for crop in crops]))
        averaged: FloatArray = (logits[: len(faces)] + logits[len(faces) :]) / 2
        return averaged


@dataclass(frozen=True, eq=False)
class NetworkScorer:
    """Scores each trait as tanh of its bias plus the mean logit of the branches that predict it."""

    traits: tuple[Trait, ...]
    branches: tuple[NetworkBranch, ...]
    bias: FloatArray

    def score(self, faces: Sequence[AlignedFace]) -> FloatArray:
        logit_sums = np.zeros((len(faces), len(self.traits)), np.float32)
        for branch in self.branches:
            logit_sums[:, branch.trait_indices] += branch.compute_logits(faces)
        scores: FloatArray = np.tanh(logit_sums / self._branch_counts + self.bias)
        return scores

    @cached_property
    def _branch_counts(self) -> FloatArray:
        indices = np.concatenate([branch.trait_indices for branch in self.branches])
        return np.bincount(indices, minlength=len(self.traits)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Embedder:
    """A third-party embedding network. Its input is (1, 3, 112, 112) RGB in [`pixel_min`, `pixel_max`]."""

    network: OnnxModel
    pixel_min: float = 0
    pixel_max: float = 255

    def embed(self, face: AlignedFace) -> FloatArray:
        """Return the L2-normalized embedding."""
        pixels = face.crop(STANDARD_CROP).transpose(2, 0, 1)[None].astype(np.float32, order="C")
        return l2_normalize(
            self.network(self.pixel_min + pixels * ((self.pixel_max - self.pixel_min) / 255)).ravel()
        )


@dataclass(frozen=True, eq=False)
class EmbeddingScorer:
    """Linear classifiers on an embedding. `weights` has shape (embedding dimensions, traits)."""

    traits: tuple[Trait, ...]
    embedder: Embedder
    weights: FloatArray
    bias: FloatArray

    def score(self, faces: Sequence[AlignedFace]) -> FloatArray:
        scores: FloatArray = np.tanh(
            np.stack([self.embedder.embed(face) for face in faces]) @ self.weights + self.bias
        )
        return scores
