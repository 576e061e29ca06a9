"""Calibration that is a smooth function of the score and of both faces' learned quality."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from traitface.utils.arrays import FloatArray, IntArray
from traitface.verification.calibration import PairConditions, combine_decisions, interpolate_thresholds
from traitface.verification.quality_flags import UNUSABLE

MIN_SLOPE = 0.5
_FLAGGED_LIMIT = 0.8  # of the largest log ratio; the network cannot see, for example, that a face was tiny
CLEAR_QUALITY = np.array([[[0.68, 0.23, -0.85, -0.97]] * 2])
"""The scores of `QUALITY_TRAITS` for two ordinary, clear faces."""

# For each measure, the values between which the calibration is linear, from the best to the worst.
_KNOTS = (
    (0.8, 0.7, 0.6, 0.5, 0.4, 0.2),
    (0.16, 0.22, 0.26, 0.3, 0.36, 0.6),
    (-1, -0.8, -0.4, 1),
    (-1, -0.9, -0.5, 1),
)
_SEGMENT_MEASURES = np.array([measure for measure, knots in enumerate(_KNOTS) for _ in knots[1:]])
_SEGMENT_STARTS, _SEGMENT_ENDS = np.array([segment for knots in _KNOTS for segment in pairwise(knots)]).T
_FEATURE_SCALE = 0.1  # the size of a typical change in a threshold
SHARED_FEATURES = slice(1, 1 + len(_SEGMENT_MEASURES))
"""The features that grow only as both faces get worse."""


def compute_quality_features(qualities: FloatArray) -> FloatArray:
    """Expand each pair's qualities into a piecewise linear basis that ignores the order of its faces.

    Strangers score high only when both faces have a defect, while one poor face is enough to lower a mated
    score. So a shared defect and one that only one face has are separate features.

    Args:
        qualities: The scores of `QUALITY_TRAITS` for both faces, shape (N, 2 faces, 4 measures).

    Returns:
        Shape (N, F): a constant, the features of shared defects, and those of the faces' differences.
    """
    fractions = (qualities[..., _SEGMENT_MEASURES] - _SEGMENT_STARTS) / (_SEGMENT_ENDS - _SEGMENT_STARTS)
    first, second = _FEATURE_SCALE * fractions.clip(0, 1).transpose(1, 0, 2)
    return np.column_stack([np.ones(len(first)), np.minimum(first, second), np.abs(first - second)])


@dataclass(frozen=True, eq=False)
class LikelihoodRatioCurve:
    """A clipped line in the score, whose slope, zero crossing and limits vary with the pair's quality.

    Attributes:
        weights: Maps the quality features to the slope and to the score whose ratio is 1, shape (F, 2).
        min_log10_lr, max_log10_lr: The limits that the number of calibration pairs supports. They shrink
            with the slope and with recognizability, since fewer pairs support the curve of poor faces.
    """

    weights: FloatArray
    min_log10_lr: float
    max_log10_lr: float

    def compute_line(self, qualities: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each pair's slope and neutral score."""
        slopes, neutral_scores = (compute_quality_features(qualities) @ self.weights).T
        return np.maximum(slopes, MIN_SLOPE), neutral_scores

    def compute_log10_lr(self, scores: FloatArray, qualities: FloatArray) -> FloatArray:
        slopes, neutral_scores = self.compute_line(qualities)
        recognizability = qualities[..., 0].min(axis=1) / CLEAR_QUALITY[0, 0, 0]
        limit = (
            np.minimum(slopes / self.compute_line(CLEAR_QUALITY)[0], 1) * recognizability.clip(0, 1) ** 0.5
        )
        ratios: FloatArray = np.clip(
            slopes * (scores - neutral_scores), limit * self.min_log10_lr, limit * self.max_log10_lr
        )
        return ratios


@dataclass(frozen=True, eq=False)
class QualityCalibration:
    """The calibration of a model that predicts each face's quality.

    Attributes:
        curve: One person against two unrelated people.
        relative_curve: One person against a parent, child or sibling, if it was measured.
        region_curves: One person against two, from the cosine of a single region.
        match_weights: Maps the quality features to a threshold for each calibrated false match rate.
        non_match_weights: Maps them to the threshold for "different", shape (F,).
    """

    curve: LikelihoodRatioCurve
    relative_curve: LikelihoodRatioCurve | None
    region_curves: dict[str, LikelihoodRatioCurve]
    match_weights: FloatArray
    non_match_weights: FloatArray

    @property
    def slope(self) -> float:
        return float(self.curve.compute_line(CLEAR_QUALITY)[0][0])

    @property
    def neutral_score(self) -> float:
        return float(self.curve.compute_line(CLEAR_QUALITY)[1][0])

    def decide_batch(
        self, scores: FloatArray, conditions: PairConditions, false_match_rate: float
    ) -> tuple[IntArray, FloatArray]:
        """See `Calibration.decide_batch`. A pair with an unusable face has a ratio of 1."""
        features = compute_quality_features(conditions.qualities)
        is_usable = np.array([UNUSABLE not in flags for flags in conditions.flags], bool)
        limits = (
            np.where([bool(flags) for flags in conditions.flags], _FLAGGED_LIMIT, 1) * self.curve.max_log10_lr
        )
        log10_lrs = np.where(
            is_usable, self.curve.compute_log10_lr(scores, conditions.qualities).clip(max=limits), 0
        )
        match_thresholds = features @ interpolate_thresholds(self.match_weights, false_match_rate)
        non_match_thresholds = features @ self.non_match_weights
        return combine_decisions(scores, log10_lrs, match_thresholds, non_match_thresholds), log10_lrs
