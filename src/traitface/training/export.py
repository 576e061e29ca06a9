"""Export to ONNX, and INT8 quantization."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from traitface.alignment.crops import AlignedFace, CropSpec
from traitface.training.packing import pack_first_layer
from traitface.traits.neural import NetworkBranch, NetworkScorer
from traitface.traits.types import Trait
from traitface.utils.arrays import UInt8Array
from traitface.utils.onnx_model import OnnxModel, import_onnxruntime


def quantize_onnx(path: Path, calibration_images: UInt8Array, float_outputs: bool = False) -> None:
    """Quantize an ONNX file to INT8 in place.

    Args:
        path: A network from `write_onnx` that starts with `NormalizeInput` and a convolution.
        calibration_images: Inputs that determine the activation ranges, shape (N, H, W, 3).
        float_outputs: Keep the last layer in floating point.
    """
    layers = [node.name for node in onnx.load(path).graph.node if node.op_type in ("Conv", "Gemm")]
    calibration_images = calibration_images.copy()
    calibration_images[:, 0, 0, :2] = 0, 255  # makes the input's quantization levels equal the pixel values
    run_static_quantization(path, calibration_images, nodes_to_exclude=layers[-1:] if float_outputs else [])
    model = onnx.load(path)
    _remove_input_normalization(model.graph)
    pack_first_layer(model.graph)
    onnx.save(model, path)


def run_static_quantization(path: Path, inputs: UInt8Array, **node_selection: list[str]) -> None:
    """Run ONNX Runtime's quantizer in place, with its `nodes_to_quantize` or `nodes_to_exclude`."""
    import_onnxruntime()
    from onnxruntime import quantization

    logging.disable(logging.WARNING)  # it recommends preprocessing that these graphs do not need
    try:
        quantization.quantize_static(
            path,
            path,
            _CalibrationDataReader(inputs),
            op_types_to_quantize=["Conv", "Add", "Relu", "MatMul", "Gemm"],
            per_channel=True,
            # With 7-bit weights the sums cannot saturate on processors that lack VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            # Averaging the ranges of the batches keeps an outlier from widening the quantization step.
            extra_options={"CalibMovingAverage": True},
            **node_selection,
        )
    finally:
        logging.disable(logging.NOTSET)


def _remove_input_normalization(graph: onnx.GraphProto) -> None:
    """Remove the nodes that normalize the pixels and then quantize them back to the same bytes."""
    nodes = graph.node
    consumers = {name: node for node in nodes for name in node.input}
    round_trip = [consumers[consumers["pixels"].output[0]]]
    while round_trip[-1].op_type != "QuantizeLinear":
        round_trip.append(consumers[round_trip[-1].output[0]])
    consumers[round_trip[-1].output[0]].input[0] = round_trip[0].input[0]
    for node in round_trip:
        nodes.remove(node)


class _CalibrationDataReader:
    def __init__(self, pixels: UInt8Array) -> None:
        self._batches = ({"pixels": batch} for batch in np.array_split(pixels, len(pixels) // 32 + 1))

    def get_next(self) -> dict[str, UInt8Array] | None:
        return next(self._batches, None)


def export_onnx(
    network: nn.Module,
    crop_spec: CropSpec,
    calibration_faces: Sequence[AlignedFace] = (),
    float_outputs: bool = False,
) -> OnnxModel:
    """Export a network that takes `crop_spec` crops, quantized to INT8 if `calibration_faces` are given."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "network.onnx"
        write_onnx(
            network.eval(),
            torch.zeros(2, crop_spec.height, crop_spec.width, 3, dtype=torch.uint8),
            (0,),
            path,
        )
        if calibration_faces:
            quantize_onnx(path, np.stack([face.crop(crop_spec) for face in calibration_faces]), float_outputs)
        return OnnxModel.from_file(path)


def export_quality_scorer(name: str, network: nn.Module, crop_spec: CropSpec) -> NetworkScorer:
    """Wrap a network with a single output as the scorer of the quality trait `name`."""
    branch = NetworkBranch(
        export_onnx(network, crop_spec), crop_spec, average_flipped=False, trait_indices=np.array([0])
    )
    return NetworkScorer((Trait(name, "condition", "face"),), (branch,), np.zeros(1, np.float32))


def write_onnx(
    network: nn.Module,
    example: Tensor,
    dynamic_axes: tuple[int, ...],
    path: Path,
    more_examples: tuple[Tensor, ...] = (),
) -> None:
    """Write `network` to `path`, with an input named "pixels" whose `dynamic_axes` have variable size."""
    names = ["pixels", *(f"input{index}" for index in range(len(more_examples)))]
    axes = {name: {axis: f"{name} {axis}" for axis in dynamic_axes} for name in names}
    # The dynamo exporter, which replaces this deprecated one, writes local source paths into the file.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network, (example, *more_examples), path, input_names=names, dynamic_axes=axes, dynamo=False
        )
