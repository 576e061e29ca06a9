"""Joining the fine-tuned network and the base model's two networks into one `RegionNetwork`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.helper import make_graph, make_model, make_node
from torch import Tensor, nn
from torch.nn.functional import normalize

from traitface.alignment.crops import AlignedFace
from traitface.training.export import export_onnx, write_onnx
from traitface.training.face.export import build_region_network
from traitface.training.finetune.base_model import BaseModel, build_crop_grid
from traitface.training.finetune.config import BLOCK_SIZE
from traitface.training.finetune.network import FineTunedNetwork
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.traits.region_scorer import CENTRAL_REGIONS, RegionNetwork
from traitface.utils.onnx_model import OnnxModel

_SHRINKAGE = 0.85  # of a typical face's fine-tuned features, relative to the base model's
_REGION_SCALE = 2.4  # gives a region a length near 1, which uses the range of its stored codes
# Between these probabilities of damage, the fine-tuned features' weight rises from 0 to its maximum.
_BLEND_START, _BLEND_END, _MAX_BLEND_WEIGHT = 0.2, 0.6, 0.85


class _SplitInput(nn.Module):
    """Turns the cells into the face crops, those followed by their mirror images, and the context crops."""

    def __init__(self, base: BaseModel) -> None:
        super().__init__()
        self.face, self.context = base.face_branch.crop_spec, base.context_branch.crop_spec

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        size = self.face.height * self.face.width // 4
        faces, mirrored = (
            cells[:, start : start + size].reshape(-1, self.face.height, self.face.width, 3)
            for start in (0, size)
        )
        context = cells[:, 2 * size :].reshape(-1, self.context.height, self.context.width, 3)
        return faces, torch.cat([faces, mirrored]), context


class _JoinOutputs(nn.Module):
    """Blends the two face networks' identity features, and averages the attributes as `NetworkScorer` does.

    The base network is more accurate on undamaged faces, and the fine-tuned one on damaged faces.
    """

    def __init__(self, network: FineTunedNetwork) -> None:
        super().__init__()
        self.split_logits, self.base, base = network.split_logits, network.base, network.base
        self.central_regions = [
            index for index, region in enumerate(network.config.regions) if region.name in CENTRAL_REGIONS
        ]
        indices = np.concatenate([base.attribute_indices, base.context_branch.trait_indices])
        is_source = indices[:, None] == np.arange(len(ATTRIBUTE_CATALOG))
        self.weights = torch.tensor(is_source / is_source.sum(axis=0), dtype=torch.float32)
        self.bias = torch.tensor(base.scorer.bias[: len(ATTRIBUTE_CATALOG)])

    def forward(self, tuned_logits: Tensor, base_logits: Tensor, context_logits: Tensor) -> Tensor:
        tuned_features, outputs = self.split_logits(tuned_logits)
        base_logits = base_logits.reshape(2, -1, base_logits.shape[1]).mean(0)
        damage_logits = torch.cat([-outputs.visibility[:, self.central_regions], outputs.quality[:, -1:]], 1)
        damage = damage_logits.amax(1, keepdim=True).sigmoid()
        weight = _MAX_BLEND_WEIGHT * ((damage - _BLEND_START) / (_BLEND_END - _BLEND_START)).clamp(0, 1)
        both = torch.stack([self.base.compute_identity_features(base_logits), tuned_features / _SHRINKAGE])
        features = (1 - weight) * both[0] + weight * both[1]
        # The verifier reads the length of all identity features from the whole face's embedding.
        face = normalize(features[:, -BLOCK_SIZE:]) * both.square().sum(2, keepdim=True).sqrt().mean(0)
        attributes = base_logits[:, self.base.feature_count :][:, : len(self.base.attribute_indices)]
        attributes = torch.cat([attributes, context_logits], 1) @ self.weights + self.bias
        regions = _REGION_SCALE * features[:, :-BLOCK_SIZE]
        return torch.cat(outputs._replace(regions=regions, face=face, attributes=attributes), 1)


def export_fine_tuned_network(
    network: FineTunedNetwork, calibration_faces: Sequence[AlignedFace]
) -> RegionNetwork:
    """Quantize the face network over the activation ranges of `calibration_faces`, and join the graphs."""
    base = network.base
    face_grid, context_grid = (build_crop_grid(branch.crop_spec) for branch in base.scorer.branches)
    grid = torch.cat([part.reshape(-1, 4, 2) for part in (face_grid, face_grid.flip(1), context_grid)])
    quantized = export_onnx(network, base.face_branch.crop_spec, calibration_faces, float_outputs=True)
    networks = [quantized, *(branch.network for branch in base.scorer.branches)]
    cells = torch.zeros(2, len(grid), 12, dtype=torch.uint8)
    logits = (
        torch.tensor(part(crops.numpy()))
        for part, crops in zip(networks, _SplitInput(base)(cells), strict=True)
    )
    models = [onnx.load_from_string(part.model_bytes) for part in networks]
    split, join = _trace(_SplitInput(base), (cells,)), _trace(_JoinOutputs(network), tuple(logits))
    # The first graph keeps its names, so that its input is the whole network's.
    graphs = [split.graph] + [
        onnx.compose.add_prefix_graph(model.graph, f"{index}/") for index, model in enumerate([*models, join])
    ]
    sources = [[output.name] for output in split.graph.output]
    sources.append([graph.output[0].name for graph in graphs[1:-1]])
    nodes = list(graphs[0].node)
    for graph, names in zip(graphs[1:], sources, strict=True):
        nodes += [
            make_node("Identity", [name], [value.name])
            for name, value in zip(names, graph.input, strict=True)
        ]
        nodes += graph.node
    initializers = [tensor for graph in graphs for tensor in graph.initializer]
    merged = make_graph(nodes, "default", split.graph.input, graphs[-1].output, initializers)
    model = make_model(merged, ir_version=models[0].ir_version, opset_imports=models[0].opset_import)
    return build_region_network(OnnxModel(model.SerializeToString(), "default"), grid, network.config)


def _trace(module: nn.Module, examples: tuple[Tensor, ...]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "network.onnx"
        write_onnx(module, examples[0], (0,), path, examples[1:])
        return onnx.load(path)
