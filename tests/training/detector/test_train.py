import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch")

from traitface.imaging.pyramid import ImagePyramid
from traitface.model.serialization import load_detector
from traitface.training.detector import train


@pytest.fixture
def arguments(detector, images_by_identity, tmp_path, monkeypatch):
    """Generated scenes and backgrounds, with the built-in detector in place of the YuNet teacher."""
    teacher = SimpleNamespace(
        detect_faces=detector.detect_faces,
        detect_frame_filling_faces=detector.detect_faces,
        detect_unscaled=lambda pixels: detector.detect_faces(ImagePyramid(pixels)),
    )
    monkeypatch.setattr(train, "YuNetDetector", lambda path, threshold: teacher)
    monkeypatch.setattr(train, "BATCH_SIZE", 16)
    rng = np.random.default_rng(0)
    for name in ("scenes", "backgrounds"):
        (tmp_path / name).mkdir()
        for index, path in enumerate(images_by_identity["Person 2"][:3]):
            image = Image.fromarray(rng.integers(0, 256, (10, 12, 3), np.uint8)).resize((192, 160))
            if name == "scenes":
                image.paste(Image.open(path), (30 * index, 20))
            image.save(tmp_path / name / f"{index}.png")
    return [
        *("train", "detector", "--teacher", "yunet.onnx", "--steps", 6, "--work", tmp_path / "work"),
        *("--scenes", tmp_path / "scenes", "--backgrounds", tmp_path / "backgrounds"),
        *("--portraits", images_by_identity["Person 1"][0].parent),
    ]


def test_train_detector_writes_loadable_detector_and_resumes(run_cli, arguments, detector, tmp_path):
    for name in ("first", "resumed"):
        result = run_cli(*arguments, "--device", "cpu", "--out", tmp_path / name)
        assert result.exit_code == 0, result.stderr
    fingerprints = [load_detector(tmp_path / name).fingerprint for name in ("first", "resumed")]
    assert fingerprints[0] == fingerprints[1] != detector.fingerprint
    logs = [json.loads(path.read_text()) for path in sorted((tmp_path / "work").glob("*.jsonl"))]
    assert [log["step"] for log in logs] == [4, 2]


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_train_detector_fails_before_any_work_when_device_is_unavailable(
    device, run_cli, arguments, tmp_path
):
    result = run_cli(*arguments, "--device", device, "--out", tmp_path / "out")
    assert result.exit_code == 2 and f"--device is {device}" in result.stderr
    assert not (tmp_path / "work").exists()
