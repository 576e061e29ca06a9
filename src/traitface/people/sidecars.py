"""Finding a photograph's XMP sidecars, and matching its face regions with the indexed faces."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from traitface.errors import DataError
from traitface.imaging.io import IMAGE_SUFFIXES, RAW_SUFFIXES
from traitface.people.faces import PersonFace, compute_key
from traitface.people.xmp import MAX_XMP_BYTES, FaceRegion
from traitface.utils.filesystem import replace_file_atomically

# Other programs draw larger or smaller boxes than the detector, so the overlap may be small.
_MIN_IOU = 0.2


class SidecarLocator:
    """Finds `photo.jpg.xmp`, as digiKam and Immich name a sidecar, and `photo.xmp`, as Lightroom does."""

    def __init__(self) -> None:
        self._list_directory = lru_cache(1024)(_list_directory)

    def find_sidecars(self, photo: Path) -> list[Path]:
        """Return the existing sidecars, the one with the photograph's full name first."""
        name_by_stem, stem_counts = self._list_directory(photo.parent)
        stems = [photo.name, photo.stem] if stem_counts[photo.stem] <= 1 else [photo.name]
        return [photo.with_name(name_by_stem[stem]) for stem in stems if stem in name_by_stem]

    def choose_new_sidecar(self, photo: Path) -> Path:
        is_raw = (
            photo.suffix.lower() in RAW_SUFFIXES and not self._list_directory(photo.parent)[1][photo.stem]
        )
        return photo.with_name(f"{photo.stem if is_raw else photo.name}.xmp")


def _list_directory(directory: Path) -> tuple[dict[str, str], Counter[str]]:
    """Return the sidecars' names by stem, and the count of photographs other than RAW files by stem."""
    try:
        parts = [os.path.splitext(name) for name in os.listdir(directory)]  # noqa: PTH122, PTH208
    except OSError:
        parts = []
    suffixes = IMAGE_SUFFIXES - RAW_SUFFIXES
    return (
        {stem: stem + suffix for stem, suffix in parts if suffix.lower() == ".xmp"},
        Counter(stem for stem, suffix in parts if suffix.lower() in suffixes),
    )


def read_sidecar(path: Path) -> bytes:
    """Read at most one byte more than `MAX_XMP_BYTES`. Raises `DataError` if the file cannot be read."""
    try:
        if not path.is_file():
            raise DataError("is not a regular file", source=str(path))
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_XMP_BYTES) + 1)
    except OSError as error:
        raise DataError.from_read_error(path, error) from error


def replace_sidecar(path: Path, content: bytes, photo: Path) -> None:
    """Write atomically. A new sidecar gets the permissions of `photo`, so that its readers can read both."""
    exists = path.exists()
    try:
        mode = path.stat().st_mode & 0o777 if exists else photo.stat().st_mode & 0o666 | 0o200
    except OSError as error:
        raise DataError.from_write_error(path, error) from error
    replace_file_atomically(path.resolve() if exists else path, content)
    with suppress(OSError):  # a file system without permissions
        path.chmod(mode)


def match_regions(faces: Sequence[PersonFace], regions: Sequence[FaceRegion]) -> dict[int, FaceRegion]:
    """Return the regions by face ID, matched one to one in descending order of overlap."""
    overlaps = [(face.box.compute_iou(region.box), face.id, region) for face in faces for region in regions]
    matches: dict[int, FaceRegion] = {}
    for iou, face_id, region in sorted(overlaps, key=lambda overlap: -overlap[0]):
        if iou >= _MIN_IOU and face_id not in matches and region not in matches.values():
            matches[face_id] = region
    return matches


def compute_name_hash(name: str) -> int:
    """Return 31 bits that tell whether a region's name has changed. The name itself is not kept."""
    return compute_key(" ".join(unicodedata.normalize("NFC", name).split())) % 2**31
