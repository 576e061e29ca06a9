"""The people of an index: listing, clustering, naming, correcting and forgetting them."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from traitface.errors import SettingError
from traitface.model.model import Model
from traitface.people.assignment import Corrections, compute_person_ids, write_person_ids
from traitface.people.faces import (
    LOCATION_FIELDS,
    Assignments,
    FaceTable,
    PersonFace,
    read_assignments,
    register_faces,
)
from traitface.people.store import (
    Change,
    find_named_person,
    increment_revision,
    open_database,
    read_last_change,
    read_revision,
    undo_last_change,
    validate_person_name,
)
from traitface.people.vectors import check_unit_vectors, compute_unit_vectors, has_unit_vectors
from traitface.search.builder import lock_index
from traitface.search.forgotten import FaceLocation, ForgottenFaces
from traitface.search.index import Hit, Index
from traitface.search.storage import MIGRATION_DIRECTORY, IndexManifest
from traitface.traits.types import TraitVector
from traitface.utils.arrays import FloatArray, IntArray, split_into_chunks
from traitface.utils.formatting import format_count

type PersonReference = int | str
"""A person's ID, or their name in any letter case."""

_MAX_PROBE_COUNT = 8
_TYPICAL_SAMPLE_SIZE = 64
_MAX_ID = 2**63 - 1


@dataclass(frozen=True)
class Person:
    """A person's stable ID, name or None, and number of faces in the index."""

    id: int
    name: str | None
    face_count: int

    @property
    def label(self) -> str:
        return self.name or f"person {self.id}"


@dataclass(frozen=True)
class ClusterReport:
    """The totals after `People.cluster`, the people it created, and the faces it assigned or moved."""

    person_count: int
    face_count: int
    unassigned_count: int
    new_person_count: int
    changed_face_count: int


@dataclass(frozen=True)
class _Snapshot:
    revision: int
    assignments: Assignments
    names: dict[int, str]

    @cached_property
    def sorted_rows(self) -> IntArray:
        return np.argsort(self.assignments.person_ids, kind="stable")

    @cached_property
    def sorted_person_ids(self) -> IntArray:
        return self.assignments.person_ids[self.sorted_rows]

    @cached_property
    def people(self) -> list[Person]:
        ids, counts = np.unique(self.assignments.person_ids, return_counts=True)
        count_by_id = dict.fromkeys(self.names, 0) | dict(zip(ids.tolist(), counts.tolist(), strict=True))
        people = (Person(id_, self.names.get(id_), count) for id_, count in count_by_id.items() if id_)
        return sorted(people, key=lambda person: (-person.face_count, person.id))

    def get_rows(self, person_id: int) -> IntArray:
        start, stop = np.searchsorted(self.sorted_person_ids, [person_id, person_id + 1])
        return self.sorted_rows[start:stop]


class People:
    """The people of an index, as `open_people` returns them. It is thread-safe.

    It reads the index's faces once, and the people again after any change, also one by another process.
    Every change is on disk when its method returns. A person is given by ID or by name, and a face by its
    `id`; an unknown one raises `SettingError`.
    """

    def __init__(self, index: Path | Index, model: Model | None = None) -> None:
        if isinstance(index, Index):
            self.index, self.path, manifest = index, index.path, index.manifest
        else:
            self.path, manifest = index, IndexManifest.read(index)
        self.table, self.database = FaceTable(self.path, manifest), open_database(self.path)
        self._model = model
        self._snapshot: _Snapshot | None = None

    @cached_property
    def index(self) -> Index:
        """The index with its traits, loaded on first use."""
        index = Index(self.path, self._model)
        if index.manifest.revision != self.table.manifest.revision:
            raise SettingError("has changed since its people were opened; try again", source=str(self.path))
        return index

    def list_people(self) -> list[Person]:
        """Return everyone who has a face or a name, in descending order of face count."""
        return list(self._get_snapshot().people)

    def get_person(self, person: PersonReference) -> Person:
        with self.database.transaction(read_only=True) as connection:
            person_id = self._resolve_person(connection, person)
        snapshot = self._get_snapshot()
        return Person(person_id, snapshot.names.get(person_id), len(snapshot.get_rows(person_id)))

    def list_faces(
        self,
        person: PersonReference | None,
        *,
        doubtful_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[PersonFace]:
        """Return a person's faces, or with None, the unassigned faces.

        Args:
            person: An ID or a name, or None.
            doubtful_first: Start with the unconfirmed face that least resembles the person's mean.
            offset: The number of leading faces to skip, for paging.
            limit: The maximum number of faces, or None for no limit.
        """
        person_id, snapshot = 0 if person is None else self.get_person(person).id, self._get_snapshot()
        rows = snapshot.get_rows(person_id)
        if doubtful_first and person_id:
            rows = self._sort_by_confidence(rows, snapshot.assignments)
        return self.table.get_faces(rows[offset:][:limit], snapshot.assignments)

    def iter_people_with_faces(self) -> Iterator[tuple[Person, list[PersonFace]]]:
        """Yield the result of `list_people`, each with the person's faces."""
        snapshot = self._get_snapshot()
        rows = np.concatenate(
            [np.zeros(0, int), *(snapshot.get_rows(person.id) for person in snapshot.people)]
        )
        faces = chain.from_iterable(
            self.table.get_faces(chunk, snapshot.assignments) for chunk in split_into_chunks(rows)
        )
        for person in snapshot.people:
            yield person, list(islice(faces, person.face_count))

    def find_face(self, photo: str | os.PathLike[str], number: int | None = None) -> PersonFace:
        """Return face `number` of an indexed photograph. It may be omitted if there is only one face."""
        faces = self.table.get_faces(self.table.find_rows(photo), self.get_assignments())
        if len(matches := [face for face in faces if number in (None, face.number)]) != 1:
            numbers = ", ".join(str(face.number) for face in faces)
            raise SettingError(f"choose one of the face numbers {numbers}", source=str(photo))
        return matches[0]

    def get_face(self, face_id: int) -> PersonFace:
        return self.table.get_faces(self._get_face_rows(face_id)[:1], self.get_assignments())[0]

    def get_typical_face(self, person: PersonReference) -> PersonFace | None:
        """Return a face that resembles the person's mean, for use as a thumbnail."""
        snapshot = self._get_snapshot()
        rows = snapshot.get_rows(self.get_person(person).id)
        rows = self._sort_by_confidence(rows[:: len(rows) // _TYPICAL_SAMPLE_SIZE + 1], snapshot.assignments)
        return next(iter(self.table.get_faces(rows[-1:], snapshot.assignments)), None)

    def find_closest_face(self, face_id: int) -> PersonFace | None:
        """Return the most similar other face of the same person, which best explains the assignment."""
        snapshot, row = self._get_snapshot(), self._get_face_rows(face_id)[:1]
        assignments, person_id = snapshot.assignments, int(snapshot.assignments.person_ids[row[0]])
        rows = snapshot.get_rows(person_id)
        if not person_id or not len(rows := rows[assignments.face_ids[rows] != face_id]):
            return None
        if has_unit_vectors(self.index.model):
            rows = rows[[self._multiply_vectors(rows, self._sum_vectors(row)).argmax()]]
        return self.table.get_faces(rows[:1], assignments)[0]

    def count_unassigned_faces(self) -> int:
        return len(self._get_snapshot().get_rows(0))

    def get_assignments(self) -> Assignments:
        return self._get_snapshot().assignments

    def cluster(self, *, rebuild: bool = False) -> ClusterReport:
        """Put each unassigned face with an existing person or a new one. Assigned faces do not move.

        Args:
            rebuild: Also cluster again the faces of people who have no name and no corrections.

        Raises:
            ModelError: The model's verifier is an SVM.
        """
        index = self.index
        check_unit_vectors(index.model)
        while True:  # repeated if the user makes a correction meanwhile
            snapshot = self._get_snapshot()
            with self.database.transaction(read_only=True) as connection:
                corrections = Corrections.read(connection)
            face_ids, person_ids = compute_person_ids(
                self.table, index.gallery, index.model, snapshot.assignments, corrections, rebuild
            )
            with self.database.transaction() as connection:
                if read_revision(connection) == snapshot.revision:
                    new_count = write_person_ids(connection, face_ids, person_ids)
                    connection.execute(
                        "UPDATE settings SET clustered_revision = ?", [index.manifest.revision]
                    )
                    increment_revision(connection)
                    break
        snapshot = self._get_snapshot()
        return ClusterReport(
            len(snapshot.people), len(self.table), len(snapshot.get_rows(0)), new_count, len(face_ids)
        )

    def set_name(self, person: PersonReference, name: str | None) -> Person:
        """Name a person, or with None, remove the name. Raises `SettingError` if another person has it."""
        name = None if name is None else validate_person_name(name)
        with self._open_change() as change:
            person_id = self._resolve_person(change.connection, person)
            if name and (other := find_named_person(change.connection, name)) not in (None, person_id):
                raise SettingError(
                    f"person {other} is already named {name}; merge them, or choose another name"
                )
            label = _get_label(change, person_id)
            change.set_name(person_id, name)
            change.save(f"name {label} {name}" if name else f"remove the name of {label}")
        return self.get_person(person_id)

    def merge(self, target: PersonReference, *sources: PersonReference) -> Person:
        """Move the faces of `sources` to `target`, which keeps its ID, and its name if it has one."""
        with self._open_change() as change:
            target_id, *source_ids = dict.fromkeys(
                self._resolve_person(change.connection, person) for person in (target, *sources)
            )
            if not source_ids:
                raise SettingError("give at least two different people to merge")
            labels = [_get_label(change, person) for person in (target_id, *source_ids)]
            for source_id in source_ids:
                change.merge_people(target_id, source_id)
            change.save(f"merge {', '.join(labels[1:])} into {labels[0]}")
        return self.get_person(target_id)

    def assign(self, person: PersonReference | None, face_ids: Iterable[int]) -> Person:
        """Confirm that the faces are `person`. A new name, or None, creates a person."""
        photo_faces = {face: self.list_face_ids_in_image(self._get_face_rows(face)[0]) for face in face_ids}
        if not photo_faces:
            raise SettingError("give at least one face to assign")
        with self._open_change() as change:
            if person is None:
                person_id = change.create_person(None)
            elif isinstance(person, str) and not person.strip().isdecimal():
                name = validate_person_name(person)
                person_id = find_named_person(change.connection, name) or change.create_person(name)
            else:
                person_id = self._resolve_person(change.connection, person)
            for face, faces_in_photo in photo_faces.items():
                change.assign_face(face, person_id, faces_in_photo)
            change.save(f"assign {format_count(len(photo_faces), 'face')} to {_get_label(change, person_id)}")
        return self.get_person(person_id)

    def unassign(self, person: PersonReference, face_ids: Iterable[int]) -> Person:
        """Record that the faces are not `person`. Clustering never gives them to that person again."""
        faces = [self.get_face(face) for face in dict.fromkeys(face_ids)]
        with self._open_change() as change:
            person_id = self._resolve_person(change.connection, person)
            label = _get_label(change, person_id)
            for face in faces:
                if change.get_assignment(face.id)[0] != person_id:
                    raise SettingError(
                        f"face {face.number} is not assigned to {label}", source=str(face.path)
                    )
                change.reject_face(face.id, person_id)
            change.save(f"unassign {format_count(len(faces), 'face')} from {label}")
        return self.get_person(person_id)

    def undo(self) -> str:
        """Revert the last name, merge, assignment, unassignment or XMP import. Return its description."""
        with self.database.transaction() as connection:
            return undo_last_change(connection)

    def get_last_change(self) -> str | None:
        """Return the description of the change that `undo` would revert."""
        with self.database.transaction(read_only=True) as connection:
            return read_last_change(connection)

    def forget(self, person: PersonReference) -> Person:
        """Erase a person's name and faces from the index's files, and clear the history. This is final.

        The faces stay out of later indexing runs. Afterwards, this object reads the index again.
        """
        with lock_index(self.path):
            self._reload()
            forgotten, manifest = self.get_person(person), self.table.manifest
            with self.database.transaction() as connection:
                rows = connection.execute(
                    f"SELECT {LOCATION_FIELDS} FROM faces WHERE person = ?", [forgotten.id]
                )
                faces = ForgottenFaces(
                    [*ForgottenFaces.read(self.path).locations, *map(FaceLocation._make, rows)]
                )
                # The person is deleted last, so that a killed call is visibly incomplete and can be repeated.
                faces.write(self.path)
                for path in manifest.list_migration_leftovers(self.path):
                    path.unlink()
                if (self.path / MIGRATION_DIRECTORY).exists():
                    shutil.rmtree(self.path / MIGRATION_DIRECTORY)
                faces.erase_rows(self.path, manifest)
                manifest.finalize(self.path)
                for statement in (
                    "rejections WHERE person = ?1 OR face IN (SELECT id FROM faces WHERE person = ?1)",
                    "faces WHERE person = ?",
                    "people WHERE id = ?",
                ):
                    connection.execute(f"DELETE FROM {statement}", [forgotten.id])
                connection.execute("DELETE FROM history")
                increment_revision(connection)
            self.database.vacuum()
            self._reload()
        return forgotten

    def search(
        self,
        person: PersonReference,
        query: str = "",
        *,
        top: int | None = 20,
        offset: int = 0,
        **options: Any,
    ) -> list[Hit]:
        """Search the index with up to eight of the person's faces as probes.

        Faces that the user has unassigned from the person are left out. The other arguments are those of
        `Index.search`, except `like` and `face`.
        """
        if (top is not None and top < 1) or offset < 0:
            raise SettingError(f"top must be 1 or more and offset 0 or more, got {top} and {offset}")
        found, assignments = self.get_person(person), self.get_assignments()
        with self.database.transaction(read_only=True) as connection:
            face_ids = [
                face
                for (face,) in connection.execute("SELECT face FROM rejections WHERE person = ?", [found.id])
            ]
        rejected_faces = self.table.get_faces(
            np.flatnonzero(np.isin(assignments.face_ids, face_ids)), assignments
        )
        rejected = {(face.path, face.number) for face in rejected_faces}
        hits = self.index.search(
            query, like=self._select_probes(found), top=top and offset + top + len(rejected), **options
        )
        return [hit for hit in hits if (hit.path, hit.number) not in rejected][offset:][:top]

    def list_face_ids_in_image(self, row: int) -> list[int]:
        order = self._rows_by_image
        start, stop = (
            np.searchsorted(self.table.image_codes, self.table.image_codes[row], side, order)
            for side in ("left", "right")
        )
        return list(self.get_assignments().face_ids[order[start:stop]].tolist())

    @cached_property
    def _rows_by_image(self) -> IntArray:
        return np.argsort(self.table.image_codes)

    def _select_probes(self, person: Person) -> list[TraitVector]:
        """Take evenly spaced ranks among the confirmed faces and the more typical half of all faces."""
        snapshot, gallery = self._get_snapshot(), self.index.gallery
        rows = snapshot.get_rows(person.id)
        rows = rows[np.unique(snapshot.assignments.face_ids[rows], return_index=True)[1]]
        rows = self._sort_by_confidence(rows[gallery.usable_mask[rows]], snapshot.assignments)[::-1]
        if not len(rows):
            raise SettingError(f"{person.label} has no usable face in the index")
        rows = rows[: max((len(rows) + 1) // 2, snapshot.assignments.confirmed[rows].sum())]
        ranks = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_PROBE_COUNT)).astype(int)
        return gallery.get_trait_vectors(rows[ranks], self.index.model)

    def _sort_by_confidence(self, rows: IntArray, assignments: Assignments) -> IntArray:
        """Sort unconfirmed faces before confirmed ones, each by ascending cosine with the mean of `rows`."""
        similarities: FloatArray = np.zeros(len(rows))
        if len(rows) > 2 and has_unit_vectors(self.index.model):
            similarities = self._multiply_vectors(rows, self._sum_vectors(rows))
        return rows[np.lexsort((similarities, assignments.confirmed[rows]))]

    def _iter_vectors(self, rows: IntArray) -> Iterator[FloatArray]:
        return (
            compute_unit_vectors(self.index.gallery, self.index.model, chunk)
            for chunk in split_into_chunks(rows)
        )

    def _sum_vectors(self, rows: IntArray) -> FloatArray:
        return np.asarray(sum(vectors.sum(axis=0) for vectors in self._iter_vectors(rows)))

    def _multiply_vectors(self, rows: IntArray, vector: FloatArray) -> FloatArray:
        return np.concatenate([vectors @ vector for vectors in self._iter_vectors(rows)])

    def _get_face_rows(self, face_id: int) -> IntArray:
        if not len(rows := np.flatnonzero(self.get_assignments().face_ids == face_id)):
            raise SettingError(f"the index has no face with ID {face_id}")
        return rows

    def _resolve_person(self, connection: sqlite3.Connection, person: PersonReference) -> int:
        if isinstance(person, str) and not person.strip().isdecimal():
            person_id = find_named_person(connection, validate_person_name(person))
        else:
            row = connection.execute(
                "SELECT id FROM people WHERE id = ?", [min(max(int(person), 0), _MAX_ID)]
            ).fetchone()
            person_id = row and row[0]
        if person_id is None:
            raise SettingError(f"no person has the ID or name {person}; see `traitface people list`")
        return person_id

    @contextmanager
    def _open_change(self) -> Iterator[Change]:
        with self.database.transaction() as connection:
            yield Change(connection)

    def _reload(self) -> None:
        self.table, self._snapshot = FaceTable(self.path, IndexManifest.read(self.path)), None
        for name in ("index", "_rows_by_image"):
            vars(self).pop(name, None)

    def _get_snapshot(self) -> _Snapshot:
        with self.database.transaction(read_only=True) as connection:
            if (snapshot := self._snapshot) and snapshot.revision == read_revision(connection):
                return snapshot
            if assignments := read_assignments(connection, self.table):
                return self._store_snapshot(connection, assignments)
        with self.database.transaction() as connection:
            # Registering an outdated table would restore the locations of forgotten faces.
            if IndexManifest.read(self.path).revision != self.table.manifest.revision:
                raise SettingError(
                    "has changed since its people were opened; try again", source=str(self.path)
                )
            register_faces(connection, self.table)
        return self._get_snapshot()

    def _store_snapshot(self, connection: sqlite3.Connection, assignments: Assignments) -> _Snapshot:
        names = dict(connection.execute("SELECT id, name FROM people WHERE name IS NOT NULL"))
        self._snapshot = snapshot = _Snapshot(read_revision(connection), assignments, names)
        return snapshot


def _get_label(change: Change, person_id: int) -> str:
    return Person(person_id, change.get_name(person_id), 0).label


def open_people(path: str | os.PathLike[str]) -> People:
    """Open the people of an index.

    Args:
        path: The index directory.

    Raises:
        DataError: `path` is not a complete index, or its people database is corrupt or of a newer format.
    """
    return People(Path(path))
