"""Fitting and cross-validating verifiers on pairs of trait vectors."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from traitface.enums import TraitSet, VerifierKind
from traitface.errors import DataError, ModelError
from traitface.fitting.classifiers import fit_logistic, fit_svm, reduce_support_vectors
from traitface.model.model import Model
from traitface.model.pair_templates import PairTemplates
from traitface.traits.types import Trait
from traitface.utils.arrays import BoolArray, FloatArray, IntArray
from traitface.utils.progress import track_progress
from traitface.verification.metrics import compute_cllr
from traitface.verification.verifiers import (
    POSE_AND_QUALITY_TRAITS,
    CosineVerifier,
    SvmVerifier,
    Verifier,
    compute_pair_features,
)

_MAX_SUPPORT_VECTORS = 100
_GAMMA, _COST = 0.25, 1.0
_MAX_WHOLE_FACE_FRACTION = 0.4
_DISTANCE_WEIGHTS, _MIN_PAIRS_FOR_DISTANCE = (0, 0.2), 5000
_TRAIT_KINDS = {TraitSet.ATTRIBUTES: ("attribute",), TraitSet.SIMILES: ("simile",)}


def select_verifier_inputs(model: Model, traits: TraitSet, pose_and_quality: bool) -> list[Trait]:
    """Return the traits for a new verifier, with sensitive ones only if the model's verifier has them.

    Raises:
        ModelError: The model has no trait in the set `traits`.
    """
    current_names = set(model.verifier.input_names if model.verifier else ())
    kinds = _TRAIT_KINDS.get(traits, ("attribute", "simile"))
    inputs = [
        trait
        for trait in model.traits
        if trait.kind in kinds and (trait.name in current_names or not trait.sensitive)
    ]
    if not inputs:
        raise ModelError(f"{model.name}: has no {' or '.join(kinds)} traits for a verifier to read")
    return inputs + list(POSE_AND_QUALITY_TRAITS if pose_and_quality else ())


def fit_verifier(
    kind: VerifierKind, inputs: Sequence[Trait], a: FloatArray, b: FloatArray, is_mated: BoolArray
) -> Verifier:
    """Fit an SVM or cosine verifier.

    Args:
        kind: The type of verifier.
        inputs: The D traits that it reads.
        a: Trait scores of each pair's first face, shape (N, D).
        b: Trait scores of each pair's second face, shape (N, D).
        is_mated: Whether each pair shows one person, shape (N,).

    Raises:
        DataError: All pairs are of one class.
    """
    if is_mated.all() or not is_mated.any():
        raise DataError("the training folds need same-person and different-person pairs with detected faces")
    return (fit_svm_verifier if kind == VerifierKind.SVM else fit_cosine_verifier)(inputs, a, b, is_mated)


def cross_validate_scores(
    templates: PairTemplates, folds: IntArray, kind: VerifierKind, inputs: Sequence[Trait]
) -> FloatArray:
    """Score each pair with a verifier that is fitted on the other folds.

    Returns:
        Scores of shape (N,), with NaN where a face was not detected. Pairs with a negative fold index
        are used for training only, and also get NaN.
    """
    scores, is_acquired = np.full(len(folds), np.nan), templates.acquired_mask
    names = [trait.name for trait in inputs]
    test_folds = np.unique(folds[is_acquired & (folds >= 0)])
    for fold in track_progress(test_folds, "Fitting a verifier for each fold"):
        is_train, is_test = is_acquired & (folds != fold), is_acquired & (folds == fold)
        verifier = fit_verifier(kind, inputs, *templates.get_training_pairs(names, is_train))
        scores[is_test] = templates.compute_scores(verifier, is_test)
    return scores


def fit_svm_verifier(
    inputs: Sequence[Trait], a: FloatArray, b: FloatArray, is_mated: BoolArray
) -> SvmVerifier:
    """Fit the paper's RBF SVM on pair features. The arguments are those of `fit_verifier`."""
    features = compute_pair_features(a, b)
    mean, std = features.mean(axis=0), features.std(axis=0) + np.float32(1e-4)
    features -= mean
    # The kernel weights all columns equally, so each is scaled by how well it separates the classes.
    separation = np.abs(features[is_mated].mean(axis=0) - features[~is_mated].mean(axis=0))
    discriminability = separation / std + np.float32(0.01)
    scale = discriminability / np.linalg.norm(discriminability) / std
    features *= scale
    svm = reduce_support_vectors(fit_svm(features, is_mated, _GAMMA, _COST), features, _MAX_SUPPORT_VECTORS)
    return SvmVerifier(tuple(trait.name for trait in inputs), mean, scale, svm)


def fit_cosine_verifier(
    inputs: Sequence[Trait], a: FloatArray, b: FloatArray, is_mated: BoolArray
) -> CosineVerifier:
    """Fit a weighted cosine similarity. The arguments are those of `fit_verifier`."""
    mean = (a.mean(axis=0) + b.mean(axis=0)) / 2
    scale = np.sqrt(_fit_cosine_weights(inputs, a - mean, b - mean, is_mated)).astype(np.float32)
    scale /= np.median(np.linalg.norm((a - mean) * scale, axis=1)) + np.float32(1e-9)
    names = tuple(trait.name for trait in inputs)
    distance_weights = _DISTANCE_WEIGHTS if len(is_mated) >= _MIN_PAIRS_FOR_DISTANCE else (0,)
    candidates = (CosineVerifier(names, mean, scale, weight) for weight in distance_weights)
    return min(candidates, key=lambda verifier: _compute_calibrated_cllr(verifier.score(a, b), is_mated))


def _compute_calibrated_cllr(scores: FloatArray, is_mated: BoolArray) -> float:
    classifier = fit_logistic(scores[:, None].astype(float), is_mated, 1e4, balanced=True)
    return compute_cllr(classifier.decision_function(scores[:, None]) / np.log(10), is_mated)


def _fit_cosine_weights(
    inputs: Sequence[Trait], a: FloatArray, b: FloatArray, is_mated: BoolArray
) -> FloatArray:
    """Minimize the logistic loss on centered scores. The similes of a region share one weight."""
    group_names, group_ids = np.unique(
        [trait.region if trait.kind == "simile" else f" {trait.name}" for trait in inputs],
        return_inverse=True,
    )
    membership = np.eye(len(group_names), dtype=np.float32)[group_ids]
    products, squares_a, squares_b = ((terms @ membership).astype(float) for terms in (a * b, a * a, b * b))
    sample_weight = np.where(is_mated, 0.5 / is_mated.sum(), 0.5 / (~is_mated).sum())

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        log_weights, slope, threshold = parameters[:-2], 20 * parameters[-2], parameters[-1]
        weights = np.exp(log_weights)
        energy_a, energy_b = squares_a @ weights + 1e-9, squares_b @ weights + 1e-9
        norms = np.sqrt(energy_a * energy_b)
        cosines = products @ weights / norms
        logits = slope * (cosines - threshold)
        l2_gradient = 0.2 / len(is_mated) * log_weights
        loss = sample_weight @ np.logaddexp(0, np.where(is_mated, -logits, logits))
        errors = sample_weight * (expit(logits) - is_mated)
        factors = errors * cosines / 2
        gradient = (
            (errors / norms) @ products - (factors / energy_a) @ squares_a - (factors / energy_b) @ squares_b
        )
        return loss + l2_gradient @ log_weights / 2, np.append(
            slope * weights * gradient + l2_gradient,
            [20 * errors @ (cosines - threshold), -slope * errors.sum()],
        )

    initial = np.append(np.zeros(len(group_names)), [1, 0.25])
    weights: FloatArray = np.exp(
        minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B").x[:-2]
    )
    energies, is_whole_face = weights * squares_a.mean(axis=0), group_names == "face"
    # Regional similes explain a decision better than whole-face ones, so they keep most of the weight.
    if is_whole_face.any() and any(trait.kind == "simile" and trait.region != "face" for trait in inputs):
        limit = energies[~is_whole_face].sum() * _MAX_WHOLE_FACE_FRACTION / (1 - _MAX_WHOLE_FACE_FRACTION)
        weights[is_whole_face] *= min(1, limit / energies[is_whole_face].sum())
    return weights[group_ids]
