"""Reading and writing tables (CSV and XLSX) and text files."""

import csv
import io
import os
import re
import sys
import zipfile
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import category, normalize

import charset_normalizer

from traitface.errors import DataError, shorten_input
from traitface.utils.filesystem import write_atomically
from traitface.utils.formatting import MAX_LISTED_ITEMS, format_count, format_list

_BOOLEAN_BY_VALUE: dict[float | str, bool] = {
    **dict.fromkeys((1, "yes", "y", "true", "t"), True),
    **dict.fromkeys((0, -1, "no", "n", "false", "f"), False),
}
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MAX_HEADER_ROW = 100
_ZIP_AND_OLE_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # Many .xls files are plain text.
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SPREADSHEET_SUFFIXES = (*_WORKBOOK_SUFFIXES, ".xls", ".xlsb", ".ods", ".numbers")

# The encodings of spreadsheets and editors. More candidates make detection worse on short files.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Table:
    """A table of text cells.

    Attributes:
        columns: The column names as written.
        cells: Each column's cells, by the `normalize_text` key of its name.
        row_numbers: Each row's number in the file, counted from 1.
    """

    path: Path
    columns: list[str]
    cells: dict[str, list[str]]
    row_numbers: Sequence[int]

    def get_image_paths(self, column: str) -> list[Path]:
        """Return a column's paths, relative to the table's directory unless they are absolute."""
        cells = self.cells[column]
        if "" in cells:
            raise DataError(f"{self._format_location(column, '')} names no photograph under {column}")
        paths = {cell: self._resolve_image_path(cell) for cell in set(cells)}
        return [paths[cell] for cell in cells]

    def parse_booleans(self, column: str, allow_empty: bool = False) -> list[bool | None]:
        """Parse a yes/no column. With `allow_empty`, an empty cell or a marker such as NA gives None."""
        values = {cell: parse_number_or_text(cell) for cell in dict.fromkeys(self.cells[column])}
        for cell, value in values.items():
            if value not in _BOOLEAN_BY_VALUE and not (allow_empty and value in _MISSING_VALUES):
                raise DataError(
                    f"{self._format_location(column, cell)} has {shorten_input(cell)!r} under {column}; "
                    "expected 1 or 0, yes or no, true or false"
                )
        return [_BOOLEAN_BY_VALUE.get(values[cell]) for cell in self.cells[column]]

    def _resolve_image_path(self, cell: str) -> Path:
        path = self.path.parent / cell.replace("\\", "/")
        if cell.isascii():
            return path
        # macOS stores accents decomposed, so the table and the file system can differ in normalization.
        alternatives = (path.with_segments(normalize(form, str(path))) for form in ("NFC", "NFD"))
        return next(filter(os.path.isfile, (path, *alternatives)), path)

    def get_categories(self, column: str) -> list[str]:
        """Return a column's values, with all spellings of a `normalize_text` key replaced by the first."""
        spellings: dict[str, str] = {"": ""}
        categories = {
            cell: spellings.setdefault(normalize_text(cell), " ".join(cell.split()))
            for cell in dict.fromkeys(self.cells[column])
        }
        return [categories[cell] for cell in self.cells[column]]

    def _format_location(self, column: str, cell: str) -> str:
        return f"{self.path}: row {self.row_numbers[self.cells[column].index(cell)]}"


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores case, spacing, invisible characters and Unicode form."""
    visible = "".join(char for char in text if char.isspace() or category(char) not in ("Cc", "Cf"))
    return " ".join(normalize("NFKC", visible).casefold().split())


def parse_number_or_text(cell: str) -> float | str:
    """Return the number in `cell`, or else its `normalize_text` key."""
    text = normalize_text(cell)
    with suppress(ValueError):
        return text if text in _MISSING_VALUES else float(text)
    return text


def read_table(path: Path, required: Sequence[str]) -> Table:
    """Read a CSV or XLSX table, skipping title rows and blank rows.

    Args:
        path: The file. Its delimiter and encoding are detected.
        required: Lowercase column names. The header is the first row that contains them all.

    Raises:
        DataError: The file is unreadable, has no such header or has a malformed row.
    """
    try:
        for lines in _iter_parse_candidates(path):
            for number, header in islice(lines, _MAX_HEADER_ROW):
                if set(required) <= set(map(normalize_text, header)):
                    return _parse_rows(path, number, [" ".join(cell.split()) for cell in header], lines)
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile, zlib.error, csv.Error) as error:
        raise DataError.from_read_error(path, error) from error
    raise DataError(f"{path}: no header row with the column{'s' * (len(required) > 1)} {', '.join(required)}")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a new UTF-8 CSV file, escaping text that a spreadsheet would run as a formula."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, header))
        writer.writerows(map(_escape_formula, row) for row in rows)


def format_path_cell(image_path: Path, table_path: Path) -> str:
    """Return the cell that refers to `image_path` in the table at `table_path`.

    Raises:
        DataError: The path has a backslash or is not UTF-8, so `read_table` could not read it back.
    """
    directory = image_path.parent.resolve()
    with suppress(ValueError):  # Windows has no relative path to another drive or share.
        directory = directory.relative_to(table_path.parent.resolve(), walk_up=True)
    cell = (directory / image_path.name).as_posix()
    if re.search(r"[\\\ud800-\udfff]", cell):
        raise DataError(
            f"{image_path}: a table cannot hold a path that has a backslash or is not UTF-8; rename it"
        )
    return escape_path_cell(cell)


def escape_path_cell(cell: str) -> str:
    """Prefix `./` to a path that would otherwise be escaped as a formula or stripped."""
    return f"./{cell}" if cell.startswith(_FORMULA_PREFIXES) or cell[:1].isspace() else cell


def check_images_exist(source: Path, paths: Iterable[Path]) -> None:
    """Raise a `DataError` that names `source` and lists the missing files, if there are any."""
    unique_paths = dict.fromkeys(paths)
    missing = [str(path) for path in unique_paths if not os.path.isfile(path)]  # noqa: PTH113
    if len(missing) == len(unique_paths) > MAX_LISTED_ITEMS:
        raise DataError(
            f"{source}: all {len(missing):,} photographs are missing, such as {missing[0]}; "
            "is the directory right?"
        )
    if missing:
        count, verb = format_count(len(missing), "photograph"), "is" if len(missing) == 1 else "are"
        raise DataError(f"{source}: {count} {verb} missing: {format_list(missing)}")


def _escape_formula(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell.startswith(_FORMULA_PREFIXES):
        return cell
    is_number = re.fullmatch(r"[+-]\d*\.?\d+([eE][+-]?\d+)?", cell)
    return cell if is_number else f"'{cell}"


def _iter_parse_candidates(path: Path) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """Yield the numbered rows of each sheet, or of the text split by each possible delimiter."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        import openpyxl

        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True):
            sheet.reset_dimensions()  # Some writers store wrong dimensions.
            yield enumerate((["" if cell is None else str(cell) for cell in row] for row in sheet.values), 1)
    elif path.suffix.lower() in SPREADSHEET_SUFFIXES and path.read_bytes().startswith(
        _ZIP_AND_OLE_SIGNATURES
    ):
        raise DataError(f"{path}: this kind of spreadsheet cannot be read; save it as .xlsx or CSV")
    else:
        content = read_text(path).encode()  # A StringIO uses four bytes per character.
        for separator in ",;\t|":
            lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
            yield enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)


def _parse_rows(
    path: Path, header_number: int, header: list[str], lines: Iterable[tuple[int, list[str]]]
) -> Table:
    keys = [normalize_text(name) for name in header]
    if repeated := [name for name in keys if name and keys.count(name) > 1]:
        raise DataError(f"{path}: the column {repeated[0]} appears twice in row {header_number}")
    columns: list[list[str]] = [[] for _ in keys]
    row_numbers = array("l")
    for number, line in lines:
        cells = [sys.intern(cell.strip()) for cell in line] + [""] * (len(keys) - len(line))
        if any(cells[len(keys) :]):
            raise DataError(
                f"{path}: row {number} has more cells than the header; quote any that hold a separator"
            )
        if any(cells):
            row_numbers.append(number)
            for column, cell in zip(columns, cells, strict=False):
                column.append(cell)
    if not row_numbers:
        raise DataError(f"{path}: has no rows below its header")
    cells_by_key = {key: column for key, column in zip(keys, columns, strict=True) if key}
    return Table(path, [name for name in header if normalize_text(name)], cells_by_key, row_numbers)


def read_text(path: Path) -> str:
    try:
        text = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best()
    except OSError as error:
        raise DataError.from_read_error(path, error) from error
    if text is None:
        raise DataError(f"{path}: not a text file; save it as UTF-8")
    return str(text)


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines()]
