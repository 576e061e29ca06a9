"""Fitting score calibration on pairs that did not train the verifier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from traitface.errors import DataError
from traitface.utils.arrays import BoolArray, FloatArray, IntArray
from traitface.verification.calibration import (
    CALIBRATED_FALSE_MATCH_RATES,
    TARGET_FALSE_NON_MATCH_RATE,
    UNFLAGGED,
    Calibration,
    ScoreCalibrator,
)
from traitface.verification.quality_flags import AGE_FLAGS, CALIBRATED_FLAGS, DEGRADED_PAIR, UNUSABLE

MIN_PAIRS_PER_CLASS = 10

MIN_GROUP_SIZE = 2000
# Thresholds target a fraction of the nominal error rate, because other populations differ from the sample.
_RATE_FACTOR = 0.6
# Flagged faces vary more than any sample shows: their likelihood ratios are capped below those of
# unflagged faces, and their non-match threshold is stricter.
_FLAGGED_LOG_LR_FACTOR, _FLAGGED_FNMR_FACTOR = 0.75, 0.25
# An unseen degradation that both faces share can make all non-mated pairs score high.
_DEGRADED_PAIR_FMR_FACTOR = 0.05


def fit_calibration(
    scores: FloatArray, is_mated: BoolArray, quality_flags: Sequence[frozenset[str]], groups: IntArray
) -> Calibration:
    """Fit a calibrator for unflagged pairs, and one for each quality flag that has enough pairs.

    Args:
        scores: Verifier scores, shape (N,).
        is_mated: Whether each pair shows one person, shape (N,).
        quality_flags: The flags of each pair.
        groups: A group index for each pair, shape (N,). The error rates also hold within each large group.

    Raises:
        DataError: A class has fewer than `MIN_PAIRS_PER_CLASS` unflagged pairs.
    """
    masks = {UNFLAGGED: np.array([not flags for flags in quality_flags])}
    for flag in CALIBRATED_FLAGS:
        # Pairs with an excluded flag have a stricter calibrator, and would make this one too strict.
        excluded = {UNUSABLE, DEGRADED_PAIR, *(() if flag in {DEGRADED_PAIR, *AGE_FLAGS} else AGE_FLAGS)}
        excluded.discard(flag)
        masks[flag] = np.array([flag in flags and excluded.isdisjoint(flags) for flags in quality_flags])
    calibrators = {
        flag: _fit_calibrator(flag, scores[mask].astype(float), is_mated[mask], groups[mask])
        for flag, mask in sorted(masks.items())
        if min(is_mated[mask].sum(), (~is_mated[mask]).sum()) >= MIN_PAIRS_PER_CLASS
    }
    if (unflagged := calibrators.get(UNFLAGGED)) is None:
        raise DataError(
            f"calibration needs at least {MIN_PAIRS_PER_CLASS} pairs of each class (same person and "
            "different people) whose faces have no quality flag"
        )
    for flag in calibrators.keys() - {UNFLAGGED}:
        calibrators[flag] = replace(
            calibrators[flag],
            min_log10_lr=max(calibrators[flag].min_log10_lr, _FLAGGED_LOG_LR_FACTOR * unflagged.min_log10_lr),
            max_log10_lr=min(calibrators[flag].max_log10_lr, _FLAGGED_LOG_LR_FACTOR * unflagged.max_log10_lr),
        )
    return Calibration(calibrators)


def _fit_calibrator(flag: str, scores: FloatArray, is_mated: BoolArray, groups: IntArray) -> ScoreCalibrator:
    fmr_factor = _DEGRADED_PAIR_FMR_FACTOR if flag == DEGRADED_PAIR else _RATE_FACTOR
    fnmr = TARGET_FALSE_NON_MATCH_RATE * (_RATE_FACTOR if flag == UNFLAGGED else _FLAGGED_FNMR_FACTOR)
    mean, std = scores.mean(), scores.std() + 1e-9
    classifier = LogisticRegression(class_weight="balanced").fit((scores[:, None] - mean) / std, is_mated)
    slope = max(classifier.coef_[0, 0], 0) / std
    mated, non_mated = scores[is_mated], scores[~is_mated]
    return ScoreCalibrator(
        slope=float(slope / np.log(10)),
        intercept=float((classifier.intercept_[0] - slope * mean) / np.log(10)),
        min_log10_lr=-compute_max_log10_lr(-non_mated, -mated),
        max_log10_lr=compute_max_log10_lr(mated, non_mated),
        match_thresholds=tuple(
            find_worst_group_threshold(non_mated, groups[~is_mated], fmr * fmr_factor)
            for fmr in CALIBRATED_FALSE_MATCH_RATES
        ),
        non_match_threshold=-find_worst_group_threshold(-mated, groups[is_mated], fnmr),
    )


def find_worst_group_threshold(scores: FloatArray, groups: IntArray, rate: float) -> float:
    subsets = (scores[groups == group] for group in np.unique(groups))
    large_subsets = (subset for subset in subsets if len(subset) >= MIN_GROUP_SIZE)
    return max(_find_threshold(subset, rate) for subset in (scores, *large_subsets))


def _find_threshold(scores: FloatArray, rate: float) -> float:
    """Return the score that a fraction `rate` exceeds, extrapolating a normal tail if scores are few."""
    quantile = float(np.quantile(scores, 1 - rate, method="higher"))
    if len(scores) * rate >= 5:
        return quantile
    return max(quantile, float(scores.mean() + norm.isf(rate) * scores.std()))


def compute_max_log10_lr(positives: FloatArray, negatives: FloatArray) -> float:
    """Return the largest ratio of true to false positive rate, with three added errors (rule of three)."""
    true_positive_rates = 1 - np.arange(len(positives)) / len(positives)
    false_positives = len(negatives) - np.searchsorted(np.sort(negatives), np.sort(positives))
    return max(0.0, float(np.log10(np.max(true_positive_rates * len(negatives) / (false_positives + 3)))))
