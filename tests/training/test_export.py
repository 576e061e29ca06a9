# ruff: noqa: E402
import numpy as np
import onnx
import pytest

torch = pytest.importorskip("torch")

from traitface.model.serialization import WEIGHTS_DIRECTORY
from traitface.training import export
from traitface.training.networks import NormalizeInput, conv_bn_relu
from traitface.utils.onnx_model import OnnxModel


def test_shipped_int8_weights_cannot_saturate_without_vnni():
    """Without VNNI, two products of a byte and a weight are summed in 16 bits."""
    peaks = [
        np.abs(onnx.numpy_helper.to_array(tensor).astype(int)).max()
        for path in WEIGHTS_DIRECTORY.glob("*/*.onnx")
        for tensor in onnx.load(path).graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8
    ]
    assert 2 * 255 * max(peaks) < 2**15


@pytest.mark.parametrize("stride", [2, 4])
def test_pack_first_layer_changes_no_output(stride, tmp_path, monkeypatch):
    torch.manual_seed(0)
    layers = (NormalizeInput(), conv_bn_relu(3, 16, stride, size=4), conv_bn_relu(16, 8))
    network = torch.nn.Sequential(*layers, torch.nn.Conv2d(8, 2, 1)).eval()
    pixels = np.random.default_rng(0).integers(0, 256, (4, 24, 32, 3), np.uint8)

    def export_quantized(name):
        export.write_onnx(network, torch.from_numpy(pixels), (0,), tmp_path / name)
        export.quantize_onnx(tmp_path / name, pixels)
        return OnnxModel.from_file(tmp_path / name)

    packed = export_quantized("packed.onnx")
    monkeypatch.setattr(export, "pack_first_layer", lambda graph: None)
    unpacked = export_quantized("unpacked.onnx")
    assert packed.model_bytes != unpacked.model_bytes and unpacked(pixels).std() > 0
    assert np.array_equal(packed(pixels), unpacked(pixels))
