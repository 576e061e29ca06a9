"""Regions of the canonical frame: the paper's regions, the grid regions and the context masks."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from traitface.alignment.transforms import estimate_similarity_transform, invert_transform
from traitface.detection.landmarks import transform_points
from traitface.detection.types import FaceDetection
from traitface.enums import Mask
from traitface.imaging.io import DecodedImage
from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import BoolArray, FloatArray

MIDLINE = 56

GRID_REGIONS = ("forehead", "eyes", "nose", "cheeks", "mouth", "jaw")
"""The regions for which the face networks give similes."""

# In the canonical frame, an ellipse that contains the eyebrows and mouth, but no hair, ears or jawline.
_MASK_CENTER, _MASK_RADII = np.array([56, 68]), np.array([38, 42])
_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)
_MASK_OUTLINE = _MASK_CENTER + _MASK_RADII * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Region:
    """A band from `top` to `bottom`, from `inner` to `outer` units either side of the face's midline."""

    top: int
    bottom: int
    outer: int
    inner: int = 0
    is_outside_face: bool = False
    """Whether the region is outside the face ellipse, like the hair."""

    def contains(self, x: FloatArray, y: FloatArray) -> BoolArray:
        """Return which canonical points are in the region. No region includes the background."""
        side = np.abs(x - MIDLINE)
        in_band = (self.top <= y) & (y < self.bottom) & (self.inner <= side) & (side < self.outer)
        if self.is_outside_face:
            mask = _is_in_ellipse(side, y, 52, 62, 78) & ~_is_in_ellipse(side, y, 70, 36, 56)
        else:
            mask = _is_in_ellipse(side, y, 62, 47, 66)
        return np.logical_and(in_band, mask)


def _is_in_ellipse(
    side: FloatArray, y: FloatArray, center_y: float, half_width: float, half_height: float
) -> BoolArray:
    return (side / half_width) ** 2 + ((y - center_y) / half_height) ** 2 < 1


PAPER_REGIONS = {
    "face": Region(24, 120, 44),
    "hair": Region(-24, 96, 64, is_outside_face=True),
    "forehead": Region(4, 40, 40),
    "eyebrows": Region(28, 52, 40),
    "eyes": Region(40, 64, 40),
    "nose": Region(44, 84, 20),
    "cheeks": Region(56, 96, 44, inner=12),
    "upper lip": Region(72, 96, 24),
    "mouth": Region(76, 108, 28),
    "jaw": Region(92, 128, 44),
}


def apply_mask(image: DecodedImage, face: FaceDetection, mask: Mask) -> DecodedImage:
    """Return the face's page with everything but the inner face, or only the inner face, set to black."""
    page = image.get_page(face.page)
    to_canonical = invert_transform(estimate_similarity_transform(face.landmarks))
    pixels = page.pyramid.get_level(0)
    masked = replace(
        page, pyramid=ImagePyramid(pixels * compute_visibility_mask(mask, to_canonical, pixels.shape[1::-1]))
    )
    return replace(masked, page_count=image.page_count, page_loader=lambda _: masked)


def compute_visibility_mask(mask: Mask, to_canonical: FloatArray, size: tuple[int, int]) -> BoolArray:
    """Return which pixels stay visible, shape (height, width, 1).

    Args:
        mask: The masking condition.
        to_canonical: The transform from image to canonical coordinates, shape (2, 3).
        size: The image's width and height.
    """
    outline = transform_points(_MASK_OUTLINE, invert_transform(to_canonical)) - 0.5
    inside = cv2.fillConvexPoly(np.zeros(size[::-1], np.uint8), np.round(outline).astype(np.int32), (1,))
    return np.asarray(inside[..., None] == (mask == Mask.TIGHT))
