"""The paper's attribute classifiers: forward selection among all low-level features, then an RBF SVM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from traitface.alignment.crops import AlignedFace
from traitface.datasets.labels import AttributeLabel, AttributeLabelSet
from traitface.fitting.classifiers import fit_svm, reduce_support_vectors, select_features_forward
from traitface.fitting.projections import fit_pca_projection
from traitface.fitting.splits import (
    MIN_SAMPLES_PER_CLASS,
    AttributeSplit,
    get_positive_mask,
    make_attribute_splits,
)
from traitface.traits.features import ALL_FEATURES, Feature, PixelMaps, Projection
from traitface.traits.svm import RbfSvm, SvmScorer, TraitClassifier, concatenate_features
from traitface.traits.types import Trait, make_attribute_trait
from traitface.utils.arrays import BoolArray, FloatArray, IntArray
from traitface.utils.hashing import hash_text
from traitface.utils.parallel import map_with_single_blas_thread
from traitface.utils.progress import track_progress

PAPER_MIN_SAMPLES_PER_CLASS = 500
MAX_SUPPORT_VECTORS = 160

_MAX_SELECTION_SAMPLES = 2400
_PCA_DIMENSIONS = {"direction": 96, "rgb": 40, "hsv": 40, "edges": 40}
_CANDIDATES_PER_STEP = 5
_GAMMA, _COST = 0.5, 1.0
_MIN_REPORT_PRECISION, _MIN_REPORT_RECALL = 0.8, 0.15
_MAX_PREVALENCE = 0.15

type ScoreFunction = Callable[[Sequence[AttributeLabel]], FloatArray]


@dataclass(frozen=True)
class AttributeTrainingReport:
    """How an attribute was trained. With pseudo-labels, `validation_accuracy` is agreement with them."""

    name: str
    source: str
    is_pseudo_labeled: bool
    positives: int
    validation_accuracy: float
    validation_count: int
    features: list[str]

    def to_card_entry(self) -> dict[str, object]:
        """Return the entry of the model card's "attributes" list. Its keys are stored and public."""
        return {
            "name": self.name,
            "source": self.source,
            "model_labelled": self.is_pseudo_labeled,
            "positives": self.positives,
            "held_out": self.validation_accuracy,
            "held_out_faces": self.validation_count,
            "features": self.features,
        }


def fit_attributes(
    label_sets: Sequence[AttributeLabelSet],
    faces: Mapping[Path, AlignedFace],
    min_samples_per_class: int = MIN_SAMPLES_PER_CLASS,
    max_support_vectors: int | None = MAX_SUPPORT_VECTORS,
) -> tuple[SvmScorer, list[AttributeTrainingReport]]:
    """Select features and fit an SVM for each label set.

    Args:
        label_sets: The labels of each attribute.
        faces: The aligned face of each labeled image in which one was detected.
        min_samples_per_class: Required number of training positives, and of negatives.
        max_support_vectors: Limit for each SVM, or None to skip support vector reduction.

    Raises:
        DataError: An attribute has too few labels.
    """
    splits = make_attribute_splits(label_sets, faces, min_samples_per_class)
    bank = _FeatureBank(faces, splits)

    def fit_attribute(index: int) -> tuple[list[Feature], RbfSvm, Trait, AttributeTrainingReport]:
        labels, split = label_sets[index], splits[index]
        features = _select_features(bank, split.train[:_MAX_SELECTION_SAMPLES], labels.regions)
        inputs = bank.concatenate(features, bank.get_rows(split.train))
        svm = fit_svm(inputs, get_positive_mask(split.train), _GAMMA, _COST)
        svm = reduce_support_vectors(svm, inputs, max_support_vectors)

        def compute_scores(samples: Sequence[AttributeLabel]) -> FloatArray:
            return np.tanh(svm.decision_function(bank.concatenate(features, bank.get_rows(samples)))[:, 0])

        trait, report = evaluate_attribute(
            labels, features[0].region, len(split.train) // 2, split, compute_scores, [*map(str, features)]
        )
        return features, svm, trait, report

    jobs = map_with_single_blas_thread(fit_attribute, range(len(splits)))
    results = list(track_progress(jobs, "Fitting attributes", len(splits)))
    used_features = sorted({feature for features, *_ in results for feature in features})
    classifiers = tuple(
        TraitClassifier((trait,), tuple(map(used_features.index, features)), svm)
        for features, svm, trait, _ in results
    )
    projections = tuple(bank.projections[feature] for feature in used_features)
    return SvmScorer(projections, classifiers), [report for *_, report in results]


def evaluate_attribute(
    labels: AttributeLabelSet,
    region: str,
    positive_count: int,
    split: AttributeSplit,
    compute_scores: ScoreFunction,
    feature_names: list[str],
) -> tuple[Trait, AttributeTrainingReport]:
    """Measure a classifier's balanced accuracy and choose its report threshold, on held-out samples.

    Args:
        labels: The attribute's labels.
        region: The face region to record in the trait.
        positive_count: The number of training positives, for the report.
        split: The split of `labels`.
        compute_scores: Returns a score from -1 to 1 for each sample.
        feature_names: The classifier's inputs, for the report.
    """
    scores, is_positive = compute_scores(split.validation), get_positive_mask(split.validation)
    accuracy = float((scores[is_positive] > 0).mean() + (scores[~is_positive] <= 0).mean()) / 2
    report = AttributeTrainingReport(
        labels.name,
        labels.source,
        labels.is_pseudo_labeled,
        positive_count,
        accuracy,
        len(scores),
        feature_names,
    )
    threshold = None
    if samples := split.threshold_set:
        prevalence = float(get_positive_mask(labels.weak_labels or labels.samples).mean())
        threshold = _find_report_threshold(compute_scores(samples), get_positive_mask(samples), prevalence)
    return make_attribute_trait(labels.name, region, threshold), report


def _find_report_threshold(scores: FloatArray, is_positive: BoolArray, prevalence: float) -> float | None:
    """Return the lowest threshold with the required precision and recall at the attribute's prevalence."""
    # Without the cap, a common attribute such as No Eyewear would be reported on almost no evidence.
    prevalence = min(prevalence, _MAX_PREVALENCE)
    for threshold in np.arange(0.3, 1, 0.01):
        recall = (scores[is_positive] > threshold).mean()
        false_positive_rate = ((scores[~is_positive] > threshold).sum() + 0.5) / (~is_positive).sum()
        precision = prevalence * recall / (prevalence * recall + (1 - prevalence) * false_positive_rate)
        if recall >= _MIN_REPORT_RECALL and precision >= _MIN_REPORT_PRECISION:
            return round(float(threshold), 2)
    return None


class _FeatureBank:
    """Every low-level feature of every image, after a PCA that is fitted on training images only."""

    def __init__(self, faces: Mapping[Path, AlignedFace], splits: Sequence[AttributeSplit]):
        train_paths = dict.fromkeys(sample.image_path for split in splits for sample in split.train)
        held_out = (sample for split in splits for sample in (*split.validation, *split.threshold_set))
        paths = train_paths | dict.fromkeys(sample.image_path for sample in held_out)
        self._rows = {path: row for row, path in enumerate(paths)}
        self.projections: dict[Feature, Projection] = {}
        self.values: dict[Feature, FloatArray] = {}
        pixel_maps = PixelMaps([faces[path] for path in paths])

        def project_features(features: list[Feature]) -> None:
            batches = np.array_split(pixel_maps.get_values(*features[0][:2]), len(paths) // 256 + 1)
            for feature in features:
                values = np.vstack([feature.extract_from_values(batch) for batch in batches])
                dimension = _PCA_DIMENSIONS[feature.pixel_value]
                self.projections[feature] = fit_pca_projection(feature, values[: len(train_paths)], dimension)
                self.values[feature] = self.projections[feature].apply(values)

        # Features with the same region and pixel value share a pixel map.
        groups = [list(group) for _, group in groupby(ALL_FEATURES, key=lambda feature: feature[:2])]
        jobs = map_with_single_blas_thread(project_features, groups)
        list(track_progress(jobs, "Computing features", len(groups)))

    def get_rows(self, samples: Sequence[AttributeLabel]) -> IntArray:
        return np.array([self._rows[sample.image_path] for sample in samples])

    def concatenate(self, features: Sequence[Feature], rows: IntArray) -> FloatArray:
        return concatenate_features([self.values[feature][rows] for feature in features])


def _select_features(
    bank: _FeatureBank, samples: list[AttributeLabel], regions: Sequence[str] | None
) -> list[Feature]:
    rows, is_positive = bank.get_rows(samples), get_positive_mask(samples)
    signs = np.where(is_positive, 1, -1).astype(np.float32)
    is_validation = _make_validation_mask(samples, is_positive)
    features = [feature for feature in ALL_FEATURES if regions is None or feature.region in regions]
    ridge_decisions = np.stack(
        [_compute_ridge_decisions(bank.values[feature][rows], signs, is_validation) for feature in features]
    )

    def rank_candidates(decisions: FloatArray | None) -> list[Feature]:
        """Rank by partial correlation with the labels; an SVM for each of 360 features would take hours."""
        covariates = np.ones((is_validation.sum(), 1)) if decisions is None else np.vander(decisions, 2)
        residuals = ridge_decisions - (ridge_decisions @ np.linalg.pinv(covariates).T) @ covariates.T
        correlations = residuals @ signs[is_validation] / (np.linalg.norm(residuals, axis=1) + 1e-6)
        # Features of one pixel map are nearly redundant, so only the best of them is kept.
        best = {features[index][:2]: index for index in np.argsort(correlations)}
        ranking = sorted(best.values(), key=lambda index: -correlations[index])
        return [features[index] for index in ranking[:_CANDIDATES_PER_STEP]]

    def evaluate_subset(subset: list[Feature]) -> tuple[float, FloatArray]:
        inputs = bank.concatenate(subset, rows)
        svm = fit_svm(inputs[~is_validation], is_positive[~is_validation], _GAMMA, _COST)
        decisions = svm.decision_function(inputs[is_validation])[:, 0]
        # The 0-1 loss is too noisy for selection, so it is smoothed.
        return float(np.mean(1 - np.tanh(2 * decisions * signs[is_validation]))), decisions

    return select_features_forward(rank_candidates, evaluate_subset, min_gain=0.002)


def _make_validation_mask(samples: Sequence[AttributeLabel], is_positive: BoolArray) -> BoolArray:
    """Select half of each class, keeping an identity's samples together where possible."""
    order = np.argsort([hash_text(sample.identity) for sample in samples], kind="stable")
    mask = np.zeros(len(samples), bool)
    for in_class in (is_positive, ~is_positive):
        mask[order[in_class[order]][: in_class.sum() // 2]] = True
    return mask


def _compute_ridge_decisions(inputs: FloatArray, signs: FloatArray, is_validation: BoolArray) -> FloatArray:
    train = inputs[~is_validation]
    gram = train.T @ train + 0.005 * len(train) * np.eye(inputs.shape[1], dtype=np.float32)
    decisions: FloatArray = inputs[is_validation] @ np.linalg.solve(gram, train.T @ signs[~is_validation])
    return decisions
