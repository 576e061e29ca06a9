"""Centering and measuring the face network's attributes on held-out people."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from traitface.alignment.crops import AlignedFace
from traitface.datasets.labels import AttributeLabel, AttributeLabelSet
from traitface.fitting.attributes import evaluate_attribute
from traitface.fitting.splits import (
    compute_balancing_weights,
    get_positive_mask,
    is_thumbnail,
    make_attribute_splits,
)
from traitface.model.model import Model
from traitface.training.data import Corpus
from traitface.training.pseudo_labels.assembly import build_public_labels
from traitface.training.recipes.default.held_out import DAMAGED, HeldOutFaces
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.traits.types import Trait
from traitface.utils.arrays import FloatArray
from traitface.utils.hashing import hash_image_path, hash_text

_MAX_TEACHER_FACES = 4000
_MIN_TEACHER_SCORE = 0.3  # less certain faces get no pseudo-label


def calibrate_attributes(
    corpus: Corpus, held_out: HeldOutFaces, teacher: Model
) -> tuple[tuple[Trait, ...], FloatArray, list[dict[str, object]]]:
    """Center each attribute between its classes on a third of the people, and measure it on the rest.

    An attribute without public labels is compared with the attribute `teacher`, and keeps its threshold.

    Returns:
        The traits, the bias to add to each logit, and the model card's entries.
    """
    rows = {sample.path: row for row, sample in enumerate(held_out.samples) if sample.dataset != DAMAGED}
    faces = {path: held_out.samples[row].face for path, row in rows.items()}
    label_sets = {
        labels.name: labels
        for labels in (*_label_by_teacher(corpus, faces, teacher), *build_public_labels(corpus, faces))
    }
    teacher_entries = {entry["name"]: entry for entry in teacher.card["attributes"]}
    bias, traits, reports = np.zeros(len(ATTRIBUTE_CATALOG), np.float32), [], []

    def compute_logits(column: int, samples: Sequence[AttributeLabel]) -> FloatArray:
        logits: FloatArray = held_out.outputs.attribute_logits[
            [rows[sample.image_path] for sample in samples], column
        ]
        return logits + bias[column]

    def compute_scores(column: int, samples: Sequence[AttributeLabel]) -> FloatArray:
        return np.tanh(compute_logits(column, samples))

    for column, name in enumerate(ATTRIBUTE_CATALOG):
        labels = label_sets[name]
        samples = [sample for sample in labels.samples if sample.image_path in faces]
        centering = [s for s in samples if _is_for_centering(s) and not is_thumbnail(faces[s.image_path])]
        weights = compute_balancing_weights(centering)
        if weights.any() and not labels.is_pseudo_labeled:
            classifier = LogisticRegression().fit(
                compute_logits(column, centering)[:, None], get_positive_mask(centering), weights
            )
            bias[column] = classifier.intercept_[0] / max(classifier.coef_[0, 0], 0.1)
        trait = teacher.traits[teacher.trait_indices[name]]
        measured = [sample for sample in samples if not _is_for_centering(sample)]
        if compute_balancing_weights(measured).any():
            [split] = make_attribute_splits([replace(labels, samples=measured)], faces, 0)
            positives = teacher_entries[name]["positives"]
            fitted, report = evaluate_attribute(
                labels, "face", positives, split, partial(compute_scores, column), []
            )
            trait = trait if labels.is_pseudo_labeled else fitted
            reports.append(report.to_card_entry())
        traits.append(trait)
    return tuple(traits), bias, reports


def _is_for_centering(sample: AttributeLabel) -> bool:
    return hash_text(sample.identity) % 3 == 0


def _label_by_teacher(
    corpus: Corpus, faces: Mapping[Path, AlignedFace], teacher: Model
) -> Iterator[AttributeLabelSet]:
    candidates = (path for path in corpus.celeba.image_paths if path in faces)
    paths = sorted(candidates, key=hash_image_path)[:_MAX_TEACHER_FACES]
    vectors = list(teacher.compute_trait_vectors(faces[path] for path in paths))
    scores = teacher.build_input_matrix(vectors, list(ATTRIBUTE_CATALOG))
    for name, column in zip(ATTRIBUTE_CATALOG, scores.T.tolist(), strict=True):
        samples = [
            AttributeLabel(path, score > 0, corpus.get_identity(path), "")
            for path, score in zip(paths, column, strict=True)
            if abs(score) > _MIN_TEACHER_SCORE
        ]
        yield AttributeLabelSet(name, samples, teacher.name, is_pseudo_labeled=True)
