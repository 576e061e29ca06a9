"""People as JSON data."""

from collections.abc import Iterable
from typing import Any

from traitface.people.catalog import ClusterReport, Person
from traitface.people.faces import PersonFace


def serialize_person(person: Person, faces: Iterable[PersonFace]) -> dict[str, Any]:
    return {"id": person.id, "name": person.name, "faces": [_serialize_face(face) for face in faces]}


def _serialize_face(face: PersonFace) -> dict[str, Any]:
    return {
        "path": str(face.path),
        "number": face.number,
        "box": face.box.to_int_list(),
        "page": face.page,
        "confirmed": face.confirmed,
    }


def serialize_cluster_report(report: ClusterReport) -> dict[str, int]:
    return {
        "people": report.person_count,
        "faces": report.face_count,
        "unassigned": report.unassigned_count,
        "new_people": report.new_person_count,
        "changed_faces": report.changed_face_count,
    }
