"""Attribute labeling as in the paper: a label requires unanimous votes from independent labelers."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from traitface.annotation.database import (
    ConflictError,
    Database,
    DatabaseSchema,
    Revision,
    normalize_annotator_name,
    validate_name,
)
from traitface.datasets.directories import check_same_directory, list_images
from traitface.datasets.labels import RESERVED_COLUMNS, canonicalize_attribute_name
from traitface.datasets.tables import format_path_cell, write_table
from traitface.errors import DataError, SettingError
from traitface.utils.hashing import hash_text

DEFAULT_REQUIRED_AGREEMENT = 3
TARGET_LABELS_PER_CLASS = 500
FACES_PER_SCREEN = 18

_SCHEMA = DatabaseSchema(
    application_id=b"TFla",
    description="labels",
    ddl="""
CREATE TABLE settings (folder TEXT NOT NULL, agree INTEGER NOT NULL);
CREATE TABLE photos (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, place INTEGER NOT NULL);
CREATE TABLE attributes (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, name TEXT NOT NULL);
CREATE TABLE answers (
    attribute INTEGER NOT NULL REFERENCES attributes, photo INTEGER NOT NULL REFERENCES photos,
    labeller TEXT NOT NULL, present INTEGER, PRIMARY KEY (attribute, photo, labeller))""",
    migrations=[
        (
            "CREATE TABLE instance AS SELECT hex(randomblob(16)) AS id",
            "ALTER TABLE attributes ADD COLUMN removed INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE answers ADD COLUMN screen INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE answers ADD COLUMN revision TEXT NOT NULL DEFAULT ''",
            # Format 1 saved screens of 18 faces, in rowid order.
            """UPDATE answers SET screen = (position + 17) / 18 FROM (
                SELECT rowid AS id, row_number() OVER (PARTITION BY attribute, labeller ORDER BY rowid)
                AS position FROM answers) WHERE answers.rowid = id""",
        )
    ],
    check_constraints={
        "instance": "typeof(id) = 'text'",
        "settings": "typeof(folder) = 'text' AND typeof(agree) = 'integer' AND agree > 0",
        "photos": "typeof(path) = 'text'",
        "attributes": "key = casefold(name) AND removed IN (0, 1)",
        "answers": """(present IS NULL OR present IN (0, 1)) AND typeof(revision) = 'text'
            AND typeof(screen) = 'integer' AND screen > 0""",
    },
)
_UNANIMOUS_VOTES = """
SELECT attribute, photo, MIN(present) AS present, COUNT(present) >= :agree AS is_label FROM answers
GROUP BY attribute, photo HAVING MIN(present) = MAX(present)
"""


class LabelingProgress(NamedTuple):
    """An attribute's label counts. A pending face has unanimous votes, but fewer than required."""

    name: str
    positives: int
    negatives: int
    pending_positives: int = 0
    pending_negatives: int = 0


class SavedAnswer(NamedTuple):
    """One labeler's answer for one image. `is_present` is None for "cannot tell"."""

    is_present: bool | None
    screen: int
    revision: str


class LabelExport(NamedTuple):
    """The counts of the labels that were written, and the labeled images that no longer exist."""

    attributes: list[LabelingProgress]
    missing_images: list[Path]


class LabelingTask:
    """The images of a directory and the labelers' answers about them.

    Args:
        path: The SQLite file.
        directory: The images, including those in subdirectories.
        required_agreement: The number of unanimous votes that make a label. Defaults to the stored value.
        read_only: Store neither new images nor `required_agreement`, and require the file to exist.

    Attributes:
        instance_id: A random identifier of the database. Image IDs are meaningful only together with it.

    Raises:
        DataError: The directory has no images, or the database is unusable or belongs to another directory.
    """

    def __init__(
        self, path: Path, directory: Path, required_agreement: int | None = None, read_only: bool = False
    ) -> None:
        self.directory = directory.resolve()
        if not (image_paths := list_images(self.directory)):
            raise DataError("holds no photographs", source=str(directory))
        names = [] if read_only else [self._get_stored_name(image_path) for image_path in image_paths]
        self.database = Database(path, _SCHEMA, read_only)
        with self.database.transaction() as connection:
            settings = connection.execute("SELECT folder, agree FROM settings").fetchone()
            stored_directory, stored_agreement = settings or (self.directory, DEFAULT_REQUIRED_AGREEMENT)
            answered = connection.execute("SELECT path FROM photos WHERE id IN (SELECT photo FROM answers)")
            check_same_directory(path, Path(stored_directory), self.directory, [name for (name,) in answered])
            self.required_agreement: int = required_agreement or stored_agreement
            self.instance_id = str(connection.execute("SELECT MAX(id) FROM instance").fetchone()[0])
            if read_only:
                return
            connection.execute("DELETE FROM settings")
            connection.execute(
                "INSERT INTO settings VALUES (?, ?)", (str(self.directory), self.required_agreement)
            )
            connection.executemany(
                "INSERT OR IGNORE INTO photos (path, place) VALUES (?, ?)",
                ((name, hash_text(name)) for name in names),
            )

    def check_instance_id(self, instance_id: str | None) -> None:
        """Raise `ConflictError` if a client loaded its image IDs from another database."""
        if instance_id not in (None, self.instance_id):
            raise ConflictError("the server now uses another labels database; reload the page")

    def add_attribute(self, text: str) -> str:
        """Add or restore an attribute. Return its stored name: the paper's spelling, or the first typed."""
        name = _parse_attribute_name(text)
        if name.casefold() in RESERVED_COLUMNS:
            raise SettingError(f"{name!r} is a reserved column of the labels table; choose another name")
        if not name[0].isalnum():
            raise SettingError(f"the attribute name {name!r} must start with a letter or a digit")
        with self.database.transaction() as connection:
            [(stored_name,)] = connection.execute(
                """INSERT INTO attributes (key, name) VALUES (?, ?) ON CONFLICT (key)
                DO UPDATE SET name = iif(removed, excluded.name, name), removed = 0 RETURNING name""",
                (name.casefold(), name),
            )
            return str(stored_name)

    def remove_attribute(self, attribute: str) -> None:
        """Exclude an attribute from progress and exports. `add_attribute` restores it with its answers."""
        with self.database.transaction() as connection:
            attribute_id = _get_attribute_id(connection, attribute)
            connection.execute("UPDATE attributes SET removed = 1 WHERE id = ?", (attribute_id,))

    def get_pending_images(self, labeler: str, attribute: str) -> dict[int, Path]:
        """Return, by ID, the undecided images that `labeler` has not answered; the most voted come first."""
        with self.database.transaction(read_only=True) as connection:
            rows = connection.execute(
                """SELECT id, path FROM photos LEFT JOIN answers ON photo = id AND attribute = :attribute
                GROUP BY id HAVING COUNT(present) < :agree AND COUNT(DISTINCT present) < 2
                AND TOTAL(labeller = :labeler) = 0 ORDER BY COUNT(present) DESC, place""",
                {**_bind_labeler(connection, labeler, attribute), "agree": self.required_agreement},
            )
            return {image_id: self.directory / name for image_id, name in rows}

    def get_image_paths(self, image_ids: Collection[int]) -> dict[int, Path]:
        """Return the paths of images by ID, or raise `SettingError` for an unknown ID."""
        with self.database.transaction(read_only=True) as connection:
            return {
                image_id: self.directory / _get_image_name(connection, image_id) for image_id in image_ids
            }

    def get_answers(self, labeler: str, attribute: str) -> dict[int, SavedAnswer]:
        """Return the answers of `labeler` by image ID, in the order in which they were first saved."""
        with self.database.transaction(read_only=True) as connection:
            return _read_answers(connection, _bind_labeler(connection, labeler, attribute))

    def record_answers(
        self,
        labeler: str,
        attribute: str,
        answers: Mapping[int, bool | None],
        revision: Revision | None = None,
    ) -> None:
        """Save all of `answers` or none. Images that the labeler answers for the first time form a screen.

        Args:
            labeler: The labeler's name.
            attribute: The attribute's name.
            answers: Whether each image, by ID, shows the attribute. None is "cannot tell", which is no vote.
            revision: The identity of this save. By default it replaces no saved answer.

        Raises:
            ConflictError: An answer differs from a saved one that `revision` does not replace.
            SettingError: The attribute or an image ID is unknown.
        """
        revision = revision or Revision()
        with self.database.transaction() as connection:
            parameters = _bind_labeler(connection, labeler, attribute)
            saved_answers = _read_answers(connection, parameters)
            screen = max((answer.screen for answer in saved_answers.values()), default=0) + 1
            parameters |= {"screen": screen, "revision": revision.id}
            for image_id, is_present in answers.items():
                _get_image_name(connection, image_id)
                saved = saved_answers.get(image_id)
                if not saved or revision.check_overwrite(saved.revision, saved.is_present != is_present):
                    connection.execute(
                        """INSERT INTO answers
                        VALUES (:attribute, :photo, :labeler, :present, :screen, :revision)
                        ON CONFLICT DO UPDATE SET present = :present, revision = :revision""",
                        {**parameters, "photo": image_id, "present": is_present},
                    )

    def get_progress(self) -> list[LabelingProgress]:
        """Return the label counts of each attribute."""
        with self.database.transaction(read_only=True) as connection:
            rows = connection.execute(
                f"""SELECT name,
                    COUNT(*) FILTER (WHERE is_label AND present),
                    COUNT(*) FILTER (WHERE is_label AND NOT present),
                    COUNT(*) FILTER (WHERE NOT is_label AND present),
                    COUNT(*) FILTER (WHERE NOT is_label AND NOT present)
                FROM attributes LEFT JOIN ({_UNANIMOUS_VOTES}) ON attribute = id
                WHERE NOT removed GROUP BY id""",
                {"agree": self.required_agreement},
            )
            return [LabelingProgress(*row) for row in rows]

    def export_labels(self, table_path: Path, by_person: bool) -> LabelExport:
        """Write the labels of the images that still exist as the CSV table that `train attributes` reads.

        Args:
            table_path: The new file.
            by_person: Add a `person` column with the name of each image's top-level subdirectory.

        Returns:
            What was written and what was omitted.

        Raises:
            DataError: There is no label to write, or the file cannot be written.
        """
        labels_by_image: dict[str, dict[str, int]] = defaultdict(dict)
        with self.database.transaction(read_only=True) as connection:
            for name, attribute, is_present in connection.execute(
                f"""SELECT path, name, present FROM ({_UNANIMOUS_VOTES}) JOIN photos ON photos.id = photo
                JOIN attributes ON attributes.id = attribute WHERE is_label AND NOT removed ORDER BY path""",
                {"agree": self.required_agreement},
            ):
                labels_by_image[name][attribute] = is_present
        missing_names = [name for name in labels_by_image if not (self.directory / name).is_file()]
        for name in missing_names:
            del labels_by_image[name]
        if not labels_by_image:
            reason = (
                f"every labeled photograph is missing, such as {self.directory / missing_names[0]}"
                if missing_names
                else f"has no label yet on which {self.required_agreement} labelers agree"
            )
            raise DataError(reason, source=str(self.database.path))
        attributes = sorted({attribute for labels in labels_by_image.values() for attribute in labels})
        columns = {"photo": [format_path_cell(self.directory / name, table_path) for name in labels_by_image]}
        if by_person:
            columns["person"] = [name.partition("/")[0] for name in labels_by_image]
        values = {name: [labels.get(name) for labels in labels_by_image.values()] for name in attributes}
        write_table(table_path, [*columns, *values], zip(*columns.values(), *values.values(), strict=True))
        written = [
            progress._replace(positives=column.count(1), negatives=column.count(0))
            for progress in self.get_progress()
            for column in [values.get(progress.name, [])]
        ]
        return LabelExport(written, [self.directory / name for name in missing_names])

    def _get_stored_name(self, image_path: Path) -> str:
        try:
            str(image_path).encode()
        except UnicodeError:  # Neither SQLite nor the exported table could store it.
            raise DataError("its path is not valid UTF-8; rename it", source=str(image_path)) from None
        return image_path.relative_to(self.directory).as_posix()


def _parse_attribute_name(text: str) -> str:
    return canonicalize_attribute_name(validate_name(text, "the attribute name"))


def _get_attribute_id(connection: sqlite3.Connection, attribute: str) -> int:
    name = _parse_attribute_name(attribute)
    if row := connection.execute("SELECT id FROM attributes WHERE key = ?", (name.casefold(),)).fetchone():
        return int(row[0])
    raise SettingError(f"there is no attribute {name!r}")


def _get_image_name(connection: sqlite3.Connection, image_id: int) -> str:
    if row := connection.execute("SELECT path FROM photos WHERE id = ?", (image_id,)).fetchone():
        return str(row[0])
    raise SettingError(f"there is no photograph with ID {image_id}")


def _bind_labeler(connection: sqlite3.Connection, labeler: str, attribute: str) -> dict[str, int | str]:
    """Return the values of the query parameters `:attribute` and `:labeler`."""
    return {
        "attribute": _get_attribute_id(connection, attribute),
        "labeler": normalize_annotator_name(labeler),
    }


def _read_answers(connection: sqlite3.Connection, parameters: dict[str, int | str]) -> dict[int, SavedAnswer]:
    rows = connection.execute(
        """SELECT photo, present, screen, revision FROM answers
        WHERE attribute = :attribute AND labeller = :labeler ORDER BY rowid""",
        parameters,
    )
    return {
        image_id: SavedAnswer(None if is_present is None else bool(is_present), screen, revision)
        for image_id, is_present, screen, revision in rows
    }
