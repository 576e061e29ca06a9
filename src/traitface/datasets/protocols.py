"""Benchmark files: pair lists in any supported format, and published ROC curves."""

from pathlib import Path

from traitface.datasets.lfw import read_lfw_pairs
from traitface.datasets.pairs import Pair, read_pairs_table
from traitface.datasets.pubfig import read_pubfig
from traitface.datasets.tables import read_lines
from traitface.detection.types import Box
from traitface.errors import DataError


def read_pairs(path: Path, image_directory: Path | None) -> tuple[list[Pair], dict[Path, Box] | None]:
    """Read a pairs table or, given `image_directory`, an LFW or PubFig list with any face boxes."""
    if image_directory is None:
        return read_pairs_table(path)[0], None
    if not any("PubFig" in line for line in read_lines(path)[:1]):
        return read_lfw_pairs(image_directory, path), None
    pubfig = read_pubfig(image_directory, path, None, None)
    return pubfig.pairs, pubfig.boxes


def read_roc(path: Path) -> tuple[list[float], list[float]]:
    """Read lines of a true match rate and a false match rate. Return (false rates, true rates)."""
    points = []
    for number, line in enumerate(read_lines(path), 1):
        if line and not line.startswith("#"):
            try:
                true_rate, false_rate = map(float, line.replace(",", " ").split())
                if not (0 <= true_rate <= 1 and 0 <= false_rate <= 1):
                    raise ValueError
            except ValueError:
                raise DataError(
                    f"{path}: line {number} is not two rates from 0 to 1, the true one first"
                ) from None
            points.append((false_rate, true_rate))
    if len(points) < 2:
        raise DataError(f"{path}: a curve needs two points or more")
    points.sort()
    return [point[0] for point in points], [point[1] for point in points]
