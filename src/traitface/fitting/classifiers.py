"""Fitting RBF SVMs and logistic regressions, support vector reduction and forward feature selection."""

import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from traitface.traits.svm import RbfSvm, compute_rbf_kernel
from traitface.utils.arrays import BoolArray, FloatArray, IntArray

MAX_SELECTED_FEATURES = 6

_DECISION_BATCH_SIZE = 2000

type BinaryProblem = tuple[IntArray, BoolArray]
"""The indices of a problem's training samples, and which of them are positive."""


def fit_svms(samples: FloatArray, problems: Sequence[BinaryProblem], gamma: float, cost: float) -> RbfSvm:
    """Fit a class-balanced SVM for each problem on `samples` (N, D), pooling their support vectors."""
    dual_coef, bias = np.zeros((len(samples), len(problems)), np.float32), np.zeros(len(problems), np.float32)
    for column, (indices, is_positive) in enumerate(problems):
        subset = samples[indices]
        svm = SVC(C=cost, kernel="precomputed", class_weight="balanced")
        svm.fit(compute_rbf_kernel(subset, subset, gamma), is_positive)
        dual_coef[indices[svm.support_], column], bias[column] = svm.dual_coef_[0], svm.intercept_[0]
    is_support = dual_coef.any(axis=1)
    return RbfSvm(samples[is_support], dual_coef[is_support], bias, gamma)


def fit_svm(samples: FloatArray, is_positive: BoolArray, gamma: float, cost: float) -> RbfSvm:
    """Fit one class-balanced SVM on `samples` (N, D)."""
    return fit_svms(samples, [(np.arange(len(samples)), is_positive)], gamma, cost)


def compute_decision_values(svm: RbfSvm, samples: FloatArray) -> FloatArray:
    """Apply `svm.decision_function` in batches, which bounds the size of the kernel matrix."""
    batches = np.split(samples, range(_DECISION_BATCH_SIZE, len(samples), _DECISION_BATCH_SIZE))
    return np.vstack([svm.decision_function(batch) for batch in batches])


def reduce_support_vectors(svm: RbfSvm, fit_samples: FloatArray, max_count: int | None) -> RbfSvm:
    """Approximate `svm` with fewer support vectors, by clustering them and refitting their coefficients.

    Args:
        svm: The SVM to approximate.
        fit_samples: Inputs on which the decision values are matched by least squares, shape (N, D).
        max_count: Upper limit on the number of support vectors. None keeps all of them.
    """
    if max_count is None or len(svm.support_vectors) <= max_count:
        return svm
    # Weighted centroids of same-sign vectors preserve the linear part of the decision function.
    signed_weights = (np.maximum(sign * svm.dual_coef, 0).sum(axis=1) for sign in (1, -1))
    centroids = np.vstack(
        [_cluster_vectors(svm.support_vectors, weights, max_count // 2) for weights in signed_weights]
    ).astype(np.float16)
    kernel = compute_rbf_kernel(fit_samples, centroids.astype(np.float32), svm.gamma).astype(float)
    decisions = compute_decision_values(svm, fit_samples)
    mean = kernel.mean(axis=0)
    kernel -= mean
    gram = kernel.T @ kernel
    gram += 1e-5 * np.trace(gram) / len(gram) * np.eye(len(gram))
    dual_coef = solve(gram, kernel.T @ decisions, assume_a="pos")
    bias = decisions.mean(axis=0) - mean @ dual_coef
    return RbfSvm(centroids, dual_coef.astype(np.float32), bias.astype(np.float32), svm.gamma)


def _cluster_vectors(vectors: FloatArray, weights: FloatArray, cluster_count: int) -> FloatArray:
    vectors, weights = vectors[weights > 0], weights[weights > 0]
    kmeans = KMeans(min(cluster_count, len(vectors)), init="random", n_init=1, max_iter=8, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # duplicate images merge
        centroids: FloatArray = kmeans.fit(vectors, sample_weight=weights).cluster_centers_
    return centroids


def select_features_forward[Candidate](
    get_candidates: Callable[[FloatArray | None], Iterable[Candidate]],
    evaluate_subset: Callable[[list[Candidate]], tuple[float, FloatArray]],
    min_gain: float,
) -> list[Candidate]:
    """Greedily add the feature that lowers the validation error most, up to `MAX_SELECTED_FEATURES`.

    Args:
        get_candidates: Given the current validation decisions (None at first), returns features to try.
        evaluate_subset: Returns the validation error and decision values of a list of features.
        min_gain: Selection stops when no candidate lowers the error by this fraction.
    """
    selected: list[Candidate] = []
    error, decisions = float("inf"), None
    while len(selected) < MAX_SELECTED_FEATURES:
        candidates = [candidate for candidate in get_candidates(decisions) if candidate not in selected]
        trials = [(*evaluate_subset([*selected, candidate]), candidate) for candidate in candidates]
        best = min(trials, key=lambda trial: trial[0], default=None)
        if best is None or best[0] >= error * (1 - min_gain):
            break
        error, decisions = best[:2]
        selected.append(best[2])
    return selected


def fit_logistic(
    samples: ArrayLike, is_positive: BoolArray, cost: float, balanced: bool = False
) -> LogisticRegression:
    """Fit a logistic regression with inverse regularization strength `cost`."""
    # scikit-learn 1.10 deprecates `C`; a uniform sample weight is equivalent.
    classifier = LogisticRegression(class_weight="balanced" if balanced else None)
    return classifier.fit(samples, is_positive, np.full(len(is_positive), float(cost)))
