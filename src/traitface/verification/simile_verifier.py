"""The verifier of the model `default`: a cosine between whitened similes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from traitface.traits.references import RegionReferences
from traitface.utils.arrays import FloatArray
from traitface.verification.verifiers import TYPICAL_LENGTH_RANGE

_DISTANCE_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class SimileVerifier:
    """A weighted sum of the regions' cosine, the whole face's cosine and the attributes' agreement.

    Reference people resemble one another, so their similes are correlated. Whitening removes that
    correlation with a linear map, and the score stays a sum over traits. Faces with marked traits have a
    long whole-face embedding and agree more closely, with lookalikes too, so the score also loses a
    share of the squared distance between the two faces. That is a factor and an offset for each face.

    Attributes:
        input_names: A attributes, then the similes of each entry of `references`.
        references: One entry for each region, and a last one for the whole face.
        region_weight: Weight of the regions' joint cosine.
        face_weight: Weight of the whole face's cosine.
        attribute_center: Subtracted from the attribute scores, shape (A,).
        attribute_scale: Multiplies the centered attribute scores, shape (A,).
    """

    input_names: tuple[str, ...]
    references: tuple[RegionReferences, ...]
    region_weight: float
    face_weight: float
    attribute_center: FloatArray
    attribute_scale: FloatArray

    def score(self, a: FloatArray, b: FloatArray) -> FloatArray:
        (vectors_a, offsets_a), (vectors_b, offsets_b) = self.project(a), self.project(b)
        scores: FloatArray = np.vecdot(vectors_a, vectors_b) + offsets_a + offsets_b
        return scores

    def score_all(self, a: FloatArray, b: FloatArray) -> FloatArray:
        (vectors_a, offsets_a), (vectors_b, offsets_b) = self.project(a), self.project(b)
        scores: FloatArray = vectors_a @ vectors_b.T
        scores += offsets_a[:, None]
        scores += offsets_b
        return scores

    def explain(self, a: FloatArray, b: FloatArray) -> tuple[float, FloatArray]:
        """A simile contributes its value in one face times its whitened value in the other, both ways."""
        rows = np.array([a, b], float)
        attributes, *similes = self._split(rows)
        embeddings = self.whiten(rows)
        region_scale, face_scale = (scale.prod() for scale in self.compute_scales(np.hstack(embeddings)))
        contributions = [self._scale_attributes(attributes).prod(axis=0)]
        for references, values, embedding in zip(self.references, similes, embeddings, strict=True):
            scale = face_scale if references is self.references[-1] else region_scale
            contributions.append(
                scale * (values * (embedding[::-1] @ references.inverse_basis.T)).mean(axis=0)
            )
        return float(self.compute_offsets(embeddings[-1]).sum()), np.concatenate(contributions)

    def whiten(self, rows: FloatArray) -> list[FloatArray]:
        """Return the embedding, shape (N, D), that the similes of each entry of `references` determine."""
        return [
            similes @ references.inverse_basis
            for similes, references in zip(self._split(rows)[1:], self.references, strict=True)
        ]

    def project(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return vectors and offsets. A score is two vectors' dot product plus both offsets."""
        embeddings = np.hstack(self.whiten(rows))
        return self.project_embeddings(embeddings, self._split(rows)[0]), self.compute_offsets(embeddings)

    def project_embeddings(self, embeddings: FloatArray, attributes: FloatArray | None = None) -> FloatArray:
        """Return the vectors of `project` for whitened similes side by side, and optional attributes."""
        region_scale, face_scale = self.compute_scales(embeddings)
        boundary = -self.references[-1].dimension
        parts = [embeddings[:, :boundary] * region_scale, embeddings[:, boundary:] * face_scale]
        return np.hstack(parts if attributes is None else [*parts, self._scale_attributes(attributes)])

    def compute_offsets(self, embeddings: FloatArray) -> FloatArray:
        """Return each face's term of the score, shape (N,), from the whole face's embedding or all."""
        face = embeddings[:, -self.references[-1].dimension :]
        lengths = np.sqrt(np.vecdot(face, face)).clip(*TYPICAL_LENGTH_RANGE)
        offsets: FloatArray = _DISTANCE_WEIGHT / (1 + 2 * _DISTANCE_WEIGHT) * (1 - lengths**2)
        return offsets

    def compute_scales(self, embeddings: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the factors, each of shape (N, 1), that project the regions' and the face's embeddings."""
        boundary = -self.references[-1].dimension
        regions, face = embeddings[:, :boundary], embeddings[:, boundary:]
        face_length = np.sqrt(np.vecdot(face, face) + 1e-9)
        factor = np.sqrt(1 - 2 * self.compute_offsets(face))
        region_scale = factor * self.region_weight**0.5 / np.sqrt(np.vecdot(regions, regions) + 1e-9)
        face_scale = factor * self.face_weight**0.5 / face_length
        return region_scale[:, None], face_scale[:, None]

    def _scale_attributes(self, attributes: FloatArray) -> FloatArray:
        scaled: FloatArray = (attributes - self.attribute_center) * self.attribute_scale
        return scaled

    def _split(self, rows: FloatArray) -> list[FloatArray]:
        return np.split(rows, self._boundaries, axis=1)

    @cached_property
    def _boundaries(self) -> list[int]:
        counts = [len(references.means) for references in self.references[:-1]]
        return list(accumulate(counts, initial=len(self.attribute_center)))
