"""Corruptions of a whole crop. Each function takes crops of shape (N, 3, 152, 128) and a sampler.

The sampler repeats its parameters, so that several different people are corrupted identically.
"""

import math
import random
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from traitface.training.face.images import ParameterSampler, convert_to_gray, resize_images, warp_images
from traitface.training.face.occlusions import draw_pattern

type Corruption = Callable[[Tensor, ParameterSampler], Tensor]


def repeat_parameters(parameters: Tensor, images: Tensor) -> Tensor:
    """Give image `i` the parameters `i % len(parameters)`."""
    return parameters[torch.arange(len(images), device=images.device) % len(parameters)]


def reduce_resolution(images: Tensor, min_scale: float, max_scale: float) -> Tensor:
    return resize_images(images, math.exp(random.uniform(math.log(min_scale), math.log(max_scale))))


def add_noise(images: Tensor, sampler: ParameterSampler) -> Tensor:
    noise = torch.randn_like(images[:, : random.choice((1, 3))])
    noise = noise.pow(3) / 3 if random.random() < 0.3 else noise
    return images + noise * repeat_parameters(sampler.draw_uniform(2, 4.3).exp(), images)


def quantize_blocks(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Quantize the cosine transform of 8x8 blocks, as JPEG does."""
    index = torch.arange(8, device=images.device)
    basis = torch.cos(math.pi * (2 * index + 1) * index[:, None] / 16) / 2
    basis = basis * torch.where(index == 0, math.sqrt(0.5), 1.0)[:, None]
    step = repeat_parameters(sampler.draw_uniform(0, 2.4).exp(), images)[..., None, None]
    step = step * (10 + 7 * (index + index[:, None]))
    blocks = (images - 128).reshape(len(images), 3, -1, 8, images.shape[3] // 8, 8).transpose(3, 4)
    blocks = basis.T @ ((basis @ blocks @ basis.T / step).round() * step) @ basis
    return blocks.transpose(3, 4).flatten(4).flatten(2, 3) + 128


def pixelate(images: Tensor, sampler: ParameterSampler) -> Tensor:
    return resize_images(images, 1 / random.uniform(2.5, 12), "nearest")


def apply_motion_blur(images: Tensor, sampler: ParameterSampler) -> Tensor:
    dx, dy = (repeat_parameters(sampler.draw_normal(5), images) for _ in range(2))
    offsets = (-1, 1) if random.random() < 0.2 else (-1, -0.67, -0.33, 0, 0.33, 0.67, 1)
    copies = [warp_images(images, sampler.x + dx * offset, sampler.y + dy * offset) for offset in offsets]
    return torch.stack(copies).mean(0)


def posterize(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Keep two to six levels, with or without dithering."""
    images = convert_to_gray(images).expand_as(images) if random.random() < 0.5 else images
    step = repeat_parameters(255 / sampler.draw_uniform(1, 6).floor(), images)
    dither = (torch.rand_like(images[:, :1]) - 0.5) * repeat_parameters(sampler.draw_bool(0.5), images)
    return (images / step + dither).round() * step


def distort_tones(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Apply a random tone curve to each channel: extreme exposure, color casts, negatives."""
    gamma = repeat_parameters((sampler.draw_normal(0.7) + sampler.draw_normal(0.25, 3)).exp(), images)
    gain = repeat_parameters((sampler.draw_normal(0.7) + sampler.draw_normal(0.3, 3)).exp(), images)
    tones = (images / 255).clamp(0, 1).pow(gamma) * gain + repeat_parameters(sampler.draw_normal(0.1), images)
    tones = torch.where(repeat_parameters(sampler.draw_bool(0.15), images), 1 - tones, tones)
    return 255 * tones.roll(random.choice((0, 0, 0, 1, 2)), 1)


def apply_random_filter(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Apply a random linear filter, as in oversharpened and stylized pictures."""
    stride = random.choice((1, 2, 3))
    padded, (height, width) = pad(images, (stride,) * 4, "replicate"), images.shape[2:]
    detail = torch.zeros_like(images)
    for top, left in ((0, stride), (stride, 0), (2 * stride, stride), (stride, 2 * stride)):
        neighbor = padded[:, :, top : top + height, left : left + width]
        detail = detail + (images - neighbor) * repeat_parameters(sampler.draw_normal(1.2) + 0.5, images)
    detail = -detail.abs() if random.random() < 0.3 else detail
    contrast = repeat_parameters(sampler.draw_uniform(0, 1.6).clamp(max=1), images)
    return 150 + contrast * (images - 150) + detail


def cast_light(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Add hard shadows or glare."""
    field = torch.sigmoid(sampler.draw_field(1, random.choice((3, 5, 9))) * sampler.draw_uniform(2, 12))
    target = repeat_parameters(255 * sampler.draw_bool(0.4), images)
    return images + (target - images) * repeat_parameters(field * sampler.draw_uniform(0.5, 1), images)


def overlay_pattern(images: Tensor, sampler: ParameterSampler) -> Tensor:
    color, alpha = (repeat_parameters(part, images) for part in draw_pattern(sampler))
    return images + alpha * (color - images)


def change_aspect_ratio(images: Tensor, sampler: ParameterSampler) -> Tensor:
    aspect = repeat_parameters(sampler.draw_uniform(-0.3, 0.36).exp(), images)
    shear = repeat_parameters(sampler.draw_normal(0.25) * sampler.draw_bool(0.3), images)
    x, y = sampler.x - 56, sampler.y - 72
    return warp_images(images, 56 + x * aspect + y * shear, 72 + y / aspect)


def deform(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Apply a smooth, often symmetric deformation, as of a wide lens or a beauty filter."""
    resolution = random.choice((4, 6, 8, 12, 24))
    shift = sampler.draw_field(2, resolution) * sampler.draw_uniform(0.4, 1.4) * (14 / resolution**0.7)
    mirrored = shift.flip(3) * sampler.draw_bool(0.6)
    dx, dy = shift[:, :1] - mirrored[:, :1], shift[:, 1:] + mirrored[:, 1:]
    return warp_images(
        images, *(repeat_parameters(axis, images) for axis in (sampler.x + dx, sampler.y + dy))
    )


def distort_radially(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Magnify or shrink the area around a point, as a wide lens or a curved mirror does."""
    x, y = sampler.x - 56 - sampler.draw_normal(7), sampler.y - 70 - sampler.draw_normal(9)
    weight = torch.exp(-(x * x + y * y) / sampler.draw_uniform(18, 50) ** 2)
    amount = sampler.draw_uniform(0.2, 0.6) * torch.where(sampler.draw_bool(0.6), -1.0, 1.0)
    # The detector's alignment undoes most of the change in scale.
    zoom = (1 + amount * weight) / (1 + amount * sampler.draw_uniform(0, 0.6))
    new_x, new_y = sampler.x + x * (zoom - 1), sampler.y + y * (zoom - 1)
    return warp_images(images, repeat_parameters(new_x, images), repeat_parameters(new_y, images))


def misalign(images: Tensor, sampler: ParameterSampler) -> Tensor:
    """Imitate landmarks that are far off."""
    scale, angle = sampler.draw_normal(0.16).exp(), sampler.draw_normal(0.15)
    angle = angle + math.pi * sampler.draw_bool(0.05)
    x, y = (sampler.x - 56) * scale, (sampler.y - 72) * scale
    new_x = 56 + sampler.draw_normal(5) + x * angle.cos() - y * angle.sin()
    new_y = 72 + sampler.draw_normal(5) + x * angle.sin() + y * angle.cos()
    return warp_images(images, repeat_parameters(new_x, images), repeat_parameters(new_y, images))


def cut_off(images: Tensor, sampler: ParameterSampler) -> tuple[Tensor, Tensor]:
    """Cut each face by an edge of the photograph. Returns the crops and a mask of the missing pixels."""
    angle = sampler.draw_uniform(0, 4).floor() * (math.pi / 2) + sampler.draw_normal(0.1)
    distance = (sampler.x - 56) * angle.cos() + (sampler.y - 70) * angle.sin()
    depth = (distance - sampler.draw_uniform(-8, 36)).clamp(min=0)
    x, y = sampler.x - depth * angle.cos(), sampler.y - depth * angle.sin()
    repeated = warp_images(images, repeat_parameters(x, images), repeat_parameters(y, images))
    is_filled = repeat_parameters((depth > 0) & sampler.draw_bool(0.3), images)
    fill = repeat_parameters(sampler.draw_uniform(-300, 400).clamp(0, 255), images)
    return torch.where(is_filled, fill, repeated), repeat_parameters((depth > 0).float(), images)


PIXEL_CORRUPTIONS: tuple[Corruption, ...] = (
    add_noise,
    quantize_blocks,
    pixelate,
    apply_motion_blur,
    posterize,
    distort_tones,
    apply_random_filter,
    cast_light,
    overlay_pattern,
)
