from random import Random

import pytest

pytest.importorskip("torch")

from traitface.alignment.crops import detect_and_align
from traitface.imaging.io import read_image
from traitface.training import quality
from traitface.training.transforms import apply_random_corruption


def test_train_corruption_scorer_scores_corrupted_faces_higher(
    default_model, detector, images_by_identity, tmp_path, monkeypatch
):
    monkeypatch.setattr(quality, "CORRUPTION_PAIRS_PER_BATCH", 10)
    faces = [detect_and_align(read_image(paths[0]), detector) for paths in images_by_identity.values()]
    scorer = quality.train_corruption_scorer(default_model, faces, 120, tmp_path / "corruption.safetensors")
    corrupted = [apply_random_corruption(face, Random(seed)) for seed, face in enumerate(faces * 3)]
    assert scorer.score(corrupted).mean() > scorer.score(faces).mean() + 0.4
