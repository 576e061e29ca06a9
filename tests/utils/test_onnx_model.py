import numpy as np
import pytest

from tests.onnx_helpers import build_embedding_network, build_identity_network, save_with_external_data
from traitface.errors import ModelError, SettingError
from traitface.utils.onnx_model import OnnxModel, import_onnxruntime

PROVIDER = "CUDAExecutionProvider"
MODEL_BYTES = build_identity_network().SerializeToString()


@pytest.fixture
def runtime(monkeypatch):
    runtime = import_onnxruntime()
    monkeypatch.setattr(runtime, "get_available_providers", lambda: [PROVIDER, "CPUExecutionProvider"])
    return runtime


def test_init_raises_without_output_when_provider_fails(runtime, monkeypatch, capfd):
    create_session = runtime.InferenceSession._create_inference_session

    def fail_on_gpu(session, providers, *arguments):
        session._fallback_providers = ["CPUExecutionProvider"]
        if PROVIDER in providers:
            raise RuntimeError("no driver")
        create_session(session, providers, *arguments)

    monkeypatch.setattr(runtime.InferenceSession, "_create_inference_session", fail_on_gpu)
    monkeypatch.setenv("TRAITFACE_PROVIDER", PROVIDER)
    with pytest.raises(ModelError, match=f"net.onnx: .*{PROVIDER}: no driver"):
        OnnxModel(MODEL_BYTES, "net.onnx")
    assert capfd.readouterr().out == ""


def test_init_raises_when_runtime_drops_provider(runtime, monkeypatch):
    create_session = runtime.InferenceSession._create_inference_session
    monkeypatch.setattr(
        runtime.InferenceSession,
        "_create_inference_session",
        lambda session, providers, *arguments: create_session(session, providers[1:], *arguments),
    )
    monkeypatch.setenv("TRAITFACE_PROVIDER", PROVIDER)
    with pytest.raises(SettingError, match="failed to start"):
        OnnxModel(MODEL_BYTES, "net.onnx")


def test_call_raises_without_output_when_provider_fails_at_run_time(runtime, capfd):
    class FailingSession:
        def __getattr__(self, name):
            return getattr(session, name)

        def run(self, *arguments):
            raise runtime.capi._pybind_state.EPFail("out of memory")

    network = OnnxModel(MODEL_BYTES, "net.onnx")
    session = network._session[0]._sess
    network._session[0]._sess = FailingSession()
    with pytest.raises(ModelError, match=r"net\.onnx: .*out of memory"):
        network(np.zeros(1, np.float32))
    assert capfd.readouterr().out == ""


def test_call_never_reads_external_data_from_working_directory(tmp_path, monkeypatch):
    path = save_with_external_data(build_embedding_network(), tmp_path / "net.onnx")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="cannot load the network"):
        OnnxModel.from_file(path)(np.zeros((1, 3, 112, 112), np.float32))
