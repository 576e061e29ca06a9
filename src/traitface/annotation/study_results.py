"""Human accuracy under each mask condition, beside the model's and the paper's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from traitface.annotation.study import MASK_CONDITIONS, Judgment, Study
from traitface.datasets.pairs import Pair
from traitface.detection.types import Box, Detector
from traitface.errors import PhotoError
from traitface.imaging.io import read_image
from traitface.model.extraction import FaceSelection, extract_subject_templates
from traitface.model.model import Model
from traitface.utils.arrays import BoolArray, FloatArray
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress
from traitface.verification.calibration import VERDICTS
from traitface.verification.metrics import ScoredPairs, VerificationMetrics, compute_metrics

_PAPER_HUMAN_ACCURACY = {"whole": 0.9920, "tight": 0.9753, "inverse": 0.9427}


@dataclass(frozen=True)
class MaskConditionResult:
    """The results under one condition. The accuracy and metrics are None until a pair is judged.

    Attributes:
        required_count: The target number of judgments, over the pairs that can be shown.
        unshowable_pair_count: Pairs with an unreadable file or, under a mask, without a face.
        individual_accuracy: The fraction of correct judgments.
        human_metrics: With the confidence-weighted mean of its judgments as each pair's score.
        model_metrics: On the judged pairs, decided at a likelihood ratio of 1. Nothing is fitted to them.
        paper_accuracy: The pooled human accuracy that the paper reports on LFW.
    """

    judgment_count: int
    required_count: int
    unshowable_pair_count: int
    participant_count: int
    individual_accuracy: float | None
    human_metrics: VerificationMetrics | None
    model_metrics: VerificationMetrics | None
    paper_accuracy: float


def compute_study_results(
    study: Study, model: Model, boxes: Mapping[Path, Box] | None = None
) -> dict[str, MaskConditionResult]:
    """Evaluate the participants and the model.

    Args:
        study: The pairs and their judgments.
        model: A model with a verifier.
        boxes: The subject's bounding box in each image, if the data set provides them.

    Returns:
        The result for each name in `MASK_CONDITIONS`.
    """
    model.require_verifier()
    all_judgments = study.list_judgments()
    is_mated = np.array([pair.is_mated for pair in study.pairs])
    paths = list(dict.fromkeys(path for pair in study.pairs for path in (pair.a, pair.b)))
    detections = map_in_threads(partial(_detect_subject, FaceSelection(None, boxes), model.detector), paths)
    has_face = dict(zip(paths, track_progress(detections, "Checking photographs", len(paths)), strict=True))
    results = {}
    for condition, mask in MASK_CONDITIONS.items():
        judgments = [judgment for judgment in all_judgments if judgment.condition == condition]
        unshowable = {None, False} if mask else {None}
        unshowable_count = sum(
            bool({has_face[pair.a], has_face[pair.b]} & unshowable) for pair in study.pairs
        )
        individual_accuracy = human_metrics = model_metrics = None
        if judgments:
            is_correct = [judgment.is_same == is_mated[judgment.pair_index] for judgment in judgments]
            individual_accuracy = float(np.mean(is_correct))
            human_metrics = _evaluate_participants(judgments, is_mated)
            pairs = [study.pairs[index] for index in sorted({judgment.pair_index for judgment in judgments})]
            model_metrics = _evaluate_model(model, pairs, FaceSelection(mask, boxes), has_face)
        results[condition] = MaskConditionResult(
            judgment_count=len(judgments),
            required_count=study.required_judgments * (len(study.pairs) - unshowable_count),
            unshowable_pair_count=unshowable_count,
            participant_count=len({judgment.participant for judgment in judgments}),
            individual_accuracy=individual_accuracy,
            human_metrics=human_metrics,
            model_metrics=model_metrics,
            paper_accuracy=_PAPER_HUMAN_ACCURACY[condition],
        )
    return results


def _detect_subject(selection: FaceSelection, detector: Detector, path: Path) -> bool | None:
    """Return whether the image shows a face, or None if it cannot be read."""
    try:
        return selection.locate_face(read_image(path), detector)[1] is not None
    except PhotoError:
        return None


def _score_decisions(support: FloatArray, is_mated: BoolArray) -> FloatArray:
    """Return 1 where the sign of `support` is correct, 0.5 for a tie, and 0 otherwise or for NaN."""
    return np.where(support == 0, 0.5, np.where(is_mated, support > 0, support < 0))


def _evaluate_participants(judgments: Sequence[Judgment], is_mated: BoolArray) -> VerificationMetrics:
    pair_indices, rows = np.unique([judgment.pair_index for judgment in judgments], return_inverse=True)
    votes = [judgment.confidence * (1 if judgment.is_same else -1) for judgment in judgments]
    scores, is_mated = np.bincount(rows, votes) / np.bincount(rows), is_mated[pair_indices]
    folds = np.zeros(len(scores), int)
    return compute_metrics(ScoredPairs(is_mated, scores, _score_decisions(scores, is_mated), folds))


def _evaluate_model(
    model: Model, pairs: Sequence[Pair], selection: FaceSelection, has_face: Mapping[Path, bool | None]
) -> VerificationMetrics:
    paths = (path for pair in pairs for path in (pair.a, pair.b) if has_face[path])
    templates = extract_subject_templates(model, paths, selection)
    scores, log10_lrs = np.full((2, len(pairs)), np.nan)
    verdicts = np.full(len(pairs), VERDICTS.index("inconclusive"))
    for index, pair in enumerate(pairs):
        if pair.a in templates and pair.b in templates:
            comparison = model.compare(templates[pair.a], templates[pair.b])
            scores[index], log10_lrs[index] = comparison.score, comparison.log10_lr
            verdicts[index] = VERDICTS.index(comparison.verdict)
    is_mated, folds = np.array([pair.is_mated for pair in pairs]), np.zeros(len(pairs), int)
    correctness = _score_decisions(log10_lrs, is_mated)
    return compute_metrics(ScoredPairs(is_mated, scores, correctness, folds, log10_lrs, verdicts))
