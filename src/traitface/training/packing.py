"""Rewriting a quantized network's first layer so that it runs faster with identical results.

ONNX Runtime's INT8 convolution is slow with 3 input channels and few output channels. Reshaped into
groups of adjacent pixels, the same bytes have many channels, and each step computes two output columns.
"""

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

_INPUT_ZERO_POINT = 128


def pack_first_layer(graph: onnx.GraphProto) -> None:
    """Rewrite `graph` in place. The input width must be a multiple of twice the first layer's stride."""
    layer = next(node for node in graph.node if node.op_type == "Conv")
    attributes = {attribute.name: attribute.ints for attribute in layer.attribute}
    stride, padding = attributes["strides"][1], attributes["pads"][1]
    group_size, kernel_groups = 2 * stride, 2 if padding else 1
    channels = _pack_weights(graph, layer, stride, group_size, kernel_groups)
    attributes["strides"][1], attributes["kernel_shape"][1] = 1, kernel_groups
    attributes["pads"][1] = attributes["pads"][3] = 0

    constants = {
        "as rows": np.array([0, 0, -1]),
        "margins": np.array([0, 0, 3 * padding, 0, 0, 3 * (group_size - padding)]),
        "gray": np.array(_INPUT_ZERO_POINT, np.uint8),
        "in groups": np.array([0, 0, -1, 3 * group_size]),
        "in columns": np.array([0, 0, -1, channels]),
    }
    graph.initializer.extend(from_array(value, key) for key, value in constants.items())
    next(node for node in graph.node if "pixels" in node.input).input[0] = "groups"
    graph.node.insert(0, make_node("Reshape", ["padded" if padding else "pixels", "in groups"], ["groups"]))
    if padding:
        graph.node.insert(0, make_node("Pad", ["rows", "margins", "gray"], ["padded"]))
        graph.node.insert(0, make_node("Reshape", ["pixels", "as rows"], ["rows"]))

    # The runtime keeps channels last, so it drops both transposes and the reshape copies nothing.
    index, quantize_node = next(entry for entry in enumerate(graph.node) if layer.output[0] in entry[1].input)
    output_name, quantize_node.output[0] = quantize_node.output[0], "packed"
    graph.node.insert(index + 1, make_node("Transpose", ["packed"], ["pairs"], perm=[0, 2, 3, 1]))
    graph.node.insert(index + 2, make_node("Reshape", ["pairs", "in columns"], ["columns"]))
    graph.node.insert(index + 3, make_node("Transpose", ["columns"], [output_name], perm=[0, 3, 1, 2]))
    del graph.value_info[:]


def _pack_weights(
    graph: onnx.GraphProto, layer: onnx.NodeProto, stride: int, group_size: int, kernel_groups: int
) -> int:
    """Pack the layer's kernel, scales and bias, and return its original number of output channels."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    kernel, *per_channel_tensors = (
        tensors[name]
        for input_name in layer.input[1:]
        for node in graph.node
        if node.output[0] == input_name
        for name in node.input
    )
    for tensor in per_channel_tensors:
        tensor.CopyFrom(from_array(np.tile(to_array(tensor), 2), tensor.name))
    weights = to_array(kernel).transpose(0, 2, 3, 1)
    channels, height, width, _ = weights.shape
    packed = np.zeros((2, channels, height, kernel_groups * group_size, 3), weights.dtype)
    packed[0, :, :, :width] = packed[1, :, :, stride : stride + width] = weights
    packed = packed.reshape(2 * channels, height, kernel_groups, 3 * group_size)
    kernel.CopyFrom(from_array(packed.transpose(0, 3, 1, 2), kernel.name))
    return int(channels)
