"""Augmentations that leave a face recognizable, and the synthesis of new faces."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from traitface.training.face.images import (
    ParameterSampler,
    convert_to_gray,
    resize_images,
    sample_pixels,
    warp_images,
)
from traitface.training.face.network import CROP_ORIGIN


def synthesize_identities(first: Tensor, second: Tensor) -> Tensor:
    """Blend pairs of faces of similar yaw, globally or by region, and warp each into a new face."""
    sampler = ParameterSampler(len(first), first.device)
    mode = sampler.draw_uniform(0, 1)
    alpha = torch.where(mode < 0.25, 0.0, sampler.draw_uniform(0.15, 0.5))
    field = sampler.draw_field(1, 6)
    mask = torch.where(mode < 0.55, alpha, torch.sigmoid(5 * (field + field.flip(3)) - 1))
    difference = second - first
    low_pass = resize_images(difference, 1 / 14)
    blended = first + alpha * low_pass + mask * (difference - low_pass)
    shift = sampler.draw_field(2, 8) * sampler.draw_uniform(0.3, 2.2)
    mirrored = 0.8 * shift.flip(3)
    x, y = sampler.x + shift[:, :1] - mirrored[:, :1], sampler.y + shift[:, 1:] + mirrored[:, 1:]
    return warp_images(blended, x, y).clamp(0, 255)


def synthesize_profiles(images: Tensor, grids: Tensor, transforms: Tensor) -> Tensor:
    """Turn half-turned faces further.

    Args:
        images: Aligned crops.
        grids: For each output pixel, its position on a typical head, shape (N, 152, 128, 2).
        transforms: Affine maps from the typical head to each crop, shape (N, 3, 2).
    """
    return sample_pixels(images, _transform_positions(grids, transforms))


def jitter_color(images: Tensor, strength: Tensor) -> Tensor:
    """Vary sharpness, saturation, lighting, gamma and grain. `strength` has shape (N, 1, 1, 1)."""
    sampler = ParameterSampler(len(images), images.device)
    sharpening = strength.clamp(max=1) * sampler.draw_uniform(-0.6, 1).clamp(min=0)
    images = images + sharpening * (images - avg_pool2d(images, 3, 1, 1, count_include_pad=False))
    is_gray = sampler.draw_bool(0.12) & (strength >= 1)
    saturation = torch.where(is_gray, 0.0, 1 + strength.clamp(max=1) * sampler.draw_uniform(-0.3, 0.25))
    gray = convert_to_gray(images)
    images = (gray + saturation * (images - gray)).clamp(1, 255) / 255
    lighting = sampler.draw_uniform(-0.1, 0.1) * (sampler.x / 56 - 1) + sampler.draw_uniform(-0.18, 0.12)
    gain = 255 * torch.exp(strength * (lighting + sampler.draw_uniform(-0.04, 0.04, 3)))
    images = images.pow(torch.exp(strength * sampler.draw_uniform(-0.18, 0.18))) * gain
    grain = torch.randn_like(images) * sampler.draw_uniform(-2, 4).clamp(min=0)
    return (images + strength * sampler.draw_uniform(-6, 8) + grain).clamp(0, 255)


def sample_cells(images: Tensor, grid: Tensor, jitter: Tensor) -> Tensor:
    """Return the network's input, with random alignment error.

    Args:
        images: Aligned crops.
        grid: The result of `build_sampling_grid`.
        jitter: Size of each face's alignment error, where 1 is typical of the detector, shape (N,).
    """
    noise = torch.randn(5, len(images), device=images.device) * jitter
    scale, angle, aspect = 1 + 0.022 * noise[0], 0.025 * noise[1], torch.exp(0.01 * noise[2])
    cos, sin = scale * angle.cos(), scale * angle.sin()
    from_x = torch.stack([cos, sin], 1) * aspect[:, None]
    from_y = torch.stack([-sin, cos], 1) / aspect[:, None]
    center_x, center_y = 56 - CROP_ORIGIN[0], 68 - CROP_ORIGIN[1]
    shift = torch.stack([center_x + noise[3], center_y + noise[4]], 1) - center_x * from_x - center_y * from_y
    positions = _transform_positions(grid[None], torch.stack([from_x, from_y, shift], 1))
    return (sample_pixels(images, positions).permute(0, 2, 3, 1).flatten(2) - 128) / 64


def _transform_positions(positions: Tensor, transforms: Tensor) -> Tensor:
    from_x, from_y, shift = transforms[:, None, None].unbind(3)
    return positions[..., :1] * from_x + positions[..., 1:] * from_y + shift
