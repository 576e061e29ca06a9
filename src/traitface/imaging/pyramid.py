"""An image pyramid, which makes an affine warp at any scale fast and free of aliasing."""

import copy
import math
from collections.abc import Callable

import cv2
import numpy as np

from traitface.utils.arrays import FloatArray, RgbImage

PADDING_COLOR = (128, 128, 128)
MAX_WORKING_PIXELS = 3_300_000
"""Larger images are decoded and scanned for faces at half size."""


class ImagePyramid:
    """An image whose level `n`, computed on demand, is downscaled by `2 ** n`.

    Coordinates are in level 0 pixels, with the origin at the top left corner of the first pixel.
    """

    def __init__(self, pixels: RgbImage) -> None:
        self.height: int = pixels.shape[0]
        self.width: int = pixels.shape[1]
        self._levels = {0: pixels}
        self._min_warp_level = 0
        self._decode_full_size: Callable[[], RgbImage] = pixels.copy

    @classmethod
    def from_half_size(
        cls, pixels: RgbImage, size: tuple[int, int], decode_full_size: Callable[[], RgbImage]
    ) -> ImagePyramid:
        """Create a pyramid from level 1. `size` is the width and height of level 0."""
        pyramid = cls(pixels)
        pyramid.width, pyramid.height = size
        pyramid._levels, pyramid._decode_full_size = {1: pixels}, decode_full_size
        return pyramid

    def limit_to_decoded_levels(self) -> ImagePyramid:
        """Return a view whose warps never trigger a full-size decode."""
        view = copy.copy(self)
        view._min_warp_level = min(self._levels)
        return view

    def get_level(self, level: int) -> RgbImage:
        if level == 0 and level not in self._levels:
            self._levels[level] = self._decode_full_size()
        elif level not in self._levels:
            finer = self.get_level(level - 1)
            height, width = max(finer.shape[0] // 2, 1), max(finer.shape[1] // 2, 1)
            even = finer[: 2 * height, : 2 * width]
            self._levels[level] = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        return self._levels[level]

    def warp(
        self,
        crop_to_image: FloatArray,
        size: tuple[int, int],
        padding: tuple[int, ...] | None = PADDING_COLOR,
    ) -> RgbImage:
        """Sample a crop from the level nearest to its scale.

        Args:
            crop_to_image: The affine transform from crop to image coordinates, shape (2, 3).
            size: The crop's width and height.
            padding: The color outside the image, or None to replicate the border.
        """
        (a, b, x), (c, d, y) = crop_to_image.tolist()
        level = max(self._min_warp_level, math.floor(0.5 * math.log2(abs(a * d - b * c) + 1e-9) + 0.3))
        # OpenCV's origin is the center of the first pixel.
        a, b, x, c, d, y = (value / 2**level for value in (a, b, x, c, d, y))
        matrix = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
        return cv2.warpAffine(
            self.get_level(level),
            matrix,
            size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE if padding is None else cv2.BORDER_CONSTANT,
            borderValue=padding or PADDING_COLOR,
        )


def select_working_level(width: int, height: int) -> int:
    """Return the finest pyramid level that face detection reads."""
    return int(width * height > MAX_WORKING_PIXELS)
