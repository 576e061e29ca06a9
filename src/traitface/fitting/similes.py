"""The paper's simile classifiers: for each region, a one-vs-rest RBF SVM for each reference person."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from traitface.alignment.crops import AlignedFace
from traitface.fitting.classifiers import (
    BinaryProblem,
    compute_decision_values,
    fit_svms,
    reduce_support_vectors,
    select_features_forward,
)
from traitface.fitting.projections import fit_lda_projection
from traitface.traits.features import Feature, PixelMaps, Projection
from traitface.traits.svm import RbfSvm, SvmScorer, TraitClassifier, concatenate_features
from traitface.traits.types import make_simile_trait
from traitface.utils.arrays import BoolArray, FloatArray, IntArray
from traitface.utils.parallel import map_with_single_blas_thread
from traitface.utils.progress import track_progress

SIMILE_REGIONS = ("face", "forehead", "eyebrows", "eyes", "nose", "cheeks", "mouth", "jaw")
MIN_IMAGES_PER_IDENTITY = 5
MAX_SUPPORT_VECTORS = 600

# The candidate features, as (pixel value, normalization, aggregation), and their dimensions after LDA.
_LDA_DIMENSIONS = {
    ("direction", "none", "all"): 64,
    ("direction", "none", "histogram"): 16,
    ("edges", "mean", "all"): 24,
    ("rgb", "standard", "all"): 24,
    ("hsv", "standard", "all"): 24,
    ("hsv", "none", "histogram"): 8,
}
_MAX_POSITIVES, _NEGATIVES_PER_POSITIVE = 600, 10
_GAMMA, _COST = 0.5, 1.0
_MAX_SELECTION_IDENTITIES = 24
_MAX_FIT_SAMPLES = 12_000
_SELECTION_FOLD, _VALIDATION_FOLD = 3, 4  # of five folds within each identity


def fit_similes(
    reference_faces: Mapping[str, Sequence[AlignedFace]],
    background_faces: Sequence[Sequence[AlignedFace]],
    max_support_vectors: int | None = MAX_SUPPORT_VECTORS,
) -> tuple[SvmScorer, dict[str, float]]:
    """Fit a simile for each reference person and each of `SIMILE_REGIONS`.

    Args:
        reference_faces: At least `MIN_IMAGES_PER_IDENTITY` faces of each reference person, by name.
        background_faces: Faces of other identities, which serve as negatives and as classes for LDA.
        max_support_vectors: Limit for each region, or None to skip support vector reduction.

    Returns:
        The scorer, and each region's mean ROC AUC on a held-out fifth of the faces.
    """
    identities = [faces for faces in (*reference_faces.values(), *background_faces) if faces]
    identity_ids = np.repeat(np.arange(len(identities)), [len(faces) for faces in identities])
    folds = np.concatenate([np.arange(len(faces)) % 5 for faces in identities])
    pixel_maps = PixelMaps([face for faces in identities for face in faces])
    results = map_with_single_blas_thread(
        lambda region: _fit_region(
            region, pixel_maps, identity_ids, folds, len(reference_faces), max_support_vectors
        ),
        SIMILE_REGIONS,
    )
    projections: list[Projection] = []
    classifiers, aucs = [], {}
    for region, (selected, svm, auc) in zip(
        SIMILE_REGIONS, track_progress(results, "Fitting similes", len(SIMILE_REGIONS)), strict=True
    ):
        traits = tuple(make_simile_trait(name, region) for name in reference_faces)
        indices = tuple(range(len(projections), len(projections) + len(selected)))
        classifiers.append(TraitClassifier(traits, indices, svm))
        projections += selected
        aucs[region] = auc
    return SvmScorer(tuple(projections), tuple(classifiers)), aucs


def _fit_region(
    region: str,
    pixel_maps: PixelMaps,
    identity_ids: IntArray,
    folds: IntArray,
    reference_count: int,
    max_support_vectors: int | None,
) -> tuple[list[Projection], RbfSvm, float]:
    is_train = folds != _VALIDATION_FOLD
    projections, projected = [], []
    for feature_type, dimension in _LDA_DIMENSIONS.items():
        feature = Feature(region, *feature_type)
        values = feature.extract(pixel_maps)
        projections.append(fit_lda_projection(feature, values[is_train], identity_ids[is_train], dimension))
        projected.append(projections[-1].apply(values))

    reference_ids = range(reference_count)
    selection_ids = reference_ids[:: math.ceil(reference_count / _MAX_SELECTION_IDENTITIES)]
    problems = _build_one_vs_rest_problems(identity_ids, folds < _SELECTION_FOLD, selection_ids)

    def evaluate_subset(subset: list[int]) -> tuple[float, FloatArray]:
        inputs, mask = concatenate_features([projected[index] for index in subset]), folds == _SELECTION_FOLD
        decisions = compute_decision_values(fit_svms(inputs, problems, _GAMMA, _COST), inputs[mask])
        return 1 - _compute_mean_auc(decisions, identity_ids[mask], selection_ids), decisions

    selected = select_features_forward(lambda _: range(len(projected)), evaluate_subset, min_gain=0.05)
    inputs = concatenate_features([projected[index] for index in selected])
    fit_samples = inputs[is_train][:: len(inputs) // _MAX_FIT_SAMPLES + 1]
    svm = fit_svms(inputs, _build_one_vs_rest_problems(identity_ids, is_train, reference_ids), _GAMMA, _COST)
    svm = _standardize_decisions(reduce_support_vectors(svm, fit_samples, max_support_vectors), fit_samples)
    decisions = compute_decision_values(svm, inputs[~is_train])
    auc = _compute_mean_auc(decisions, identity_ids[~is_train], reference_ids)
    return [projections[index] for index in selected], svm, auc


def _build_one_vs_rest_problems(
    identity_ids: IntArray, is_train: BoolArray, reference_ids: range
) -> list[BinaryProblem]:
    rng = np.random.default_rng(0)
    problems: list[BinaryProblem] = []
    for reference_id in reference_ids:
        positives = np.flatnonzero(is_train & (identity_ids == reference_id))[:_MAX_POSITIVES]
        negatives = rng.permutation(np.flatnonzero(is_train & (identity_ids != reference_id)))
        indices = np.concatenate([positives, negatives[: _NEGATIVES_PER_POSITIVE * len(positives)]])
        problems.append((indices, identity_ids[indices] == reference_id))
    return problems


def _compute_mean_auc(decisions: FloatArray, identity_ids: IntArray, reference_ids: range) -> float:
    columns = zip(reference_ids, decisions.T, strict=True)
    return float(np.mean([roc_auc_score(identity_ids == index, column) for index, column in columns]))


def _standardize_decisions(svm: RbfSvm, samples: FloatArray) -> RbfSvm:
    """Rescale to mean 0 and standard deviation 0.5; otherwise almost every other face scores near -1."""
    decisions = compute_decision_values(svm, samples)
    scale = 0.5 / (decisions.std(axis=0) + 1e-6)
    return replace(svm, dual_coef=svm.dual_coef * scale, bias=(svm.bias - decisions.mean(axis=0)) * scale)
