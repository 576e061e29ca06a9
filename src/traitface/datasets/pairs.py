"""Pairs of images: pair tables, subgroup columns and folds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from traitface.datasets.tables import Table, check_images_exist, normalize_text, read_table
from traitface.errors import DataError
from traitface.utils.arrays import IntArray, factorize

_MAX_GROUP_COUNT = 20


class Pair(NamedTuple):
    a: Path
    b: Path
    is_mated: bool
    fold: str | None = None


def read_pairs_table(path: Path) -> tuple[list[Pair], Table]:
    """Read the columns `a`, `b`, `same` and optionally `fold`. Raises `DataError` for a missing image."""
    table = read_table(path, ("a", "b", "same"))
    folds: Sequence[str | None] = (
        table.get_categories("fold") if "fold" in table.cells else [None] * len(table.row_numbers)
    )
    if "" in folds and any(folds):
        raise DataError(f"{path}: row {table.row_numbers[folds.index('')]} has no fold, though others have")
    pairs = list(
        map(
            Pair,
            table.get_image_paths("a"),
            table.get_image_paths("b"),
            map(bool, table.parse_booleans("same")),
            folds,
            strict=True,
        )
    )
    return validate_pairs(path, pairs), table


def get_subgroup_columns(table: Table, names: Sequence[str] = ()) -> dict[str, list[str]]:
    """Return the values of the columns `names`, or by default of every extra column with few values."""
    if unknown := [name for name in names if normalize_text(name) not in table.cells]:
        raise DataError(f"{table.path}: has no column {unknown[0]}; it has {', '.join(table.columns)}")
    extra_names = [name for name in table.columns if normalize_text(name) not in ("a", "b", "same", "fold")]
    columns = {name: table.get_categories(normalize_text(name)) for name in names or extra_names}
    return {name: values for name, values in columns.items() if names or len(set(values)) <= _MAX_GROUP_COUNT}


def validate_pairs(path: Path, pairs: list[Pair]) -> list[Pair]:
    if not pairs:
        raise DataError(f"{path}: lists no pairs")
    check_images_exist(path, (image_path for pair in pairs for image_path in pair[:2]))
    return pairs


def has_folds(pairs: Sequence[Pair]) -> bool:
    return any(pair.fold != pairs[0].fold for pair in pairs)


def assign_folds(pairs: Sequence[Pair]) -> IntArray:
    """Return each pair's fold index. Without two or more given folds, make ten stratified folds."""
    if has_folds(pairs):
        return factorize(pair.fold for pair in pairs)[0]
    is_mated = np.array([pair.is_mated for pair in pairs])
    folds: IntArray = np.argsort(np.argsort(is_mated, kind="stable")) % 10
    return folds
