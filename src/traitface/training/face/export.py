"""Exporting the face network as an INT8 `RegionNetwork`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from traitface.alignment.crops import AlignedFace
from traitface.training.export import run_static_quantization, write_onnx
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.network import FaceNetwork, build_sampling_grid
from traitface.traits.region_scorer import RegionNetwork
from traitface.utils.arrays import FloatArray
from traitface.utils.onnx_model import OnnxModel

_CONVOLUTIONAL_MODULES = ("/trunk", "/fusion", "/context", "_features/")


class _FlatOutputs(nn.Module):
    def __init__(self, network: FaceNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, cells: Tensor) -> Tensor:
        return torch.cat(self.network((cells.float() - 128) / 64), 1)


def build_region_network(network: OnnxModel, grid: Tensor, config: FaceNetworkConfig) -> RegionNetwork:
    """Wrap a network whose input pixels lie at the crop positions `grid`, of shape (cell_count, 4, 2)."""
    rectangles: dict[str, FloatArray] = {
        region.name: np.array(
            [(min(x0, x1), y0, max(x0, x1), y1) for x0, y0, x1, y1 in region.tiles], np.float32
        )
        for region in config.regions
    }
    dimensions = (*(region.dimension for region in config.regions), config.face_dimension)
    # OpenCV takes the positions as an image, and counts from pixel centers.
    width = max(divisor for divisor in range(1, 257) if 4 * len(grid) % divisor == 0)
    return RegionNetwork(network, grid.numpy().reshape(-1, width, 2) - 0.5, rectangles, dimensions)


def export_face_network(
    network: FaceNetwork, config: FaceNetworkConfig, calibration_faces: Sequence[AlignedFace]
) -> RegionNetwork:
    """Quantize the convolutions and the large matrices, over the activation ranges of `calibration_faces`."""
    grid = build_sampling_grid(config)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "network.onnx"
        write_onnx(_FlatOutputs(network).eval(), torch.zeros(2, len(grid), 12, dtype=torch.uint8), (0,), path)
        exported = build_region_network(OnnxModel.from_file(path), grid, config)
        nodes = [
            node.name
            for node in onnx.load(path).graph.node
            if (node.op_type == "MatMul" and "quality" not in node.name)
            or (
                node.op_type in ("Conv", "Add", "Relu")
                and any(part in node.name for part in _CONVOLUTIONAL_MODULES)
            )
        ]
        cells = exported.sample_cells(calibration_faces)
        cells[:, [0, -1], :2] = 0, 255  # makes both branches' quantization levels equal the pixel values
        run_static_quantization(path, cells, nodes_to_quantize=nodes)
        return replace(exported, network=OnnxModel.from_file(path))
