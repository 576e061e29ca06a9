import tracemalloc
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import traitface
from traitface.datasets.pairs import Pair
from traitface.evaluation.protocols import select_refit_options
from traitface.evaluation.verification import evaluate_pairs
from traitface.reporting.serializers import serialize_evaluation
from traitface.reporting.tables import format_shared_threshold_tables

IMAGE_PATHS = [Path(f"{index}.jpg") for index in range(101)]


@dataclass(frozen=True)
class FirstTraitVerifier:
    """Scores a pair by the first trait of its first face."""

    input_names: tuple[str, ...]

    def score(self, a, b):
        return a[:, 0].copy()


@pytest.fixture
def synthetic_model(hopper_image, monkeypatch):
    """A model that scores a pair as i / 100 if its first image is `IMAGE_PATHS[i]`."""
    model = traitface.load_model("paper")
    vector = model.describe(hopper_image)[0].traits
    templates = {
        path: replace(vector, scores=np.full_like(vector.scores, index / 100))
        for index, path in enumerate(IMAGE_PATHS)
    }
    monkeypatch.setattr("traitface.model.pair_templates.extract_subject_templates", lambda *_: templates)
    return replace(model, verifier=FirstTraitVerifier(tuple(trait.name for trait in model.traits)))


def make_pairs(score_percent, is_mated, count):
    return [Pair(IMAGE_PATHS[score_percent], IMAGE_PATHS[0], is_mated)] * count


def test_evaluate_pairs_measures_groups_at_shared_threshold(synthetic_model):
    easy = make_pairs(10, False, 500) + make_pairs(50, True, 100)
    hard = make_pairs(30, False, 490) + make_pairs(60, False, 10) + make_pairs(50, True, 100)
    groups = {"site": ["easy"] * 600 + ["hard"] * 600}
    evaluation = evaluate_pairs(synthetic_model, easy + hard, groups=groups)
    document = serialize_evaluation(evaluation)
    for name, expected_fmr in (("easy", 0), ("hard", 0.02)):
        group = document["groups"]["site"][name]
        point = group["operating_points"][1]
        assert point["threshold"] == document["operating_points"][1]["threshold"] == pytest.approx(0.3)
        assert point["observed_false_match_rate"] == group["false_match_rate"] == expected_fmr
    _, rows = format_shared_threshold_tables(evaluation.groups["site"]).values()
    assert [row[1].split()[0] for row in rows] == ["0.00%", "2.00%"]


def test_select_refit_options_keeps_any_verifier_but_the_papers(synthetic_model):
    assert select_refit_options(synthetic_model, None, False) is None
    assert select_refit_options(traitface.load_model("paper"), None, False) is not None


def test_evaluate_pairs_allocates_no_pairs_by_traits_matrix(synthetic_model):
    pairs = make_pairs(10, False, 10_000) + make_pairs(50, True, 10_000)
    tracemalloc.start()
    try:
        assert evaluate_pairs(synthetic_model, pairs).overall.accuracy == 1
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    matrix_bytes = len(pairs) * len(synthetic_model.traits) * 4
    assert peak_bytes < matrix_bytes / 2
