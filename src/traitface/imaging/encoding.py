"""Encoding pixels for HTML pages, without file names or metadata."""

import base64
import io

import numpy as np
from PIL import Image

from traitface.imaging.io import DecodedImage
from traitface.utils.arrays import RgbImage


def encode_jpeg(pixels: RgbImage) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


def encode_data_uri(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def make_preview(image: DecodedImage, longest_side: int) -> RgbImage:
    """Return the whole image in sRGB, downscaled if a side exceeds `longest_side` pixels."""
    scale = max(1, max(image.width, image.height) / longest_side)
    size = max(1, round(image.width / scale)), max(1, round(image.height / scale))
    return image.convert_to_srgb(image.pyramid.warp(np.eye(2, 3) * scale, size, padding=None))
