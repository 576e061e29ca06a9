"""The face network: region embeddings that depend only on their own pixels, and a whole-face embedding."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from traitface.training.face.config import FaceNetworkConfig
from traitface.training.networks import ResidualBlock, conv_bn_relu

CROP_ORIGIN = (-8, -24)
"""The canonical frame's coordinates at the top left corner of an aligned crop."""
CROP_WIDTH, CROP_HEIGHT = 128, 152
CELL_CHANNELS = 12
"""The input is a list of cells of 2x2 RGB pixels: INT8 convolutions are slow on three channels."""

_TILE_CELLS = (17, 21)
_CONTEXT_CELLS = (49, 41)
_MAP_POSITIONS = 4 * 5


class FaceOutputs(NamedTuple):
    """The outputs for a batch of N faces with R regions.

    Attributes:
        regions: The region embeddings side by side, each with the length of its gate, shape (N, D).
        face: The whole-face embedding, of unit length, shape (N, face_dimension).
        gates: How much identity information each region holds, from 0 to 1, shape (N, R).
        visibility: Logit of each region's visible fraction, shape (N, R).
        attributes: Values that `tanh` turns into attribute scores, shape (N, attribute_count).
        quality: Shape (N, 4). The expected cosine with the teacher's embedding of the undamaged
            photograph, the expected cosine with the person's other photographs, the expected score of
            the most similar strangers with the same damage, and the logit of being corrupted.
    """

    regions: Tensor
    face: Tensor
    gates: Tensor
    visibility: Tensor
    attributes: Tensor
    quality: Tensor


def build_sampling_grid(config: FaceNetworkConfig) -> Tensor:
    """Return the (x, y) position in the aligned crop of each input pixel, shape (cell_count, 4, 2)."""
    left, top = CROP_ORIGIN
    rectangles = [(tile, _TILE_CELLS) for region in config.regions for tile in region.tiles]
    rectangles.append(((left, top, left + CROP_WIDTH, top + CROP_HEIGHT), _CONTEXT_CELLS))
    grids = []
    for (x0, y0, x1, y1), (rows, columns) in rectangles:
        x = x0 - left + (x1 - x0) * (torch.arange(2 * columns) + 0.5) / (2 * columns)
        y = y0 - top + (y1 - y0) * (torch.arange(2 * rows) + 0.5) / (2 * rows)
        grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)
        grids.append(grid.view(rows, 2, columns, 2, 2).transpose(1, 2).reshape(-1, 4, 2))
    return torch.cat(grids)


def _build_stem() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(CELL_CHANNELS, 32, 2, bias=False), nn.BatchNorm2d(32), nn.ReLU())


def _build_projection(in_features: int, out_features: int, affine: bool = False) -> nn.Sequential:
    linear = nn.Linear(in_features, out_features, bias=False)
    return nn.Sequential(linear, nn.BatchNorm1d(out_features, affine=affine))


def _to_images(cells: Tensor, size: tuple[int, int]) -> Tensor:
    return cells.reshape(-1, *size, CELL_CHANNELS).permute(0, 3, 1, 2)


def _flatten_maps(maps: Tensor, *shape: int) -> Tensor:
    """Reshape in channels-last order, which needs no copy in PyTorch or ONNX Runtime."""
    return maps.permute(0, 2, 3, 1).reshape(-1, *shape)


class FaceNetwork(nn.Module):
    """A trunk shared by all tiles, a head for each region, and a fusion stage for the whole face.

    A small context branch sees the hair and the background. It feeds the attributes and the quality,
    but no embedding.
    """

    def __init__(self, config: FaceNetworkConfig, attribute_count: int) -> None:
        super().__init__()
        tile_counts = [len(region.tiles) for region in config.regions]
        self.tile_count = sum(tile_counts)
        self.tile_ranges = list(pairwise(accumulate(tile_counts, initial=0)))
        self.tile_cell_count = self.tile_count * _TILE_CELLS[0] * _TILE_CELLS[1]
        self.trunk = nn.Sequential(
            _build_stem(),
            conv_bn_relu(32, 64, stride=2),
            ResidualBlock(64),
            conv_bn_relu(64, 128, stride=2),
            *(ResidualBlock(128) for _ in range(config.trunk_depth)),
        )
        feature_count = 128 * _MAP_POSITIONS
        self.region_features = conv_bn_relu(128, 128, 1, 1)
        self.region_heads = nn.ModuleList(
            _build_projection(feature_count, region.dimension) for region in config.regions
        )
        self.gate_heads = nn.ModuleList(nn.Linear(feature_count, 2) for _ in config.regions)
        self.fusion = nn.Sequential(
            conv_bn_relu(128 * self.tile_count, 256, 1, 1),
            *(ResidualBlock(256) for _ in range(config.fusion_depth)),
        )
        self.face_features = conv_bn_relu(256, 128, 1, 1)
        self.face_head = _build_projection(feature_count, config.face_dimension)
        self.context = nn.Sequential(
            _build_stem(),
            conv_bn_relu(32, 32, stride=2),
            conv_bn_relu(32, 64, stride=2),
            ResidualBlock(64),
            ResidualBlock(64),
            conv_bn_relu(64, 128, stride=2),
            ResidualBlock(128),
            ResidualBlock(128),
            conv_bn_relu(128, 256, 1, 1),
        )
        self.detail_features = conv_bn_relu(128, 16, 1, 1)
        self.detail_head = _build_projection(16 * _MAP_POSITIONS * self.tile_count, 192, affine=True)
        summary_size = 256 + 256 + 192
        self.attribute_head = nn.Sequential(
            _build_projection(summary_size, 256, affine=True), nn.ReLU(), nn.Linear(256, attribute_count)
        )
        self.quality_head = nn.Sequential(
            _build_projection(summary_size + 2 * len(tile_counts) + 1, 128, affine=True),
            nn.ReLU(),
            nn.Linear(128, 4),
        )

    def forward(self, cells: Tensor) -> FaceOutputs:
        """Process `cells` of shape (N, cell_count, 12), with pixel values scaled as (value - 128) / 64."""
        maps = self.trunk(_to_images(cells[:, : self.tile_cell_count], _TILE_CELLS))
        tiles = _flatten_maps(self.region_features(maps), self.tile_count, 128 * _MAP_POSITIONS)
        embeddings, gates, visibility = [], [], []
        for (start, stop), region_head, gate_head in zip(
            self.tile_ranges, self.region_heads, self.gate_heads, strict=True
        ):
            features = sum((tiles[:, index] for index in range(start + 1, stop)), tiles[:, start])
            logits = gate_head(features).float() / 16
            gates.append(logits[:, :1].sigmoid())
            visibility.append(logits[:, 1:] * 4)
            embeddings.append(normalize(region_head(features).float()) * gates[-1])

        stacked = _flatten_maps(maps, self.tile_count, _MAP_POSITIONS, 128).transpose(1, 2)
        fused = self.fusion(stacked.reshape(-1, 4, 5, 128 * self.tile_count).permute(0, 3, 1, 2))
        face = self.face_head(_flatten_maps(self.face_features(fused), 128 * _MAP_POSITIONS)).float()

        context = self.context(_to_images(cells[:, self.tile_cell_count :], _CONTEXT_CELLS))
        details = _flatten_maps(self.detail_features(maps), 16 * _MAP_POSITIONS * self.tile_count)
        pooled = [context.mean((2, 3)), fused.mean((2, 3)), self.detail_head(details).relu()]
        summary = torch.cat([part.float() for part in pooled], 1)
        all_gates, all_visibility = torch.cat(gates, 1), torch.cat(visibility, 1)
        face_norm = face.square().mean(1, keepdim=True).sqrt()
        hints = torch.cat([all_gates, all_visibility.sigmoid(), face_norm], 1).detach()
        return FaceOutputs(
            torch.cat(embeddings, 1),
            normalize(face),
            all_gates,
            all_visibility,
            self.attribute_head(summary).float(),
            self.quality_head(torch.cat([summary, 4 * hints], 1)).float(),
        )
