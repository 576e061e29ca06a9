"""FairFace in its official layout: `train/`, `val/` and `fairface_label_{train,val}.csv`."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traitface.datasets.directories import list_images
from traitface.datasets.tables import read_lines
from traitface.utils.arrays import StrArray

# Copies that went through a spreadsheet hold two of the age ranges as dates.
_AGES_AS_DATES = {"9-Mar": "3-9", "19-Oct": "10-19"}


@dataclass(frozen=True)
class FairFace:
    """The images that exist on disk, with their age range, gender and race labels."""

    image_paths: list[Path]
    age: StrArray
    gender: StrArray
    race: StrArray


def read_fairface(directory: Path, split: str) -> FairFace:
    existing_paths = set(list_images(directory / split))
    table = csv.DictReader(read_lines(directory / f"fairface_label_{split}.csv"))
    rows = [row for row in table if directory / row["file"] in existing_paths]
    return FairFace(
        [directory / row["file"] for row in rows],
        np.array([_AGES_AS_DATES.get(row["age"], row["age"]) for row in rows]),
        np.array([row["gender"] for row in rows]),
        np.array([row["race"] for row in rows]),
    )
