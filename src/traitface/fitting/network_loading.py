"""Loading a user's face network, from disk or from Hugging Face, as one self-contained ONNX model."""

import math
import os
import posixpath
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from traitface.errors import ModelError, SettingError, format_error
from traitface.traits.neural import Embedder
from traitface.utils.onnx_model import OnnxModel

_HUB_PREFIX = "hf:"


def load_embedder(source: str, pixel_min: float = 0, pixel_max: float = 255) -> Embedder:
    """Load a face network, including its external data files, and check it with a trial run.

    Args:
        source: An ONNX file, a directory with exactly one, or `hf:OWNER/NAME[/FILE.onnx]` on Hugging Face.
        pixel_min: The network's input value for black.
        pixel_max: The network's input value for white.

    Raises:
        ModelError: The network cannot be loaded, or does not map float32 (1, 3, 112, 112) to an embedding.
        SettingError: The pixel range is empty or not finite.
    """
    if pixel_min == pixel_max or not math.isfinite(pixel_max - pixel_min):
        raise SettingError(
            f"--pixel-range needs two different finite numbers, not {pixel_min} and {pixel_max}"
        )
    if source.startswith(_HUB_PREFIX):
        network = OnnxModel(_download_network(source), source)
    else:
        path = _find_onnx_file(Path(source), source)
        network = OnnxModel(_read_onnx_file(path, str(path)).SerializeToString(), str(path))
    pixels = np.linspace(pixel_min, pixel_max, 3 * 112 * 112, dtype=np.float32).reshape(1, 3, 112, 112)
    output = np.asarray(network(pixels))
    if output.squeeze().ndim != 1 or output.dtype.kind not in "fiu":
        raise ModelError(
            f"{source}: has {output.dtype} output of shape {output.shape}; expected a (1, D) embedding"
        )
    if not np.isfinite(output).all():
        raise ModelError(f"{source}: gives an embedding that is not finite; check --pixel-range")
    return Embedder(network, pixel_min, pixel_max)


def _find_onnx_file(path: Path, source: str) -> Path:
    files = sorted(path.rglob("*.onnx")) if path.is_dir() else [path]
    if len(files) != 1:
        raise ModelError(f"{source}: contains {len(files)} .onnx files; name the one to use")
    return files[0]


def _read_onnx_file(path: Path, source: str, load_external_data: bool = True) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf", load_external_data)
        if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
            raise ValueError("it is larger than 2 GB")
    except OSError as error:
        raise ModelError.from_read_error(source, error) from error
    except Exception as error:  # protobuf's and onnx's exceptions share no narrower base
        raise ModelError(f"{source}: cannot load the network: {format_error(error)}") from error
    return model


def _download_network(source: str) -> bytes:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    parts = source.removeprefix(_HUB_PREFIX).split("/", 2)

    def download_files(patterns: list[str]) -> Path:
        try:
            return Path(snapshot_download("/".join(parts[:2]), allow_patterns=patterns))
        except Exception as error:  # the hub client also raises its HTTP library's errors
            raise ModelError(f"{source}: cannot be downloaded: {format_error(error)}") from error

    snapshot = download_files(parts[2:] or ["*.onnx"])
    path = _find_onnx_file(snapshot.joinpath(*parts[2:]), source)
    model = _read_onnx_file(path, source, load_external_data=False)
    tensors = [*model.graph.initializer, *(field.t for node in model.graph.node for field in node.attribute)]
    locations = {ExternalDataInfo(tensor).location for tensor in tensors if uses_external_data(tensor)}
    if not locations:
        return bytes(model.SerializeToString())
    prefix = path.parent.relative_to(snapshot).as_posix()
    download_files([posixpath.normpath(f"{prefix}/{location}") for location in locations])
    # The hub's cache consists of symbolic links, which onnx refuses as external data.
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copytree(path.parent, Path(directory) / "network")
        return bytes(_read_onnx_file(copy / path.name, source).SerializeToString())
