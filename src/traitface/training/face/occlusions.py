"""Random objects in front of a face. Each function returns their colors and their opacity."""

import math
import random

import torch
from torch import Tensor

from traitface.training.face.images import ParameterSampler, convert_to_gray

type Overlay = tuple[Tensor, Tensor]

_MAX_STICKER_SHAPES = 7


def draw_face_mask(sampler: ParameterSampler, donors: Tensor | None = None) -> Overlay:
    """Draw a medical or cloth mask, or take its pixels from `donors`, crops of really masked faces."""
    offset = (sampler.x - 56 - sampler.draw_normal(3)).abs()
    slope = sampler.draw_uniform(2, 12) * torch.sin(offset.clamp(max=56) * (math.pi / 62))
    top = sampler.draw_uniform(56, 72 if donors is None else 63) + slope
    top = top + sampler.draw_normal(0.05) * (sampler.x - 56)
    outline = (offset / sampler.draw_uniform(40, 58)) ** 2.5
    outline = outline + ((sampler.y - 74).abs() / sampler.draw_uniform(44, 56)) ** 2.5
    alpha = ((sampler.y - top) * 0.8).clamp(0, 1) * ((1 - outline) * 14).clamp(0, 1)
    if donors is not None:
        return donors * sampler.draw_uniform(0.75, 1.15), alpha
    tint = torch.linspace(-1, 0.7, 3, device=sampler.device).view(1, 3, 1, 1) * sampler.draw_uniform(10, 45)
    light = sampler.draw_uniform(150, 240) + tint * sampler.draw_bool(0.6)
    color = torch.where(sampler.draw_bool(0.55), light, _draw_texture(sampler))
    color = torch.where(sampler.draw_bool(0.18), sampler.draw_uniform(10, 50), color)
    pleats = torch.sin(
        (sampler.y + offset**2 * sampler.draw_uniform(0, 0.006)) * sampler.draw_uniform(0.4, 1)
    )
    shading = 0.05 * pleats**3 + 0.07 * sampler.draw_field(1, 9) - 0.2 * outline.clamp(max=1)
    return color * (1 + shading * sampler.draw_uniform(-0.3, 1.6).clamp(min=0)), alpha


def draw_sunglasses(sampler: ParameterSampler, donors: Tensor | None = None) -> Overlay:
    """Draw dark lenses, or take their pixels from `donors`, crops of faces with real sunglasses."""
    offset, power = (sampler.x - 56).abs(), sampler.draw_uniform(2, 4)
    lens = ((offset - 20).abs() / sampler.draw_uniform(14, 21)) ** power
    lens = lens + ((sampler.y - 53).abs() / sampler.draw_uniform(9, 16)) ** power
    bridge = ((sampler.y - 48).abs() < sampler.draw_uniform(0.5, 2.5)) & (offset < 46)
    alpha = torch.maximum(((1 - lens) * 6).clamp(0, 1), bridge.float())
    return _draw_texture(sampler) * sampler.draw_uniform(0, 0.35) if donors is None else donors, alpha


def draw_stickers(sampler: ParameterSampler) -> Overlay:
    """Draw solid and outlined shapes, often symmetric, as in disguises, face paint and camera filters."""
    color, alpha = torch.zeros((), device=sampler.device), torch.zeros((), device=sampler.device)
    for _ in range(_MAX_STICKER_SHAPES):
        x = torch.where(sampler.draw_bool(0.7), (sampler.x - 56).abs(), sampler.x - 56)
        x = x - sampler.draw_uniform(-15, 30).clamp(min=0)
        y = sampler.y - sampler.draw_uniform(25, 108) + x * sampler.draw_normal(0.3)
        power = sampler.draw_uniform(1.5, 5)
        distance = (x.abs() / sampler.draw_uniform(4, 22)) ** power
        distance = (distance + (y.abs() / sampler.draw_uniform(2, 15)) ** power) ** (1 / power)
        hole = sampler.draw_uniform(0.6, 0.9) * sampler.draw_bool(0.3)
        inside = (distance < 1) & (distance >= hole) & sampler.draw_bool(0.75)
        fill = sampler.draw_uniform(0, 255, 3) * torch.where(sampler.draw_bool(0.4), 0.12, 1.0)
        skin = torch.linspace(1, 0.65, 3, device=sampler.device).view(1, 3, 1, 1) * sampler.draw_uniform(
            90, 250
        )
        color = torch.where(inside, torch.where(sampler.draw_bool(0.2), skin, fill), color)
        alpha = torch.maximum(alpha, inside * sampler.draw_uniform(0.5, 3).clamp(max=1))
    return color, alpha


def draw_patch(sampler: ParameterSampler, donors: Tensor) -> Overlay:
    """Draw one large object, such as a hand, a bar or a hat, or blank out all but the inner face."""
    x, y = sampler.x - sampler.draw_uniform(0, 112), sampler.y - sampler.draw_uniform(10, 112)
    power = sampler.draw_uniform(2, 8)
    distance = (x.abs() / sampler.draw_uniform(14, 70)) ** power
    inside = distance + (y.abs() / sampler.draw_uniform(8, 36)) ** power < 1
    oval = ((sampler.x - 56) / sampler.draw_uniform(32, 42)) ** 2
    outside = oval + ((sampler.y - 68) / sampler.draw_uniform(38, 50)) ** 2 > 1
    photograph = donors.flip(2).roll(random.randrange(128), 3)
    color = torch.where(sampler.draw_bool(0.5), photograph, _draw_texture(sampler))
    is_oval = sampler.draw_bool(0.2)
    return color * ~is_oval, torch.where(is_oval, outside, inside).float()


def draw_face_part(sampler: ParameterSampler, donors: Tensor) -> Overlay:
    """Take a part of each donor's face at its own position, as in printed masks and composites."""
    x = (sampler.x - 56 - sampler.draw_normal(14) * sampler.draw_bool(0.3)) / sampler.draw_uniform(18, 55)
    y = (sampler.y - sampler.draw_uniform(35, 100)) / sampler.draw_uniform(9, 24)
    power = sampler.draw_uniform(2, 10)
    distance = (x.abs() ** power + y.abs() ** power) ** (1 / power)
    return donors, ((1 - distance) * sampler.draw_uniform(1.8, 3.5).exp()).clamp(0, 1)


def draw_pattern(sampler: ParameterSampler) -> Overlay:
    """Draw stripes, a mesh or scribbles over the whole crop, as in fences, watermarks and scratches."""
    angle, frequency = sampler.draw_uniform(0, math.pi), sampler.draw_uniform(-2, 0.9).exp()
    along = (sampler.x * angle.cos() + sampler.y * angle.sin()) * frequency
    across = (sampler.y * angle.cos() - sampler.x * angle.sin()) * frequency
    wave = torch.maximum(along.sin(), torch.where(sampler.draw_bool(0.5), across.sin(), -1))
    scribbles = 1 - 5 * sampler.draw_field(1, random.choice((8, 16, 32))).abs()
    inside = torch.where(sampler.draw_bool(0.4), scribbles, wave) > sampler.draw_uniform(0.2, 0.9)
    color = sampler.draw_uniform(-80, 335, 3).clamp(0, 255)
    color = torch.where(sampler.draw_bool(0.7), color[:, :1], color)
    return color, inside * sampler.draw_uniform(0.25, 1.3).clamp(max=1)


def _draw_texture(sampler: ParameterSampler) -> Tensor:
    noise = sampler.draw_field(3, random.choice((6, 12, 24, 48)))
    noise = torch.where(sampler.draw_bool(0.3), noise.sign(), noise)
    noise = torch.where(sampler.draw_bool(0.5), convert_to_gray(noise), noise)
    color = sampler.draw_uniform(0, 200) + sampler.draw_uniform(-50, 70, 3)
    return (color + noise * sampler.draw_uniform(-40, 60).clamp(min=0)).clamp(0, 255)
