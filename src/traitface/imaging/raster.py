"""What every decoder returns: pages that decode on demand into upright 8-bit RGB rasters."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import cv2
from PIL import ExifTags, Image

from traitface.imaging.color import convert_to_rgb
from traitface.utils.arrays import RgbImage, UInt8Array

_FLIP_CODE_BY_ORIENTATION = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)


class Raster(NamedTuple):
    """Upright pixels. If `icc_profile` is an RGB profile, it has not been applied yet."""

    pixels: RgbImage
    icc_profile: bytes | None = None


class Page(NamedTuple):
    """One image of a file, as its header describes it.

    Attributes:
        size: The width and height in pixels.
        decode: Takes a pyramid level, 0 or 1. A decoder that is no faster at half size returns level 0.
    """

    size: tuple[int, int]
    decode: Callable[[int], Raster]


def make_raster(image: Image.Image | UInt8Array, icc_profile: bytes | None, orientation: int = 1) -> Raster:
    """Convert an image to RGB and apply its EXIF orientation. An array has shape (height, width, 1 to 4)."""
    if isinstance(image, Image.Image):
        pixels = convert_to_rgb(image, icc_profile)
    elif image.shape[2] == 3:
        pixels = image
    else:
        pixels = convert_to_rgb(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image), icc_profile)
    if orientation in _TRANSPOSED_ORIENTATIONS:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_CODE_BY_ORIENTATION:
        pixels = cv2.flip(pixels, _FLIP_CODE_BY_ORIENTATION[orientation])
    return Raster(pixels, icc_profile)


def load_raster(image: Image.Image) -> Raster:
    image.load()
    return make_raster(image, image.info.get("icc_profile"), read_orientation(image))


def read_orientation(image: Image.Image) -> int:
    """Return the orientation in the image's EXIF or XMP metadata, or 1 if it is absent or corrupt."""
    try:
        orientation: int = image.getexif().get(ExifTags.Base.Orientation, 1)
    except IndexError, SyntaxError, ValueError, Warning, struct.error:
        return 1
    return orientation
