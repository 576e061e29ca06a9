"""The architectures and losses of the detector's two stages."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pixel_shuffle, smooth_l1_loss

from traitface.training.detector.sampling import IGNORE_LABEL
from traitface.training.networks import NormalizeInput, ResidualBlock, conv_bn_relu


def build_proposal_network() -> nn.Module:
    return nn.Sequential(
        NormalizeInput(),
        conv_bn_relu(3, 16, stride=4, size=4),
        conv_bn_relu(16, 32, stride=2),
        conv_bn_relu(32, 64, stride=2),
        ResidualBlock(64),
        nn.Conv2d(64, 4 * 6, 1),
    )


def compute_proposal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compare the outputs (N, 24, H/2, W/2), each a 2 x 2 block of cells, with `targets` (N, 6, H, W)."""
    outputs, labels = pixel_shuffle(logits, 2), targets[:, 0]
    is_face = labels == 1
    classification_loss = binary_cross_entropy_with_logits(outputs[:, 0], is_face.float(), reduction="none")
    regression_loss = smooth_l1_loss(outputs[:, 1:], targets[:, 1:], reduction="none", beta=0.1)
    regression_loss = torch.einsum("nchw,c->nhw", regression_loss, outputs.new_tensor([0.6, 0.6, 2, 0.5, 1]))
    return (
        classification_loss[labels != IGNORE_LABEL].sum() + 0.5 * regression_loss[is_face].sum()
    ) / is_face.sum().clamp(min=1)


def build_refinement_network() -> nn.Module:
    return nn.Sequential(
        NormalizeInput(),
        conv_bn_relu(3, 16, stride=2, size=4),
        conv_bn_relu(16, 32, stride=2),
        ResidualBlock(32),
        conv_bn_relu(32, 64, stride=2),
        ResidualBlock(64),
        ResidualBlock(64),
        conv_bn_relu(64, 96, stride=2),
        ResidualBlock(96),
        nn.Flatten(),
        nn.Linear(96 * 4 * 4, 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 15),
    )


def compute_refinement_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Compare outputs with the targets of `sample_refinement_crop`. Both have shape (N, 15)."""
    sample_weight = targets[:, 0]
    regression_loss = smooth_l1_loss(outputs[:, 1:], targets[:, 1:], reduction="none", beta=0.02).mean(dim=1)
    classification_loss = binary_cross_entropy_with_logits(outputs[:, 0], (sample_weight > 0).float())
    return classification_loss + 5 * (sample_weight * regression_loss).sum() / sample_weight.sum().clamp(
        min=1
    )
