"""The faces of an index without their traits, and their correspondence with the people database."""

import os
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from traitface.detection.types import Box
from traitface.errors import DataError, SettingError
from traitface.people.store import increment_revision
from traitface.search.files import FileRecord, FileSignature
from traitface.search.forgotten import FaceLocation, LocationMatcher, iter_face_locations
from traitface.search.index import Hit
from traitface.search.schema import FACE_DETAILS_SCHEMA, FILE_SCHEMA
from traitface.search.storage import IndexManifest
from traitface.utils.arrays import Array, IntArray

LOCATION_FIELDS = "content_hash, page, x, y, width, height, yaw"

_SCHEMA = pa.schema(
    column for column in (*FACE_DETAILS_SCHEMA, *FILE_SCHEMA) if column.name not in ("confidence", "quality")
)


@dataclass(frozen=True)
class PersonFace:
    """A face of a person.

    Attributes:
        id: Identifies the face across indexing runs. Copies of a file share it.
        path: The photograph's path when it was last indexed.
        number: The face's number in the photograph, from the left, from 1.
        box: The face's bounding box, in pixels.
        page: The page that shows the face, from 1, or None in a single-page file.
        confirmed: True if the user or an XMP region assigned the face, and False if clustering did.
    """

    id: int
    path: Path
    number: int
    box: Box
    page: int | None
    confirmed: bool
    _record: FileRecord = field(repr=False, compare=False)

    def to_hit(self) -> Hit:
        """Return a `Hit` without a score, whose methods check and read the photograph."""
        return Hit(
            self.path,
            self.number,
            self.box,
            0,
            (),
            content_hash=self._record.content_hash,
            page=self.page,
            _record=self._record,
        )


def compute_key(*values: object) -> int:
    """Return a signed 64-bit hash of strings and integers."""
    return xxhash.xxh3_64_intdigest(ascii(values).encode()) - 2**63


class FaceTable:
    """The N faces of an index, in the row order of its `Gallery`."""

    def __init__(self, index: Path, manifest: IndexManifest) -> None:
        if manifest.model_directory is None:
            raise DataError(
                f"{index}: has format 1, which lacks the content hashes that people need; convert it with "
                "`traitface index DIRECTORY --out INDEX`"
            )
        self.manifest, self.root = manifest, Path(manifest.root_directory)
        shards = manifest.list_finalized_shards(index)
        tables = [shard.read_columns(_SCHEMA.names).cast(_SCHEMA) for shard in shards]
        self._table = pa.concat_tables([_SCHEMA.empty_table(), *tables]).combine_chunks()

    def __len__(self) -> int:
        return len(self._table)

    @cached_property
    def keys(self) -> IntArray:
        """A hash of each face's content hash, page and box, shape (N,)."""
        locations = iter_face_locations(self._table)
        return np.fromiter((compute_key(*location[:-1]) for location in locations), np.int64, len(self))

    @cached_property
    def image_codes(self) -> IntArray:
        """Equal for the faces on one page of files with equal content, shape (N,)."""
        codes = self._table["content_hash"].combine_chunks().dictionary_encode().indices.to_numpy()
        return np.asarray(codes.astype(np.int64) << 16 | self._table["page"].fill_null(0).to_numpy())

    def get_locations(self, rows: IntArray) -> Iterator[FaceLocation]:
        return iter_face_locations(self._table.take(rows))

    def get_flags(self, rows: IntArray) -> list[tuple[str, ...]]:
        encoded = (
            pc.binary_join(self._table["weaknesses"].take(rows), ",").combine_chunks().dictionary_encode()
        )
        flag_sets = [tuple(filter(None, text.split(","))) for text in encoded.dictionary.to_pylist()]
        return [flag_sets[code] for code in encoded.indices.to_numpy().tolist()]

    def get_faces(self, rows: IntArray, assignments: Assignments) -> list[PersonFace]:
        details = self._table.drop_columns(["pose", "weaknesses"]).take(rows).to_pylist()
        ids, confirmed = assignments.face_ids[rows].tolist(), assignments.confirmed[rows].tolist()
        return [
            PersonFace(
                face_id,
                self.root / row["path"],
                row["number"],
                Box(*row["box"]),
                row["page"],
                is_confirmed,
                FileRecord(FileSignature(*row["file_signature"]), row["content_hash"]),
            )
            for row, face_id, is_confirmed in zip(details, ids, confirmed, strict=True)
        ]

    def group_rows_by_path(self) -> dict[str, list[int]]:
        """Return the rows on each photograph's first page, which XMP regions refer to, by relative path."""
        rows_by_path: dict[str, list[int]] = {}
        rows = np.flatnonzero(self._table["page"].fill_null(0).to_numpy() <= 1)
        for row, path in zip(rows.tolist(), self._table["path"].take(rows).to_pylist(), strict=True):
            rows_by_path.setdefault(path, []).append(row)
        return rows_by_path

    def find_rows(self, photo: str | os.PathLike[str]) -> IntArray:
        """Return the rows of a photograph, given by its path or relative to the indexed directory."""
        path = Path(photo)
        for candidate in (path.parent.resolve() / path.name, Path(os.path.abspath(path)), self.root / path):  # noqa: PTH100
            if candidate.is_relative_to(self.root):
                name = candidate.relative_to(self.root).as_posix().encode(errors="replace").decode()
                if len(rows := np.flatnonzero(pc.equal(self._table["path"], name).to_numpy())):
                    return rows
        raise SettingError("the index has no face from this photograph", source=str(photo))


@dataclass(frozen=True)
class Assignments:
    """The database's record of each of the N rows of a `FaceTable`. Person 0 means unassigned."""

    face_ids: IntArray
    person_ids: IntArray
    confirmed: Array


def read_assignments(connection: sqlite3.Connection, table: FaceTable) -> Assignments | None:
    """Return None if the index has a face that `register_faces` has not added to the database yet."""
    records = _read_records(connection)
    positions = np.searchsorted(records["key"], table.keys)
    if (positions == len(records)).any() or ((records := records[positions])["key"] != table.keys).any():
        return None
    return Assignments(records["id"], records["person"], records["confirmed"])


def register_faces(connection: sqlite3.Connection, table: FaceTable) -> None:
    """Add the index's new faces to the database. A face whose box or file hash changed keeps its record."""
    records = _read_records(connection)
    keys, rows = np.unique(table.keys, return_index=True)
    new_rows = np.sort(rows[~np.isin(keys, records["key"])])
    absent_ids = records["id"][~np.isin(records["key"], keys)].tolist() if len(new_rows) else []
    query = f"SELECT {LOCATION_FIELDS} FROM faces WHERE id = ?"
    matcher = LocationMatcher(
        [FaceLocation(*connection.execute(query, [face]).fetchone()) for face in absent_ids]
    )
    id_by_index = dict(enumerate(absent_ids))
    for key, location in zip(table.keys[new_rows].tolist(), table.get_locations(new_rows), strict=True):
        index = matcher.find_index(location) if id_by_index else None
        if index in id_by_index:
            statement = f"UPDATE faces SET (key, {LOCATION_FIELDS}) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?"
            connection.execute(statement, (key, *location, id_by_index.pop(index)))
        else:
            statement = f"INSERT INTO faces (key, {LOCATION_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            connection.execute(statement, (key, *location))
    if len(new_rows):
        increment_revision(connection)


def _read_records(connection: sqlite3.Connection) -> Array:
    cursor = connection.execute("SELECT key, id, ifnull(person, 0), confirmed FROM faces")
    records = np.fromiter(cursor, [("key", "i8"), ("id", "i8"), ("person", "i8"), ("confirmed", "?")])
    return np.asarray(records[np.argsort(records["key"])])
