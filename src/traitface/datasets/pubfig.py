"""PubFig's evaluation set. It was published as URLs, so each user has a different subset of its images."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from traitface.datasets.directories import list_images
from traitface.datasets.pairs import Pair
from traitface.datasets.tables import read_lines
from traitface.detection.types import Box
from traitface.errors import DataError, PhotoError
from traitface.imaging.io import read_image
from traitface.traits.catalog import normalize_name
from traitface.utils.progress import track_progress

type ImageId = tuple[str, int]
"""A person and an image number."""

FACTORS = ("pose", "lighting", "expression")
_IS_EASY_BY_LABEL = {"frontal": True, "non-frontal": False, "neutral": True, "non-neutral": False}


class ListedPair(NamedTuple):
    a: ImageId
    b: ImageId
    fold: int


@dataclass(frozen=True)
class Coverage:
    """The available part of the pair list. `rejected` counts files with a listed name and wrong content."""

    pairs_listed: int
    pairs_available: int
    photos_listed: int
    photos_available: int
    rejected: int
    checksums_checked: bool


@dataclass(frozen=True)
class PubFig:
    """The available pairs, their face boxes and their difficulty for each of `FACTORS`."""

    pairs: list[Pair]
    boxes: dict[Path, Box] | None
    difficulty: dict[str, list[str]]
    coverage: Coverage


def read_pubfig(
    directory: Path, pairs_file: Path, urls_file: Path | None, labels_file: Path | None
) -> PubFig:
    """Read the pairs whose images are both in `directory`.

    Args:
        directory: The downloaded images.
        pairs_file: `pubfig_full.txt`.
        urls_file: `eval_urls.txt`, with MD5s and boxes. The default is beside `pairs_file` or in `directory`.
        labels_file: `pubfig_labels.txt`, with pose, lighting and expression labels.

    Raises:
        DataError: A file is malformed, or no pair is available.
    """
    default_url_files = (parent / "eval_urls.txt" for parent in (pairs_file.parent, directory))
    listed_pairs, urls_file = (
        read_pubfig_pair_list(pairs_file),
        urls_file or next(filter(Path.is_file, default_url_files), None),
    )
    required_images = {image for pair in listed_pairs for image in pair[:2]}
    details = _read_urls(urls_file) if urls_file else None
    labels = _read_labels(labels_file) if labels_file else None
    paths, rejected_count = _locate_images(directory, required_images, details)
    available_pairs = [pair for pair in listed_pairs if pair.a in paths and pair.b in paths]
    if not available_pairs:
        raise DataError(
            f"{directory}: none of the {len(listed_pairs):,} pairs has both photographs "
            f"({len(paths):,} found, {rejected_count:,} rejected); "
            "name them like `Tina Fey/31.jpg`, or give --urls to identify them by MD5"
        )
    difficulty = {
        factor: [_get_difficulty(labels, pair, column) for pair in available_pairs]
        for column, factor in enumerate(FACTORS)
        if labels is not None
    }
    return PubFig(
        [Pair(paths[a], paths[b], a[0] == b[0], str(fold)) for a, b, fold in available_pairs],
        {path: details[image][0] for image, path in paths.items()} if details else None,
        difficulty,
        Coverage(
            len(listed_pairs),
            len(available_pairs),
            len(required_images),
            len(paths),
            rejected_count,
            details is not None,
        ),
    )


def read_pubfig_pair_list(path: Path) -> list[ListedPair]:
    """`pubfig_full.txt`: the number of folds, then for each its two counts and its pairs."""
    pairs, fold, declared_count = [], 0, 0
    for number, fields in _iter_records(path):
        match fields:
            case [folds] if folds.isdecimal() and not fold:
                pass
            case [mated, non_mated] if mated.isdecimal() and non_mated.isdecimal():
                fold, declared_count = fold + 1, declared_count + int(mated) + int(non_mated)
            case [name, first, other, second] if fold and first.isdecimal() and second.isdecimal():
                pairs.append(ListedPair((name, int(first)), (other, int(second)), fold))
            case _:
                raise DataError(f"{path}: line {number} is not `person n person n`, separated by tabs")
    if not pairs or len(pairs) != declared_count:
        raise DataError(f"{path}: its counts declare {declared_count} pairs, but it lists {len(pairs)}")
    return pairs


def _iter_records(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_lines(path), 1):
        if line and not line.startswith("#"):
            yield number, [field.strip() for field in line.split("\t")]


def _read_urls(path: Path) -> dict[ImageId, tuple[Box, str]]:
    details = {}
    for number, fields in _iter_records(path):
        try:
            person, image, _, rectangle, checksum = fields
            left, top, right, bottom = map(int, rectangle.split(","))
            details[person, int(image)] = Box(left, top, right - left, bottom - top), checksum.lower()
        except ValueError:
            raise DataError(f"{path}: line {number} is not `person n url x0,y0,x1,y1 md5`") from None
    return details


def _read_labels(path: Path) -> dict[ImageId, list[bool]]:
    labels = {}
    for number, fields in _iter_records(path):
        try:
            person, image, pose, lighting, expression = fields
            labels[person, int(image)] = [
                _IS_EASY_BY_LABEL[word.casefold()] for word in (pose, lighting, expression)
            ]
        except ValueError, KeyError:
            raise DataError(f"{path}: line {number} is not `person n pose lighting expression`") from None
    return labels


def _get_difficulty(labels: Mapping[ImageId, list[bool]], pair: ListedPair, column: int) -> str:
    if pair.a not in labels or pair.b not in labels:
        return "unlabelled"
    return "easy" if labels[pair.a][column] and labels[pair.b][column] else "difficult"


def _locate_images(
    directory: Path, required_images: set[ImageId], details: Mapping[ImageId, tuple[Box, str]] | None
) -> tuple[dict[ImageId, Path], int]:
    """Identify files by MD5, or by name without `details`. Also return the number of rejected files."""
    files, by_name = (
        list_images(directory),
        {(normalize_name(image[0]), image[1]): image for image in required_images},
    )
    path_by_id = {by_name[key]: file for file in files for key in _parse_image_ids(file) if key in by_name}
    if details is None:
        paths = {
            image: file
            for image, file in track_progress(path_by_id.items(), "Checking files")
            if _is_readable(file)
        }
    else:
        by_checksum: dict[str, list[Path]] = {}
        for file in track_progress(files, "Checking MD5s"):
            checksum = hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()
            by_checksum.setdefault(checksum, []).append(file)
        # A file has one face box, so two listed faces in one image need two copies.
        paths = {
            image: copies.pop()
            for image in sorted(required_images & details.keys())
            if (copies := by_checksum.get(details[image][1]))
        }
    return paths, len(path_by_id.keys() - paths.keys())


def _parse_image_ids(file: Path) -> list[tuple[str, int]]:
    """`Tina Fey/31.jpg`, `Tina_Fey/Tina_Fey_0031.jpg` and `Tina_Fey_31.jpg` all name one image."""
    parts = re.fullmatch(r"(.*?)(\d+)", file.stem)
    return (
        [(normalize_name(person), int(parts[2])) for person in (parts[1], file.parent.name)] if parts else []
    )


def _is_readable(file: Path) -> bool:
    """A failed download often saves an error page under the image's name."""
    try:
        read_image(file)
    except PhotoError:
        return False
    return True
