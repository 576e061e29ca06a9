"""The architecture of the base model's face network, with a new head for visibility and quality."""

from typing import Self

import torch
from torch import Tensor, nn

from traitface.training.face.network import FaceOutputs
from traitface.training.finetune.base_model import BaseModel
from traitface.training.finetune.config import BLOCK_SIZE, FineTuningConfig
from traitface.training.finetune.weights import load_quantized_weights
from traitface.training.networks import (
    NormalizeInput,
    ResidualBlock,
    build_dense_head,
    build_pooled_head,
    conv_bn_relu,
)

_CELL_COUNT = 25
# The cells of the last 5x5 feature map that each region reads, and then the whole face.
_CELLS = (
    [0, 1, 2, 3, 4],
    [5, 6, 7, 8, 9],
    [12],
    [10, 11, 13, 14, 15, 19],
    [16, 17, 18],
    [20, 21, 22, 23, 24],
    list(range(_CELL_COUNT)),
)
_FROZEN_LAYER_COUNT = 4  # their gradients cost the most time, and they hold only edges and textures
_GATE_START, _GATE_END = 0.3, 0.5  # between these visibilities, a region enters the loss


def compute_gates(visibility: Tensor) -> Tensor:
    return ((visibility - _GATE_START) / (_GATE_END - _GATE_START)).clamp(0, 1)


class _SecondAttributeHead(nn.Module):
    def __init__(self, attribute_count: int) -> None:
        super().__init__()
        self.from_early, self.from_late = conv_bn_relu(128, 96, stride=2), conv_bn_relu(256, 64, size=1)
        self.joined = nn.Sequential(
            nn.Identity(), conv_bn_relu(160, 128), *build_pooled_head(128, 256, attribute_count)
        )

    def forward(self, early: Tensor, late: Tensor) -> Tensor:
        logits: Tensor = self.joined(torch.cat([self.from_early(early), self.from_late(late)], 1))
        return logits


class _QualityHead(nn.Module):
    def __init__(self, output_count: int) -> None:
        super().__init__()
        self.from_early = nn.Sequential(conv_bn_relu(128, 32, size=1), conv_bn_relu(32, 48, stride=2))
        self.from_late = conv_bn_relu(256, 48, size=1)
        self.from_maps = nn.Sequential(conv_bn_relu(96, 48), nn.Flatten(), nn.Linear(48 * _CELL_COUNT, 192))
        self.from_lengths = nn.Sequential(nn.BatchNorm1d(len(_CELLS)), nn.Linear(len(_CELLS), 32))
        self.predictor = nn.Sequential(nn.BatchNorm1d(224), nn.ReLU(), nn.Linear(224, output_count))

    def forward(self, early: Tensor, late: Tensor, lengths: Tensor) -> Tensor:
        maps = torch.cat([self.from_early(early), self.from_late(late)], 1)
        predictions: Tensor = self.predictor(torch.cat([self.from_maps(maps), self.from_lengths(lengths)], 1))
        return predictions


class FineTunedNetwork(nn.Module):
    """Maps uint8 face crops to identity logits, and to predictions of visibility and quality.

    The pretrained modules have the names of the base model's ONNX nodes. Their normalization statistics
    were folded into its weights, so they stay in evaluation mode.
    """

    def __init__(self, config: FineTuningConfig, base: BaseModel) -> None:
        super().__init__()
        self.base, self.config, attribute_count = base, config, len(base.attribute_indices)
        self.early = nn.Sequential(
            NormalizeInput(),
            conv_bn_relu(3, 32, stride=2, size=4),
            conv_bn_relu(32, 64, stride=2),
            ResidualBlock(64),
            conv_bn_relu(64, 128, stride=2),
            *(ResidualBlock(128) for _ in range(5)),
        )
        self.late = nn.Sequential(
            conv_bn_relu(128, 256, stride=2, size=4), ResidualBlock(256), ResidualBlock(256)
        )
        self.similes = nn.ModuleList(nn.Linear(256 * len(cells), BLOCK_SIZE, bias=False) for cells in _CELLS)
        self.standardise = nn.BatchNorm1d(base.feature_count)
        self.attributes = nn.Sequential(
            conv_bn_relu(128, 64, stride=2), *build_dense_head(64 * _CELL_COUNT, 256, attribute_count)
        )
        self.opinion = _SecondAttributeHead(attribute_count)
        load_quantized_weights(self, base.face_branch.network)
        self.early[:_FROZEN_LAYER_COUNT].requires_grad_(False)
        self.quality_head = _QualityHead(len(config.regions) + 4)

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        self.training = self.quality_head.train(mode).training
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the identity logits and the quality head's predictions, side by side."""
        return self.read_feature_maps(*self.compute_feature_maps(pixels))

    def compute_feature_maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        early = self.early(pixels)
        return early, self.late(early)

    def read_feature_maps(self, early: Tensor, late: Tensor) -> Tensor:
        cells = late.permute(0, 2, 3, 1).flatten(1, 2)
        blocks = [head(cells[:, own].flatten(1)) for head, own in zip(self.similes, _CELLS, strict=True)]
        identity = self.standardise(torch.cat(blocks, 1)) / 2
        lengths = identity.detach().reshape(-1, len(_CELLS), BLOCK_SIZE).square().mean(2).sqrt()
        return torch.cat([identity, self.quality_head(early, late, lengths)], 1)

    def compute_attribute_logits(self, early: Tensor, late: Tensor) -> Tensor:
        """Only training uses these, to keep the feature maps close to the base model's."""
        logits: Tensor = (self.attributes(early) + self.opinion(early, late)) / 2
        return logits

    def split_logits(self, logits: Tensor) -> tuple[Tensor, FaceOutputs]:
        """Return the identity features, and outputs in which only gates, visibility and quality are set."""
        sizes = [self.base.feature_count, len(self.config.regions), 3, 1]
        _, visibility, quality, corruption = torch.split(logits, sizes, 1)
        fidelity, recognizability, typicality = torch.split(0.5 + quality / 10, 1, 1)
        if not self.training:
            typicality = typicality + self.config.corruption_typicality * corruption.sigmoid()
        quality, empty = torch.cat([fidelity, recognizability, typicality, corruption], 1), logits[:, :0]
        gates = compute_gates(visibility.detach().sigmoid())
        outputs = FaceOutputs(empty, empty, gates, visibility, empty, quality)
        return self.base.compute_identity_features(logits), outputs
