"""Crop specifications in the canonical frame, and aligned faces."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from traitface.alignment.quality import FaceQualityMetadata, compute_quality_metadata
from traitface.alignment.transforms import estimate_similarity_transform, invert_transform
from traitface.detection.landmarks import transform_points
from traitface.detection.selection import select_central_face
from traitface.detection.types import Detector, FaceDetection
from traitface.imaging.io import DecodedImage
from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import FloatArray, RgbImage


@dataclass(frozen=True)
class CropSpec:
    """A rectangle of the canonical frame: `width` by `height` pixels, each `pixel_size` units wide."""

    left: float
    top: float
    width: int
    height: int
    pixel_size: float = 1

    @cached_property
    def to_canonical(self) -> FloatArray:
        return np.array([[self.pixel_size, 0, self.left], [0, self.pixel_size, self.top], [0, 0, 1]])

    def warp_crop(self, pyramid: ImagePyramid, canonical_to_image: FloatArray) -> RgbImage:
        return pyramid.warp(canonical_to_image @ self.to_canonical, (self.width, self.height), padding=None)


CONTEXT_CROP = CropSpec(-8, -24, 128, 152)
STANDARD_CROP = CropSpec(0, 0, 112, 112)
CANONICAL_TO_CONTEXT = np.array([[1.0, 0, -CONTEXT_CROP.left], [0, 1, -CONTEXT_CROP.top]])


@dataclass(frozen=True, eq=False)
class AlignedFace:
    """A face's upright `CONTEXT_CROP` in sRGB, with its landmarks in that crop's coordinates."""

    pixels: RgbImage = field(repr=False)
    landmarks: FloatArray = field(repr=False)
    metadata: FaceQualityMetadata
    to_image: FloatArray | None = field(default=None, repr=False)
    """The 2x3 affine map from `pixels` to the photograph, which is taken to be the unit square."""

    def crop(self, spec: CropSpec) -> RgbImage:
        return spec.warp_crop(ImagePyramid(self.pixels), CANONICAL_TO_CONTEXT)


def align_face(image: DecodedImage, face: FaceDetection) -> AlignedFace:
    """Warp a detected face into the canonical frame, and measure its pose and quality.

    This is a similarity transform. The paper's affine warp follows in `traits.features.PixelMaps`.
    """
    image = image.get_page(face.page)
    canonical_to_image = estimate_similarity_transform(face.landmarks)
    crop_to_image = canonical_to_image @ CONTEXT_CROP.to_canonical
    pixels = image.convert_to_srgb(CONTEXT_CROP.warp_crop(image.pyramid, canonical_to_image))
    landmarks = transform_points(face.landmarks, invert_transform(crop_to_image))
    metadata = compute_quality_metadata(image, face, pixels[52:140, 20:108])
    return AlignedFace(pixels, landmarks, metadata, crop_to_image / [[image.width], [image.height]])


def detect_and_align(image: DecodedImage, detector: Detector) -> AlignedFace | None:
    face = select_central_face(image, detector)
    return align_face(image, face) if face else None
