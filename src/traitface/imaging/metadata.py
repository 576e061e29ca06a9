"""Reading a photograph's embedded XMP packet, orientation and size, from the header where possible."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from traitface.errors import PhotoError
from traitface.imaging.io import RAW_SUFFIXES, read_image
from traitface.imaging.raster import read_orientation

# Plugins are called directly, because `Image.open` applies Pillow's pixel limit.
_PLUGIN_BY_SUFFIX = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), "Jpeg"),
    **dict.fromkeys((".tif", ".tiff"), "Tiff"),
    ".png": "Png",
    ".webp": "WebP",
    ".avif": "Avif",
}
_HEIF_SUFFIXES = (".heic", ".heif", ".hif")
_PACKET_START, _PACKET_END = b"<x:xmpmeta", b"</x:xmpmeta>"


class ImageGeometry(NamedTuple):
    """The size of the upright image, and the EXIF orientation (1 to 8) of the stored pixels."""

    width: int
    height: int
    orientation: int


def read_embedded_xmp(path: Path) -> bytes:
    """Return the file's XMP packet, or no bytes. Raises `OSError` if the file cannot be read."""
    with _open_header(path) as image:
        if image:
            return bytes(image.info.get("xmp") or b"")
    # The XMP specification allows a scan for the packet in any format.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(_PACKET_START)
        end = data.find(_PACKET_END, start) if start >= 0 else -1
        return data[start : end + len(_PACKET_END)] if end >= 0 else b""


def read_geometry(path: Path) -> ImageGeometry:
    """Raises `PhotoError` if the file cannot be read."""
    try:
        with _open_header(path) as header:
            orientation = read_orientation(header) if header else _read_other_orientation(path)
            orientation = orientation if orientation in range(1, 9) else 1
            if header and header.format == "JPEG":
                width, height = header.size[::-1] if orientation > 4 else header.size
                return ImageGeometry(width, height, orientation)
    except Exception as error:  # the decoding libraries' exceptions share no narrower base class
        raise PhotoError.from_read_error(path, error) from error
    image = read_image(path)
    return ImageGeometry(image.width, image.height, orientation)


def _read_other_orientation(path: Path) -> int:
    if path.suffix.lower() in RAW_SUFFIXES:
        from traitface.imaging.raw import read_raw_orientation

        return read_raw_orientation(path)
    if path.suffix.lower() in _HEIF_SUFFIXES:
        import pillow_heif

        return pillow_heif.set_orientation(pillow_heif.open_heif(path).info) or 1
    return 1


@contextmanager
def _open_header(path: Path) -> Iterator[Image.Image | None]:
    """Yield None for a format that Pillow does not read, or content that does not match the suffix."""
    with path.open("rb") as file:
        image = None
        if plugin := _PLUGIN_BY_SUFFIX.get(path.suffix.lower()):
            with suppress(Exception):
                image = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)
        yield image
