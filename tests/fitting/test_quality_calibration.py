import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface.fitting.quality_calibration import (
    ScoredPairs,
    adapt_quality_calibration,
    fit_quality_calibration,
)
from traitface.verification.calibration import VERDICTS, PairConditions

STD = 0.08
# The four measures of quality, and the mean scores of mated and non-mated pairs.
CLEAR = (0.7, 0.2, -0.9, -0.95, 0.55, 0)
TYPICAL = (0.7, 0.45, -0.9, -0.95, 0.7, 0.3)
POOR = (0.3, 0.2, -0.9, -0.95, 0.2, 0)


def sample_pairs(populations, seed, count=20_000, shift=0):
    random, is_mated = np.random.default_rng(seed), np.tile(np.arange(count) < count // 5, len(populations))
    rows = np.repeat(populations, count, axis=0)
    qualities = rows[:, None, :4] + random.normal(0, 0.01, (len(rows), 2, 4))
    scores = random.normal(np.where(is_mated, rows[:, 4], rows[:, 5]) + shift, STD)
    return ScoredPairs(scores, is_mated, qualities, np.repeat(np.arange(len(populations)), count))


def decide(calibration, pairs, rate=0.001, flags=()):
    conditions = PairConditions([frozenset(flags)] * len(pairs.scores), pairs.qualities)
    verdicts, log10_lrs = calibration.decide_batch(pairs.scores, conditions, rate)
    return np.array(VERDICTS)[verdicts], log10_lrs


@pytest.fixture(scope="module")
def calibration():
    relatives = sample_pairs([(*CLEAR[:5], 0.2)], seed=1)
    return fit_quality_calibration(sample_pairs([CLEAR, TYPICAL, POOR], seed=0), {}, relatives, np.ones(3))


@pytest.mark.parametrize("population", [CLEAR, TYPICAL, POOR])
@pytest.mark.parametrize("rate", [0.001, 0.01])
def test_decide_batch_meets_error_rates_in_every_population(calibration, population, rate):
    pairs = sample_pairs([population], seed=2, count=50_000)
    verdicts, _ = decide(calibration, pairs, rate)
    assert (verdicts[~pairs.is_mated] == "same").mean() <= rate
    assert (verdicts[pairs.is_mated] == "different").mean() <= 0.01


def test_decide_batch_keeps_low_threshold_for_clear_faces_when_typical_faces_need_high_one(calibration):
    qualities = np.array([[CLEAR[:4]] * 2, [TYPICAL[:4]] * 2])
    verdicts, log10_lrs = decide(calibration, ScoredPairs(np.full(2, 0.4), None, qualities, None))
    assert verdicts[0] == "same" and verdicts[1] != "same"
    assert log10_lrs[0] > 2 and log10_lrs[1] < 0


def test_fit_quality_calibration_gives_lower_ratio_against_relative_than_against_stranger(calibration):
    arguments = np.array([0.35]), np.array([[CLEAR[:4]] * 2])
    assert (
        calibration.relative_curve.compute_log10_lr(*arguments)
        < calibration.curve.compute_log10_lr(*arguments) - 1
    )


@given(st.floats(-2, 2), st.lists(st.floats(-1, 1), min_size=8, max_size=8))
def test_decide_batch_is_symmetric_bounded_and_increasing_for_any_quality(calibration, score, values):
    qualities = np.reshape(values, (2, 4))
    pairs = ScoredPairs(
        np.array([score, score, score + 0.1]), None, np.array([qualities, qualities[::-1], qualities]), None
    )
    _, (ratio, swapped, higher) = decide(calibration, pairs)
    assert ratio == pytest.approx(swapped) and ratio <= higher <= np.log10(48_000 / 3)
    assert decide(calibration, pairs, flags=["unusable"])[0].tolist() == ["inconclusive"] * 3


def test_adapt_quality_calibration_restores_false_match_rate_when_all_scores_are_higher(calibration):
    fitting, measuring = (sample_pairs([CLEAR], seed, shift=0.15) for seed in (3, 4))
    before, after = (
        (decide(candidate, measuring)[0][~measuring.is_mated] == "same").mean()
        for candidate in (calibration, adapt_quality_calibration(calibration, fitting))
    )
    assert after <= 0.001 < 0.01 < before
