"""The templates of a list of pairs, for fitting or evaluating a verifier."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from traitface.datasets.pairs import Pair
from traitface.errors import DataError
from traitface.model.extraction import DEFAULT_FACE_SELECTION, FaceSelection, extract_subject_templates
from traitface.model.model import Model
from traitface.utils.arrays import BoolArray, FloatArray
from traitface.verification.calibration import PairConditions
from traitface.verification.verifiers import Verifier, score_pairs


class PairTemplates:
    """Extracts each image's template once. The methods take a `mask` that is a subset of `acquired_mask`.

    Attributes:
        vector_indices: Each pair's indices into `vectors`, shape (N, 2); -1 where no face was detected.
        acquired_mask: Whether both images of a pair have a template, shape (N,).
    """

    def __init__(
        self, model: Model, pairs: Sequence[Pair], face_selection: FaceSelection = DEFAULT_FACE_SELECTION
    ) -> None:
        self.model, self.pairs, self.face_selection = model, pairs, face_selection
        paths = list(chain.from_iterable(pair[:2] for pair in pairs))
        templates = extract_subject_templates(model, paths, face_selection)
        index_by_path = {path: index for index, path in enumerate(templates)}
        self.vectors = list(templates.values())
        self.vector_indices = np.array([index_by_path.get(path, -1) for path in paths]).reshape(-1, 2)
        self.is_mated = np.array([pair.is_mated for pair in pairs])
        self.acquired_mask: BoolArray = self.vector_indices.min(axis=1) >= 0
        if not self.acquired_mask.any():
            raise DataError(
                f"no pair has a face in both photographs; the first is {pairs[0].a} and {pairs[0].b}"
            )

    def get_training_pairs(
        self, input_names: Sequence[str], mask: BoolArray
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Return the input matrices of the first and second faces, and the mated labels."""
        inputs = self.model.build_input_matrix(self.vectors, input_names)
        return (
            inputs[self.vector_indices[mask, 0]],
            inputs[self.vector_indices[mask, 1]],
            self.is_mated[mask],
        )

    def compute_scores(self, verifier: Verifier, mask: BoolArray) -> FloatArray:
        return score_pairs(
            verifier,
            self.model.build_input_matrix(self.vectors, verifier.input_names),
            self.vector_indices[mask],
        )

    def get_conditions(self) -> PairConditions:
        """Return the quality of each acquired pair."""
        return self.model.get_pair_conditions(self.vectors, self.vector_indices[self.acquired_mask])
