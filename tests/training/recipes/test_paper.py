from functools import partial

import onnx
import pytest

pytest.importorskip("torch")

from tests.onnx_helpers import build_embedding_network
from tests.training.recipes.toy_corpus import PINS_PEOPLE, FakeSiglipEncoder, write_toy_corpus
from traitface.datasets import pins
from traitface.fitting import attributes, classifiers, similes
from traitface.model.serialization import load_model
from traitface.training import quality
from traitface.training.pseudo_labels import assembly, voting
from traitface.training.recipes import calibration, paper
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.traits.types import CORRUPTION_TRAIT, OCCLUSION_TRAIT
from traitface.verification.quality_flags import FlagThresholds


@pytest.fixture
def toy_settings(monkeypatch):
    balanced_prompts = {
        name: prompts._replace(positive_fraction=0.4, negative_fraction=0.4)
        for name, prompts in voting.ATTRIBUTE_PROMPTS.items()
    }
    # Scorers trained on random labels for a few steps would flag every face.
    thresholds = FlagThresholds(unusable_corruption=1, corruption=1, occlusion=1, age=1)
    for module, name, value in (
        (assembly, "SiglipEncoder", FakeSiglipEncoder),
        (voting, "ATTRIBUTE_PROMPTS", balanced_prompts),
        (paper, "Model", partial(paper.Model, flag_thresholds=thresholds)),
        (pins, "_IDENTITIES", PINS_PEOPLE),
        (attributes, "PAPER_MIN_SAMPLES_PER_CLASS", 2),
        (attributes, "ALL_FEATURES", attributes.ALL_FEATURES[::36]),
        (attributes, "_CANDIDATES_PER_STEP", 1),
        (classifiers, "MAX_SELECTED_FEATURES", 1),
        (similes, "SIMILE_REGIONS", ("face", "eyes")),
        (quality, "OCCLUSION_BATCH_SIZE", 16),
        (quality, "OCCLUSION_STEPS", 2),
        (quality, "CORRUPTION_PAIRS_PER_BATCH", 6),
        (paper, "CORRUPTION_STEPS", 2),
        (calibration, "_MAX_DEGRADED_FACES", 3),
        (calibration, "_NON_MATED_PAIRS", 300),
    ):
        monkeypatch.setattr(module, name, value)


def test_train_paper_builds_working_model_from_toy_corpus(
    run_cli, toy_settings, images_by_identity, tmp_path
):
    write_toy_corpus(tmp_path / "data", images_by_identity)
    onnx.save(build_embedding_network(), tmp_path / "teacher.onnx")
    result = run_cli(
        *("train", "paper", tmp_path / "data", "--teacher", tmp_path / "teacher.onnx", "--device", "cpu"),
        *("--work", tmp_path / "work", "--out", tmp_path / "out"),
    )
    assert result.exit_code == 0, result.stderr
    model = load_model(tmp_path / "out")
    names = [trait.name for trait in model.traits]
    assert names[:65] == list(ATTRIBUTE_CATALOG) and names[-2:] == [OCCLUSION_TRAIT, CORRUPTION_TRAIT]
    assert {trait.person for trait in model.traits[65:-2]} == set(PINS_PEOPLE)
    assert (
        next(entry for entry in model.card["attributes"] if entry["name"] == "Color Photo")["held_out"] > 0.7
    )
    first, second = list(images_by_identity.values())[:2]
    assert model.verify(first[0], first[0]).score > model.verify(first[0], second[0]).score
