"""The pictures of a comparison: aligned faces, region crops, reference pictures and whole photographs."""

import io
import math
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from traitface.alignment.crops import CONTEXT_CROP, CropSpec
from traitface.alignment.regions import MIDLINE, PAPER_REGIONS
from traitface.alignment.transforms import estimate_similarity_transform
from traitface.imaging.encoding import encode_data_uri, encode_jpeg, make_preview
from traitface.imaging.io import DecodedImage
from traitface.model.model import Model
from traitface.utils.arrays import FloatArray, RgbImage
from traitface.verification.results import SelectedFace

_MIN_SCALE = 2
_REGION_MARGIN = 2
_SURROUND_OPACITY = 0.35
_PHOTOGRAPH_SIZE = 1200


class FacePictures:
    """Renders one compared face as JPEG data URIs.

    The crops come from the original file, with at most `max_scale` pixels per canonical unit. If the
    original is unavailable, they come from the aligned crop that the model read.
    """

    def __init__(self, face: SelectedFace, model: Model, max_scale: int) -> None:
        self._face, self._model, self._max_scale = face, model, max_scale

    @cached_property
    def original(self) -> DecodedImage | None:
        image = self._face.source.read_image() if self._face.source else None
        return image.get_page(self._face.page) if image else None

    @cached_property
    def _pixels(self) -> RgbImage:
        if self.original is None or self._face.landmarks is None:
            return self._face.pixels
        to_image = estimate_similarity_transform(self._face.landmarks)
        scale = min(max(math.ceil(math.hypot(*to_image[0, :2])), _MIN_SCALE), self._max_scale)
        size = CONTEXT_CROP.width * scale, CONTEXT_CROP.height * scale
        spec = CropSpec(CONTEXT_CROP.left, CONTEXT_CROP.top, *size, pixel_size=1 / scale)
        # Constant padding, since a replicated border would draw streaks around a close crop.
        return self.original.convert_to_srgb(self.original.pyramid.warp(to_image @ spec.to_canonical, size))

    def encode_face(self) -> str:
        return _encode_pixels(self._pixels)

    def encode_region(self, region: str) -> str:
        return _encode_pixels(_crop_region(self._pixels, _get_rectangles(self._model, region)))

    def encode_photograph(self) -> str | None:
        """Return the whole photograph with the face's box drawn in white on black, if it is available."""
        if self.original is None:
            return None
        pixels = make_preview(self.original, _PHOTOGRAPH_SIZE).copy()
        scale = pixels.shape[1] / self.original.width
        box = [round(value * scale) for value in self._face.box]
        thickness = max(round(max(pixels.shape) / 250), 1)
        cv2.rectangle(pixels, box, (0, 0, 0), 3 * thickness)
        cv2.rectangle(pixels, box, (255, 255, 255), thickness)
        return _encode_pixels(pixels)


def encode_reference_region(model: Model, person: str, region: str) -> str | None:
    """Return `region` of a reference person's mean picture, or None if `model` has no such picture."""
    if model.region_scorer is None or person not in model.region_scorer.people.names:
        return None
    with Image.open(io.BytesIO(model.region_scorer.people.get_picture(person)), formats=["WEBP"]) as picture:
        return _encode_pixels(
            _crop_region(np.asarray(picture.convert("RGB")), _get_rectangles(model, region))
        )


def _get_rectangles(model: Model, region: str) -> FloatArray:
    """Return rows of (left, top, right, bottom) in the canonical frame."""
    if model.region_scorer and region in model.region_scorer.network.rectangles:
        return model.region_scorer.network.rectangles[region]
    band = PAPER_REGIONS.get(region, PAPER_REGIONS["face"])
    spans = ((-band.outer, -band.inner), (band.inner, band.outer))
    return np.array([(MIDLINE + left, band.top, MIDLINE + right, band.bottom) for left, right in spans])


def _crop_region(pixels: RgbImage, rectangles: FloatArray) -> RgbImage:
    """Crop `CONTEXT_CROP` pixels of any scale around `rectangles`, and fade what lies between them."""
    scale = pixels.shape[1] / CONTEXT_CROP.width
    origin = np.tile([CONTEXT_CROP.left, CONTEXT_CROP.top], 2)
    margins = _REGION_MARGIN * np.array([-1, -1, 1, 1])
    boxes = ((rectangles + margins - origin) * scale).round().clip(0).astype(int)
    faded: RgbImage = (pixels * _SURROUND_OPACITY + 255 * (1 - _SURROUND_OPACITY)).astype(np.uint8)
    for left, top, right, bottom in boxes:
        faded[top:bottom, left:right] = pixels[top:bottom, left:right]
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    return faded[top:bottom, left:right]


def _encode_pixels(pixels: RgbImage) -> str:
    return encode_data_uri(encode_jpeg(pixels))
