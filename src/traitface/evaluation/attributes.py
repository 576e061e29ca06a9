"""Balanced accuracy of attribute scores on a labels table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from traitface.datasets.labels import AttributeLabelSet
from traitface.datasets.tables import normalize_text
from traitface.errors import DataError
from traitface.model.extraction import extract_subject_templates
from traitface.model.model import Model
from traitface.traits.catalog import ATTRIBUTE_CATALOG


@dataclass(frozen=True)
class AttributeMetrics:
    """Accuracies are fractions and need both classes. A failure to acquire counts as an error."""

    name: str
    balanced_accuracy: float | None
    paper_accuracy: float | None
    positives: int
    negatives: int
    failed_to_acquire: int


def evaluate_attributes(model: Model, label_sets: Sequence[AttributeLabelSet]) -> list[AttributeMetrics]:
    """Return the metrics of each label set. Raises `DataError` for an attribute that `model` lacks."""
    attributes = {
        normalize_text(trait.name): index
        for index, trait in enumerate(model.traits)
        if trait.kind == "attribute"
    }
    if unknown := [labels.name for labels in label_sets if normalize_text(labels.name) not in attributes]:
        raise DataError(
            f"{label_sets[0].source}: the model {model.name} has no attribute {', '.join(unknown)}"
        )
    templates = extract_subject_templates(
        model, (sample.image_path for labels in label_sets for sample in labels.samples)
    )
    metrics = []
    for labels in label_sets:
        index = attributes[normalize_text(labels.name)]
        vectors = (templates.get(sample.image_path) for sample in labels.samples)
        scores = np.array([vector.scores[index] if vector else np.nan for vector in vectors])
        is_positive = np.array([sample.is_positive for sample in labels.samples], bool)
        positives, negatives = scores[is_positive], scores[~is_positive]
        has_both_classes = len(positives) and len(negatives)
        accuracy = float((positives > 0).mean() + (negatives <= 0).mean()) / 2 if has_both_classes else None
        attribute = ATTRIBUTE_CATALOG.get(labels.name)
        paper_accuracy = attribute.paper_accuracy / 100 if attribute else None
        counts = len(positives), len(negatives), int(np.isnan(scores).sum())
        metrics.append(AttributeMetrics(labels.name, accuracy, paper_accuracy, *counts))
    return metrics
