import shutil
import sys
from fnmatch import fnmatch
from types import SimpleNamespace

import numpy as np
import pytest

from tests.onnx_helpers import build_embedding_network, build_identity_network, save_with_external_data
from traitface.errors import ModelError, SettingError
from traitface.fitting.network_loading import load_embedder
from traitface.utils.onnx_model import OnnxModel


def assert_network_is_self_contained(embedder):
    pixels = np.random.default_rng(0).random((1, 3, 112, 112), np.float32)
    expected = OnnxModel(build_embedding_network().SerializeToString(), "")(pixels)
    assert np.array_equal(OnnxModel(embedder.network.model_bytes, "")(pixels), expected)


@pytest.mark.parametrize("source", ["net", "net/model.onnx"])
def test_load_embedder_includes_external_data_from_beside_the_network(source, tmp_path, monkeypatch):
    save_with_external_data(build_embedding_network(), tmp_path / "net" / "model.onnx")
    save_with_external_data(build_embedding_network(scale=2), tmp_path / "other.onnx")
    monkeypatch.chdir(tmp_path)
    embedder = load_embedder(source)
    shutil.rmtree(tmp_path / "net")
    assert_network_is_self_contained(embedder)


@pytest.mark.parametrize("source", ["hf:owner/name", "hf:owner/name/onnx/model.onnx"])
def test_load_embedder_downloads_external_data_from_hub(source, tmp_path, monkeypatch):
    repository, snapshot = tmp_path / "repository", tmp_path / "snapshot"
    save_with_external_data(build_embedding_network(), repository / "onnx" / "model.onnx")
    (repository / "onnx" / "unrelated.bin").touch()
    (snapshot / "onnx").mkdir(parents=True)

    def snapshot_download(name, allow_patterns):
        assert name == "owner/name"
        for path in (repository / "onnx").iterdir():
            if any(fnmatch(f"onnx/{path.name}", pattern) for pattern in allow_patterns):
                (snapshot / "onnx" / path.name).symlink_to(path)
        return str(snapshot)

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(snapshot_download=snapshot_download))
    assert_network_is_self_contained(load_embedder(source))
    assert not (snapshot / "onnx" / "unrelated.bin").exists()


@pytest.mark.parametrize("truncate", [False, True])
def test_load_embedder_raises_when_external_data_is_missing_or_truncated(truncate, tmp_path):
    path = save_with_external_data(build_embedding_network(), tmp_path / "model.onnx")
    (tmp_path / "weights.bin").unlink()
    if truncate:
        (tmp_path / "weights.bin").write_bytes(bytes(100))
    with pytest.raises(ModelError, match=r"model\.onnx: cannot load"):
        load_embedder(str(path))


@pytest.mark.parametrize(
    ("model_bytes", "message"),
    [
        pytest.param(b"", "cannot load", id="empty"),
        pytest.param(b"corrupt", "cannot load", id="corrupt"),
        pytest.param(build_embedding_network(size=96).SerializeToString(), r"\(1, 3, 112, 112\)", id="input"),
        pytest.param(build_identity_network().SerializeToString(), r"\(1, D\) embedding", id="image output"),
        pytest.param(
            build_embedding_network(1).SerializeToString(), r"\(1, D\) embedding", id="scalar output"
        ),
        pytest.param(build_embedding_network(scale=np.nan).SerializeToString(), "not finite", id="nan"),
    ],
)
def test_load_embedder_raises_when_network_is_unusable(model_bytes, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_bytes)
    with pytest.raises(ModelError, match=f"model.onnx: .*{message}"):
        load_embedder(str(tmp_path / "model.onnx"))


def test_load_embedder_raises_when_pixel_range_is_empty():
    with pytest.raises(SettingError, match="--pixel-range"):
        load_embedder("model.onnx", 1, 1)
