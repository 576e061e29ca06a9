"""Calibration of a verifier's score to a likelihood ratio and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from traitface.errors import SettingError
from traitface.utils.arrays import FloatArray, IntArray, factorize

type Verdict = Literal["same", "different", "inconclusive"]

VERDICTS: tuple[Verdict, ...] = ("same", "inconclusive", "different")
UNFLAGGED = "clear"
DEFAULT_FALSE_MATCH_RATE = 0.001
TARGET_FALSE_NON_MATCH_RATE = 0.01
CALIBRATED_FALSE_MATCH_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)

# The ENFSI guideline's verbal scale, by the likelihood ratio at which each step begins.
_SUPPORT_LEVELS = (
    (1_000_000, "extremely strong"),
    (10_000, "very strong"),
    (1_000, "strong"),
    (100, "moderately strong"),
    (10, "moderate"),
    (2, "weak"),
)


class PairConditions(NamedTuple):
    """What a calibration knows about the quality of N pairs.

    Attributes:
        flags: The quality flags of each pair.
        qualities: Both faces' scores of `QUALITY_TRAITS`, shape (N, 2 faces, 4 measures), or NaN for
            a model that does not predict them.
    """

    flags: Sequence[frozenset[str]]
    qualities: FloatArray


@dataclass(frozen=True)
class ScoreCalibrator:
    """A clipped linear map from score to log10 likelihood ratio, with decision thresholds.

    `match_thresholds` has one threshold for each of `CALIBRATED_FALSE_MATCH_RATES`.
    """

    slope: float
    intercept: float
    min_log10_lr: float
    max_log10_lr: float
    match_thresholds: tuple[float, ...]
    non_match_threshold: float

    @property
    def neutral_score(self) -> float:
        """The score whose likelihood ratio is 1."""
        return -self.intercept / self.slope if self.slope else math.inf

    def compute_log10_lr(self, scores: FloatArray) -> FloatArray:
        ratios: FloatArray = np.clip(
            self.slope * scores + self.intercept, self.min_log10_lr, self.max_log10_lr
        )
        return ratios


@dataclass(frozen=True)
class Calibration:
    """A calibrator for `UNFLAGGED` pairs, and one for each quality flag that had enough training pairs."""

    calibrators: dict[str, ScoreCalibrator]

    @property
    def slope(self) -> float:
        """The change in the log10 likelihood ratio of two clear faces for each unit of score."""
        return self.calibrators[UNFLAGGED].slope

    @property
    def neutral_score(self) -> float:
        """The score at which two clear faces have a likelihood ratio of 1."""
        return self.calibrators[UNFLAGGED].neutral_score

    def decide_batch(
        self, scores: FloatArray, conditions: PairConditions, false_match_rate: float
    ) -> tuple[IntArray, FloatArray]:
        """Decide each pair with the most conservative calibrator that applies to it.

        Args:
            scores: Verifier scores, shape (N,).
            conditions: The quality of each pair. A flag without a calibrator makes it inconclusive.
            false_match_rate: The target rate of "same" verdicts on non-mated pairs.

        Returns:
            Indices into `VERDICTS` and log10 likelihood ratios, each of shape (N,).

        Raises:
            SettingError: `false_match_rate` is outside the calibrated range.
        """
        check_false_match_rate(false_match_rate)
        verdicts, log10_lrs = np.full(len(scores), VERDICTS.index("inconclusive")), np.zeros(len(scores))
        codes, flag_sets = factorize(conditions.flags)
        for code, flags in enumerate(flag_sets):
            if flags <= self.calibrators.keys():
                mask, calibrators = codes == code, [self.calibrators[name] for name in (UNFLAGGED, *flags)]
                verdicts[mask], log10_lrs[mask] = _combine_calibrators(
                    calibrators, scores[mask], false_match_rate
                )
        return verdicts, log10_lrs


def _combine_calibrators(
    calibrators: Sequence[ScoreCalibrator], scores: FloatArray, false_match_rate: float
) -> tuple[IntArray, FloatArray]:
    ratios = np.array([calibrator.compute_log10_lr(scores) for calibrator in calibrators])
    log10_lrs = np.clip(0, ratios.min(axis=0), ratios.max(axis=0))
    strictest = np.max([calibrator.match_thresholds for calibrator in calibrators], axis=0)
    match_threshold = interpolate_thresholds(strictest, false_match_rate)
    non_match_threshold = min(calibrator.non_match_threshold for calibrator in calibrators)
    return combine_decisions(scores, log10_lrs, match_threshold, non_match_threshold), log10_lrs


def check_false_match_rate(false_match_rate: float) -> None:
    lowest, *_, highest = CALIBRATED_FALSE_MATCH_RATES
    if not lowest <= false_match_rate <= highest:
        raise SettingError(f"the false-match rate must be from {lowest} to {highest}, got {false_match_rate}")


def interpolate_thresholds(thresholds: FloatArray, false_match_rate: float) -> FloatArray:
    """Interpolate along the last axis, which has a value for each of `CALIBRATED_FALSE_MATCH_RATES`."""
    check_false_match_rate(false_match_rate)
    log_rates = np.log(CALIBRATED_FALSE_MATCH_RATES)
    weights = [np.interp(math.log(false_match_rate), log_rates, unit) for unit in np.eye(len(log_rates))]
    # A threshold may be infinite, so those of weight 0 are left out.
    used = np.flatnonzero(weights)
    interpolated: FloatArray = thresholds[..., used] @ np.take(weights, used)
    return interpolated


def combine_decisions(
    scores: FloatArray, log10_lrs: FloatArray, match: FloatArray | float, non_match: FloatArray | float
) -> IntArray:
    """Return indices into `VERDICTS`. A verdict needs its threshold passed and a ratio that agrees."""
    is_match, is_non_match = (log10_lrs > 0) & (scores > match), (log10_lrs < 0) & (scores < non_match)
    return VERDICTS.index("inconclusive") - is_match + is_non_match


def compute_posterior_probability(log10_lr: float, prior: float) -> float:
    """Return the probability of a mated pair. Raises `SettingError` unless 0 < `prior` < 1."""
    if not 0 < prior < 1:
        raise SettingError(f"the prior must lie between 0 and 1, got {prior}")
    odds = math.pow(10, log10_lr) * prior / (1 - prior)
    return odds / (1 + odds)


def format_evidence_strength(log10_lr: float) -> str:
    """Return the verbal scale's statement, such as "moderate support for one person"."""
    support = format_support_level(log10_lr)
    if abs(log10_lr) < math.log10(_SUPPORT_LEVELS[-1][0]):
        return support
    return f"{support} for {'one person' if log10_lr > 0 else 'two people'}"


def format_support_level(log10_lr: float) -> str:
    """Return the verbal scale's level without the supported hypothesis, such as "moderate support"."""
    for ratio, level in _SUPPORT_LEVELS:
        if abs(log10_lr) >= math.log10(ratio):
            return f"{level} support"
    return "no support either way"
