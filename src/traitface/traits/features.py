"""The paper's low-level features and their low-dimensional projections."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from traitface.alignment.crops import CONTEXT_CROP, AlignedFace
from traitface.alignment.regions import PAPER_REGIONS
from traitface.alignment.transforms import estimate_affine_transform, estimate_similarity_transform
from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import FloatArray, IntArray, RgbImage

PIXEL_VALUE_TYPES = ("rgb", "hsv", "edges", "direction")

_DIRECTION_COUNT = 8
_ANGLE_STEPS = 8 * _DIRECTION_COUNT
_DIRECTION_OFFSETS = (
    np.arange(_ANGLE_STEPS + 1)[:, None] / 8 - np.arange(_DIRECTION_COUNT) + 4
) % _DIRECTION_COUNT - 4
_DIRECTION_WEIGHTS = np.maximum(0, 1 - np.abs(_DIRECTION_OFFSETS)).astype(np.float32)
_MIRRORED_DIRECTIONS = (_DIRECTION_COUNT // 2 - np.arange(_DIRECTION_COUNT)) % _DIRECTION_COUNT
_CELL_SIZES = {"rgb": (2, 4), "hsv": (2, 4), "edges": (2, 4), "direction": (4, 8)}

NORMALIZATIONS = ("none", "mean", "standard")
AGGREGATIONS = ("all", "histogram", "moments")

_BIN_COUNT = 16
_HISTOGRAM_RANGES = {"none": (0, 1), "mean": (0, 2.5), "standard": (-2.5, 2.5)}


class PixelMaps:
    """The pixel value maps of a batch of faces, average-pooled and averaged with their mirror images."""

    def __init__(self, faces: Sequence[AlignedFace]) -> None:
        self._maps: dict[tuple[str, int], FloatArray] = {}
        for row, face in enumerate(faces):
            for key, cells in _compute_pooled_maps(_warp_face(face)).items():
                if row == 0:
                    self._maps[key] = np.empty((len(faces), *cells.shape), np.float16)
                self._maps[key][row] = cells

    def get_values(self, region: str, pixel_value: str) -> FloatArray:
        """Return the region's values in [0, 1], shape (faces, channels, cells)."""
        coarse = region == "hair" or (region == "face" and pixel_value != "direction")
        size = _CELL_SIZES[pixel_value][coarse]
        return self._maps[pixel_value, size].take(_get_cell_indices(region, size), axis=2).astype(np.float32)


@cache
def _get_cell_indices(region: str, size: int) -> IntArray:
    y, x = (np.mgrid[: CONTEXT_CROP.height // size, : CONTEXT_CROP.width // size // 2] + 0.5) * size
    return np.flatnonzero(PAPER_REGIONS[region].contains(x + CONTEXT_CROP.left, y + CONTEXT_CROP.top))


def _warp_face(face: AlignedFace) -> RgbImage:
    # The full affine fit distorts a non-frontal face, so it is averaged with the similarity fit.
    transform = (
        estimate_affine_transform(face.landmarks) + estimate_similarity_transform(face.landmarks)
    ) / 2
    return CONTEXT_CROP.warp_crop(ImagePyramid(face.pixels), transform)


def _compute_pooled_maps(pixels: RgbImage) -> dict[tuple[str, int], FloatArray]:
    rgb = pixels.astype(np.float32) / 255
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += 128  # Skin hues lie at the wraparound point; move that point to cyan.
    gray = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 0.8)
    magnitude, angle = cv2.cartToPolar(cv2.Sobel(gray, -1, 1, 0, ksize=1), cv2.Sobel(gray, -1, 0, 1, ksize=1))
    # Angles are periodic and noisy in flat areas, so use 8 soft bins weighted by gradient magnitude.
    directions = _DIRECTION_WEIGHTS.take((angle * (_ANGLE_STEPS / 2 / np.pi) + 0.5).astype(np.uint8), axis=0)
    directions *= (magnitude / (magnitude + 0.008))[..., None]
    maps = {"rgb": rgb, "hsv": hsv / np.float32(255), "edges": magnitude, "direction": directions}
    pooled = {}
    for name, values in maps.items():
        for size in _CELL_SIZES[name]:
            while len(values) > CONTEXT_CROP.height // size:
                values = _downsample(values)
            pooled[name, size] = _average_with_mirror(np.atleast_3d(values), name)
    return pooled


def _downsample(values: FloatArray) -> FloatArray:
    rows = values[0::2] + values[1::2]
    downsampled: FloatArray = (rows[:, 0::2] + rows[:, 1::2]) / 4
    return downsampled


def _average_with_mirror(values: FloatArray, name: str) -> FloatArray:
    """Average the left half with the mirrored right half; return shape (channels, cells)."""
    half = values.shape[1] // 2
    mirror = values[:, : half - 1 : -1]
    averaged: FloatArray = (
        values[:, :half] + (mirror[..., _MIRRORED_DIRECTIONS] if name == "direction" else mirror)
    ) / 2
    # The square root keeps a few strong edges from outweighing many weak ones.
    return (np.sqrt(averaged) if name in ("edges", "direction") else averaged).reshape(-1, values.shape[2]).T


class Feature(NamedTuple):
    """One low-level feature of the paper: a region, pixel value type, normalization and aggregation."""

    region: str
    pixel_value: str
    normalization: str
    aggregation: str

    def __str__(self) -> str:
        return "/".join(self)

    def extract(self, maps: PixelMaps) -> FloatArray:
        """Return the feature vectors, shape (faces, dimensions)."""
        return self.extract_from_values(maps.get_values(self.region, self.pixel_value))

    def extract_from_values(self, values: FloatArray) -> FloatArray:
        """Return the feature vectors for the output of `PixelMaps.get_values`."""
        values = _normalize(values, self.normalization)
        if self.aggregation == "histogram":
            values = _compute_histograms(values, *_HISTOGRAM_RANGES[self.normalization])
        elif self.aggregation == "moments":
            values = np.stack([values.mean(axis=2), values.var(axis=2)], axis=2)
        return values.reshape(len(values), -1)


ALL_FEATURES = tuple(
    Feature(*choice) for choice in product(PAPER_REGIONS, PIXEL_VALUE_TYPES, NORMALIZATIONS, AGGREGATIONS)
)


def _normalize(values: FloatArray, normalization: str) -> FloatArray:
    if normalization == "none":
        return values
    mean = values.mean(axis=2, keepdims=True)
    if normalization == "mean":
        normalized: FloatArray = values / (mean + 0.01)
    else:
        normalized = (values - mean) / (values.std(axis=2, keepdims=True) + 0.01)
    return normalized


def _compute_histograms(values: FloatArray, low: float, high: float) -> FloatArray:
    """Return square roots of bin frequencies, so that Euclidean distance is the Hellinger distance."""
    face_count, channel_count, cell_count = values.shape
    bins = np.clip((values - low) * (_BIN_COUNT / (high - low)), 0, _BIN_COUNT - 1).astype(np.intp)
    bins += _BIN_COUNT * np.arange(face_count * channel_count).reshape(face_count, channel_count, 1)
    counts = np.bincount(bins.ravel(), minlength=face_count * channel_count * _BIN_COUNT).astype(np.float32)
    histograms: FloatArray = np.sqrt(counts / cell_count).reshape(face_count, channel_count, _BIN_COUNT)
    return histograms


@dataclass(frozen=True, eq=False)
class Projection:
    """An affine projection of a feature. `matrix` has shape (input dimensions, output dimensions)."""

    feature: Feature
    matrix: FloatArray
    offset: FloatArray

    def apply(self, features: FloatArray) -> FloatArray:
        projected: FloatArray = features @ self._matrix_float32 + self.offset
        return projected

    @cached_property
    def _matrix_float32(self) -> FloatArray:
        return self.matrix.astype(np.float32)
