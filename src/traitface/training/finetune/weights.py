"""Recovering floating-point weights from an INT8 ONNX network."""

from itertools import pairwise

import onnx
import torch
from torch import Tensor, nn

from traitface.utils.onnx_model import OnnxModel

_LAYER_TYPES = ("Conv", "Gemm", "MatMul", "BatchNormalization")


@torch.no_grad()
def load_quantized_weights(network: nn.Module, source: OnnxModel) -> None:
    """Fill every convolution and linear layer of `network` from the node of `source` that has its name.

    A layer without a bias must be followed by a batch normalization. Its rows are scaled to unit length,
    and that normalization takes their lengths, so that one learning rate suits all layers.
    """
    graph = onnx.load_from_string(source.model_bytes).graph
    values = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in values:
            quantized, scale = values[node.input[0]], values[node.input[1]]
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
            shape = [-1 if index == axis % quantized.ndim else 1 for index in range(quantized.ndim)]
            values[node.output[0]] = quantized * (scale.reshape(shape) if scale.numel() > 1 else scale)
    nodes = {_get_module_name(node.name): node for node in graph.node if node.op_type in _LAYER_TYPES}

    row_lengths: list[Tensor] = []
    folded_bias = None
    for name, module in network.named_modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            weight, *biases = (values[key] for key in nodes[name].input[1:])
            weight = weight.T if nodes[name].op_type == "MatMul" else weight
            if weight.shape != module.weight.shape:
                weight, biases = _unpack_first_layer(weight, module.weight.shape), [biases[0].chunk(2)[0]]
            if module.bias is None:
                row_lengths.append(weight.flatten(1).norm(dim=1).clamp(min=1e-8))
                weight = weight / row_lengths[-1].view(-1, *[1] * (weight.ndim - 1))
                folded_bias = biases[0] if biases else None
            else:
                module.bias.copy_(biases[0])
            module.weight.copy_(weight)
        elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            scale, shift = (
                _fold_normalization(nodes[name], values)
                if folded_bias is None
                else (torch.ones(()), folded_bias)
            )
            module.weight.copy_(torch.cat(row_lengths) * scale).requires_grad_(False)
            module.bias.copy_(shift)
            row_lengths = []


def _get_module_name(node_name: str) -> str:
    """Turn "/early/early.3/branch/branch.0/Conv" into "early.3.branch.0"."""
    parts = node_name.split("/")[1:]
    return ".".join(part for part, following in pairwise(parts) if not following.startswith(f"{part}."))


def _fold_normalization(node: onnx.NodeProto, values: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the scale and shift of a BatchNormalization node, which need not have affine parameters."""
    weight, bias = values.get(node.input[1], 1), values.get(node.input[2], 0)
    scale = weight / (values[node.input[4]] + 1e-5).sqrt()
    return scale, bias - scale * values[node.input[3]]


def _unpack_first_layer(packed: Tensor, shape: torch.Size) -> Tensor:
    """Undo `pack_first_layer`."""
    channels, _, height, width = shape
    rows = packed[:channels].permute(0, 2, 3, 1).reshape(channels, height, -1, 3)
    return rows[:, :, :width].permute(0, 3, 1, 2)
