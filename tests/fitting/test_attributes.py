from pathlib import Path

import numpy as np
import pytest

from traitface.alignment.crops import detect_and_align
from traitface.datasets.labels import AttributeLabel, AttributeLabelSet
from traitface.fitting.attributes import evaluate_attribute
from traitface.fitting.splits import make_attribute_splits
from traitface.imaging.io import read_image

SCORES = {Path(f"{index}.jpg"): index / 2000 for index in range(2000)}
WEAK_LABELS = [AttributeLabel(path, score > 0.9, path.stem) for path, score in SCORES.items()]


@pytest.mark.parametrize(
    ("weak_labels", "expected"), [(None, 0.3), (WEAK_LABELS, pytest.approx(0.88, abs=0.021)), ([], None)]
)
def test_evaluate_attribute_chooses_threshold_on_weak_labels(weak_labels, expected, detector, hopper_image):
    """Only the top tenth is positive, but the classifier also scores the unlabeled middle range high."""
    samples = [sample for sample in WEAK_LABELS if sample.is_positive or SCORES[sample.image_path] < 0.3]
    labels = AttributeLabelSet("Dot", samples, "synthetic", weak_labels=weak_labels)
    faces = dict.fromkeys(SCORES, detect_and_align(read_image(hopper_image), detector))
    (split,) = make_attribute_splits([labels], faces)
    trait, _ = evaluate_attribute(
        labels,
        "face",
        0,
        split,
        lambda subset: np.array([SCORES[sample.image_path] for sample in subset]),
        [],
    )
    assert trait.report_threshold == expected
