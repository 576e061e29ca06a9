"""Dimensionality reduction of low-level features, by PCA or LDA."""

import math

import numpy as np
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from traitface.traits.features import Feature, Projection
from traitface.utils.arrays import FloatArray, IntArray

_MAX_PCA_SAMPLES = 5000
_MAX_LDA_INPUT_DIMENSION = 300


def fit_pca_projection(feature: Feature, samples: FloatArray, dimension: int) -> Projection:
    """Fit PCA to `samples` (N, D), half whitened to keep fine detail and scaled to an RMS norm of 1."""
    samples = samples[:: math.ceil(len(samples) / _MAX_PCA_SAMPLES)]
    axes, std = _compute_principal_axes(samples, dimension)
    return _build_projection(feature, axes / np.sqrt(std + 0.02 * std[0] + 1e-6), samples, 1)


def fit_lda_projection(
    feature: Feature, samples: FloatArray, identity_ids: IntArray, dimension: int
) -> Projection:
    """Fit regularized LDA, after PCA, to `samples` (N, D) with the classes `identity_ids` (N,)."""
    axes, std = _compute_principal_axes(samples, min(_MAX_LDA_INPUT_DIMENSION, len(samples) // 4 + 1))
    components = (samples - samples.mean(axis=0)) @ axes
    class_sums = np.zeros((identity_ids.max() + 1, axes.shape[1]))
    np.add.at(class_sums, identity_ids, components)
    residuals = components - class_sums[identity_ids] / np.bincount(identity_ids)[identity_ids, None]
    scatter = residuals.T @ residuals / len(samples)
    scatter += (0.1 * np.trace(scatter) / len(scatter) + 1e-9) * np.eye(len(scatter))
    discriminants = eigh(np.diag(std**2), scatter)[1][:, ::-1][:, :dimension]
    return _build_projection(feature, axes @ discriminants, samples, (dimension / 32) ** 0.5)


def _compute_principal_axes(samples: FloatArray, dimension: int) -> tuple[FloatArray, FloatArray]:
    """Return the axes as columns, and the standard deviation along each."""
    centered = samples - samples.mean(axis=0)
    _, values, axes = randomized_svd(centered, min(dimension, *samples.shape), n_iter=2, random_state=0)
    return axes.T, values / np.sqrt(len(samples))


def _build_projection(
    feature: Feature, matrix: FloatArray, samples: FloatArray, target_norm: float
) -> Projection:
    mean = samples.mean(axis=0)
    norm = np.sqrt((((samples - mean) @ matrix.astype(np.float32)) ** 2).sum(axis=1).mean())
    # The lower bound avoids amplifying the rounding errors of a nearly constant feature.
    scaled = (matrix * target_norm / max(norm, 0.002 * np.abs(matrix).max())).astype(np.float16)
    return Projection(feature, scaled, -mean @ scaled.astype(np.float32))
