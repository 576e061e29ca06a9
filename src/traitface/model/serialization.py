"""Saving and loading models and detectors. A model is a directory of JSON, safetensors and ONNX files."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from traitface.detection.cascade import CascadeDetector
from traitface.detection.types import Detector
from traitface.detection.yunet import YuNetDetector
from traitface.errors import ModelError, format_error
from traitface.model.codec import ModelSerializer
from traitface.model.model import Model
from traitface.model.validation import check_detector_networks, check_scorers
from traitface.utils.filesystem import check_format_version, write_atomically
from traitface.utils.hashing import compute_checksum, read_weights, verify_checksum
from traitface.utils.onnx_model import OnnxModel
from traitface.utils.record_schema import RecordSchema

FORMAT_VERSION = 2
"""Format 2 adds component types and the part "flag_thresholds" to format 1, which still loads."""
MANIFEST_FILE = "manifest.json"
ARRAYS_FILE = "arrays.safetensors"

# The keys of the manifest's "parts" object.
_MODEL_SCHEMA = RecordSchema(
    Model,
    {
        "scorers": "scorers",
        "verifier": "verifier",
        "calibration": "calibration",
        "flag_thresholds": "flag_thresholds",
    },
    ("name", "detector", "card"),
)
_CARD_FIELD_TYPES = {"trained_on": list, "attributes": list, "simile_auc": dict}
_CARD_ENTRY_TYPES = {"name": str, "source": str, "held_out": float, "held_out_faces": int}

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
BUILTIN_MODELS = ("default", "default-v1", "paper")
"""The built-in models. Indexes of version 0.1.0 need `default-v1`, which was that version's default."""


def save_model(model: Model, directory: Path) -> None:
    """Write `model` atomically. Raises `DataError` if `directory` exists and is not empty."""
    serializer = ModelSerializer()
    parts = {key: serializer.encode(value) for key, value in _MODEL_SCHEMA.to_dict(model).items()}
    files = {name: network.model_bytes for name, network in serializer.networks.items()}
    files[ARRAYS_FILE] = safetensors.numpy.save(serializer.arrays)
    manifest = {
        "format": FORMAT_VERSION,
        "card": model.card,
        "files": {name: compute_checksum(content) for name, content in files.items()},
        "parts_checksum": compute_checksum(json.dumps(parts).encode()),
        "parts": parts,
    }
    with write_atomically(directory) as temporary_path:
        temporary_path.mkdir()
        for name, content in files.items():
            (temporary_path / name).write_bytes(content)
        (temporary_path / MANIFEST_FILE).write_text(json.dumps(manifest) + "\n")


def read_model(directory: Path, name: str, detector: Detector) -> Model:
    path = directory / MANIFEST_FILE
    try:
        manifest = json.loads(read_weights(path))
        if manifest["format"] != 1:
            check_format_version(path, manifest["format"], FORMAT_VERSION, ModelError)
        verify_checksum(json.dumps(manifest["parts"]).encode(), manifest["parts_checksum"], path)
        serializer = _read_binary_files(directory, manifest["files"])
        keys = [
            key
            for key in _MODEL_SCHEMA.attribute_by_key
            if manifest["format"] > 1 or key != "flag_thresholds"
        ]
        parts = {key: manifest["parts"][key] for key in keys}
        card = manifest["card"]
        for key, field_type in _CARD_FIELD_TYPES.items():  # No checksum covers the card.
            if not isinstance(card.get(key, field_type()), field_type):
                raise TypeError(f"wrong type of {key}")
        for entry in card.get("attributes", []):
            if not all(isinstance(entry[key], expected) for key, expected in _CARD_ENTRY_TYPES.items()):
                raise TypeError("wrong type in attributes")
        return serializer.build(_MODEL_SCHEMA, parts, name=name, detector=detector, card=card)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        raise ModelError(f"{path}: corrupt, or not a model's manifest ({format_error(error)})") from error


def _read_binary_files(directory: Path, checksums: dict[str, Any]) -> ModelSerializer:
    serializer = ModelSerializer()
    for name, checksum in checksums.items():
        path = directory / Path(name).name  # Prevents path traversal.
        try:
            content = verify_checksum(read_weights(path), checksum, path)
        except ModelError as error:  # Either the file or its recorded checksum may have changed.
            raise ModelError(f"{error} (or {directory / MANIFEST_FILE} is corrupt)") from error
        if name == ARRAYS_FILE:
            serializer.arrays = safetensors.numpy.load(content)
        else:
            serializer.networks[name] = OnnxModel(content, str(path))
    return serializer


def load_model(
    model: str | os.PathLike[str] = "default", detector: str | os.PathLike[str] | None = None
) -> Model:
    """Load a model.

    Args:
        model: "default", "default-v1", "paper" or the path of a model directory.
        detector: A YuNet ONNX file or a trained detector's directory. The default is the built-in detector.

    Returns:
        The model, with all checksums verified. Networks that are not built in are also run once, as a check.

    Raises:
        ModelError: The model or detector is missing, corrupt or in a newer format.
    """
    if model in BUILTIN_MODELS:
        return read_model(WEIGHTS_DIRECTORY / model, str(model), load_detector(detector))
    if not Path(model).is_dir():
        raise ModelError(f"{model}: no such model; expected {', '.join(BUILTIN_MODELS)} or a model directory")
    loaded = read_model(Path(model), os.fspath(model), load_detector(detector))
    check_scorers(loaded)
    return loaded


def resolve_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def load_detector(path: str | os.PathLike[str] | None = None) -> Detector:
    if path is None:
        return CascadeDetector(WEIGHTS_DIRECTORY / "detector")
    if not Path(path).is_dir():
        return YuNetDetector(Path(path))
    detector = CascadeDetector(Path(path))
    check_detector_networks(Path(path))
    return detector
