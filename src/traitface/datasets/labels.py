"""Attribute label tables: `photo`, optionally `person`, and one column for each attribute."""

from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from traitface.datasets.tables import check_images_exist, normalize_text, parse_number_or_text, read_table
from traitface.errors import DataError
from traitface.traits.catalog import ATTRIBUTE_CATALOG, normalize_name

RESERVED_COLUMNS = ("photo", "person")

_CATALOG_NAMES = {normalize_name(name): name for name in ATTRIBUTE_CATALOG}


class AttributeLabel(NamedTuple):
    """One label. Classes are balanced within each `group`, so that the group cannot predict the label."""

    image_path: Path
    is_positive: bool
    identity: str
    group: str = ""


@dataclass(frozen=True)
class AttributeLabelSet:
    """The labels of one attribute.

    Attributes:
        regions: The regions that features may use, for images that are too tightly cropped for the rest.
        weak_labels: Labels for all images, when `samples` has only the clearest cases. They set the report
            threshold; an empty list means that the attribute is never reported.
    """

    name: str
    samples: list[AttributeLabel]
    source: str
    is_pseudo_labeled: bool = False
    regions: tuple[str, ...] | None = None
    weak_labels: list[AttributeLabel] | None = None


def canonicalize_attribute_name(attribute: str) -> str:
    """Return the catalog's spelling of `attribute`, or `attribute` if it is not in the catalog."""
    return _CATALOG_NAMES.get(normalize_name(attribute), attribute)


def read_labels_table(path: Path) -> list[AttributeLabelSet]:
    """Read a labels table. Empty cells are unlabeled. Without `person`, each image is its own identity."""
    table = read_table(path, ("photo",))
    image_paths = [image_path.absolute() for image_path in table.get_image_paths("photo")]
    check_images_exist(path, image_paths)
    identities = [
        identity or cell.replace("\\", "/")
        for cell, identity in zip_longest(
            table.cells["photo"], table.get_categories("person") if "person" in table.cells else ()
        )
    ]
    label_sets: dict[str, AttributeLabelSet] = {}
    for column in table.columns:
        key, name = normalize_text(column), canonicalize_attribute_name(column)
        if key in RESERVED_COLUMNS:
            continue
        if name in label_sets:
            raise DataError(f"{path}: two columns name the attribute {name}")
        if {0, -1} <= set(map(parse_number_or_text, set(table.cells[key]))):
            raise DataError(f"{path}: {column} holds both 0 and -1; use one for no, and leave unknowns empty")
        try:
            values = table.parse_booleans(key, allow_empty=True)
        except DataError as error:
            raise DataError(f"{error}. If it is not an attribute, remove the column {column}") from error
        samples = [
            AttributeLabel(image_path, value, identity)
            for image_path, identity, value in zip(image_paths, identities, values, strict=True)
            if value is not None
        ]
        label_sets[name] = AttributeLabelSet(name, samples, path.name)
    if not label_sets:
        raise DataError(f"{path}: has no attribute columns beside `photo`")
    return list(label_sets.values())
