"""Camera RAW decoding with LibRaw."""

import io
from pathlib import Path

import cv2
import rawpy

from traitface.imaging.jpeg import open_jpeg
from traitface.imaging.raster import Page, Raster, make_raster

_ORIENTATION_BY_FLIP = {3: 3, 5: 8, 6: 6}
_UNSUPPORTED = "camera RAW of this model or compression"


def open_raw(data: bytes) -> list[Page]:
    """Develop the sensor data with the camera's white balance."""

    def decode(level: int) -> Raster:
        try:
            with rawpy.imread(io.BytesIO(data)) as raw:
                pixels = raw.postprocess(
                    half_size=level > 0,
                    use_camera_wb=True,
                    demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
                    gamma=(2.4, 12.92),
                )
        except rawpy.LibRawFileUnsupportedError:
            return _decode_preview(data, level)
        return make_raster(pixels, None)

    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            return [Page((raw.sizes.width, raw.sizes.height), decode)]
    except rawpy.LibRawFileUnsupportedError as error:
        raise NotImplementedError(_UNSUPPORTED) from error


def _decode_preview(data: bytes, level: int) -> Raster:
    """Use the embedded JPEG for a compression that LibRaw lacks, if it has about half the sensor's width."""
    with rawpy.imread(io.BytesIO(data)) as raw:
        sizes = raw.sizes
        try:
            content = raw.extract_thumb().data
        except rawpy.LibRawError as error:
            raise NotImplementedError(_UNSUPPORTED) from error
    if isinstance(content, bytes):
        (preview,) = open_jpeg(content, _ORIENTATION_BY_FLIP.get(sizes.flip, 1))
        scale = max(sizes.width, sizes.height) / max(preview.size)
        if 0.9 < scale < 2.1:
            pixels, icc_profile = preview.decode(0)
            return Raster(cv2.resize(pixels, None, fx=scale / 2**level, fy=scale / 2**level), icc_profile)
    raise NotImplementedError(_UNSUPPORTED)


def read_raw_orientation(path: Path) -> int:
    """Return the EXIF orientation that `open_raw` applies."""
    with path.open("rb") as file, rawpy.imread(file) as raw:
        return _ORIENTATION_BY_FLIP.get(raw.sizes.flip, 1)
