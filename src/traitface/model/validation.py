"""Trial runs of a user's model or detector, so that an unusable network is reported when it is loaded."""

from pathlib import Path

import numpy as np

from traitface.alignment.crops import CANONICAL_TO_CONTEXT, CONTEXT_CROP, AlignedFace
from traitface.alignment.quality import FaceQualityMetadata, Pose, Quality
from traitface.alignment.transforms import LANDMARK_TEMPLATE
from traitface.detection.cascade import PROPOSAL_MODEL_FILE, REFINEMENT_CROP_SIZE, REFINEMENT_MODEL_FILE
from traitface.detection.landmarks import transform_points
from traitface.errors import ModelError, format_error
from traitface.model.model import Model
from traitface.traits.neural import NetworkScorer
from traitface.utils.onnx_model import OnnxModel

# Input and output shapes. The proposal network must accept any image size.
_DETECTOR_SHAPES = (
    (PROPOSAL_MODEL_FILE, (1, 32, 48, 3), (1, 24, 2, 3)),
    (PROPOSAL_MODEL_FILE, (1, 48, 32, 3), (1, 24, 3, 2)),
    (REFINEMENT_MODEL_FILE, (2, REFINEMENT_CROP_SIZE, REFINEMENT_CROP_SIZE, 3), (2, 15)),
)


def check_detector_networks(directory: Path) -> None:
    """Raise `ModelError` unless both networks of a cascade detector run and have the right shapes."""
    for name, input_shape, output_shape in _DETECTOR_SHAPES:
        OnnxModel.from_file(directory / name).check_output_shape(
            np.zeros(input_shape, np.uint8), output_shape
        )


def check_scorers(model: Model) -> None:
    """Raise `ModelError` unless every scorer gives a finite score for each of its traits."""
    pixels = np.random.default_rng(0).integers(0, 256, (CONTEXT_CROP.height, CONTEXT_CROP.width, 3), np.uint8)
    metadata = FaceQualityMetadata(Pose(0, 0, 0, 1), Quality(100, None, 1, 50))
    faces = [AlignedFace(pixels, transform_points(LANDMARK_TEMPLATE, CANONICAL_TO_CONTEXT), metadata)] * 2
    for scorer in model.scorers:
        for branch in scorer.branches if isinstance(scorer, NetworkScorer) else ():
            # The scorer would silently broadcast an output with too few rows or columns.
            crops = np.array([face.crop(branch.crop_spec) for face in faces])
            branch.network.check_output_shape(crops, (len(faces), len(branch.trait_indices)))
        try:
            scores = scorer.score(faces)
        except (ValueError, IndexError) as error:
            raise ModelError(
                f"{model.name}: its networks and weights have incompatible shapes: {format_error(error)}"
            ) from error
        if scores.shape != (len(faces), len(scorer.traits)) or not np.isfinite(scores).all():
            raise ModelError(f"{model.name}: does not give a finite score for each trait")
