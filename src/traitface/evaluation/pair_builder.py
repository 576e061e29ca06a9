"""Builds a pairs table from a directory of identities, without near-duplicate images."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from traitface.alignment.crops import CropSpec, detect_and_align
from traitface.datasets.directories import list_images_by_identity
from traitface.datasets.pair_sampling import sample_balanced_pairs
from traitface.datasets.pairs import Pair
from traitface.datasets.tables import format_path_cell, write_table
from traitface.detection.types import Detector
from traitface.errors import PhotoError
from traitface.imaging.encoding import make_preview
from traitface.imaging.io import read_image
from traitface.utils.arrays import FloatArray, l2_normalize
from traitface.utils.formatting import format_list
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress

_FACE_CROP = CropSpec(12, 16, 44, 48, pixel_size=2)
_MIN_DUPLICATE_SIMILARITY = 0.9
_ROW_BATCH_SIZE = 512


def build_pairs_table(
    directory: Path, table_path: Path, detector: Detector, count: int, folds: int | None, seed: int
) -> tuple[list[Pair], list[Path]]:
    """Write a table of balanced pairs from `directory`, which has a subdirectory for each identity.

    `count`, `folds` and `seed` are passed to `sample_balanced_pairs`.

    Returns:
        The pairs, and the images that were excluded as near-duplicates.
    """
    all_images = list_images_by_identity(directory)
    cells = {path: format_path_cell(path, table_path) for paths in all_images.values() for path in paths}
    unique_images = remove_near_duplicates(all_images, detector)
    pairs = sample_balanced_pairs(unique_images, count, folds, seed)
    rows = ((cells[a], cells[b], int(is_mated), fold) for a, b, is_mated, fold in pairs)
    write_table(table_path, ("a", "b", "same", "fold"), rows)
    unique_paths = {path for paths in unique_images.values() for path in paths}
    return pairs, [path for path in cells if path not in unique_paths]


def remove_near_duplicates(
    images_by_identity: Mapping[str, Sequence[Path]], detector: Detector
) -> dict[str, list[Path]]:
    """Keep the first of each set of cropped, scaled, toned or mirrored copies of one image.

    It compares pixels, because comparing traits would also remove the model's easiest mated pairs.
    """
    paths = [path for images in images_by_identity.values() for path in images]
    results = list(
        track_progress(
            map_in_threads(partial(_compute_thumbnail, detector), paths), "Finding copies", len(paths)
        )
    )
    if unreadable := [str(result) for result in results if isinstance(result, PhotoError)]:
        raise PhotoError(format_list(unreadable, "; "))
    thumbnails = np.array(results)
    flattened, duplicates = thumbnails.reshape(len(paths), -1), set()
    for start in range(0, len(paths), _ROW_BATCH_SIZE):
        block = thumbnails[start : start + _ROW_BATCH_SIZE]
        earlier = flattened[: start + len(block)].T
        similarities = np.maximum(
            *(variant.reshape(len(block), -1) @ earlier for variant in (block, block[..., ::-1]))
        )
        is_duplicate = np.tril(similarities, start - 1).max(axis=1) > _MIN_DUPLICATE_SIMILARITY
        duplicates |= {paths[start + row] for row in np.flatnonzero(is_duplicate)}
    return {
        name: [path for path in images if path not in duplicates]
        for name, images in images_by_identity.items()
    }


def _compute_thumbnail(detector: Detector, path: Path) -> FloatArray | PhotoError:
    """Return an L2-normalized, high-pass-filtered thumbnail of the face, or else of the whole image."""
    try:
        photo = read_image(path)
        face = detect_and_align(photo, detector)
    except PhotoError as error:
        return PhotoError(str(error))
    pixels = (
        face.crop(_FACE_CROP)
        if face
        else cv2.resize(make_preview(photo, 256), (44, 48), interpolation=cv2.INTER_AREA)
    )
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.resize(gray - cv2.GaussianBlur(gray, (0, 0), 3), (22, 24), interpolation=cv2.INTER_AREA)
    return l2_normalize(detail.ravel()).reshape(detail.shape)
