"""Writing the names of an index's faces to XMP sidecars."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from traitface.errors import TraitfaceError
from traitface.imaging.metadata import read_embedded_xmp, read_geometry
from traitface.people.catalog import People
from traitface.people.faces import PersonFace
from traitface.people.sidecars import (
    SidecarLocator,
    compute_name_hash,
    match_regions,
    read_sidecar,
    replace_sidecar,
)
from traitface.people.xmp import REGIONS_NAMESPACE, XmpDocument
from traitface.utils.progress import track_progress

_COMMIT_INTERVAL = 500  # faces


@dataclass
class ExportReport:
    """The result of `export_xmp`.

    Attributes:
        written: The number of sidecars that were created or changed.
        unchanged: The number of sidecars that already had the names.
        bad: The reason for each photograph or sidecar that was skipped, by path.
    """

    written: int = 0
    unchanged: int = 0
    bad: dict[str, str] = field(default_factory=dict)


def export_xmp(people: People) -> ExportReport:
    """Write a face region for each face of a named person to its photograph's XMP sidecar.

    Photographs are never changed, and an existing sidecar keeps all its other content.

    Args:
        people: The result of `open_people`.
    """
    assignments, exporter = people.get_assignments(), _Exporter(people)
    name_by_person = {person.id: person.name for person in people.list_people() if person.name}
    is_exported = np.isin(assignments.person_ids, list(name_by_person))
    is_exported |= np.isin(assignments.face_ids, list(exporter.removable_faces))
    photos = [rows for rows in people.table.group_rows_by_path().values() if is_exported[rows].any()]
    try:
        for rows in track_progress(photos, "Writing XMP sidecars"):
            faces = people.table.get_faces(np.array(rows), assignments)
            exporter.export_photo(
                faces, [name_by_person.get(person) for person in assignments.person_ids[rows].tolist()]
            )
    finally:
        exporter.commit_names()
    return exporter.report


class _Exporter:
    """Writes sidecars and records the written names, so that `index` does not import them as confirmations.

    Attributes:
        removable_faces: The faces whose region may be removed: an export wrote it, or the user rejected it.
    """

    def __init__(self, people: People) -> None:
        self.report, self._database, self._locator = ExportReport(), people.database, SidecarLocator()
        self._written_hashes: dict[int, int] = {}
        with people.database.transaction(read_only=True) as connection:
            query = "SELECT id, xmp_name_hash FROM faces WHERE xmp_name_hash IS NOT NULL"
            self._exchanged_hashes = dict(connection.execute(query))
            rows = connection.execute(f"{query} AND (xmp_written OR id IN (SELECT face FROM rejections))")
            self.removable_faces = {face for face, _ in rows}

    def export_photo(self, faces: Sequence[PersonFace], names: Sequence[str | None]) -> None:
        path = photo = faces[0].path
        try:
            faces[0].to_hit().check_file()
            for path in self._locator.find_sidecars(photo) or [self._locator.choose_new_sidecar(photo)]:
                self._update_sidecar(path, faces, names)
        except TraitfaceError as error:
            self.report.bad[str(path)] = error.reason
        if len(self._written_hashes) >= _COMMIT_INTERVAL:
            self.commit_names()

    def commit_names(self) -> None:
        with self._database.transaction() as connection:
            statement = "UPDATE faces SET xmp_name_hash = ?2, xmp_written = 1 WHERE id = ?1"
            connection.executemany(statement, self._written_hashes.items())
        self._written_hashes.clear()

    def _update_sidecar(self, path: Path, faces: Sequence[PersonFace], names: Sequence[str | None]) -> None:
        photo, exists = faces[0].path, path.exists()
        geometry = read_geometry(photo)
        document = XmpDocument(read_sidecar(path) if exists else None, geometry, str(path))
        if not document.list_face_regions():  # a sidecar's regions hide all the embedded ones from readers
            with suppress(TraitfaceError, OSError):
                if REGIONS_NAMESPACE.encode() in (packet := read_embedded_xmp(photo)):
                    for embedded in XmpDocument(packet, geometry, str(photo)).list_face_regions():
                        document.add_face_region(embedded.name, embedded.box)
        original, regions, hashes = (
            document.to_bytes(),
            match_regions(faces, document.list_face_regions()),
            {},
        )
        for face, name in zip(faces, names, strict=True):
            region = regions.get(face.id)
            region_hash = region and compute_name_hash(region.name)
            is_exchanged = region_hash == self._exchanged_hashes.get(face.id)
            if not name:
                if region and is_exchanged and face.id in self.removable_faces:
                    document.remove_region(region)
            elif region_hash == compute_name_hash(name):
                continue
            elif region and region.name and not is_exchanged:
                self.report.bad[str(path)] = (
                    f"face {face.number} has another name, which was kept; `traitface index` reads it"
                )
            else:
                document.rename_region(region, name) if region else document.add_face_region(name, face.box)
                hashes[face.id] = compute_name_hash(name)
        if (content := document.to_bytes()) == original and (exists or not any(names)):
            self.report.unchanged += exists
            return
        replace_sidecar(path, content, photo)
        self._written_hashes |= hashes
        self.report.written += 1
