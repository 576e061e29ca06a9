"""The size limits, which are the same for every format and are checked before pixels are decoded."""

import os
from collections.abc import Sequence

from PIL import Image

from traitface.errors import PhotoError, SettingError

DEFAULT_MAX_MEGAPIXELS = 250
MAX_FILE_BYTES = 400_000_000
MAX_SIDE = 65_535
MAX_PAGES = 1000

_LIMIT_VARIABLE = "TRAITFACE_MAX_MEGAPIXELS"
_ALL_PAGES_FACTOR = 10
_PILLOW_DEFAULT_LIMIT = 89_478_485


def check_file_size(byte_count: int, name: str) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise PhotoError(f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB", source=name)


def check_page_sizes(sizes: Sequence[tuple[int, int]], name: str) -> None:
    """Raise `PhotoError` if a page's (width, height), or all pages together, exceed a limit."""
    limit = _get_max_megapixels()
    host_limit = Image.MAX_IMAGE_PIXELS if Image.MAX_IMAGE_PIXELS != _PILLOW_DEFAULT_LIMIT else None
    for width, height in sizes:
        if min(width, height) < 1:
            raise PhotoError("the image has no pixels", source=name)
        if width * height > limit * 10**6:
            exceeded = f"{limit} megapixels; {_LIMIT_VARIABLE} changes it"
        elif max(width, height) > MAX_SIDE:
            exceeded = f"{MAX_SIDE:,} a side"
        elif host_limit and width * height > 2 * host_limit:  # where Pillow itself raises
            exceeded = "this program's PIL.Image.MAX_IMAGE_PIXELS"
        else:
            continue
        raise PhotoError(f"{width} by {height} pixels is over the limit of {exceeded}", source=name)
    total_limit = _ALL_PAGES_FACTOR * limit
    if len(sizes) > MAX_PAGES or sum(width * height for width, height in sizes) > total_limit * 10**6:
        raise PhotoError(
            f"the file is over the limit of {MAX_PAGES:,} pages or {total_limit:,} megapixels in total",
            source=name,
        )


def _get_max_megapixels() -> int:
    text = os.environ.get(_LIMIT_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise SettingError(f"{_LIMIT_VARIABLE} is {text!r}, but must be a whole number above 0")
    return int(text or DEFAULT_MAX_MEGAPIXELS)
