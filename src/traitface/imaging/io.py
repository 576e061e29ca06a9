"""Reading an image from a path, bytes, a binary file, a Pillow image or an array."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from PIL import Image, ImageFile

from traitface.errors import PhotoError, SettingError, TraitfaceError
from traitface.imaging.color import apply_icc_profile
from traitface.imaging.decoders import open_pages
from traitface.imaging.pyramid import ImagePyramid, select_working_level
from traitface.imaging.raster import Page, Raster, load_raster
from traitface.imaging.validation import MAX_FILE_BYTES, check_file_size, check_page_sizes
from traitface.utils.arrays import Array, RgbImage
from traitface.utils.hashing import compute_checksum

type ImageSource = str | os.PathLike[str] | bytes | bytearray | BinaryIO | Image.Image | Array
type ChannelOrder = Literal["rgb", "bgr"]

RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .rw2 "
    ".rwl .sr2 .srf .srw".split()
)
IMAGE_SUFFIXES = RAW_SUFFIXES.union(
    ".jpg .jpeg .jpe .jfif .mpo .jxl .png .webp .avif .heic .heif .hif .tif .tiff .bmp .gif .pgm .ppm "
    ".pnm".split()
)


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """An upright image. For a multi-page file, this is the first page, and `get_page` decodes the others.

    Attributes:
        pyramid: The pixels in the color space of `icc_profile`. Only crops are converted to sRGB.
        name: The path, or another name for error messages.
        file_size: The file's bytes per page, or None if the source was not encoded.
        content: The whole file, or None if the source was not encoded.
        path: The file's path, if the source was one.
    """

    pyramid: ImagePyramid
    name: str
    file_size: int | None = None
    icc_profile: bytes | None = field(default=None, repr=False)
    page_count: int = 1
    page_loader: Callable[[int], DecodedImage] | None = field(default=None, repr=False)
    content: bytes | None = field(default=None, repr=False)
    path: Path | None = None

    @property
    def width(self) -> int:
        return self.pyramid.width

    @property
    def height(self) -> int:
        return self.pyramid.height

    @property
    def pixels(self) -> RgbImage:
        return self.convert_to_srgb(self.pyramid.get_level(0))

    @cached_property
    def sha256(self) -> str:
        return compute_checksum(self.content or b"")

    def convert_to_srgb(self, pixels: RgbImage) -> RgbImage:
        return apply_icc_profile(pixels, self.icc_profile)

    def get_page(self, number: int | None) -> DecodedImage:
        """Return the page with this number, counted from 1. None means the first page."""
        if number is None or number == 1:
            return self
        if self.page_loader is None or not 1 < number <= self.page_count:
            raise PhotoError(f"there is no page {number}", source=self.name)
        return self.page_loader(number)


def read_image(
    source: ImageSource | DecodedImage, name: str = "the photograph", channel_order: ChannelOrder = "rgb"
) -> DecodedImage:
    """Decode an image.

    Args:
        source: A path, bytes, a binary file, a Pillow image, or a uint8 array of shape (height, width, 3).
        name: The name in error messages, unless `source` is a path.
        channel_order: The channel order of an array. Other sources define their own.

    Raises:
        PhotoError: The source is unreadable, corrupt, in an unsupported format or over a limit.
        SettingError: `channel_order` or `TRAITFACE_MAX_MEGAPIXELS` is invalid.
    """
    if channel_order not in ("rgb", "bgr"):
        raise SettingError(f"channel_order must be 'rgb' or 'bgr', got {channel_order!r}")
    if isinstance(source, DecodedImage):
        return source
    if isinstance(source, np.ndarray):
        _validate_array(source, name)
        pixels = source[..., ::-1] if channel_order == "bgr" else source
        return DecodedImage(ImagePyramid(np.ascontiguousarray(pixels)), name)
    if isinstance(source, str | os.PathLike) and not (name := os.fspath(source)):
        raise PhotoError("the photograph's path is empty")
    with _translate_errors(name):
        if isinstance(source, Image.Image):
            check_page_sizes([source.size], name)
            if isinstance(source, ImageFile.ImageFile) and source.tile and source.fp is None:
                raise PhotoError("the image's file was closed before its pixels were read", source=name)
            pixels, icc_profile = load_raster(source)
            return DecodedImage(ImagePyramid(pixels), name, None, icc_profile)
        data = _read_bytes(source, name)
        pages = open_pages(data, Path(name).suffix.lower() in RAW_SUFFIXES)
        check_page_sizes([page.size for page in pages], name)
    file_size = len(data) // len(pages)

    @lru_cache(1)
    def load_page(number: int) -> DecodedImage:
        return _decode_page(pages[number - 1], name, file_size)

    path = Path(source) if isinstance(source, str | os.PathLike) else None
    first = replace(_decode_page(pages[0], name, file_size), content=data, path=path)
    return replace(first, page_count=len(pages), page_loader=load_page) if len(pages) > 1 else first


def _decode_page(page: Page, name: str, file_size: int) -> DecodedImage:
    """Decode a large image at half size if its decoder can, and again at full size only on demand."""

    def decode(level: int) -> Raster:
        with _translate_errors(name):
            return page.decode(level)

    width, height = page.size
    pixels, icc_profile = decode(select_working_level(width, height))
    rows, columns = pixels.shape[:2]
    if select_working_level(width, height) == 0 or 2 * rows * columns > width * height:
        return DecodedImage(ImagePyramid(pixels), name, file_size, icc_profile)
    # The header's size precedes orientation, and is only approximate for some RAW files.
    size = next(
        (size for size in (page.size, page.size[::-1]) if math.dist(size, (2 * columns, 2 * rows)) < 2),
        (2 * columns, 2 * rows),
    )
    pyramid = ImagePyramid.from_half_size(pixels, size, lambda: decode(0).pixels)
    return DecodedImage(pyramid, name, file_size, icc_profile)


def _read_bytes(source: object, name: str) -> bytes:
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_file_size(size, name)
            return _read_bytes(file.read() if size else file, name)  # a pipe reports a size of 0
    data = source.read(MAX_FILE_BYTES + 1) if hasattr(source, "read") else source
    if not isinstance(data, bytes | bytearray):
        raise PhotoError(
            f"expected a path, bytes, a binary file, a Pillow image or an RGB array, "
            f"got {type(source).__name__}",
            source=name,
        )
    if not data:
        raise PhotoError("the file is empty", source=name)
    check_file_size(len(data), name)
    return bytes(data)


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except TraitfaceError, ImportError:
        raise
    except NotImplementedError as error:
        raise PhotoError(f"unsupported format: {error}; convert it to JPEG or PNG", source=name) from error
    except Exception as error:  # the decoding libraries' exceptions share no narrower base class
        # Not chained: the original exception would print the whole of a very long path.
        raise PhotoError.from_read_error(name, error) from None


def _validate_array(array: Array, name: str) -> None:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or array.size == 0:
        raise PhotoError(
            f"expected a uint8 RGB array of shape (height, width, 3), "
            f"got {array.dtype} of shape {array.shape}",
            source=name,
        )
    check_page_sizes([(array.shape[1], array.shape[0])], name)
    # For most arrays, checking one row avoids a full pass.
    if array[len(array) // 2].max() <= 1 and (array.min(), array.max()) == (0, 1):
        raise PhotoError("expected values from 0 to 255, got only 0 and 1", source=name)
