"""Random parameters and resampling for batches of aligned crops.

A batch has shape (N, 3, 152, 128) and RGB values from 0 to 255. No function here reads a value
back from the device, so that a GPU never waits for Python.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from traitface.training.face.network import CROP_HEIGHT, CROP_ORIGIN, CROP_WIDTH

CROP_SHAPE = (CROP_HEIGHT, CROP_WIDTH)


class ParameterSampler:
    """Draws `count` sets of random parameters, shaped to broadcast against a batch of crops.

    Attributes:
        x, y: Coordinates of the pixel centers in the canonical frame.
    """

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device
        self.x = torch.arange(CROP_WIDTH, device=device).view(1, 1, 1, -1) + (CROP_ORIGIN[0] + 0.5)
        self.y = torch.arange(CROP_HEIGHT, device=device).view(1, 1, -1, 1) + (CROP_ORIGIN[1] + 0.5)

    def draw_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def draw_normal(self, std: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).normal_(0, std)

    def draw_bool(self, probability: float) -> Tensor:
        return self.draw_uniform(0, 1) < probability

    def draw_field(self, channels: int, resolution: int) -> Tensor:
        """Return smooth noise with `resolution` independent values along each side of the crop."""
        noise = torch.randn(self.count, channels, resolution, resolution, device=self.device)
        field: Tensor = interpolate(noise, size=CROP_SHAPE, mode="bilinear", align_corners=True)
        return field


def sample_pixels(images: Tensor, positions: Tensor) -> Tensor:
    """Interpolate `images` at crop positions (x, y) of shape (N, H, W, 2), repeating the border."""
    x, y = positions.unbind(-1)
    grid = torch.stack([x * (2 / CROP_WIDTH) - 1, y * (2 / CROP_HEIGHT) - 1], -1)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def warp_images(images: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Interpolate `images` at canonical frame coordinates that broadcast to (N, 1, 152, 128)."""
    shape = (len(images), 1, *CROP_SHAPE)
    positions = [(x - CROP_ORIGIN[0]).expand(shape), (y - CROP_ORIGIN[1]).expand(shape)]
    return sample_pixels(images, torch.stack(positions, -1)[:, 0])


def resize_images(images: Tensor, scale: float, mode: str = "bilinear") -> Tensor:
    """Shrink `images` by `scale`, and enlarge them to their former size with the interpolation `mode`."""
    size = [max(2, round(side * scale)) for side in CROP_SHAPE]
    small = interpolate(images, size=size, mode="bilinear", antialias=True)
    resized: Tensor = interpolate(small, size=CROP_SHAPE, mode=mode)
    return resized


def convert_to_gray(images: Tensor) -> Tensor:
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
