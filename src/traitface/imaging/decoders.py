"""Format identification and one decoder per format. To add a format, add a row to `_FORMATS`.

Each decoder imports its library on first use. None calls `PIL.Image.open`, whose plugin registry and pixel
limit belong to the host program.
"""

import io
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from traitface.imaging.color import DISPLAY_P3, HDR_TRANSFERS, apply_nclx_profile, convert_to_uint8
from traitface.imaging.jpeg import open_jpeg
from traitface.imaging.raster import Page, Raster, load_raster, make_raster, read_orientation


def _open_with_pillow(plugin: str, data: bytes) -> list[Page]:
    image_class = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    image = image_class(io.BytesIO(data))
    return [Page(image.size, lambda _: load_raster(image))]


def _open_tiff(data: bytes, has_raw_suffix: bool = False) -> list[Page]:
    from traitface.imaging.tiff import open_tiff

    return open_tiff(data, has_raw_suffix) or _open_raw(data)


def _open_raw(data: bytes) -> list[Page]:
    from traitface.imaging.raw import open_raw

    return open_raw(data)


def _open_heif(data: bytes) -> list[Page]:
    """Open a HEIC or AVIF file. libheif parses both containers, but its wheels decode only HEIC."""
    import pillow_heif

    heif = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    is_avif = re.match(rb"(?s).{4}ftyp(....)*?avi[fs]", data[: int.from_bytes(data[:4])])

    def decode(level: int) -> Raster:
        if is_avif:
            from imagecodecs import avif_decode
            from PIL.AvifImagePlugin import AvifImageFile

            samples, orientation = avif_decode(data, 0), read_orientation(AvifImageFile(io.BytesIO(data)))
        else:
            samples, orientation = np.asarray(heif), 1  # libheif applies the orientation
        icc_profile, nclx = heif.info.get("icc_profile") or None, heif.info.get("nclx_profile") or {}
        transfer = nclx.get("transfer_characteristics", 0)
        if transfer in HDR_TRANSFERS:
            icc_profile = None
        primaries = 0 if icc_profile else nclx.get("color_primaries", 0)
        white_level = 255 if samples.dtype == np.uint8 else 2 ** heif.info["bit_depth"] - 1
        pixels = apply_nclx_profile(np.atleast_3d(samples), white_level, primaries, transfer)
        return make_raster(pixels, icc_profile, orientation)

    return [Page(heif.size, decode)]


def _open_jpeg_xl(data: bytes) -> list[Page]:
    from imagecodecs import JPEGXL, jpegxl_decode, jpegxl_info

    info = jpegxl_info(data)
    if JPEGXL.CHANNEL.BLACK in info["extrachannels"]:
        raise NotImplementedError("JPEG XL in CMYK")
    height, width = info["shape"][info["frames"] > 1 :][:2]

    def decode(level: int) -> Raster:
        samples = np.atleast_3d(jpegxl_decode(data, 0))  # libjxl applies the orientation
        extra_channels = info["extrachannels"]
        color_count = samples.shape[2] - len(extra_channels)
        has_alpha = extra_channels[:1] == (JPEGXL.CHANNEL.ALPHA,)
        samples, white_level = samples[..., : color_count + has_alpha], 2 ** info["bitspersample"] - 1
        if samples.dtype.kind == "f":
            samples, white_level = (np.nan_to_num(samples).clip(0, 1) * np.float32(65535)).astype("u2"), 65535
        # An ICC profile is applied to 8-bit pixels, which are too coarse for HDR or linear samples.
        if info["transfer"] in HDR_TRANSFERS or (
            info["transfer"] == JPEGXL.TRANSFER_FUNCTION.LINEAR
            and info["primaries"] != JPEGXL.PRIMARIES.CUSTOM
        ):
            primaries = DISPLAY_P3 if info["primaries"] == JPEGXL.PRIMARIES.P3 else info["primaries"]
            return make_raster(apply_nclx_profile(samples, white_level, primaries, info["transfer"]), None)
        return make_raster(np.ascontiguousarray(convert_to_uint8(samples, white_level)), info["iccprofile"])

    return [Page((width, height), decode)]


# The name, the pattern of the first bytes, and the decoder, if there is one. The first match is used.
_FORMATS: list[tuple[str, bytes, Callable[[bytes], list[Page]] | None]] = [
    ("JPEG", rb"\xff\xd8\xff", open_jpeg),
    ("PNG", rb"\x89PNG", partial(_open_with_pillow, "Png")),
    ("WebP", rb"RIFF....WEBP", partial(_open_with_pillow, "WebP")),
    ("GIF", rb"GIF8[79]a", partial(_open_with_pillow, "Gif")),
    ("BMP", rb"BM", partial(_open_with_pillow, "Bmp")),
    ("PNM", rb"P[1-6f]\s", partial(_open_with_pillow, "Ppm")),
    ("JPEG XL", rb"\xff\x0a|....JXL ", _open_jpeg_xl),
    ("camera RAW", rb"II\*\0....CR|....ftypcrx|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|II....HEAPCCDR", _open_raw),
    ("TIFF", rb"II[*+]\0|MM\0[*+]", _open_tiff),
    ("HEIC or AVIF", rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1|avi[fs])", _open_heif),
    ("video", rb"....(ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|\0\0\x01\xba", None),
    ("PDF", rb"%PDF", None),
    ("PostScript", rb"%!PS|\xc5\xd0\xd3\xc6", None),
    ("Photoshop", rb"8BPS", None),
    ("GIMP", rb"gimp xcf", None),
    ("JPEG 2000", rb"....jP  |\xff\x4f\xff\x51", None),
    ("JPEG XR", rb"II\xbc", None),
    ("OpenEXR", rb"v/1\x01", None),
    ("Radiance HDR", rb"#\?R(ADIANCE|GBE)", None),
    ("Sigma X3F", rb"FOVb", None),
    ("DICOM", rb".{128}DICM", None),
    ("SVG", rb".{0,400}<svg", None),
    ("ICO", rb"\0\0\x01\0", None),
    ("QOI", rb"qoif", None),
    ("ZIP", rb"PK\x03\x04", None),
]


def open_pages(data: bytes, has_raw_suffix: bool = False) -> list[Page]:
    """Identify a file by its content and read its header.

    Args:
        data: The content of the file.
        has_raw_suffix: Whether the file name indicates camera RAW, of which some variants have no signature.

    Raises:
        NotImplementedError: The format is known but unsupported. The message names it.
        Exception: The file is corrupt. Each library has its own exception types.
    """
    for name, pattern, open_format in _FORMATS:
        if re.match(pattern, data, re.DOTALL):
            if open_format is None:
                raise NotImplementedError(name)
            return _open_tiff(data, has_raw_suffix) if name == "TIFF" else open_format(data)
    if has_raw_suffix:
        return _open_raw(data)
    supported = ", ".join(name for name, _, open_format in _FORMATS if open_format)
    raise ValueError(f"not a photograph in a known format ({supported})")
