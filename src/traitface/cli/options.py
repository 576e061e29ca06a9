"""Arguments and options that several commands share."""

import os
from glob import glob
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from traitface.errors import SettingError
from traitface.utils.filesystem import check_output_path

ModelOption = Annotated[
    str, Option("--model", metavar="NAME_OR_DIRECTORY", help="A built-in model's name, or a model directory.")
]
DetectorOption = Annotated[
    Path | None,
    Option(
        "--detector",
        help="Use OpenCV's YuNet file or a trained detector's directory.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else.")]
SensitiveOption = Annotated[
    bool, Option("--sensitive", help="Also show the scores of the five sensitive attributes.")
]
PoseAndQualityOption = Annotated[
    bool,
    Option("--pose-and-quality", help="Let the verifier also read the paper's six pose and quality values."),
]


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Expand `*` and `?` on Windows, whose shells do not. Brackets stay literal: file names may have them."""
    if os.name != "nt":
        return arguments
    return [
        path
        for argument in arguments
        for path in sorted(glob(argument.replace("[", "[[]"), recursive=True)) or [argument]  # noqa: PTH207
    ]


def validate_output_file(path: Path | None) -> Path | None:
    if path:
        check_output_path(path, allow_empty_directory=False)
    return path


def validate_output_table(path: Path | None) -> Path | None:
    from traitface.datasets.tables import SPREADSHEET_SUFFIXES

    if path and path.suffix.lower() in SPREADSHEET_SUFFIXES:
        raise SettingError(f"{path}: tables are written as CSV; end the name with .csv")
    return validate_output_file(path)


def _validate_output_directory(path: Path) -> Path:
    check_output_path(path)
    return path


PhotosArgument = Annotated[list[str], Argument(callback=expand_wildcards, help="Photographs.")]
OutputDirectoryOption = Annotated[
    Path, Option("--out", callback=_validate_output_directory, help="A new or empty output directory.")
]
ReportOption = Annotated[
    Path | None,
    Option(metavar="FILE.html", callback=validate_output_file, help="Write a self-contained HTML report."),
]
RocOption = Annotated[
    list[Path] | None,
    Option("--roc", metavar="FILE", help="A published ROC curve to draw in the report; may be repeated."),
]
IndexModelOption = Annotated[
    str | None,
    Option(
        "--model", metavar="NAME_OR_DIRECTORY", help="By default, the model of the index, or else `default`."
    ),
]
