"""Running an ONNX identity teacher in PyTorch, so that it can label synthetic faces on a GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional

from traitface.errors import ModelError
from traitface.training.face.network import CROP_ORIGIN

_INPUT_SIZE = 112


def _convolve(*inputs: Tensor, strides: Any = 1, pads: Any = (0, 0), group: int = 1, **_: Any) -> Tensor:
    bias = inputs[2] if len(inputs) > 2 else None
    return functional.conv2d(inputs[0], inputs[1], bias, strides, pads[:2], 1, group)


def _multiply_matrices(x: Tensor, weight: Tensor, bias: Tensor | None = None, **options: Any) -> Tensor:
    return functional.linear(x, weight if options.get("transB") else weight.T, bias)


def _normalize_batch(*inputs: Tensor, epsilon: float = 1e-5, **_: Any) -> Tensor:
    x, weight, bias, mean, variance = inputs
    return functional.batch_norm(x, mean, variance, weight, bias, eps=epsilon)


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": lambda x, kernel_shape, strides: functional.avg_pool2d(x, kernel_shape, strides),
    "BatchNormalization": _normalize_batch,
    "Cast": lambda x, **_: x,
    "Conv": _convolve,
    "Div": torch.div,
    "Flatten": lambda x, **_: x.flatten(1),
    "Gemm": _multiply_matrices,
    "Identity": lambda x: x,
    "MatMul": torch.matmul,
    "Mul": torch.mul,
    "PRelu": lambda x, slope: functional.prelu(x, slope.flatten()),
    "Relu": torch.relu,
    "Sub": torch.sub,
}


class TorchTeacher:
    """A plain convolutional network that takes aligned 112x112 RGB faces with values from 0 to 255.

    Raises:
        ModelError: The graph has an operator that is not implemented here.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        graph = onnx.load(path).graph
        if unsupported := {node.op_type for node in graph.node} - _OPERATORS.keys():
            raise ModelError(
                f"{path}: the teacher uses the operators {', '.join(sorted(unsupported))}; "
                f"expected only {', '.join(_OPERATORS)}"
            )
        constants = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)).float()
            for tensor in graph.initializer
        }
        self._nodes = []
        for node in graph.node:
            options = {option.name: onnx.helper.get_attribute_value(option) for option in node.attribute}
            if all(name in constants for name in node.input):
                inputs = (constants[name] for name in node.input)
                constants[node.output[0]] = _OPERATORS[node.op_type](*inputs, **options)
            else:
                self._nodes.append((_OPERATORS[node.op_type], list(node.input), node.output[0], options))
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._constants = {
            name: _to_channels_last(constants[name].to(device, self._dtype))
            for _, inputs, _, _ in self._nodes
            for name in inputs
            if name in constants
        }
        self._input_name, self._output_name = graph.input[0].name, graph.output[0].name

    def embed(self, crops: Tensor) -> Tensor:
        """Return unit-length embeddings of aligned crops of shape (N, 3, 152, 128)."""
        left, top = -CROP_ORIGIN[0], -CROP_ORIGIN[1]
        faces = crops[:, :, top : top + _INPUT_SIZE, left : left + _INPUT_SIZE].to(self._dtype)
        values = {**self._constants, self._input_name: _to_channels_last(faces)}
        for operator, inputs, output, options in self._nodes:
            values[output] = operator(*(values[name] for name in inputs), **options)
        return functional.normalize(values[self._output_name].float())


def _to_channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
