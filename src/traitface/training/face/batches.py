"""Composing augmented training batches from real and synthetic faces."""

import random
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from traitface.training.face.augment import (
    jitter_color,
    sample_cells,
    synthesize_identities,
    synthesize_profiles,
)
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.damage import damage_batch
from traitface.training.face.dataset import TEACHER_BATCH_SIZE, FaceDataset, Occluder
from traitface.training.face.images import ParameterSampler

_HIDDEN_REGIONS = {Occluder.MASK: ("nose", "cheeks", "mouth", "jaw"), Occluder.SUNGLASSES: ("eyes",)}
_DAMAGED_ATTRIBUTE_WEIGHT = 0.15
_YAW_NEIGHBORS = 1500


class Batch(NamedTuple):
    """N samples. For M mated pairs, rows `i` and `M + i` show one person.

    Weights are 0 where the corresponding target is not known.
    """

    cells: Tensor
    identities: Tensor
    targets: Tensor
    target_lengths: Tensor
    centroids: Tensor
    centroid_weights: Tensor
    attributes: Tensor
    attribute_weights: Tensor
    visibility: Tensor
    visibility_weights: Tensor
    is_corrupted: Tensor


class _WeightedRows:
    """Samples row indexes in proportion to `weights`, or to `fallback` if those are all 0."""

    def __init__(self, weights: Tensor, fallback: Tensor) -> None:
        self._sums = (weights if weights.any() else fallback).double().cumsum(0)

    def sample(self, count: int) -> Tensor:
        positions = torch.rand(count, device=self._sums.device, dtype=torch.float64) * self._sums[-1]
        return torch.searchsorted(self._sums, positions, right=True).clamp(max=len(self._sums) - 1)


class BatchBuilder:
    """Builds the batch of any step from that step's number alone, so that a resumed run is exact."""

    def __init__(
        self, dataset: FaceDataset, embed: Callable[[Tensor], Tensor], config: FaceNetworkConfig, grid: Tensor
    ) -> None:
        """`embed` labels synthetic faces, and `grid` gives the positions of the network's input pixels."""
        self._dataset, self._embed, self._config = dataset, embed, config
        columns, usable, device = dataset.columns, dataset.is_usable, dataset.identities.device
        self._device, self._grid = device, grid.to(device)
        self._yaw = columns["yaw"].float()
        weights = usable * columns["weight"].float() * (1 + 2.5 * ((self._yaw.abs() - 30) / 35).clamp(0, 1))
        self._all_rows = _WeightedRows(weights, usable)
        self._labeled_rows = _WeightedRows(usable & ~columns["attributes"][:, 0].isnan(), usable)
        is_frontal = usable & (self._yaw.abs() < 20)
        self._donor_rows = {
            "any": self._all_rows,
            "mask": _WeightedRows(is_frontal & (columns["occluder"] == Occluder.MASK), usable),
            "sunglasses": _WeightedRows(is_frontal & (columns["occluder"] == Occluder.SUNGLASSES), usable),
        }
        is_uncovered = columns["occluder"] == Occluder.NONE
        self._source_rows = _WeightedRows(weights * is_uncovered, usable)
        sources = (usable & is_uncovered).nonzero()[:, 0]
        self._by_yaw = sources[self._yaw[sources].argsort(stable=True)]

        identified = (usable & dataset.is_identified).nonzero()[:, 0]
        self._by_identity = identified[dataset.identities[identified].argsort(stable=True)]
        self._group_sizes = torch.bincount(dataset.identities[identified], minlength=len(usable))
        self._group_starts = self._group_sizes.cumsum(0) - self._group_sizes
        has_mate = dataset.is_identified & (self._group_sizes[dataset.identities] > 1)
        self._anchor_rows = _WeightedRows(weights * has_mate, usable & dataset.is_identified)

        frame = ParameterSampler(1, device)
        areas = torch.zeros(len(config.regions), frame.y.numel(), frame.x.numel(), device=device)
        for area, region in zip(areas, config.regions, strict=True):
            for left, top, right, bottom in region.tiles:
                x = (frame.x - (left + right) / 2) / (right - left)
                y = (frame.y - (top + bottom) / 2) / (bottom - top)
                area += torch.exp(-10 * (x**2 + y**2))[0, 0] * ((x.abs() < 0.5) & (y.abs() < 0.5))[0, 0]
        self._region_areas = normalize(areas.flatten(1), p=1).T
        self._real_visibility = torch.ones(len(Occluder), len(config.regions), device=device)
        for occluder, hidden in _HIDDEN_REGIONS.items():
            visible = [float(region.name not in hidden) for region in config.regions]
            self._real_visibility[occluder] = torch.tensor(visible)
        self._jitter_color = torch.compile(jitter_color, dynamic=False, disable=device.type != "cuda")
        self._synthetic: tuple[int, Tensor, Tensor, Tensor] | None = None

    def build_batch(self, step: int) -> Batch:
        config, dataset, columns = self._config, self._dataset, self._dataset.columns
        size = config.batch_size
        mated_count, attribute_count, synthetic_count = (
            int(size * fraction)
            for fraction in (config.mated_fraction, config.attribute_fraction, config.synthetic_fraction)
        )
        real_count = size - synthetic_count
        pool_images, pool_targets, pool_sources = self._get_synthetic_pool(step, synthetic_count)
        self._seed_generators(2 * step)

        anchors = self._anchor_rows.sample(mated_count)
        chosen = torch.randint(len(pool_images), (synthetic_count,), device=self._device)
        real_rows = torch.cat(
            [
                anchors,
                self._sample_mates(anchors),
                self._all_rows.sample(real_count - 2 * mated_count - attribute_count),
                self._labeled_rows.sample(attribute_count),
            ]
        )
        rows = torch.cat([real_rows, pool_sources[chosen]])
        images = torch.cat([dataset.get_images(real_rows), pool_images[chosen].float()])
        position = torch.arange(size, device=self._device)
        is_real = position < real_count
        is_plain = is_real & (position >= real_count - attribute_count)

        self._turn_faces(images, rows, ~is_plain)
        sampler = ParameterSampler(size, self._device)
        images = torch.where(sampler.draw_bool(0.5), images.flip(3), images)
        # Plain samples come last in this order, where `damage_batch` leaves them alone.
        order = (torch.rand(size, device=self._device) + is_plain).argsort()
        shuffled, inverse = images[order], order.argsort()
        damage = damage_batch(shuffled, config, self._sample_donors)
        coverage = (damage.coverage.flatten(1) @ self._region_areas)[inverse]
        strength = torch.where(sampler.draw_bool(0.2), 2.5, 1.0)
        images = self._jitter_color(
            shuffled[inverse], torch.where(is_plain.view(-1, 1, 1, 1), 0.25, strength)
        )
        # The detector's landmarks are less precise on occluded and turned faces.
        jitter = 1 + (coverage.amax(1) > 0.3) * 0.7 + (self._yaw[rows].abs() > 40) * 0.4 - is_plain * 0.3

        attributes = columns["attributes"][rows].float()
        stable_weights = _DAMAGED_ATTRIBUTE_WEIGHT * columns["is_stable_attribute"]
        attribute_weights = torch.where(is_plain[:, None], 1.0, stable_weights * is_real[:, None])
        occluder = columns["occluder"][rows].long()
        return Batch(
            cells=sample_cells(images, self._grid, jitter),
            identities=dataset.identities[rows],
            targets=torch.cat([dataset.targets[real_rows], pool_targets[chosen]]),
            target_lengths=dataset.lengths[rows],
            centroids=dataset.centroids[rows],
            centroid_weights=(
                is_real & dataset.is_identified[rows] & (dataset.identity_sizes[rows] > 4)
            ).float(),
            attributes=attributes.nan_to_num(),
            attribute_weights=attribute_weights * ~attributes.isnan(),
            visibility=(1 - coverage).clamp(0, 1) * self._real_visibility[occluder.clamp(min=0)],
            visibility_weights=(occluder != Occluder.UNKNOWN).float(),
            is_corrupted=damage.is_corrupted[inverse].float(),
        )

    def _seed_generators(self, stream: int) -> None:
        random.seed((self._config.seed << 24) + stream)
        torch.manual_seed((self._config.seed << 24) + stream)

    def _sample_donors(self, occluder: str, count: int) -> Tensor:
        return self._dataset.get_images(self._donor_rows[occluder].sample(count))

    def _sample_mates(self, anchors: Tensor) -> Tensor:
        """Of two random photographs of each anchor's person, take the more turned or covered one."""
        identities = self._dataset.identities[anchors, None]
        offsets = torch.rand(len(anchors), 2, device=self._device) * 0.9999 * self._group_sizes[identities]
        candidates = self._by_identity[self._group_starts[identities] + offsets.long()]
        difficulty = self._yaw[candidates].abs() + 40 * (self._dataset.columns["occluder"][candidates] > 0)
        choice = (difficulty - 999 * (candidates == anchors[:, None])).argmax(1, keepdim=True)
        return candidates.gather(1, choice)[:, 0]

    def _turn_faces(self, images: Tensor, rows: Tensor, is_allowed: Tensor) -> None:
        """Turn some half-turned faces into profiles, in place."""
        columns = self._dataset.columns
        yaw_bins = columns["yaw_bin"][rows].long()
        is_chosen = torch.rand(len(rows), device=self._device) < self._config.profile_probability
        is_chosen &= is_allowed & (yaw_bins >= 0)
        candidates = (torch.rand(len(rows), device=self._device) - 1.0 * is_chosen).argsort()[
            : len(rows) // 6
        ]
        grids = columns["profile_grids"]
        end_bins = torch.randint(grids.shape[1], candidates.shape, device=self._device)
        originals = images[candidates]
        profiles = synthesize_profiles(
            originals,
            grids[yaw_bins[candidates].clamp(min=0), end_bins].float(),
            columns["head_transform"][rows[candidates]],
        )
        images[candidates] = torch.where(is_chosen[candidates].view(-1, 1, 1, 1), profiles, originals)

    def _get_synthetic_pool(self, step: int, count_per_step: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the crops, targets and main source rows of the synthetic faces for `step`."""
        config, dataset = self._config, self._dataset
        if not count_per_step:
            return dataset.get_images(self._by_yaw[:1]), dataset.targets[:1], self._by_yaw[:1]
        period = step // config.synthetic_refresh_steps
        if self._synthetic is None or self._synthetic[0] != period:
            self._seed_generators(2 * period + 1)
            face_count = count_per_step * config.synthetic_refresh_steps // config.synthetic_reuse
            sorted_yaw, parts = self._yaw[self._by_yaw], []
            for start in range(0, face_count, TEACHER_BATCH_SIZE):
                first = self._source_rows.sample(min(TEACHER_BATCH_SIZE, face_count - start))
                offsets = torch.randint(-_YAW_NEIGHBORS, _YAW_NEIGHBORS, first.shape, device=self._device)
                ranks = torch.searchsorted(sorted_yaw, self._yaw[first]) + offsets
                second = self._by_yaw[ranks.abs().minimum(2 * len(sorted_yaw) - 2 - ranks) % len(sorted_yaw)]
                images = synthesize_identities(dataset.get_images(first), dataset.get_images(second))
                targets = normalize(self._embed(images) - dataset.teacher_mean)
                parts.append((images.round().byte(), targets, first))
            images, targets, sources = map(torch.cat, zip(*parts, strict=True))
            self._synthetic = period, images, targets, sources
        return self._synthetic[1:]
