"""Indexed faces as unit vectors, and the cosines at which the model's calibration accepts a match."""

from dataclasses import dataclass

import numpy as np

from traitface.errors import ModelError
from traitface.model.model import Model
from traitface.search.gallery import Gallery
from traitface.traits.types import QUALITY_TRAITS
from traitface.utils.arrays import BoolArray, FloatArray, IntArray, factorize, l2_normalize
from traitface.verification.calibration import UNFLAGGED, Calibration, interpolate_thresholds
from traitface.verification.quality_calibration import (
    CLEAR_QUALITY,
    QualityCalibration,
    compute_quality_features,
)
from traitface.verification.quality_flags import combine_quality_flags
from traitface.verification.verifiers import CosineVerifier

FALSE_MATCH_RATE = 0.001
"""The rate whose calibrated threshold clusters must exceed to merge. Tuned on held-out identities."""
QUALITY_FALSE_MATCH_RATE = 0.003
"""The same for a `QualityCalibration`, whose thresholds are stricter since they allow for alterations."""
MIN_RELATIVE_SLOPE = 0.7
"""A face is poor if two faces like it give less evidence per unit of score, relative to two clear faces."""


@dataclass(frozen=True)
class FaceThresholds:
    """The cosine above which faces i and j match: offsets[i] + offsets[j] + penalties[i] * penalties[j].

    This form reproduces the calibration's threshold for a face against a clear face, and for two faces of
    equal quality. It is linear in each face's values, so a cluster uses their means.

    Attributes:
        offsets: Shape (N,).
        penalties: Shape (N,); 0 for a clear face.
        poor_mask: The faces that are too weak evidence to connect two clusters, shape (N,).
    """

    offsets: FloatArray
    penalties: FloatArray
    poor_mask: BoolArray


def has_unit_vectors(model: Model) -> bool:
    return model.can_project or isinstance(model.verifier, CosineVerifier)


def check_unit_vectors(model: Model) -> None:
    if not has_unit_vectors(model):
        raise ModelError(
            f"{model.name}: cannot cluster faces, because its verifier is not a cosine; migrate the index "
            "with `traitface index DIRECTORY --out INDEX --model default`"
        )


def compute_unit_vectors(gallery: Gallery, model: Model, rows: IntArray) -> FloatArray:
    """Return float32 vectors, shape (len(rows), D), whose cosine approximates the verifier's score."""
    codes, verifier = gallery.simile_codes[rows], model.verifier
    if not isinstance(verifier, CosineVerifier):
        return l2_normalize(model.project_codes(codes).astype(np.float32))
    manifest = gallery.manifest
    column_by_name = {name: column for column, name in enumerate((*manifest.attributes, *manifest.similes))}
    inputs = [index for index, name in enumerate(verifier.input_names) if name in column_by_name]
    scores = np.hstack([gallery.attributes[rows], model.simile_codec.decode(codes)])
    scores = scores.take([column_by_name[verifier.input_names[index]] for index in inputs], axis=1)
    return l2_normalize(((scores - verifier.center[inputs]) * verifier.scale[inputs]).astype(np.float32))


def get_qualities(gallery: Gallery, rows: IntArray) -> FloatArray:
    """Return the scores of `QUALITY_TRAITS`, shape (len(rows), 4), or NaN unless the index has them all."""
    names = gallery.manifest.attributes
    if not set(names) >= set(QUALITY_TRAITS):
        return np.full((len(rows), len(QUALITY_TRAITS)), np.nan)
    return gallery.attributes[rows[:, None], [names.index(name) for name in QUALITY_TRAITS]]


def compute_thresholds(model: Model, flags: list[tuple[str, ...]], qualities: FloatArray) -> FaceThresholds:
    """Derive the thresholds of N faces from their quality flags and their `qualities`, shape (N, 4)."""
    verifier, calibration = model.require_verifier()
    if isinstance(calibration, QualityCalibration):
        clear, against_clear, against_equal, slopes = _measure_qualities(calibration, qualities)
    else:
        clear, against_clear, against_equal, slopes = _measure_flags(calibration, flags)
    # For templates of typical norm, a cosine verifier's score is cosine - 2 * weight * (1 - cosine).
    shift = 2 * verifier.distance_weight if isinstance(verifier, CosineVerifier) else 0
    increases = np.maximum(against_clear - clear, 0)
    return FaceThresholds(
        ((clear + shift) / 2 + increases) / (1 + shift),
        np.sqrt(np.maximum(against_equal - clear - 2 * increases, 0) / (1 + shift)),
        slopes < MIN_RELATIVE_SLOPE * calibration.slope,
    )


type _Measures = tuple[float, FloatArray, FloatArray, FloatArray]
"""The threshold of two clear faces; then each face's threshold against a clear face, and its threshold and
calibration slope against a face of equal quality."""


def _measure_qualities(calibration: QualityCalibration, qualities: FloatArray) -> _Measures:
    weights = interpolate_thresholds(calibration.match_weights, QUALITY_FALSE_MATCH_RATE)
    with_clear = np.stack([qualities, np.broadcast_to(CLEAR_QUALITY[0, 0], qualities.shape)], axis=1)
    with_equal = np.stack([qualities, qualities], axis=1)
    clear, against_clear, against_equal = (
        compute_quality_features(pairs) @ weights for pairs in (CLEAR_QUALITY, with_clear, with_equal)
    )
    return float(clear[0]), against_clear, against_equal, calibration.curve.compute_line(with_equal)[0]


def _measure_flags(calibration: Calibration, flags: list[tuple[str, ...]]) -> _Measures:
    def measure_pair(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[float, float]:
        names = {UNFLAGGED, *combine_quality_flags(a, b)}
        is_calibrated = names <= calibration.calibrators.keys()
        calibrators = [
            calibration.calibrators[name] for name in (names if is_calibrated else calibration.calibrators)
        ]
        thresholds = np.max([calibrator.match_thresholds for calibrator in calibrators], axis=0)
        threshold = float(interpolate_thresholds(thresholds, FALSE_MATCH_RATE))
        if not np.isfinite(threshold):  # too few calibration pairs; a ratio of 1 / rate bounds the rate
            threshold = calibration.neutral_score - np.log10(FALSE_MATCH_RATE) / calibration.slope
        return threshold, min(calibrator.slope for calibrator in calibrators) if is_calibrated else 0

    codes, flag_sets = factorize(flags)
    values = np.array([(measure_pair(names, ())[0], *measure_pair(names, names)) for names in flag_sets])
    against_clear, against_equal, slopes = values.reshape(-1, 3)[codes].T
    return measure_pair((), ())[0], against_clear, against_equal, slopes
