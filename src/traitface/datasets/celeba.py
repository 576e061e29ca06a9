"""CelebA in its official layout: `img_align_celeba/`, `list_attr_celeba.txt` and `identity_CelebA.txt`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traitface.datasets.directories import list_images
from traitface.datasets.tables import read_lines
from traitface.utils.arrays import BoolArray


@dataclass(frozen=True)
class CelebA:
    """The images that exist on disk, with their identities and attribute labels."""

    image_paths: list[Path]
    identities: list[str]
    attributes: dict[str, BoolArray]


def read_celeba(directory: Path) -> CelebA:
    path_by_name = {path.name: path for path in list_images(directory / "img_align_celeba")}
    _, header, *lines = read_lines(directory / "list_attr_celeba.txt")
    rows = [line.split() for line in lines if line.partition(" ")[0] in path_by_name]
    identity_by_name = dict(line.split() for line in read_lines(directory / "identity_CelebA.txt") if line)
    values = np.array([row[1:] for row in rows]) == "1"
    return CelebA(
        [path_by_name[row[0]] for row in rows],
        [f"CelebA {identity_by_name[row[0]]}" for row in rows],
        dict(zip(header.split(), values.T, strict=True)),
    )
