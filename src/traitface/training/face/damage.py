"""Assigning occlusions and corruptions to the samples of a batch."""

import random
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from traitface.training.face import corruptions, occlusions
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.images import ParameterSampler


class DamageLabels(NamedTuple):
    """What was done to each of N crops.

    Attributes:
        coverage: Opacity of whatever hides each pixel, shape (N, 1, 152, 128).
        is_damaged: Whether the crop was changed in any way, shape (N,).
        is_corrupted: Whether it was changed other than by occlusion or low resolution, shape (N,).
    """

    coverage: Tensor
    is_damaged: Tensor
    is_corrupted: Tensor


def damage_batch(
    images: Tensor, config: FaceNetworkConfig, sample_donors: Callable[[str, int], Tensor]
) -> DamageLabels:
    """Damage more than half of `images` in place.

    Each kind of damage takes a range of the batch, given in percent. Ranges overlap where kinds occur
    together in photographs. Groups of different people get identical damage, so that a network which
    matched faces by their damage would make false matches within the batch.

    Args:
        images: Aligned crops in random order.
        config: Gives the scale of the ranges, and the number of crops that share random parameters.
        sample_donors: Returns a number of crops that show a real "mask", real "sunglasses" or "any" face.
    """
    is_damaged, is_corrupted = torch.zeros(2, len(images), dtype=torch.bool, device=images.device)
    coverage = torch.zeros_like(images[:, :1])

    def select(start: float, stop: float) -> tuple[slice, ParameterSampler]:
        first, last = (int(len(images) * config.damage_scale * percent / 100) for percent in (start, stop))
        rows = slice(first, max(first + 1, last))
        is_damaged[rows] = True
        return rows, ParameterSampler(-(-(rows.stop - first) // config.damage_group_size), images.device)

    def occlude(start: float, stop: float, draw: Callable[..., occlusions.Overlay], donor: str = "") -> None:
        rows, sampler = select(start, stop)
        overlay = draw(sampler, sample_donors(donor, sampler.count)) if donor else draw(sampler)
        color, alpha = (corruptions.repeat_parameters(part, images[rows]) for part in overlay)
        images[rows] += alpha * (color - images[rows])
        coverage[rows] = torch.maximum(coverage[rows], alpha)

    def corrupt(start: float, stop: float, corruption: corruptions.Corruption) -> None:
        rows, sampler = select(start, stop)
        images[rows] = corruption(images[rows], sampler).clamp(0, 255)
        is_corrupted[rows] = True

    occlude(1, 7.5, occlusions.draw_face_mask)
    occlude(7.5, 14.5, occlusions.draw_face_mask, "mask")
    occlude(0, 1.8, occlusions.draw_sunglasses)
    occlude(14, 16, occlusions.draw_sunglasses, "sunglasses")
    occlude(16, 22, occlusions.draw_stickers)
    occlude(22, 25, occlusions.draw_patch, "any")
    occlude(25, 29, occlusions.draw_face_part, "any")
    rows, sampler = select(29, 33)
    images[rows], coverage[rows] = corruptions.cut_off(images[rows], sampler)
    corrupt(32, 34, corruptions.misalign)
    corrupt(34, 36.5, corruptions.change_aspect_ratio)
    corrupt(36.5, 40, corruptions.deform)
    corrupt(40, 42.5, corruptions.distort_radially)
    for start in (42.5, 44.5, 46.5, 48, 50):
        corrupt(start, start + 2, random.choice(corruptions.PIXEL_CORRUPTIONS))
    for start, stop, min_scale, max_scale in (
        (3, 4.5, 0.2, 0.7),
        (9, 10.5, 0.2, 0.7),
        (51.5, 53.5, 0.07, 0.25),
        (53.5, 56.5, 0.2, 0.45),
        (56.5, 60, 0.35, 0.8),
    ):
        rows, _ = select(start, stop)
        images[rows] = corruptions.reduce_resolution(images[rows], min_scale, max_scale)
    images.clamp_(0, 255)
    return DamageLabels(coverage, is_damaged, is_corrupted)
