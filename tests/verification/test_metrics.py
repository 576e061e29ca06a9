import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.metrics import confusion_matrix, det_curve, log_loss, roc_auc_score

from traitface.verification.metrics import (
    ErrorRates,
    ScoredPairs,
    compute_cllr,
    compute_correctness,
    compute_metrics,
    cross_validate_threshold,
)


def make_pairs(scores, is_mated, **options):
    is_correct = compute_correctness(scores, is_mated, 1.5)
    return ScoredPairs(is_mated, scores, is_correct, np.arange(len(is_mated)) % 5, **options)


def sample_gaussian_scores(count, seed=0):
    """Return `count` mated scores from N(3, 1), then `count` non-mated scores from N(0, 1), and labels."""
    is_mated = np.arange(2 * count) < count
    return np.random.default_rng(seed).normal(3.0 * is_mated), is_mated


def test_compute_metrics_matches_theory_for_gaussian_scores():
    scores, is_mated = sample_gaussian_scores(50_000)
    metrics = compute_metrics(make_pairs(scores, is_mated, log10_lrs=3 * (scores - 1.5) / np.log(10)))
    rates = metrics.equal_error_rate, metrics.rates.fmr, metrics.rates.fnmr
    assert rates == pytest.approx([norm.sf(1.5)] * 3, abs=0.003)
    assert metrics.auc == pytest.approx(norm.cdf(3 / np.sqrt(2)), abs=0.002)
    for point in metrics.operating_points:
        assert np.mean(scores[~is_mated] > point.threshold) == pytest.approx(point.target_fmr)
        assert np.mean(scores[is_mated] <= point.threshold) == point.rates.fnmr
    assert all(predicted == pytest.approx(observed, abs=0.04) for predicted, observed in metrics.calibration)


@pytest.mark.parametrize("decimals", [1, 9], ids=["ties", "no ties"])
def test_compute_metrics_matches_scikit_learn_on_completed_comparisons(decimals):
    scores, is_mated = sample_gaussian_scores(4000)
    scores = scores.round(decimals)
    scores[:700] = scores[-300:] = np.nan
    metrics = compute_metrics(make_pairs(scores, is_mated))
    scores, is_mated = scores[700:-300], is_mated[700:-300]
    assert metrics.auc == pytest.approx(roc_auc_score(is_mated, scores))
    fmr, fnmr, _ = det_curve(is_mated, scores)
    assert metrics.equal_error_rate == pytest.approx(np.interp(0, fnmr - fmr, fmr))
    for point in metrics.operating_points[:3]:
        (_, expected_fmr), (expected_fnmr, _) = confusion_matrix(
            is_mated, scores > point.threshold, normalize="true"
        )
        assert (point.rates.fmr, point.rates.fnmr) == pytest.approx((expected_fmr, expected_fnmr))
        assert point.rates.fnmr == pytest.approx(fnmr[fmr <= point.target_fmr].min())
        assert point.rates.frr == pytest.approx(700 / 4000 + expected_fnmr * 3300 / 4000)
        assert point.rates.far == pytest.approx(expected_fmr * 3700 / 4000)


def test_compute_metrics_reports_failures_to_acquire_beside_fmr_and_fnmr():
    scores = np.repeat([3, 0, np.nan, 0, 3, np.nan], [76, 4, 20, 49, 1, 50])
    metrics = compute_metrics(make_pairs(scores, np.arange(200) < 100))
    assert metrics.rates == ErrorRates(fmr=1 / 50, fnmr=4 / 80, far=1 / 100, frr=24 / 100)
    assert (metrics.failure_to_acquire_rate, metrics.accuracy) == (70 / 200, 125 / 200)


def test_compute_metrics_gives_lfw_standard_error():
    is_correct = np.array([1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 0, 0], bool)
    pairs = ScoredPairs(np.ones(12, bool), np.zeros(12), is_correct, np.repeat([0, 1, 2], 4))
    metrics = compute_metrics(pairs)
    assert metrics.fold_accuracies == [1, 0.75, 0.5]
    assert (metrics.standard_error, metrics.std) == pytest.approx((0.25 / 3**0.5, (0.125 / 3) ** 0.5))
    assert compute_metrics(pairs.select(np.arange(4))).standard_error is None


def test_fnmr_interval_covers_true_rate():
    expected = norm.cdf(norm.isf(0.01) - 3)
    samples = (make_pairs(*sample_gaussian_scores(1000, seed)) for seed in range(40))
    intervals = [compute_metrics(pairs).operating_points[1].fnmr_interval for pairs in samples]
    assert sum(low < expected < high for low, high in intervals) >= 38
    assert np.mean([high - low for low, high in intervals]) < 0.25


def test_subgroup_intervals_are_clopper_pearson_at_shared_threshold():
    pairs = make_pairs(*sample_gaussian_scores(3000))
    subgroup = pairs.select(np.arange(0, 6000, 30))
    for point in compute_metrics(subgroup, compute_metrics(pairs).operating_points).operating_points[:3]:
        for rate, interval in (
            (point.rates.fmr, point.fmr_interval),
            (point.rates.fnmr, point.fnmr_interval),
        ):
            assert interval == pytest.approx(tuple(binomtest(round(100 * rate), 100).proportion_ci()))


def test_operating_point_has_note_and_no_rates_when_pairs_are_too_few():
    points = compute_metrics(make_pairs(*sample_gaussian_scores(400))).operating_points
    assert [point.rates.fnmr is None for point in points] == [False, False, True, True]
    assert "needs 3,000" in points[2].note


@given(st.lists(st.tuples(st.sampled_from([np.nan, 0, 1, 2.5]), st.booleans()), min_size=1, max_size=70))
def test_compute_metrics_gives_valid_rates_for_any_pairs(pairs):
    scores, is_mated = map(np.array, zip(*pairs, strict=True))
    shared_points = compute_metrics(make_pairs(*sample_gaussian_scores(30))).operating_points
    for points in (None, shared_points):
        metrics = compute_metrics(make_pairs(scores.astype(float), is_mated, log10_lrs=scores), points)
        assert (metrics.equal_error_rate is None) == (len(set(is_mated[~np.isnan(scores)])) < 2)
        assert 0 <= (metrics.equal_error_rate or 0) <= 1 and np.isfinite(metrics.cllr)
        assert all(point.note or point.fnmr_interval for point in metrics.operating_points)


@pytest.mark.parametrize(("last_fold", "expected"), [([5, 6.0], [0, 1]), ([np.nan] * 2, [0, 0])])
def test_cross_validate_threshold_excludes_test_fold_and_counts_failures_as_errors(last_fold, expected):
    is_mated, folds = np.array([False, True] * 4), np.repeat(range(4), 2)
    is_correct = cross_validate_threshold(np.array([0, 1] * 3 + last_fold), is_mated, folds)
    assert is_correct.tolist() == [1] * 6 + expected


def test_compute_cllr_matches_class_balanced_log_loss():
    scores, is_mated = (array[50:] for array in sample_gaussian_scores(100))
    weights = np.where(is_mated, 2, 1)
    expected = log_loss(is_mated, 1 / (1 + 10**-scores), sample_weight=weights) / np.log(2)
    assert compute_cllr(scores, is_mated) == pytest.approx(expected)
    assert compute_cllr(0 * scores, is_mated) == pytest.approx(1)
