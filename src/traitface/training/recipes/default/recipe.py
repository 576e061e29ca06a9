"""The stages of rebuilding the model `default`, in order."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from traitface.model.model import Model
from traitface.model.serialization import load_model
from traitface.training.data import TrainingContext
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.export import export_face_network
from traitface.training.face.network import FaceNetwork
from traitface.training.face.packing import list_sources, pack_faces
from traitface.training.face.trainer import train_face_network
from traitface.training.finetune.base_model import BaseModel
from traitface.training.finetune.config import FineTuningConfig
from traitface.training.finetune.export import export_fine_tuned_network
from traitface.training.finetune.network import FineTunedNetwork
from traitface.training.finetune.trainer import fine_tune_network
from traitface.training.recipes.default.attributes import calibrate_attributes
from traitface.training.recipes.default.held_out import (
    describe_held_out_faces,
    load_held_out_samples,
    sample_quantization_faces,
)
from traitface.training.recipes.default.references import build_references, select_reference_people
from traitface.training.recipes.default.verifier import fit_verifier_and_calibration
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.traits.region_scorer import RegionScorer
from traitface.utils.arrays import FloatArray
from traitface.utils.hashing import compute_checksum
from traitface.verification.quality_flags import FlagThresholds

ATTRIBUTE_TEACHER = "default-v1"
PACKED_FACES_FILE = "faces.safetensors"

_DATASET_NAMES = {
    "aaf": "All-Age-Faces",
    "celeba": "CelebA",
    "cew": "CEW",
    "fairface": "FairFace",
    "fiw": "Families in the Wild",
    "london": "London",
    "masked": "face mask detection sets",
    "pins": "Pins",
    "rof": "ROF",
    "utkface": "UTKFace",
    "wiki": "IMDB-WIKI",
}
_FLAG_THRESHOLDS = FlagThresholds(
    corruption=0, unusable_corruption=1, unusable_recognizability=0.25, occlusion=-0.3
)


def build_default_model(
    context: TrainingContext, teacher_path: Path, test_directories: Sequence[Path], config: FaceNetworkConfig
) -> Model:
    """Pack the corpus, train the face network, and fit everything else on it. Finished stages are reused.

    Args:
        context: The corpus, the cache directory and the device.
        teacher_path: The identity teacher's ONNX file.
        test_directories: Test sets with a subdirectory for each person. Their people are not trained on.
        config: The hyperparameters of the region network or, as a `FineTuningConfig`, of fine-tuning
            the attribute teacher's face network.
    """
    packed_path, attribute_teacher = (
        context.cache_directory / PACKED_FACES_FILE,
        load_model(ATTRIBUTE_TEACHER),
    )
    if not packed_path.exists():
        sources = list_sources(context.corpus, [path.absolute() for path in test_directories])
        pack_faces(sources, context.corpus.root, attribute_teacher, packed_path)
    network: FaceNetwork | FineTunedNetwork
    if isinstance(config, FineTuningConfig):
        checkpoint_path = context.cache_directory / "finetune.safetensors"
        network, is_usable = fine_tune_network(
            packed_path, BaseModel(attribute_teacher), config, checkpoint_path
        )
    else:
        checkpoint_path = context.cache_directory / "face.safetensors"
        network, is_usable = train_face_network(
            packed_path, teacher_path, config, checkpoint_path, context.device
        )

    reference_faces = select_reference_people(context, packed_path, is_usable)
    quantization_faces = sample_quantization_faces(reference_faces)
    if isinstance(network, FineTunedNetwork):
        exported = export_fine_tuned_network(network, quantization_faces)
    else:
        exported = export_face_network(network, config, quantization_faces)
    held_out = describe_held_out_faces(exported, load_held_out_samples(context), context)
    if isinstance(network, FineTunedNetwork):  # its attributes are the attribute teacher's own outputs
        attributes = attribute_teacher.traits[: len(ATTRIBUTE_CATALOG)]
        bias: FloatArray = np.zeros(len(attributes), np.float32)
        reports = attribute_teacher.card["attributes"]
    else:
        attributes, bias, reports = calibrate_attributes(context.corpus, held_out, attribute_teacher)
    scorer = RegionScorer(exported, attributes, bias, *build_references(exported, reference_faces, held_out))
    verifier, calibration = fit_verifier_and_calibration(
        scorer, held_out, context.corpus, _FLAG_THRESHOLDS.unusable_recognizability
    )
    data_lists = json.loads(packed_path.with_suffix(".json").read_text())
    card: dict[str, Any] = {
        "trained_on": list(
            dict.fromkeys(
                _DATASET_NAMES.get(name.partition("/")[0], name.partition("/")[2]) for name in data_lists
            )
        ),
        "attributes": reports,
        "recipe": {
            "commit": _get_commit(),
            "config": asdict(config),
            "teacher_sha256": compute_checksum(teacher_path.read_bytes()),
            "attribute_teacher": ATTRIBUTE_TEACHER,
            "data": data_lists,
            "faces_trained_on": int(is_usable.sum()),
        },
    }
    return Model("default", context.detector, (scorer,), verifier, calibration, card, _FLAG_THRESHOLDS)


def _get_commit() -> str | None:
    """Return the last commit that changed the training code, or None outside a git checkout."""
    command = ["git", "log", "-1", "--format=%H", "--", "."]
    try:
        output = subprocess.run(
            command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False
        )
    except OSError:
        return None
    return output.stdout.strip() or None
