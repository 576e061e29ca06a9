import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import traitface
from tests.helpers import DATA_DIRECTORY
from traitface.model.serialization import WEIGHTS_DIRECTORY, read_model, save_model
from traitface.utils.hashing import compute_checksum

FORMAT_1_DIRECTORY = DATA_DIRECTORY / "format-1"
MANIFEST = (FORMAT_1_DIRECTORY / "manifest.json").read_bytes()
INVALID_VALUES = [None, -1, 10**400, float("nan"), "", "x", "\0", [], [[]], {}, {"type": "trait"}]


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(WEIGHTS_DIRECTORY / "default", tmp_path / "mine")


@pytest.mark.parametrize(("name", "megabytes"), [("paper", 20), ("default", 12), ("default-v1", 12)])
def test_builtin_model_with_detector_fits_size_limit(name, megabytes):
    files = [*(WEIGHTS_DIRECTORY / name).iterdir(), *(WEIGHTS_DIRECTORY / "detector").iterdir()]
    assert sum(file.stat().st_size for file in files) <= megabytes * 10**6


def test_save_model_round_trips(model, tmp_path, hopper_image, composite_image):
    save_model(model, tmp_path / "saved")
    loaded = traitface.load_model(tmp_path / "saved")
    assert (loaded.fingerprint, loaded.card) == (model.fingerprint, model.card)
    assert loaded.verify(hopper_image, composite_image) == model.verify(hopper_image, composite_image)


def test_save_model_raises_when_directory_is_not_empty(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(traitface.DataError, match="already exists"):
        save_model(model, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("file", ["manifest.json", "arrays.safetensors", "network-0.onnx"])
@pytest.mark.parametrize("corruption", ["remove", "truncate", "change"])
def test_load_model_names_file_when_it_is_corrupt(model_directory, file, corruption):
    content = (model_directory / file).read_bytes()
    (model_directory / file).unlink()
    if corruption != "remove":
        before, _, after = content.rpartition(b"1")
        (model_directory / file).write_bytes(
            content[:100] if corruption == "truncate" else before + b"2" + after
        )
    with pytest.raises(traitface.ModelError, match=f"mine.{file}: (corrupt|damaged|cannot be read)"):
        traitface.load_model(model_directory)


@pytest.fixture(scope="module")
def load_manifest(detector, tmp_path_factory):
    """Return a function that loads a manifest, or returns None if the error names the manifest file."""
    path = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path_factory.mktemp("fuzzed") / "model") / "manifest.json"

    def load(manifest):
        path.write_bytes(manifest)
        try:
            return read_model(path.parent, "fuzzed", detector)
        except traitface.ModelError as error:
            assert str(path) in str(error)
            return None

    return load


def recompute_checksum(manifest):
    checksum = compute_checksum(json.dumps(manifest.get("parts")).encode())
    return json.dumps({**manifest, "parts_checksum": checksum}).encode()


def iter_json_entries(data):
    """Each container in a JSON document, with each of its keys."""
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from iter_json_entries(data[key])


@settings(max_examples=200)
@given(start=st.integers(0, len(MANIFEST)), length=st.integers(0, 4), noise=st.binary(max_size=4))
def test_read_model_raises_or_keeps_fingerprint_when_manifest_is_corrupt(load_manifest, start, length, noise):
    model = load_manifest(MANIFEST[:start] + noise + MANIFEST[start + length :])
    assert model is None or model.fingerprint == load_manifest(MANIFEST).fingerprint


@settings(max_examples=300)
@given(data=st.data(), value=st.sampled_from(INVALID_VALUES), remove=st.booleans())
def test_read_model_loads_or_raises_when_value_is_invalid_and_checksum_matches(
    load_manifest, data, value, remove
):
    manifest = json.loads(MANIFEST)
    entries = list(iter_json_entries(manifest))
    container, key = entries[data.draw(st.integers(0, len(entries) - 1))]
    container[key] = value
    if remove:
        del container[key]
    model = load_manifest(recompute_checksum(manifest))
    assert model is None or all(isinstance(trait.name, str) for trait in model.traits)


@pytest.mark.parametrize("card", [[], {"trained_on": 1}, {"attributes": None}, {"simile_auc": []}])
def test_read_model_raises_when_card_field_has_wrong_type(load_manifest, card):
    assert load_manifest(json.dumps({**json.loads(MANIFEST), "card": card}).encode()) is None


@pytest.mark.parametrize(
    ("valid", "invalid"), [('"gamma": 0.5', '"gamma": "0.5"'), ("[0, 1, 2]", "[0, null]")]
)
def test_read_model_raises_when_component_field_has_wrong_type(load_manifest, valid, invalid):
    assert load_manifest(recompute_checksum(json.loads(MANIFEST.decode().replace(valid, invalid)))) is None


def test_load_model_asks_for_upgrade_when_format_is_newer(model_directory):
    (model_directory / "manifest.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(traitface.ModelError, match=r"format 3.*upgrade"):
        traitface.load_model(model_directory)


def test_load_model_names_detector_file_when_it_is_corrupt(tmp_path):
    refiner = shutil.copytree(WEIGHTS_DIRECTORY / "detector", tmp_path / "detector") / "refiner.onnx"
    content = refiner.read_bytes()
    refiner.write_bytes(content[:90_000] + bytes(4000) + content[94_000:])
    with pytest.raises(traitface.ModelError, match=r"refiner\.onnx: (corrupt|damaged)"):
        traitface.load_model(detector=refiner.parent)


def test_save_model_writes_into_empty_working_directory(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model, Path())
    assert traitface.load_model(tmp_path).fingerprint == model.fingerprint
