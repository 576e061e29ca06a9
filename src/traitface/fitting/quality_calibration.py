"""Fitting a calibration that is a smooth function of the score and of both faces' quality."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from traitface.fitting.calibration import MIN_GROUP_SIZE, compute_max_log10_lr
from traitface.utils.arrays import BoolArray, FloatArray, IntArray, split_into_chunks
from traitface.verification.calibration import (
    CALIBRATED_FALSE_MATCH_RATES,
    DEFAULT_FALSE_MATCH_RATE,
    TARGET_FALSE_NON_MATCH_RATE,
)
from traitface.verification.quality_calibration import (
    MIN_SLOPE,
    SHARED_FEATURES,
    LikelihoodRatioCurve,
    QualityCalibration,
    compute_quality_features,
)

_RATE_FACTOR = 0.7  # thresholds aim below the nominal rate, because other populations differ
_MATED_PRIOR = 0.1  # a low prior gives more weight to non-mated pairs with high likelihood ratios
_MAX_CURVE_PAIRS_PER_GROUP = 2000
_RIDGE, _THRESHOLD_RIDGE = 2e-5, 1e-3
_MAX_USAGE_PAIRS = 200_000
_TAIL_SIZE = 10
_SMOOTHING = 0.01  # of the quantile loss, in units of score
_REWEIGHTING_ROUNDS = 14


class ScoredPairs(NamedTuple):
    """N calibration pairs.

    Attributes:
        qualities: As in `PairConditions`.
        groups: An index for each population or kind of damage. The error rates hold within each large group.
    """

    scores: FloatArray
    is_mated: BoolArray
    qualities: FloatArray
    groups: IntArray

    def select(self, mask: BoolArray | IntArray) -> ScoredPairs:
        return ScoredPairs(self.scores[mask], self.is_mated[mask], self.qualities[mask], self.groups[mask])


def fit_ratio_curve(pairs: ScoredPairs, base: LikelihoodRatioCurve | None = None) -> LikelihoodRatioCurve:
    """Fit a likelihood ratio by logistic regression, in which every group of a class has equal weight.

    With `base`, which suits few pairs, only the level of its slope and of its neutral score is fitted.
    """
    limits = pairs.scores[pairs.is_mated], pairs.scores[~pairs.is_mated]
    cells = 2 * pairs.groups + pairs.is_mated
    keep_probability = _MAX_CURVE_PAIRS_PER_GROUP / np.bincount(cells)[cells]
    is_kept = np.random.default_rng(0).random(len(cells)) < keep_probability
    scores, is_mated, qualities, _ = pairs.select(is_kept)
    weights = 1 / np.bincount(cells[is_kept])[cells[is_kept]]
    for mask, prior in ((is_mated, _MATED_PRIOR), (~is_mated, 1 - _MATED_PRIOR)):
        weights[mask] *= prior / weights[mask].sum()
    features = compute_quality_features(qualities)
    start: FloatArray = np.zeros((features.shape[1], 2))
    start[0] = 10, scores.mean()
    start = base.weights if base else start
    # Slopes are about 30 times as large as scores, so the optimizer sees both on a common scale.
    step = np.array([30.0, 1]) * (np.arange(len(start))[:, None] < (1 if base else len(start)))

    def compute_loss(values: FloatArray) -> tuple[float, FloatArray]:
        change = values.reshape(start.shape)
        raw_slopes, neutral_scores = (features @ (start + step * change)).T
        slopes, margins = np.maximum(raw_slopes, MIN_SLOPE), scores - neutral_scores
        logits = np.log(10) * slopes * margins + np.log(_MATED_PRIOR / (1 - _MATED_PRIOR))
        errors = np.log(10) * weights * (expit(logits) - is_mated)
        gradient = features.T @ np.column_stack(
            [errors * margins * (raw_slopes > MIN_SLOPE), -errors * slopes]
        )
        loss = weights @ np.logaddexp(0, np.where(is_mated, -logits, logits)) + _RIDGE * values @ values
        return loss, (step * gradient).ravel() + 2 * _RIDGE * values

    change = minimize(compute_loss, np.zeros(start.size), jac=True, method="L-BFGS-B").x.reshape(start.shape)
    mated, non_mated = limits
    return LikelihoodRatioCurve(
        start + step * change,
        -compute_max_log10_lr(-non_mated, -mated),
        compute_max_log10_lr(mated, non_mated),
    )


def fit_quality_calibration(
    pairs: ScoredPairs,
    region_curves: dict[str, LikelihoodRatioCurve],
    relatives: ScoredPairs,
    usage: FloatArray,
) -> QualityCalibration:
    """Fit the ratio and the thresholds.

    Args:
        pairs: The pairs of one person and of strangers.
        region_curves: Stored in the result as they are.
        relatives: Pairs in which the non-mated ones are close relatives.
        usage: How common each group of `pairs` is in use. Every group meets the error rates,
            and the thresholds leave the fewest pairs inconclusive in the common ones.
    """
    curve = fit_ratio_curve(pairs)
    mated, non_mated = pairs.select(pairs.is_mated), pairs.select(~pairs.is_mated)
    sample = pairs.select(np.arange(0, len(pairs.scores), len(pairs.scores) // _MAX_USAGE_PAIRS + 1))
    sample_weights = usage[sample.groups] / np.bincount(sample.groups)[sample.groups]
    mean_features = np.average(compute_quality_features(sample.qualities), 0, sample_weights)
    # A defect that both faces share never lowers this threshold, which guards against unseen kinds of damage.
    lower_bounds = np.full(len(mean_features), -np.inf)
    lower_bounds[SHARED_FEATURES] = 0
    match_weights = _fit_upper_quantile(
        non_mated, DEFAULT_FALSE_MATCH_RATE * _RATE_FACTOR, mean_features, lower_bounds
    )
    negated, non_match_rate = mated._replace(scores=-mated.scores), TARGET_FALSE_NON_MATCH_RATE * _RATE_FACTOR
    calibration = QualityCalibration(
        curve,
        fit_ratio_curve(relatives, curve),
        region_curves,
        np.tile(match_weights[:, None], len(CALIBRATED_FALSE_MATCH_RATES)),
        -_fit_upper_quantile(negated, non_match_rate, mean_features, -np.inf),
    )
    return _shift_thresholds(calibration, pairs)


def adapt_quality_calibration(calibration: QualityCalibration, pairs: ScoredPairs) -> QualityCalibration:
    """Move the ratio and the thresholds to fit a user's pairs, keeping their dependence on quality."""
    return _shift_thresholds(replace(calibration, curve=fit_ratio_curve(pairs, calibration.curve)), pairs)


def _shift_thresholds(calibration: QualityCalibration, pairs: ScoredPairs) -> QualityCalibration:
    """Add a constant to each threshold, so that its error rate is met in the worst group."""
    scores, is_mated, qualities, groups = pairs
    match_weights, non_match_weights = calibration.match_weights.copy(), calibration.non_match_weights.copy()
    weights = np.column_stack([match_weights[:, 0], non_match_weights])
    thresholds = np.vstack(
        [
            compute_quality_features(qualities[rows]) @ weights
            for rows in split_into_chunks(np.arange(len(scores)))
        ]
    )
    excess, shortfall = (scores - thresholds[:, 0])[~is_mated], (thresholds[:, 1] - scores)[is_mated]
    rates = _RATE_FACTOR * np.array(CALIBRATED_FALSE_MATCH_RATES)
    match_weights[0] = match_weights[0, 0] + _find_worst_quantiles(excess, groups[~is_mated], rates)
    rates = _RATE_FACTOR * np.array([TARGET_FALSE_NON_MATCH_RATE])
    non_match_weights[0] -= _find_worst_quantiles(shortfall, groups[is_mated], rates)[0]
    return replace(calibration, match_weights=match_weights, non_match_weights=non_match_weights)


def _find_worst_quantiles(values: FloatArray, groups: IntArray, rates: FloatArray) -> FloatArray:
    """Return the value that at most each fraction `rates` exceeds, in all pairs and in each large group.

    A rate too low for a group's size is extrapolated from its largest values by an exponential tail. All
    groups share the median scale of those tails, because one mislabeled person can dominate a group's own.
    """
    large_groups = np.flatnonzero(np.bincount(groups) >= MIN_GROUP_SIZE)
    subsets = [values, *(values[groups == group] for group in large_groups)]
    fractions = np.array([[min(_TAIL_SIZE / len(subset), 0.5)] for subset in subsets])
    quantiles = np.array(
        [np.quantile(subset, 1 - np.r_[tail, rates]) for subset, tail in zip(subsets, fractions, strict=True)]
    )
    starts = quantiles[:, :1]
    scale = np.median(
        [np.mean(part[part >= start] - start) for part, start in zip(subsets, starts, strict=True)]
    )
    extrapolated = starts + scale * np.log(fractions / rates)
    worst: FloatArray = np.where(rates < fractions, extrapolated, quantiles[:, 1:]).max(axis=0)
    return worst


def _fit_upper_quantile(
    pairs: ScoredPairs, rate: float, mean_features: FloatArray, lower_bounds: FloatArray | float
) -> FloatArray:
    """Return feature weights for a score that at most about a fraction `rate` of each group exceeds.

    This is quantile regression that minimizes the score at `mean_features`. It is repeated with more weight
    on the errors of the groups that miss `rate`. Without that, one hard group would raise the threshold of
    every pair.
    """
    groups = np.unique(pairs.groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    # Only scores near or above the threshold affect the fit.
    cutoffs = [
        np.quantile(pairs.scores[groups == group], 1 - min(1, 30 * rate)) for group in range(len(sizes))
    ]
    in_tail = pairs.scores >= np.take(cutoffs, groups)
    scores, groups = pairs.scores[in_tail], groups[in_tail]
    features = compute_quality_features(pairs.qualities[in_tail])
    weights, penalties = np.zeros(features.shape[1]), np.ones(len(sizes))
    weights[0] = scores.mean()

    def compute_loss(values: FloatArray) -> tuple[float, FloatArray]:
        excess = (scores - features @ values) / _SMOOTHING
        costs = (penalties / sizes)[groups] / (len(sizes) * rate)
        loss = mean_features @ values + _SMOOTHING * costs @ np.logaddexp(0, excess)
        ridge = _THRESHOLD_RIDGE * np.r_[0, values[1:]]
        return loss + ridge @ values, mean_features - features.T @ (costs * expit(excess)) + 2 * ridge

    for _ in range(_REWEIGHTING_ROUNDS):
        weights = minimize(compute_loss, weights, jac=True, bounds=Bounds(lower_bounds), method="L-BFGS-B").x
        rates = np.bincount(groups, expit((scores - features @ weights) / _SMOOTHING), len(sizes)) / sizes
        # The rate of a group that expects less than one error is too noisy to follow fully.
        max_penalties = np.where(sizes * rate >= 1, 1000, 1)
        penalties = (penalties * (rates / rate).clip(0.3, 3) ** 0.8).clip(0.05, max_penalties)
    return weights
