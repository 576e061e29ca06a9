"""Layers, and the architectures of the occlusion and quality networks."""

from torch import Tensor, nn

from traitface.alignment.crops import CropSpec

OCCLUSION_CROP = CropSpec(8, 24, 32, 32, pixel_size=3)
QUALITY_CROP = CropSpec(16, 28, 80, 80)


class NormalizeInput(nn.Module):
    """Converts uint8 RGB of shape (N, H, W, 3) to normalized floats of shape (N, 3, H, W)."""

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - 128) / 64


def conv_bn_relu(in_channels: int, out_channels: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    layer = nn.Conv2d(in_channels, out_channels, size, stride, padding=(size - stride + 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    """One 3 x 3 convolution with batch normalization and a skip connection."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = conv_bn_relu(channels, channels)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.relu(features + self.branch(features))


def build_occlusion_network() -> nn.Module:
    """Return a network that maps an `OCCLUSION_CROP` to an occlusion logit."""
    return nn.Sequential(
        NormalizeInput(),
        conv_bn_relu(3, 16, stride=2, size=4),
        conv_bn_relu(16, 32, stride=2),
        ResidualBlock(32),
        conv_bn_relu(32, 48, stride=2),
        *build_dense_head(48 * 4 * 4, 32, 1),
    )


def build_quality_network() -> nn.Module:
    """Return a network that maps a `QUALITY_CROP` to a corruption logit."""
    return nn.Sequential(
        NormalizeInput(),
        conv_bn_relu(3, 16, stride=2, size=4),
        conv_bn_relu(16, 32, stride=2),
        conv_bn_relu(32, 48, stride=2),
        ResidualBlock(48),
        conv_bn_relu(48, 64, stride=2),
        ResidualBlock(64),
        *build_pooled_head(64, 96, 1),
    )


def build_pooled_head(channels: int, hidden_channels: int, out_channels: int) -> list[nn.Module]:
    return [
        conv_bn_relu(channels, hidden_channels, size=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(hidden_channels, out_channels),
    ]


def build_dense_head(in_channels: int, hidden_channels: int, out_channels: int) -> list[nn.Module]:
    return [
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(in_channels, hidden_channels, bias=False),
        nn.BatchNorm1d(hidden_channels),
        nn.ReLU(),
        nn.Linear(hidden_channels, out_channels),
    ]
