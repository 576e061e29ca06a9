"""Cross-validated verification protocols, subgroup metrics and the worst errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from traitface.datasets.pairs import Pair, assign_folds
from traitface.datasets.pubfig import Coverage
from traitface.datasets.tables import normalize_text
from traitface.enums import TraitSet, VerifierKind
from traitface.fitting.verifier import cross_validate_scores, select_verifier_inputs
from traitface.imaging.io import read_image
from traitface.model.extraction import DEFAULT_FACE_SELECTION, FaceSelection
from traitface.model.model import Model
from traitface.model.pair_templates import PairTemplates
from traitface.utils.arrays import Array, IntArray, factorize
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE, VERDICTS
from traitface.verification.metrics import (
    OperatingPoint,
    ScoredPairs,
    VerificationMetrics,
    compute_correctness,
    compute_metrics,
    cross_validate_threshold,
)
from traitface.verification.results import Comparison, SelectedFace

PSEUDO_LABEL_SUFFIX = " (model-labelled)"

_MAX_FRONTAL_DEGREES = 10
# For each factor, the sign of each attribute score in an easy face.
_EASY_ATTRIBUTE_SIGNS = {
    "lighting": {"Harsh Lighting": -1},
    "expression": {"Mouth Closed": 1, "Smiling": -1},
}

_TRAINING_FOLD = -1


def estimate_difficulty(templates: PairTemplates) -> dict[str, Array]:
    """Label each pair "easy" or "difficult" for each factor. It is easy if it has two easy faces."""
    poses = [vector.metadata.pose for vector in templates.vectors]
    easy_masks = {
        "pose": np.array([max(abs(pose.yaw), abs(pose.pitch)) < _MAX_FRONTAL_DEGREES for pose in poses])
    }
    trait_names = {trait.name for trait in templates.model.traits}
    for factor, signs in _EASY_ATTRIBUTE_SIGNS.items():
        if signs.keys() <= trait_names:
            scores = templates.model.build_input_matrix(templates.vectors, list(signs))
            easy_masks[factor] = (scores * list(signs.values())).min(axis=1) > 0
    labels = np.array(["difficult", "easy"], object)
    return {
        factor + PSEUDO_LABEL_SUFFIX: labels[
            (is_easy[templates.vector_indices].all(axis=1) & templates.acquired_mask).astype(int)
        ]
        for factor, is_easy in easy_masks.items()
    }


class RefitOptions(NamedTuple):
    """The inputs of the paper's verifier, which is refitted for each fold and thresholded at 0."""

    traits: TraitSet
    pose_and_quality: bool = False


@dataclass(frozen=True)
class VerificationEvaluation:
    """The result of a protocol. `groups` has metrics by grouping name and then by group value."""

    model: Model
    face_selection: FaceSelection
    verifier: str
    overall: VerificationMetrics
    groups: dict[str, dict[str, VerificationMetrics]]
    pairs: Sequence[Pair] = field(repr=False)
    scored_pairs: ScoredPairs = field(repr=False)
    coverage: Coverage | None = None


def evaluate_pairs(
    model: Model,
    pairs: Sequence[Pair],
    *,
    refit: RefitOptions | None = None,
    face_selection: FaceSelection = DEFAULT_FACE_SELECTION,
    groups: Mapping[str, Sequence[str]] | None = None,
    training_pairs: Sequence[Pair] = (),
) -> VerificationEvaluation:
    """Score pairs by cross-validation and compute their metrics, overall and for each group.

    Args:
        model: The model that extracts the templates.
        pairs: The test pairs.
        refit: Options for refitting the paper's verifier. Without them, only a threshold is fitted.
        face_selection: How each image's face is selected and masked.
        groups: Each pair's group value, by grouping name. All groups share the thresholds.
        training_pairs: If given, fitting uses these in place of the other folds.

    Raises:
        DataError: No pair has two detected faces, or refitting lacks mated or non-mated pairs.
        ModelError: The model has no verifier, or no traits for `refit`.
    """
    if refit:
        inputs = select_verifier_inputs(model, *refit)
    else:
        model.require_verifier()
    templates = PairTemplates(model, [*pairs, *training_pairs], face_selection)
    folds = (
        np.repeat([0, _TRAINING_FOLD], [len(pairs), len(training_pairs)])
        if training_pairs
        else assign_folds(pairs)
    )
    source = "the training pairs" if training_pairs else "the other folds"
    if refit:
        scores = cross_validate_scores(templates, folds, VerifierKind.SVM, inputs)
        scored = ScoredPairs(
            templates.is_mated, scores, compute_correctness(scores, templates.is_mated, 0), folds
        )
        verifier = f"the paper's, refitted on {source} with {refit.traits} traits"
    else:
        scored = _score_with_model(templates, folds)
        verifier = f"the model's own, with the threshold chosen on {source}"
    scored = scored.select(np.arange(len(pairs)))
    groupings: dict[str, Sequence[str] | Array] = dict(groups or {})
    for name, values in estimate_difficulty(templates).items():
        if name.removesuffix(PSEUDO_LABEL_SUFFIX) not in map(normalize_text, groupings):
            groupings[name] = values[: len(pairs)]
    overall = compute_metrics(scored)
    group_metrics = {
        name: _compute_group_metrics(scored, values, overall.operating_points)
        for name, values in groupings.items()
    }
    return VerificationEvaluation(model, face_selection, verifier, overall, group_metrics, pairs, scored)


def _score_with_model(templates: PairTemplates, folds: IntArray) -> ScoredPairs:
    (verifier, calibration), acquired = templates.model.require_verifier(), templates.acquired_mask
    scores, log10_lrs = np.full((2, len(folds)), np.nan)
    verdicts = np.full(len(folds), VERDICTS.index("inconclusive"))
    scores[acquired] = templates.compute_scores(verifier, acquired)
    verdicts[acquired], log10_lrs[acquired] = calibration.decide_batch(
        scores[acquired], templates.get_conditions(), DEFAULT_FALSE_MATCH_RATE
    )
    is_correct = cross_validate_threshold(scores, templates.is_mated, folds, log10_lrs)
    return ScoredPairs(templates.is_mated, scores, is_correct, folds, log10_lrs, verdicts)


def _compute_group_metrics(
    scored: ScoredPairs, values: Sequence[str] | Array, shared_points: Sequence[OperatingPoint]
) -> dict[str, VerificationMetrics]:
    codes, names = factorize(values)
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    indices_by_name = dict(zip(names, groups, strict=True))
    return {
        name: compute_metrics(scored.select(indices_by_name[name]), shared_points) for name in sorted(names)
    }


class ErrorCase(NamedTuple):
    pair: Pair
    comparison: Comparison


def find_worst_errors(evaluation: VerificationEvaluation, is_mated: bool, max_count: int) -> list[ErrorCase]:
    """Return the lowest-scoring false non-matches if `is_mated`, else the highest-scoring false matches."""
    scored, model = evaluation.scored_pairs, evaluation.model
    if model.verifier is None:
        return []
    error_indices = np.flatnonzero(
        ~scored.is_correct & (scored.is_mated == is_mated) & ~np.isnan(scored.scores)
    )
    errors = []
    for index in error_indices[
        np.argsort(scored.scores[error_indices] * (1 if is_mated else -1))[:max_count]
    ].tolist():
        pair = evaluation.pairs[index]
        a, b = (
            (SelectedFace(face.box, 1, 1, aligned.pixels), aligned)
            for path in pair[:2]
            for face, aligned in evaluation.face_selection.select_faces(read_image(path), model.detector)
        )
        errors.append(ErrorCase(pair, model.compare_faces(a, b)))
    return errors
