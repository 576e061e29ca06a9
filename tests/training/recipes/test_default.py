import json
import shutil
from functools import partial

import onnx
import pytest

pytest.importorskip("torch")

from tests.onnx_helpers import build_embedding_network
from tests.training.recipes.toy_corpus import PINS_PEOPLE, write_toy_corpus
from traitface.datasets import pins
from traitface.model.serialization import load_model
from traitface.training.face import config, dataset, packing
from traitface.training.finetune import config as finetune_config
from traitface.training.recipes.default import held_out, pairs, recipe, references, verifier
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.verification.quality_flags import FlagThresholds


@pytest.fixture
def toy_settings(monkeypatch):
    small = partial(config.FaceNetworkConfig, trunk_depth=1, fusion_depth=0, synthetic_refresh_steps=3)
    for module, name, value in (
        (config, "FaceNetworkConfig", small),
        (
            finetune_config,
            "FineTuningConfig",
            partial(finetune_config.FineTuningConfig, other_face_fraction=1),
        ),
        (pins, "_IDENTITIES", PINS_PEOPLE),
        # To a random teacher, all faces look alike.
        (dataset, "_SAME_PERSON_COSINE", 2),
        (dataset, "_SAME_PHOTOGRAPH_COSINE", 2),
        (dataset, "_MIN_CONSISTENT_COSINE", -1),
        (dataset, "TEACHER_BATCH_SIZE", 32),
        (pairs, "_MIN_DUPLICATE_COSINE", 2),
        (packing, "_MIN_SHARPNESS", 0),
        (held_out, "DAMAGE_VARIANTS", 1),
        (held_out, "_PEOPLE_PER_VARIANT", 2),
        (references, "_MIN_IMAGES", 4),
        # A network trained for two steps would flag every face, and find most regions hidden.
        (recipe, "_FLAG_THRESHOLDS", FlagThresholds(unusable_corruption=1)),
        (verifier, "MIN_VISIBILITY", 0),
    ):
        monkeypatch.setattr(module, name, value)


@pytest.mark.parametrize(("network", "log_name"), [("finetune", "finetune"), ("regions", "face")])
def test_train_default_builds_working_model_from_toy_corpus(
    network, log_name, run_cli, toy_settings, images_by_identity, tmp_path
):
    data = tmp_path / "data"
    write_toy_corpus(data, images_by_identity)
    first, second, *_, last = images_by_identity.values()
    shutil.copytree(last[0].parent, tmp_path / "test" / "person")
    onnx.save(build_embedding_network(), tmp_path / "teacher.onnx")
    result = run_cli(
        *("train", "default", data, "--teacher", tmp_path / "teacher.onnx", "--leave-out", tmp_path / "test"),
        *("--network", network),
        *("--steps", 2, "--batch-size", 32, "--work", tmp_path / "work", "--out", tmp_path / "out"),
    )
    assert result.exit_code == 0, result.stderr
    model = load_model(tmp_path / "out")
    assert [trait.name for trait in model.traits[:65]] == list(ATTRIBUTE_CATALOG)
    assert model.region_scorer.people.names[:3] == (*PINS_PEOPLE, "reference 3")
    assert model.card["recipe"]["config"]["steps"] == 2
    assert model.card["recipe"]["data"]["pins"]["faces"] == 20
    assert model.verify(first[0], first[0]).score > model.verify(first[0], second[0]).score
    assert {"total", "quality"} <= json.loads((tmp_path / "work" / f"{log_name}.jsonl").read_text()).keys()
