"""Inference with ONNX Runtime, with its telemetry off."""

import os
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from traitface.errors import ModelError, SettingError, format_error
from traitface.utils.arrays import Array, FloatArray
from traitface.utils.hashing import read_weights

_CPU_PROVIDER = "CPUExecutionProvider"
_PROVIDER_VARIABLE = "TRAITFACE_PROVIDER"


def import_onnxruntime() -> ModuleType:
    # ONNX Runtime reads this variable on import; the call below covers an earlier import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    runtime: ModuleType = onnxruntime
    return runtime


class OnnxModel:
    """A self-contained network with one input and one output, run on one core. Thread-safe.

    The session is created on first use, so a text search or a coordinating process never pays for it.
    `name` identifies the network in error messages.
    """

    def __init__(self, model_bytes: bytes, name: str) -> None:
        self.model_bytes, self._name = model_bytes, name
        if os.environ.get(_PROVIDER_VARIABLE):  # a failing provider is reported before any work starts
            _ = self._session

    @classmethod
    def from_file(cls, path: Path) -> OnnxModel:
        return cls(read_weights(path), str(path))

    def __reduce__(self) -> tuple[type[OnnxModel], tuple[bytes, str]]:
        """A worker process creates its own session."""
        return OnnxModel, (self.model_bytes, self._name)

    def __call__(self, batch: Array) -> FloatArray:
        """Return the network's first output. Raises `ModelError` if it cannot be loaded or run."""
        session, input_name = self._session
        try:
            output: FloatArray = session.run(None, {input_name: batch})[0]
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise ModelError(
                f"{self._name}: cannot run on {batch.dtype} input {batch.shape}: {format_error(error)}"
            ) from error
        return output

    def check_output_shape(self, batch: Array, expected_shape: tuple[int, ...]) -> None:
        """Run the network on `batch`, and raise `ModelError` unless its output has `expected_shape`."""
        if (shape := getattr(self(batch), "shape", None)) != expected_shape:
            raise ModelError(f"{self._name}: has output shape {shape}; expected {expected_shape}")

    @cached_property
    def _session(self) -> tuple[Any, str]:
        runtime = import_onnxruntime()
        provider = os.environ.get(_PROVIDER_VARIABLE) or _CPU_PROVIDER
        if provider not in (available := runtime.get_available_providers()):
            raise SettingError(
                f"{_PROVIDER_VARIABLE} is {provider}, but this ONNX Runtime has {', '.join(available)}"
            )
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # By default, external data is read from the working directory. No file exists below this path.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
        providers = list(dict.fromkeys((provider, _CPU_PROVIDER)))
        try:
            # The fallback would print to standard output and continue on the CPU.
            session = runtime.InferenceSession(self.model_bytes, options, providers, enable_fallback=False)
            input_name = session.get_inputs()[0].name
        except Exception as error:
            raise ModelError(
                f"{self._name}: cannot load the network with {provider}: {format_error(error)}"
            ) from error
        if provider not in session.get_providers():  # ONNX Runtime drops one whose libraries are missing
            raise SettingError(f"{_PROVIDER_VARIABLE} is {provider}, but that provider failed to start")
        return session, input_name
