"""LFW's official pair lists."""

from pathlib import Path

from traitface.datasets.pairs import Pair, validate_pairs
from traitface.datasets.tables import read_lines
from traitface.errors import DataError


def read_lfw_pairs(image_directory: Path, path: Path) -> list[Pair]:
    """Read `pairs.txt` (View 2, ten folds) or a View 1 list (one fold). Raises `DataError` if invalid."""
    if not image_directory.is_dir():
        raise DataError(f"{image_directory}: no such directory")
    lines = [(number, line.split()) for number, line in enumerate(read_lines(path), 1) if line]
    header = lines[0][1] if lines else []
    if len(header) not in (1, 2) or not all(field.isdecimal() for field in header):
        raise DataError(
            f"{path}: not an LFW pairs file; its first line should give the numbers of folds and pairs"
        )
    fold_count, fold_size = int(header[0]) if len(header) == 2 else 1, 2 * int(header[-1])
    if len(lines) - 1 != fold_count * fold_size:
        raise DataError(
            f"{path}: its first line declares {fold_count * fold_size} pairs, but {len(lines) - 1} follow"
        )
    pairs = []
    for index, (number, fields) in enumerate(lines[1:]):
        match fields:
            case [name, first, second] | [name, first, _, second] if (first + second).isdecimal():
                other_name = fields[2] if len(fields) == 4 else name
                a, b = (
                    _get_image_path(image_directory, name, first),
                    _get_image_path(image_directory, other_name, second),
                )
                pairs.append(Pair(a, b, name == other_name, str(index // fold_size + 1)))
            case _:
                raise DataError(f"{path}: line {number} is neither `name n n` nor `name n name n`")
    return validate_pairs(path, pairs)


def _get_image_path(directory: Path, name: str, number: str) -> Path:
    return directory / name / f"{name}_{int(number):04d}.jpg"
