"""Verification metrics. Error rates follow ISO/IEC 19795-1. A NaN score is a failure to acquire."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import beta, binom, sem
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, roc_curve

from traitface.utils.arrays import Array, BoolArray, FloatArray, IntArray
from traitface.verification.calibration import VERDICTS

REPORTED_FALSE_MATCH_RATES = (0.1, 0.01, 0.001, 0.0001)

_MIN_EXPECTED_FALSE_MATCHES = 3
_MAX_CURVE_POINTS = 400

type Interval = tuple[float, float]


@dataclass(frozen=True)
class ScoredPairs:
    """The results of N pairs. Each array has shape (N,).

    Attributes:
        is_correct: Whether the protocol's decision is correct, as booleans or as fractions for ties.
        verdicts: Indices into `VERDICTS`.
    """

    is_mated: BoolArray
    scores: FloatArray
    is_correct: Array
    folds: Array
    log10_lrs: FloatArray | None = None
    verdicts: IntArray | None = None

    def select(self, indices: IntArray | BoolArray) -> ScoredPairs:
        return ScoredPairs(
            **{name: array[indices] for name, array in vars(self).items() if array is not None}
        )


@dataclass(frozen=True)
class ErrorRates:
    """Error rates at one threshold. A rate is None if its denominator is 0.

    Attributes:
        fmr: False match rate: matches among completed non-mated comparisons.
        fnmr: False non-match rate: non-matches among completed mated comparisons.
        far: False accept rate: matches among all non-mated pairs, including failures to acquire.
        frr: False reject rate: non-matches and failures to acquire among all mated pairs.
    """

    fmr: float | None = None
    fnmr: float | None = None
    far: float | None = None
    frr: float | None = None


@dataclass(frozen=True)
class OperatingPoint:
    """The error rates and 95% confidence intervals when scores above `threshold` match.

    `threshold` meets `target_fmr` on all pairs together, so a subgroup's FMR can exceed the target.
    `note` gives the reason why the threshold or a rate is missing.
    """

    target_fmr: float
    threshold: float | None = None
    rates: ErrorRates = ErrorRates()
    fmr_interval: Interval | None = None
    fnmr_interval: Interval | None = None
    note: str | None = None


@dataclass(frozen=True)
class RocCurve:
    false_match_rates: list[float]
    true_match_rates: list[float]


@dataclass(frozen=True)
class VerificationMetrics:
    """Metrics as fractions. Those that need both classes, or likelihood ratios, are None without them.

    Attributes:
        accuracy: The fraction of correct decisions. A failure to acquire is incorrect.
        std: The population standard deviation of `fold_accuracies`.
        standard_error: The standard error of their mean, as LFW defines it; None for one fold.
        rates: The error rates of the decisions that `accuracy` counts.
        calibration: The mean predicted probability and the mated fraction of each probability bin.
    """

    accuracy: float
    std: float
    standard_error: float | None
    fold_accuracies: list[float]
    pair_count: int
    mated_pair_count: int
    failed_to_acquire: int
    rates: ErrorRates
    equal_error_rate: float | None
    auc: float | None
    operating_points: list[OperatingPoint]
    cllr: float | None
    verdicts: dict[str, dict[str, int]] | None
    roc: RocCurve | None = field(repr=False)
    calibration: list[tuple[float, float]] | None = field(repr=False)

    @property
    def failure_to_acquire_rate(self) -> float:
        return self.failed_to_acquire / self.pair_count


def compute_correctness(scores: FloatArray, is_mated: BoolArray, threshold: float) -> BoolArray:
    """Return whether each decision is correct when scores above `threshold` match. NaN is incorrect."""
    return np.where(is_mated, scores > threshold, scores <= threshold)


def find_best_threshold(scores: FloatArray, is_mated: BoolArray) -> float | None:
    """Return the most accurate threshold, midway between two scores, or None without both classes."""
    scores, is_mated = scores[~np.isnan(scores)], is_mated[~np.isnan(scores)]
    if not _has_both_classes(is_mated):
        return None
    false_rates, true_rates, thresholds = roc_curve(is_mated, scores, drop_intermediate=False)
    best = int(np.argmax(true_rates * is_mated.sum() - false_rates * (~is_mated).sum()))
    return float(np.append(thresholds, -np.inf)[best : best + 2].mean())


def cross_validate_threshold(
    scores: FloatArray, is_mated: BoolArray, folds: IntArray, log10_lrs: FloatArray | None = None
) -> BoolArray:
    """Return whether each pair is decided correctly at the best threshold of the other folds.

    If the other folds lack a class, the sign of `log10_lrs` decides, or else the sign of `scores`.
    """
    is_correct = compute_correctness(scores if log10_lrs is None else log10_lrs, is_mated, 0)
    for test in (folds == fold for fold in np.unique(folds)):
        if (threshold := find_best_threshold(scores[~test], is_mated[~test])) is not None:
            is_correct[test] = compute_correctness(scores[test], is_mated[test], threshold)
    return is_correct


def compute_cllr(log10_lrs: FloatArray, is_mated: BoolArray) -> float:
    """Return the log-likelihood-ratio cost in bits: 0 is perfect, and a constant ratio of 1 costs 1."""
    costs = np.logaddexp(0, np.where(is_mated, -log10_lrs, log10_lrs) * np.log(10)) / np.log(2)
    return float(np.mean([costs[mask].mean() for mask in (is_mated, ~is_mated) if mask.any()]))


def compute_metrics(
    pairs: ScoredPairs, shared_points: Sequence[OperatingPoint] | None = None
) -> VerificationMetrics:
    """Compute all metrics. The ROC, the EER and the thresholds use completed comparisons only.

    Args:
        pairs: At least one scored pair.
        shared_points: For a subgroup, the operating points of all pairs, whose thresholds are reused.
    """
    is_mated, completed = pairs.is_mated, ~np.isnan(pairs.scores)
    has_roc = _has_both_classes(is_mated[completed])
    roc = roc_curve(is_mated[completed], pairs.scores[completed])[:2] if has_roc else None
    fold_indices = np.unique_inverse(pairs.folds).inverse_indices
    accuracies = np.bincount(fold_indices, pairs.is_correct) / np.bincount(fold_indices)
    # A failure to acquire is inconclusive, which is a likelihood ratio of 1.
    log10_lrs = None if pairs.log10_lrs is None else np.nan_to_num(pairs.log10_lrs)
    return VerificationMetrics(
        accuracy=float(pairs.is_correct.mean()),
        std=float(accuracies.std()),
        standard_error=float(sem(accuracies)) if len(accuracies) > 1 else None,
        fold_accuracies=accuracies.tolist(),
        pair_count=len(is_mated),
        mated_pair_count=int(is_mated.sum()),
        failed_to_acquire=int((~completed).sum()),
        rates=_compute_error_rates(pairs, pairs.is_correct),
        equal_error_rate=float(np.interp(1, roc[0] + roc[1], roc[0])) if roc else None,
        auc=float(auc(*roc)) if roc else None,
        operating_points=_compute_operating_points(pairs, shared_points),
        cllr=None if log10_lrs is None else compute_cllr(log10_lrs, is_mated),
        verdicts=None if pairs.verdicts is None else _count_verdicts(pairs.verdicts, is_mated),
        roc=_subsample_roc(*roc) if roc else None,
        calibration=_compute_reliability(log10_lrs, is_mated) if log10_lrs is not None and roc else None,
    )


def _has_both_classes(is_mated: BoolArray) -> bool:
    return bool(is_mated.any() and not is_mated.all())


def _compute_error_rates(pairs: ScoredPairs, is_correct: Array) -> ErrorRates:
    completed, is_mated = ~np.isnan(pairs.scores), pairs.is_mated
    # A failure to acquire is a rejection, which is an error only for a mated pair.
    errors = np.where(completed, 1 - is_correct, is_mated)
    masks = (~is_mated & completed, is_mated & completed, ~is_mated, is_mated)
    return ErrorRates(*(float(errors[mask].mean()) if mask.any() else None for mask in masks))


def _compute_operating_points(
    pairs: ScoredPairs, shared_points: Sequence[OperatingPoint] | None
) -> list[OperatingPoint]:
    completed = ~np.isnan(pairs.scores)
    mated, non_mated = (np.sort(pairs.scores[completed & mask]) for mask in (pairs.is_mated, ~pairs.is_mated))

    def measure_point(target_fmr: float, threshold: float, threshold_range: Interval) -> OperatingPoint:
        missing_class = "one person" if not len(mated) else "two people" if not len(non_mated) else None
        false_match_count = int((non_mated > threshold).sum())
        min_count, max_count = np.searchsorted(mated, threshold_range, side="right").tolist()
        return OperatingPoint(
            target_fmr,
            threshold,
            _compute_error_rates(pairs, compute_correctness(pairs.scores, pairs.is_mated, threshold)),
            _compute_interval(false_match_count, false_match_count, len(non_mated)),
            _compute_interval(min_count, max_count, len(mated)),
            missing_class and f"too few pairs to tell: has none of {missing_class}",
        )

    def estimate_point(target_fmr: float) -> OperatingPoint:
        count, required_count = len(non_mated), round(_MIN_EXPECTED_FALSE_MATCHES / target_fmr)
        if count < required_count:
            note = f"too few pairs to tell: needs {required_count:,} of two people, has {count:,}"
            return OperatingPoint(target_fmr, note=note)
        # The threshold is an order statistic, so its own confidence interval widens the FNMR's.
        min_rank, max_rank = map(int, binom.interval(0.95, count, target_fmr))
        ranks = [max_rank, math.floor(target_fmr * count + 1e-9), max(min_rank - 1, 0)]
        lower, threshold, upper = non_mated[::-1][ranks].tolist()
        return measure_point(target_fmr, threshold, (lower, upper))

    if shared_points is None:
        return list(map(estimate_point, REPORTED_FALSE_MATCH_RATES))
    return [
        point
        if point.threshold is None
        else measure_point(point.target_fmr, point.threshold, (point.threshold, point.threshold))
        for point in shared_points
    ]


def _compute_interval(min_count: int, max_count: int, total: int) -> Interval | None:
    """Return the lower 95% Clopper-Pearson bound of `min_count` and the upper bound of `max_count`."""
    if not total:
        return None
    return (
        float(beta.ppf(0.025, min_count, total - min_count + 1)) if min_count else 0.0,
        float(beta.ppf(0.975, max_count + 1, total - max_count)) if max_count < total else 1.0,
    )


def _count_verdicts(verdicts: IntArray, is_mated: BoolArray) -> dict[str, dict[str, int]]:
    return {
        label: dict(zip(VERDICTS, np.bincount(verdicts[mask], minlength=3).tolist(), strict=True))
        for label, mask in (("same_person", is_mated), ("different_people", ~is_mated))
    }


def _subsample_roc(false_rates: FloatArray, true_rates: FloatArray) -> RocCurve:
    """Keep points that are evenly spaced on logarithmic axes, which preserves the low error rates."""
    positions = np.log(false_rates + 1e-6) - np.log(1 - true_rates + 1e-6)
    targets = np.linspace(positions[0], positions[-1], _MAX_CURVE_POINTS)
    indices = np.unique(np.searchsorted(positions, targets))
    return RocCurve(false_rates[indices].tolist(), true_rates[indices].tolist())


def _compute_reliability(log10_lrs: FloatArray, is_mated: BoolArray) -> list[tuple[float, float]]:
    """Bin the posterior probabilities, with the mated fraction of these pairs as the prior."""
    odds = 10.0**log10_lrs * is_mated.sum() / (~is_mated).sum()
    observed, predicted = calibration_curve(is_mated, odds / (1 + odds), n_bins=10, strategy="uniform")
    return list(zip(predicted.tolist(), observed.tolist(), strict=True))
