"""Identity-disjoint, class-balanced splits of attribute labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from traitface.alignment.crops import AlignedFace
from traitface.datasets.labels import AttributeLabel, AttributeLabelSet
from traitface.errors import DataError
from traitface.utils.arrays import BoolArray, FloatArray
from traitface.utils.hashing import hash_image_path, hash_text

MIN_SAMPLES_PER_CLASS = 10

_MAX_TRAIN_SAMPLES, _MAX_VALIDATION_SAMPLES = 5000, 2000
_THUMBNAIL_FACE_HEIGHT = 55  # pixels


class AttributeSplit(NamedTuple):
    """An attribute's samples. `train` and `validation` alternate between positives and negatives.

    `threshold_set` holds the held-out samples from which the report threshold is chosen.
    """

    train: list[AttributeLabel]
    validation: list[AttributeLabel]
    threshold_set: list[AttributeLabel]


def is_held_out(identity: str) -> bool:
    """Select one identity in five. These train no trait; they validate, fit verifiers and calibrate."""
    # The shipped weights were trained on this split, so the hashed text must not change.
    return hash_text(f"held out: {identity}") % 5 == 0


def make_attribute_splits(
    label_sets: Sequence[AttributeLabelSet],
    faces: Mapping[Path, AlignedFace],
    min_samples_per_class: int = MIN_SAMPLES_PER_CLASS,
) -> list[AttributeSplit]:
    """Split each label set by identity, ignoring the images that are not in `faces`.

    Raises:
        DataError: A class has fewer than `min_samples_per_class` training samples, or no held-out sample.
    """
    splits = []
    for labels in label_sets:
        samples = [sample for sample in labels.samples if sample.image_path in faces]
        samples.sort(key=lambda sample: hash_image_path(sample.image_path))
        train = _balance_classes((sample for sample in samples if not is_held_out(sample.identity)), faces)
        validation = _balance_classes((sample for sample in samples if is_held_out(sample.identity)), faces)
        train, validation = train[:_MAX_TRAIN_SAMPLES], validation[:_MAX_VALIDATION_SAMPLES]
        if len(train) < 2 * min_samples_per_class or not validation:
            raise DataError(
                f"{labels.source}: too few labels for {labels.name}: {len(train) // 2} per class for "
                f"training and {len(validation) // 2} for validation; "
                f"at least {min_samples_per_class} and 1 are required"
            )
        weak_labels = [
            sample
            for sample in labels.weak_labels or ()
            if sample.image_path in faces and is_held_out(sample.identity)
        ]
        splits.append(
            AttributeSplit(train, validation, validation if labels.weak_labels is None else weak_labels)
        )
    return splits


def is_thumbnail(face: AlignedFace) -> bool:
    return face.metadata.quality.face_height < _THUMBNAIL_FACE_HEIGHT


def get_positive_mask(samples: Sequence[AttributeLabel]) -> BoolArray:
    return np.array([sample.is_positive for sample in samples])


def compute_balancing_weights(samples: Sequence[AttributeLabel]) -> FloatArray:
    """Return sample weights that give each group's majority class the total weight of its minority class."""
    keys = [(sample.group, sample.is_positive) for sample in samples]
    counts = Counter(keys)
    return np.array([min(1, counts[group, not label] / counts[group, label]) for group, label in keys])


def _balance_classes(
    samples: Iterable[AttributeLabel], faces: Mapping[Path, AlignedFace]
) -> list[AttributeLabel]:
    """Pair positives with negatives of the same group. Thumbnails are grouped separately and come last."""
    groups: dict[tuple[bool, str], tuple[list[AttributeLabel], list[AttributeLabel]]]
    groups = defaultdict(lambda: ([], []))
    for sample in samples:
        groups[is_thumbnail(faces[sample.image_path]), sample.group][not sample.is_positive].append(sample)
    balanced: list[AttributeLabel] = []
    for thumbnails in (False, True):
        pairs = [zip(*classes, strict=False) for key, classes in groups.items() if key[0] == thumbnails]
        balanced += chain.from_iterable(filter(None, chain.from_iterable(zip_longest(*pairs))))
    return balanced
