"""Directories of images, including the layout with one subdirectory for each identity."""

import os
from collections.abc import Collection
from pathlib import Path

from traitface.errors import DataError
from traitface.imaging.io import IMAGE_SUFFIXES
from traitface.utils.filesystem import walk_files


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def list_images(directory: Path) -> list[Path]:
    """Return all images below `directory`, sorted. Follows links, except to ancestors or visited targets."""

    def raise_read_error(error: OSError) -> None:
        raise DataError.from_read_error(error.filename, error) from error

    real_directory = Path(os.path.realpath(directory))  # `resolve` raises on a link cycle.
    images: dict[Path, Path] = {}  # Maps each real path to the first path that reaches it.
    roots, visited = [directory], {real_directory}
    for root in roots:  # Grows as symbolic links are found.
        real_root = Path(os.path.realpath(root))
        ancestors = {*real_directory.parents, *real_root.parents}
        for name in walk_files(root, raise_read_error):
            path = root / name
            if has_image_suffix(name) and path.is_file():
                images.setdefault(real_root / name, path)
            elif path.is_dir() and (target := path.resolve()) not in ancestors and target not in visited:
                roots.append(path)
                visited.add(target)
    return sorted(images.values())


def list_images_by_identity(directory: Path) -> dict[str, list[Path]]:
    """Return the images below each subdirectory, by its name. Raises `DataError` if there are none."""
    images_by_identity: dict[str, list[Path]] = {}
    for path in list_images(directory):
        identity, *subpath = path.relative_to(directory).parts
        if subpath:
            images_by_identity.setdefault(identity, []).append(path)
    for path in directory.iterdir():
        if not (path.name.startswith(".") or path.exists()):
            raise DataError(f"{path}: is a broken symbolic link; repair or remove it")
    if not images_by_identity:
        raise DataError(f"{directory}: expected a subdirectory of photographs for each person, found none")
    return images_by_identity


def check_same_directory(
    record_path: Path, recorded_directory: Path, directory: Path, names: Collection[str]
) -> None:
    """Raise `DataError` unless `directory` is `recorded_directory`, or the files `names` moved there."""
    if directory.resolve() == recorded_directory.resolve() or not names:
        return
    found_count = sum((directory / name).is_file() for name in names)
    if 2 * found_count < len(names) or any((recorded_directory / name).is_file() for name in names):
        raise DataError(
            f"{record_path}: belongs to the directory {recorded_directory}, not to {directory}; "
            "choose another name"
        )
