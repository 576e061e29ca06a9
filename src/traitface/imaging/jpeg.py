"""JPEG decoding at full or half size, with Pillow's codec but without its plugin's global pixel limit."""

import re
import struct

import numpy as np
from PIL import Image

from traitface.imaging.raster import Page, Raster, make_raster, read_orientation

_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")  # those that start a segment with a length
_FRAME_MARKERS = b"\xc0\xc1\xc2\xc3\xc9\xca\xcb"
_START_OF_SCAN, _END_OF_IMAGE = b"\xda", b"\xff\xd9"
_APP1, _APP2 = b"\xe1", b"\xe2"
_MODE_BY_COMPONENT_COUNT = {1: "L", 3: "RGB", 4: "CMYK"}


def open_jpeg(data: bytes, orientation: int | None = None) -> list[Page]:
    """Read the header. `orientation` overrides the file's EXIF orientation."""
    metadata, scan_offset = _read_metadata(data)
    bit_depth, height, width, component_count = metadata.info["frame"]
    if bit_depth != 8 or component_count not in _MODE_BY_COMPONENT_COUNT:
        raise NotImplementedError(f"JPEG with {component_count} components of {bit_depth} bits")
    mode = _MODE_BY_COMPONENT_COUNT[component_count]

    def decode_content(content: bytes, level: int) -> Raster:
        size = (-(-width >> level), -(-height >> level))
        raw_mode = "CMYK;I" if mode == "CMYK" else mode  # Adobe's inverted CMYK
        image = Image.frombytes(mode, size, content, "jpeg", raw_mode, "", 2**level, 0)
        return make_raster(image, metadata.info["icc_profile"], orientation or read_orientation(metadata))

    def decode(level: int) -> Raster:
        level = 0 if metadata.info["is_lossless"] else level
        if data.rfind(_END_OF_IMAGE, scan_offset) >= 0:
            return decode_content(data, level)
        # A file without the end marker is complete if the pixels do not depend on the bytes that follow it.
        content = data[: len(data.rstrip(b"\0")) + 8]
        raster, padded = (
            decode_content(content + padding + _END_OF_IMAGE, level)
            for padding in (b"", bytes(range(1, 255)))
        )
        if not np.array_equal(raster.pixels, padded.pixels):
            raise EOFError("the file is truncated")
        return raster

    return [Page((width, height), decode)]


def _read_metadata(data: bytes) -> tuple[Image.Image, int]:
    """Return an empty image whose `info` holds the header's contents, and the offset of the first scan."""
    metadata, profile_chunks, offset = Image.Image(), [], 2
    while (marker := _MARKER.search(data, offset)) and marker[1] != _START_OF_SCAN:
        start = marker.end() + 2
        offset = marker.end() + int.from_bytes(data[marker.end() : start])
        if marker[1] in _FRAME_MARKERS:
            metadata.info.setdefault("frame", struct.unpack_from(">BHHB", data, start))
            metadata.info["is_lossless"] = marker[1] in b"\xc3\xcb"
        elif marker[1] == _APP1 and data.startswith(b"Exif\0", start):
            metadata.info.setdefault("exif", data[start:offset])
        elif marker[1] == _APP1 and data.startswith(b"http://ns.adobe.com/xap/1.0/\0", start):
            metadata.info.setdefault("xmp", data[start:offset])
        elif marker[1] == _APP2 and data.startswith(b"ICC_PROFILE\0", start):
            profile_chunks.append(data[start + 12 : offset])  # starts with its number and the chunk count
    if not marker or "frame" not in metadata.info:
        raise ValueError("the JPEG header is truncated or corrupt")
    metadata.info["icc_profile"] = b"".join(chunk[2:] for chunk in sorted(profile_chunks)) or None
    return metadata, offset
