"""Naming an index's faces from the XMP face regions of its photographs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from traitface.errors import DataError, TraitfaceError, format_error
from traitface.imaging.metadata import read_embedded_xmp, read_geometry
from traitface.people.catalog import People
from traitface.people.faces import compute_key
from traitface.people.sidecars import SidecarLocator, compute_name_hash, match_regions, read_sidecar
from traitface.people.store import Change, find_named_person, validate_person_name
from traitface.people.xmp import REGIONS_NAMESPACE, XmpDocument
from traitface.search.files import FileSignature
from traitface.utils.formatting import format_count
from traitface.utils.progress import track_progress


def import_xmp_names(people: People) -> tuple[int, dict[str, str]]:
    """Read the regions of each photograph that is new or whose sidecars have changed.

    Returns:
        The number of faces that were assigned, and an error message for each file with invalid XMP.
    """
    table, locator = people.table, SidecarLocator()
    with people.database.transaction(read_only=True) as connection:
        previous_keys = {key for (key,) in connection.execute("SELECT key FROM xmp_scans")}
    scan_keys, errors = set(), dict[str, str]()
    names_by_row: dict[int, dict[int, str]] = {}
    for name, rows in track_progress(table.group_rows_by_path().items(), "Reading XMP face regions"):
        photo = table.root / name
        sidecars = locator.find_sidecars(photo)
        with suppress(OSError):  # the indexing run has reported the photograph, and the next one retries
            signatures = [tuple(FileSignature.from_stat(path.stat())) for path in sidecars]
            if (key := compute_key(table.keys[rows].tolist(), signatures)) not in previous_keys:
                error_count = len(errors)
                if packets := list(_iter_packets(photo, sidecars, errors)):
                    names_by_row[rows[0]] = _read_names(people, photo, rows, packets, errors)
                if len(errors) > error_count:
                    continue
            scan_keys.add(key)
    photos = [(people.list_face_ids_in_image(row), names) for row, names in names_by_row.items() if names]
    count = 0
    if photos or scan_keys != previous_keys:
        with people.database.transaction() as connection:
            change = Change(connection)
            for faces_in_photo, names in photos:
                count += sum(_apply_name(change, face, name, faces_in_photo) for face, name in names.items())
            change.save(f"import the names of {format_count(count, 'face')} from XMP")
            connection.executemany("DELETE FROM xmp_scans WHERE key = ?", zip(previous_keys - scan_keys))
            connection.executemany(
                "INSERT OR IGNORE INTO xmp_scans VALUES (?)", zip(sorted(scan_keys - previous_keys))
            )
    return count, errors


def _iter_packets(photo: Path, sidecars: list[Path], errors: dict[str, str]) -> Iterator[tuple[Path, bytes]]:
    """Yield the packets that may have regions, in descending order of precedence."""
    for path in sidecars:
        try:
            yield path, read_sidecar(path)
        except DataError as error:
            errors[str(path)] = error.reason
    try:
        if REGIONS_NAMESPACE.encode() in (packet := read_embedded_xmp(photo)):
            yield photo, packet
    except ValueError as error:  # the file was emptied since it was indexed
        errors[str(photo)] = format_error(error)


def _read_names(
    people: People, photo: Path, rows: list[int], packets: list[tuple[Path, bytes]], errors: dict[str, str]
) -> dict[int, str]:
    faces, names = people.table.get_faces(np.array(rows), people.get_assignments()), dict[int, str]()
    for path, packet in packets:
        try:
            if REGIONS_NAMESPACE.encode() not in packet.replace(b"\0", b""):  # also in UTF-16
                continue
            regions = XmpDocument(packet, read_geometry(photo), str(path)).list_face_regions()
        except TraitfaceError as error:
            errors[str(path)] = error.reason
            continue
        for face_id, region in match_regions(faces, [region for region in regions if region.name]).items():
            try:
                names.setdefault(face_id, validate_person_name(region.name))
            except TraitfaceError as error:
                errors[str(path)] = f"a face region was skipped: {error.reason}"
    return names


def _apply_name(change: Change, face: int, name: str, faces_in_photo: list[int]) -> bool:
    """Assign the face, unless this name was exchanged before or the user has corrected the face since."""
    connection, name_hash = change.connection, compute_name_hash(name)
    (previous_hash,) = connection.execute("SELECT xmp_name_hash FROM faces WHERE id = ?", [face]).fetchone()
    if name_hash == previous_hash:
        return False
    connection.execute("UPDATE faces SET xmp_name_hash = ?, xmp_written = 0 WHERE id = ?", [name_hash, face])
    (current, is_confirmed), target = change.get_assignment(face), find_named_person(connection, name)
    current_name = current and change.get_name(current)
    is_corrected = is_confirmed and current_name and compute_name_hash(current_name) != previous_hash
    if is_corrected or change.is_rejected(face, target):
        return False
    if current and not current_name and not target:
        change.set_name(target := current, name)
    change.assign_face(face, target or change.create_person(name), faces_in_photo)
    return True
