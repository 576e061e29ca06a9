"""Small ONNX networks for tests."""

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array


def build_onnx_model(nodes, input_shape, input_type=onnx.TensorProto.FLOAT, **constants):
    """The nodes map "input" to "output"."""
    graph = make_graph(
        nodes,
        "test",
        [make_tensor_value_info("input", input_type, input_shape)],
        [make_tensor_value_info("output", onnx.TensorProto.FLOAT, None)],
        [from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return make_model(graph, ir_version=10, opset_imports=[make_opsetid("", 20)])


def build_embedding_network(dimension=128, size=112, scale=1):
    """A random projection of the image's 14 x 14 thumbnail, which ignores its mean brightness."""
    weights = np.random.default_rng(0).standard_normal((3 * (size // 8) ** 2, dimension), np.float32)
    nodes = [
        make_node("AveragePool", ["input"], ["thumbnail"], kernel_shape=[8, 8], strides=[8, 8]),
        make_node("Flatten", ["thumbnail"], ["vector"]),
        make_node("MatMul", ["vector", "weights"], ["output"]),
    ]
    return build_onnx_model(nodes, [1, 3, size, size], weights=scale * (weights - weights.mean(axis=0)))


def build_identity_network(input_type=onnx.TensorProto.FLOAT):
    """Accepts any shape, and returns its input as floats."""
    return build_onnx_model(
        [make_node("Cast", ["input"], ["output"], to=onnx.TensorProto.FLOAT)], None, input_type
    )


def save_with_external_data(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path
