import shutil

import numpy as np
import onnx
import pytest

from tests.onnx_helpers import build_embedding_network, build_identity_network
from traitface.alignment.crops import STANDARD_CROP
from traitface.detection.cascade import PROPOSAL_MODEL_FILE, REFINEMENT_MODEL_FILE, write_checksums
from traitface.errors import ModelError
from traitface.model.model import Model
from traitface.model.serialization import WEIGHTS_DIRECTORY, load_detector, load_model, save_model
from traitface.traits.neural import Embedder, EmbeddingScorer, NetworkBranch, NetworkScorer
from traitface.traits.types import make_simile_trait
from traitface.utils import onnx_model
from traitface.utils.onnx_model import OnnxModel

TRAITS = (make_simile_trait("Ada", "face"),)
BAD_NETWORKS = [
    pytest.param(b"corrupt", "cannot load", id="unloadable"),
    pytest.param(build_embedding_network(size=96).SerializeToString(), "cannot run", id="input"),
    pytest.param(
        build_identity_network(onnx.TensorProto.UINT8).SerializeToString(), "has output shape", id="output"
    ),
]


@pytest.mark.parametrize("name", [PROPOSAL_MODEL_FILE, REFINEMENT_MODEL_FILE])
@pytest.mark.parametrize(("model_bytes", "message"), BAD_NETWORKS)
def test_load_detector_raises_when_network_is_unusable(name, model_bytes, message, tmp_path):
    directory = shutil.copytree(WEIGHTS_DIRECTORY / "detector", tmp_path / "detector")
    (directory / name).write_bytes(model_bytes)
    write_checksums(directory)
    with pytest.raises(ModelError, match=f"{name}: {message}"):
        load_detector(directory)


@pytest.mark.parametrize(("model_bytes", "message"), BAD_NETWORKS)
def test_load_model_raises_when_network_is_unusable(model_bytes, message, detector, tmp_path):
    branch = NetworkBranch(OnnxModel(model_bytes, ""), STANDARD_CROP, False, np.array([0]))
    save_model(Model("", detector, (NetworkScorer(TRAITS, (branch,), np.zeros(1, np.float32)),)), tmp_path)
    with pytest.raises(ModelError, match=f"network-0.onnx: {message}"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones((64, 1)), "incompatible shapes"), (np.full((128, 1), np.nan), "finite score")],
)
def test_load_model_raises_when_weights_do_not_fit_embedding(weights, message, detector, tmp_path):
    embedder = Embedder(OnnxModel(build_embedding_network(128).SerializeToString(), ""))
    save_model(Model("", detector, (EmbeddingScorer(TRAITS, embedder, weights, np.zeros(1)),)), tmp_path)
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path)


def test_load_model_creates_no_session_when_model_is_built_in(monkeypatch):
    monkeypatch.setattr(onnx_model, "import_onnxruntime", lambda: pytest.fail("a session was created"))
    assert load_model().traits
