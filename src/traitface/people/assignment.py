"""Assigning an index's unassigned faces to existing or new people, by clustering."""

import sqlite3
from collections import Counter
from dataclasses import dataclass

import numpy as np

from traitface.model.model import Model
from traitface.people.faces import Assignments, FaceTable
from traitface.people.vectors import compute_thresholds, compute_unit_vectors, get_qualities
from traitface.search.gallery import Gallery
from traitface.utils.arrays import IntArray


@dataclass(frozen=True)
class Corrections:
    """What clustering must respect: the people that the user has edited, and (face, person) rejections."""

    edited_people: list[int]
    rejections: list[tuple[int, int]]

    @classmethod
    def read(cls, connection: sqlite3.Connection) -> Corrections:
        return cls(
            [person for (person,) in connection.execute("SELECT id FROM people WHERE edited")],
            connection.execute("SELECT face, person FROM rejections").fetchall(),
        )


def compute_person_ids(
    table: FaceTable,
    gallery: Gallery,
    model: Model,
    assignments: Assignments,
    corrections: Corrections,
    rebuild: bool,
) -> tuple[IntArray, IntArray]:
    """Cluster the faces.

    Args:
        table, gallery, model: The index.
        assignments: The current state. Assigned faces keep their person, unless `rebuild` releases them.
        corrections: The user's edits.
        rebuild: Release the faces of people that the user has not edited. Their IDs are reused.

    Returns:
        The IDs of the faces whose person changes, and each one's person: an existing ID, 0 for none, or
        -1, -2, ... for new people in descending order of size.
    """
    from traitface.people.clustering import cluster_faces

    face_ids, rows = np.unique(assignments.face_ids, return_index=True)  # copies of a file count once
    previous = assignments.person_ids[rows]
    is_included = gallery.usable_mask[rows] | (previous > 0)
    face_ids, rows, previous = face_ids[is_included], rows[is_included], previous[is_included]
    fixed = np.where(np.isin(previous, corrections.edited_people), previous, 0) if rebuild else previous
    if fixed.all():
        return face_ids[:0], fixed[:0]
    thresholds = compute_thresholds(model, table.get_flags(rows), get_qualities(gallery, rows))
    roots = cluster_faces(
        lambda indices: compute_unit_vectors(gallery, model, rows[indices]),
        thresholds,
        fixed,
        [*_group_by_image(table.image_codes[rows]), *_list_rejected_pairs(face_ids, fixed, corrections)],
    )
    sizes, person_by_root = np.bincount(roots, minlength=len(roots)), np.zeros(len(roots), int)
    person_by_root[roots[fixed > 0]] = fixed[fixed > 0]
    is_person = (sizes > 1) | ((sizes == 1) & ~thresholds.poor_mask)  # a poor face alone is retried later
    is_released, reused_ids = (previous != fixed) & is_person[roots], set()
    overlaps = Counter(zip(roots[is_released].tolist(), previous[is_released].tolist(), strict=True))
    for (root, person), _ in overlaps.most_common():
        if not person_by_root[root] and person not in reused_ids:
            person_by_root[root] = person
            reused_ids.add(person)
    new_roots = np.flatnonzero(is_person & (person_by_root == 0))
    person_by_root[new_roots[np.argsort(-sizes[new_roots], kind="stable")]] = -1 - np.arange(len(new_roots))
    is_changed = person_by_root[roots] != previous
    return face_ids[is_changed], person_by_root[roots][is_changed]


def write_person_ids(connection: sqlite3.Connection, face_ids: IntArray, person_ids: IntArray) -> int:
    """Store the result of `compute_person_ids`, and return the number of new people."""
    new_count, resolved = -int(person_ids.min(initial=0)), person_ids.copy()
    new_ids = [
        connection.execute("INSERT INTO people (edited) VALUES (0)").lastrowid for _ in range(new_count)
    ]
    resolved[person_ids < 0] = np.array(new_ids, int)[-1 - person_ids[person_ids < 0]]
    connection.executemany(
        "UPDATE faces SET person = nullif(?, 0) WHERE id = ?",
        zip(resolved.tolist(), face_ids.tolist(), strict=True),
    )
    return new_count


def _group_by_image(image_codes: IntArray) -> list[list[int]]:
    order = np.argsort(image_codes, kind="stable")
    _, starts, counts = np.unique(image_codes[order], return_index=True, return_counts=True)
    return [
        order[start : start + count].tolist()
        for start, count in zip(starts[counts > 1], counts[counts > 1], strict=True)
    ]


def _list_rejected_pairs(
    face_ids: IntArray, person_ids: IntArray, corrections: Corrections
) -> list[list[int]]:
    """Pair the index of each rejected face with the index of one face of the person."""
    people, first_indices = np.unique(person_ids, return_index=True)
    index_by_person = dict(zip(people.tolist(), first_indices.tolist(), strict=True))
    return [
        [index, index_by_person[person]]
        for face, person in corrections.rejections
        if person in index_by_person
        and (index := int(np.searchsorted(face_ids, face))) < len(face_ids)
        and face_ids[index] == face
    ]
