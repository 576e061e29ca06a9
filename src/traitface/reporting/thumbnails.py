"""Square face thumbnails for contact sheets and the web page."""

import numpy as np

from traitface.detection.types import Box
from traitface.imaging.encoding import encode_data_uri, encode_jpeg
from traitface.imaging.io import DecodedImage

_CROP_SCALE = 1.6


def encode_face_thumbnail(image: DecodedImage, box: Box, size: int) -> str:
    """Return a JPEG data URI of `size` by `size` pixels that shows the face in `box` with a margin."""
    side, (x, y) = _CROP_SCALE * max(box.width, box.height), box.center
    transform = np.array([[side / size, 0, x - side / 2], [0, side / size, y - side / 2]])
    return encode_data_uri(encode_jpeg(image.convert_to_srgb(image.pyramid.warp(transform, (size, size)))))
