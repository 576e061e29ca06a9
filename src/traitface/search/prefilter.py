"""Scoring a probe against a whole gallery without building each face's trait vector."""

from collections.abc import Sequence

import numpy as np

from traitface.model.model import Model
from traitface.search.gallery import Gallery
from traitface.traits.simile_codec import EMBEDDING_STEPS, SIMILE_STEPS
from traitface.traits.types import TraitVector
from traitface.utils.arrays import FloatArray, Int8Array
from traitface.verification.simile_verifier import SimileVerifier
from traitface.verification.verifiers import CosineVerifier


class CosinePrefilter:
    """The score of a `CosineVerifier` on the stored traits, for a model with one code for each simile."""

    def __init__(self, gallery: Gallery, model: Model, verifier: CosineVerifier) -> None:
        self._gallery, self._model, self._verifier = gallery, model, verifier
        self._names = [*gallery.manifest.attributes, *gallery.manifest.similes]
        self._attribute_count = len(gallery.manifest.attributes)
        self._center = _select_values(verifier.input_names, verifier.center, self._names)
        self._weights = _select_values(verifier.input_names, verifier.scale, self._names) ** 2
        self._norms = np.sqrt(self._compute_squared_norms() + np.float32(1e-12))

    def compute_scores(self, probe: TraitVector) -> FloatArray:
        """Return the score of each face of the gallery, shape (N,)."""
        model, verifier = self._model, self._verifier
        _, probe_norm = verifier.normalize_templates(
            model.build_input_matrix([probe], verifier.input_names)[0]
        )
        centered_probe = model.build_input_matrix([probe], self._names)[0] - self._center
        coefficients = centered_probe * self._weights / probe_norm
        attribute_coefficients, simile_coefficients = np.split(coefficients, [self._attribute_count])
        code_coefficients = simile_coefficients / np.float32(SIMILE_STEPS)
        products = self._gallery.attributes @ attribute_coefficients - coefficients @ self._center
        products += self._gallery.map_simile_codes(lambda codes: codes.astype(np.float32) @ code_coefficients)
        return np.asarray(verifier.score_cosines(products / self._norms, probe_norm, self._norms), np.float32)

    def _compute_squared_norms(self) -> FloatArray:
        code_center = self._center[self._attribute_count :] * np.float32(SIMILE_STEPS)
        code_weights = self._weights[self._attribute_count :] / np.float32(SIMILE_STEPS**2)
        squares = self._gallery.map_simile_codes(lambda codes: np.square(codes - code_center) @ code_weights)
        for index, column in enumerate(self._gallery.attributes.T):
            squares += self._weights[index] * np.square(column - self._center[index])
        return squares


class ProjectionPrefilter:
    """The score of a `SimileVerifier`, computed from the embeddings that the codes hold."""

    def __init__(self, gallery: Gallery, model: Model, verifier: SimileVerifier) -> None:
        self._gallery, self._model, self._verifier = gallery, model, verifier
        # A projection only scales the regions' codes and the whole face's, so two factors represent it.
        self._length = model.simile_codec.embedding_length
        self._boundary = self._length - verifier.references[-1].dimension
        step = np.float32(1 / EMBEDDING_STEPS)
        self._scales = gallery.map_simile_codes(
            lambda codes: step * np.hstack(verifier.compute_scales(codes[:, : self._length] * step))
        )
        self._offsets = gallery.map_simile_codes(
            lambda codes: verifier.compute_offsets(codes[:, self._boundary : self._length] * step)
        )

    def compute_scores(self, probe: TraitVector) -> FloatArray:
        """Return the score of each face of the gallery, shape (N,), less a constant."""
        region_weights, face_weights = np.split(
            self._model.project([probe])[0].astype(np.float32), [self._boundary]
        )

        def multiply(codes: Int8Array) -> FloatArray:
            values = codes.astype(np.float32)
            region_products = values[:, : self._boundary] @ region_weights
            return np.column_stack([region_products, values[:, self._boundary : self._length] @ face_weights])

        simile_scores = (
            np.einsum("ij,ij->i", self._gallery.map_simile_codes(multiply), self._scales) + self._offsets
        )
        return np.asarray(simile_scores + self._gallery.attributes @ self._compute_attribute_weights(probe))

    def _compute_attribute_weights(self, probe: TraitVector) -> FloatArray:
        verifier = self._verifier
        names = verifier.input_names[: len(verifier.attribute_center)]
        centered_probe = self._model.build_input_matrix([probe], names)[0] - verifier.attribute_center
        return _select_values(
            names, centered_probe * verifier.attribute_scale**2, self._gallery.manifest.attributes
        )


type Prefilter = CosinePrefilter | ProjectionPrefilter


def create_prefilter(gallery: Gallery, model: Model) -> Prefilter | None:
    """Return the prefilter for the model's verifier, or None if every face must be scored in full."""
    verifier = model.require_verifier()[0]
    if isinstance(verifier, SimileVerifier):
        return ProjectionPrefilter(gallery, model, verifier)
    if isinstance(verifier, CosineVerifier) and not model.simile_codec.embedding_length:
        return CosinePrefilter(gallery, model, verifier)
    return None


def _select_values(names: Sequence[str], values: FloatArray, selected_names: Sequence[str]) -> FloatArray:
    """Reorder the values of `names` as `selected_names`, with 0 for a name that has none."""
    value_by_name = dict(zip(names, values, strict=True))
    return np.array([value_by_name.get(name, 0) for name in selected_names], np.float32)
