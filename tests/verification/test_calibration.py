import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface import SettingError
from traitface.fitting.calibration import fit_calibration
from traitface.verification.calibration import (
    VERDICTS,
    PairConditions,
    compute_posterior_probability,
    format_evidence_strength,
)
from traitface.verification.quality_flags import combine_quality_flags

RANDOM = np.random.default_rng(0)
# Mean score, is mated, quality flag, group. Group 1 has higher non-mated scores.
POPULATIONS = [
    (6, True, "", 0),
    (0, False, "", 0),
    (0.7, False, "", 1),
    (3.5, True, "tiny", 0),
    (1.5, False, "tiny", 0),
]


@pytest.fixture(scope="module")
def calibration():
    means, is_mated, flags, groups = (np.repeat(column, 30_000) for column in zip(*POPULATIONS, strict=True))
    return fit_calibration(
        RANDOM.normal(means), is_mated, [frozenset(flag.split()) for flag in flags], groups
    )


def build_conditions(flags, count):
    return PairConditions([frozenset(flags)] * count, np.full((count, 2, 2), np.nan))


def decide(calibration, score, flags, rate):
    verdicts, log10_lrs = calibration.decide_batch(np.array([score]), build_conditions(flags, 1), rate)
    return VERDICTS[verdicts[0]], log10_lrs[0]


def compute_verdict_rate(verdict, calibration, mean, flags=(), rate=0.001):
    verdicts, _ = calibration.decide_batch(
        RANDOM.normal(mean, 1, 20_000), build_conditions(flags, 20_000), rate
    )
    return np.mean(verdicts == VERDICTS.index(verdict))


def test_decide_meets_target_rates_for_hardest_group(calibration):
    assert 0 < compute_verdict_rate("same", calibration, 0.7) <= 0.001
    assert 0.001 < compute_verdict_rate("same", calibration, 0.7, rate=0.01) <= 0.01
    assert compute_verdict_rate("same", calibration, 1.5, ["tiny"]) <= 0.001
    assert compute_verdict_rate("different", calibration, 6) <= 0.01
    assert (
        compute_verdict_rate("same", calibration, 6)
        > 0.95
        < compute_verdict_rate("different", calibration, 0)
    )


def test_decide_returns_true_likelihood_ratio_for_gaussian_scores():
    is_mated = np.arange(40_000) % 2 == 0
    fitted = fit_calibration(
        RANDOM.normal(3.0 * is_mated), is_mated, [frozenset()] * len(is_mated), np.zeros(len(is_mated))
    )
    assert decide(fitted, 2.5, (), 0.001)[1] == pytest.approx(3 * (2.5 - 1.5) / np.log(10), abs=0.06)


@given(st.floats(-1e6, 1e6))
def test_decide_bounds_likelihood_ratio_and_never_raises_it_for_flagged_pair(calibration, score):
    clear, tiny = (decide(calibration, score, flags, 0.001)[1] for flags in ((), ["tiny"]))
    assert abs(tiny) <= abs(clear) <= np.log10(60_000 / 3)
    assert decide(calibration, score, ["unusable"], 0.001) == ("inconclusive", 0)


@pytest.mark.parametrize("other", ["covered", "baby"])
def test_decide_uses_separate_calibrator_for_degraded_pair(other):
    single_flags, pair_flags = (
        combine_quality_flags(["covered"], ()),
        combine_quality_flags(["covered"], [other]),
    )
    means, is_mated = np.tile([6, 0, 5, 0, 6, 4], 5000), np.tile([True, False], 15_000)
    flags = [frozenset(), frozenset(), single_flags, single_flags, pair_flags, pair_flags] * 5000
    fitted = fit_calibration(np.random.default_rng(1).normal(means), is_mated, flags, np.zeros(len(is_mated)))
    assert decide(fitted, 5, single_flags, 0.001)[0] == "same"
    assert decide(fitted, 5, pair_flags, 0.001) == ("inconclusive", pytest.approx(0, abs=0.2))


def test_decide_meets_false_non_match_target_for_hardest_group():
    means, is_mated = np.tile([6, 6, 6, 6, 4, 0], 10_000), np.tile([True] * 5 + [False], 10_000)
    fitted = fit_calibration(
        np.random.default_rng(2).normal(means), is_mated, [frozenset()] * len(is_mated), means == 4
    )
    assert 0 < compute_verdict_rate("different", fitted, 4) <= 0.01


def test_decide_ignores_baby_scores_for_non_frontal_adults():
    adults, babies = frozenset(["turned"]), frozenset(["turned", "baby"])
    means, is_mated = np.tile([6, 0, 5, 0, 6, 4], 5000), np.tile([True, False], 15_000)
    flags = [frozenset(), frozenset(), adults, adults, babies, babies] * 5000
    fitted = fit_calibration(np.random.default_rng(1).normal(means), is_mated, flags, np.zeros(len(is_mated)))
    assert [decide(fitted, 5, pair_flags, 0.001)[0] for pair_flags in (adults, babies)] == [
        "same",
        "inconclusive",
    ]


def test_posterior_probability_and_evidence_strength_match_known_values():
    assert compute_posterior_probability(2, 0.01) == pytest.approx(100 / 199)
    assert format_evidence_strength(3.2) == "strong support for one person"
    assert format_evidence_strength(-1.5) == "moderate support for two people"
    assert format_evidence_strength(0.1) == "no support either way"


@pytest.mark.parametrize("value", [0, 1, float("nan")])
def test_decide_and_posterior_raise_when_setting_is_out_of_range(calibration, value):
    with pytest.raises(SettingError, match="prior"):
        compute_posterior_probability(1, value)
    with pytest.raises(SettingError, match="false-match rate"):
        decide(calibration, 1, (), value)
