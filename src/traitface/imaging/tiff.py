"""TIFF decoding with tifffile: any sample format, and every page."""

import io
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from traitface.imaging.color import convert_to_uint8, estimate_white_level
from traitface.imaging.raster import Page, Raster, make_raster
from traitface.imaging.validation import MAX_PAGES

_RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_RAW_COMPRESSIONS = (32767, 32769, 32770, 34713, 65000, 65535)  # Sony, Epson, Samsung, Nikon, Kodak, Pentax
_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_MODE_BY_PHOTOMETRIC: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.PALETTE: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}


def open_tiff(data: bytes, has_raw_suffix: bool) -> list[Page]:
    """Return the pages without thumbnails, pyramid levels and masks, or an empty list for camera RAW."""
    file = TiffFile(io.BytesIO(data))
    file.filehandle.set_lock(True)
    first, images = file.pages.first, []
    for page in islice(file.pages, 3 * MAX_PAGES):
        versions = [version.aspage() for version in (page, *islice(page.aspage().pages or (), 16))]
        if any(map(_is_sensor_data, versions)):
            return []
        images.append(max(versions, key=lambda version: version.imagewidth))
    pages = [page for page in images if not (page.is_reduced or page.is_mask)] or images[:1]
    if (has_raw_suffix or first.is_dng) and pages[0].offset == first.offset:  # that is the thumbnail
        return []
    return [Page((page.imagewidth, page.imagelength), partial(_decode_page, page)) for page in pages]


def _is_sensor_data(page: TiffPage) -> bool:
    return page.photometric in _RAW_PHOTOMETRICS or page.compression in _RAW_COMPRESSIONS


def _decode_page(page: TiffPage, level: int) -> Raster:
    mode = _MODE_BY_PHOTOMETRIC.get(page.photometric)
    if mode is None or page.imagedepth > 1 or page.samplesperpixel > 8:
        raise NotImplementedError("a TIFF with this color model")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise EOFError("the file is truncated")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, channels)
    samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = convert_to_uint8(page.colormap.T, estimate_white_level(page.colormap))
        samples = palette.take(samples[..., 0], axis=0)
    elif samples.dtype.kind in "fi" or (mode == "L" and page.bitspersample > 8):
        samples = convert_to_uint8(samples, estimate_white_level(samples[..., : Image.getmodebands(mode)]))
    else:
        samples = convert_to_uint8(samples, 2**page.bitspersample - 1)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples = ~samples[..., :1]
    if mode == "YCbCr" and page.compression in _JPEG_COMPRESSIONS:  # the JPEG codec has converted it
        mode = "RGB"
    has_alpha = mode in ("L", "RGB") and any(
        sample != EXTRASAMPLE.UNSPECIFIED for sample in page.extrasamples
    )
    samples = np.ascontiguousarray(samples[..., : Image.getmodebands(mode) + has_alpha])
    image = samples if mode in ("L", "RGB") else Image.frombytes(mode, samples.shape[1::-1], samples.data)
    return make_raster(image, page.iccprofile, page.tags.valueof("Orientation", 1))
