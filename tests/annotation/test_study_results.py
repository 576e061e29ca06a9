import shutil

import pytest

from traitface.annotation.study import Study
from traitface.annotation.study_results import compute_study_results
from traitface.datasets.pairs import Pair


def answer_all_trials(study):
    for participant in "ABC":
        while trial := study.get_next_trial(participant):
            study.record_answer(trial.token, True, 3)


def test_compute_study_results_evaluates_the_model_on_judged_pairs_only(pairs, default_model, tmp_path):
    study = Study(tmp_path / "study.sqlite", pairs)
    study.record_answer(study.get_next_trial("Ann").token, True, 3)
    results = compute_study_results(study, default_model).values()
    assert [result.model_metrics.pair_count for result in results if result.model_metrics] == [1]


def test_compute_study_results_weights_judgments_by_confidence(pairs, default_model, tmp_path):
    study = Study(tmp_path / "study.sqlite", pairs[:2], required_judgments=3)
    is_mated, seen_cells = {frozenset(pair[:2]): pair.is_mated for pair in pairs}, set()
    for participant in "ABCDEFGHI":
        while trial := study.get_next_trial(participant):
            cell = frozenset(trial.image_paths), trial.mask
            is_first = cell not in seen_cells  # One confident correct answer, then two incorrect guesses.
            study.record_answer(trial.token, is_mated[cell[0]] == is_first, 5 if is_first else 1)
            seen_cells.add(cell)
    for result in compute_study_results(study, default_model).values():
        assert result.individual_accuracy == pytest.approx(1 / 3)
        assert (result.human_metrics.accuracy, result.human_metrics.auc) == (1, 1)


def test_compute_study_results_fits_no_threshold_to_the_pairs(images_by_identity, default_model, tmp_path):
    # Every pair shows one person, but the less similar half is labeled non-mated. A fitted threshold would
    # separate the halves; the model's own decision is "same" for all.
    pairs = []
    for index, paths in enumerate(list(images_by_identity.values())[:3]):
        duplicate = shutil.copy(paths[0], tmp_path / f"{index}.pgm")
        pairs += [Pair(paths[0], duplicate, True), Pair(paths[0], paths[1], False)]
    study = Study(tmp_path / "study.sqlite", pairs, required_judgments=1)
    answer_all_trials(study)
    metrics = compute_study_results(study, default_model)["whole"].model_metrics
    assert (metrics.auc, metrics.accuracy) == (1, 0.5)


def test_compute_study_results_excludes_unshowable_pairs_from_the_target(
    pairs, hopper_image, no_face_image, default_model, tmp_path
):
    (tmp_path / "corrupt.jpg").write_bytes(b"not an image")
    extra_pairs = [Pair(hopper_image, path, False) for path in (no_face_image, tmp_path / "corrupt.jpg")]
    results = compute_study_results(Study(tmp_path / "study.sqlite", pairs[:1] + extra_pairs), default_model)
    assert {
        name: (result.required_count, result.unshowable_pair_count) for name, result in results.items()
    } == {
        "whole": (20, 1),
        "tight": (10, 2),
        "inverse": (10, 2),
    }


def test_compute_study_results_counts_a_model_error_when_no_face_is_found(
    hopper_image, no_face_image, default_model, tmp_path
):
    study = Study(tmp_path / "study.sqlite", [Pair(hopper_image, no_face_image, False)], required_judgments=1)
    answer_all_trials(study)
    metrics = compute_study_results(study, default_model)["whole"].model_metrics
    assert (metrics.pair_count, metrics.failed_to_acquire, metrics.accuracy) == (1, 1, 0)
