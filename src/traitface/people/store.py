"""The database of an index's people: its schema, and changes that can be undone."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from traitface.annotation.database import Database, DatabaseSchema, validate_name
from traitface.errors import DataError, SettingError

PEOPLE_FILE = "_people.sqlite"
MAX_HISTORY_LENGTH = 1000

_SCHEMA = DatabaseSchema(
    b"TFpe",
    "people",
    """
    CREATE TABLE settings (revision INTEGER NOT NULL, clustered_revision TEXT) STRICT;
    INSERT INTO settings VALUES (0, NULL);
    CREATE TABLE people (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, name_key TEXT UNIQUE, edited INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE faces (
        id INTEGER PRIMARY KEY AUTOINCREMENT, key INTEGER NOT NULL, content_hash TEXT NOT NULL,
        page INTEGER NOT NULL, x INTEGER NOT NULL, y INTEGER NOT NULL, width INTEGER NOT NULL,
        height INTEGER NOT NULL, yaw REAL NOT NULL, person INTEGER REFERENCES people,
        confirmed INTEGER NOT NULL DEFAULT 0, xmp_name_hash INTEGER, xmp_written INTEGER NOT NULL DEFAULT 0
    ) STRICT;
    CREATE INDEX faces_by_person ON faces (person);
    CREATE TABLE rejections (
        face INTEGER REFERENCES faces, person INTEGER REFERENCES people, PRIMARY KEY (face, person)
    ) STRICT;
    CREATE TABLE history (id INTEGER PRIMARY KEY, description TEXT NOT NULL, previous TEXT NOT NULL) STRICT;
    CREATE TABLE xmp_scans (key INTEGER PRIMARY KEY) STRICT
    """,
    (),
    {"people": "(name IS NULL) = (name_key IS NULL)", "faces": "confirmed IN (0, 1)", "rejections": "1"},
)


def open_database(index: Path) -> Database:
    """Open the index's people database, and create it if it is missing."""
    return Database(index / PEOPLE_FILE, _SCHEMA, read_only=False)


def validate_person_name(text: str) -> str:
    """Return the normalized name. Raises `SettingError` if it is invalid, or would be taken for an ID."""
    if (name := validate_name(text, "the name")).isdecimal():
        raise SettingError(f"the name must not be a number, which would be read as an ID; got {name}")
    return name


def read_revision(connection: sqlite3.Connection) -> int:
    """Return a counter that changes with every write."""
    return int(connection.execute("SELECT revision FROM settings").fetchone()[0])


def increment_revision(connection: sqlite3.Connection) -> None:
    connection.execute("UPDATE settings SET revision = revision + 1")


def find_named_person(connection: sqlite3.Connection, name: str) -> int | None:
    row = connection.execute("SELECT id FROM people WHERE name_key = ?", [name.casefold()]).fetchone()
    return row[0] if row else None


class Change:
    """One action of the user, within a transaction. It records the previous value of each row it writes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._people: dict[int, Any] = {}
        self._faces: dict[int, Any] = {}
        self._rejections: dict[tuple[int, int], bool] = {}

    def create_person(self, name: str | None) -> int:
        (person,) = self.connection.execute("INSERT INTO people (edited) VALUES (1) RETURNING id").fetchone()
        self._people[person] = None
        self.set_name(person, name)
        return int(person)

    def get_name(self, person: int) -> str | None:
        name: str | None = self.connection.execute(
            "SELECT name FROM people WHERE id = ?", [person]
        ).fetchone()[0]
        return name

    def set_name(self, person: int, name: str | None) -> None:
        self.mark_edited(person)
        self.connection.execute(
            "UPDATE people SET name = ?, name_key = ? WHERE id = ?", [name, name and name.casefold(), person]
        )

    def mark_edited(self, person: int) -> None:
        """Keep the person's faces together when the clusters are rebuilt."""
        row = self.connection.execute("SELECT name, edited FROM people WHERE id = ?", [person]).fetchone()
        self._people.setdefault(person, row)
        self.connection.execute("UPDATE people SET edited = 1 WHERE id = ?", [person])

    def assign_face(self, face: int, person: int, faces_in_photo: Iterable[int]) -> None:
        """Confirm that `face` is `person`, in place of any unconfirmed face of the same photograph."""
        for other in faces_in_photo:
            if other != face and self.get_assignment(other) == (person, 0):
                self._set_assignment(other, None, False)
        self.mark_edited(person)
        self._set_rejection(face, person, False)
        self._set_assignment(face, person, True)

    def reject_face(self, face: int, person: int) -> None:
        self.mark_edited(person)
        self._set_rejection(face, person, True)
        self._set_assignment(face, None, False)

    def merge_people(self, target: int, source: int) -> None:
        """Move the faces and rejections of `source` to `target`, and delete `source`."""
        name, query = self.get_name(target) or self.get_name(source), self.connection.execute
        self.mark_edited(source)
        for face, confirmed in query("SELECT id, confirmed FROM faces WHERE person = ?", [source]).fetchall():
            self._set_assignment(face, target, confirmed)
        for (face,) in query(
            "SELECT face FROM rejections WHERE person IN (?, ?)", [source, target]
        ).fetchall():
            self._set_rejection(face, source, False)
            person, confirmed = self.get_assignment(face)
            self._set_rejection(face, target, not (person == target and confirmed))
            if person == target and not confirmed:
                self._set_assignment(face, None, False)
        query("DELETE FROM people WHERE id = ?", [source])
        self.set_name(target, name)

    def get_assignment(self, face: int) -> tuple[int | None, int]:
        """Return the face's person, and 1 if the user has confirmed that."""
        row = self.connection.execute("SELECT person, confirmed FROM faces WHERE id = ?", [face]).fetchone()
        if row is None:
            raise SettingError(f"the face with ID {face} is no longer in the index")
        return row[0], row[1]

    def is_rejected(self, face: int, person: int | None) -> bool:
        query = "SELECT 1 FROM rejections WHERE face = ? AND person = ?"
        return self.connection.execute(query, [face, person]).fetchone() is not None

    def save(self, description: str) -> None:
        """Add the change to the history, unless it wrote nothing."""
        if self._people or self._faces:
            previous = [list(rows.items()) for rows in (self._people, self._faces, self._rejections)]
            cursor = self.connection.execute(
                "INSERT INTO history VALUES (NULL, ?, ?)", [description, json.dumps(previous)]
            )
            self.connection.execute(
                "DELETE FROM history WHERE id <= ? - ?", [cursor.lastrowid, MAX_HISTORY_LENGTH]
            )
            increment_revision(self.connection)

    def _set_assignment(self, face: int, person: int | None, confirmed: bool) -> None:
        self._faces.setdefault(face, self.get_assignment(face))
        self.connection.execute(
            "UPDATE faces SET person = ?, confirmed = ? WHERE id = ?", [person, confirmed, face]
        )

    def _set_rejection(self, face: int, person: int, is_rejected: bool) -> None:
        self._rejections.setdefault((face, person), self.is_rejected(face, person))
        _write_rejection(self.connection, face, person, is_rejected)


def read_last_change(connection: sqlite3.Connection) -> str | None:
    """Return the description of the change that `undo_last_change` would revert."""
    row = connection.execute("SELECT description FROM history ORDER BY id DESC LIMIT 1").fetchone()
    return row[0] if row else None


def undo_last_change(connection: sqlite3.Connection) -> str:
    """Restore the rows that the last change wrote, and return its description."""
    execute = connection.execute
    if not (entry := execute("SELECT id, description, previous FROM history ORDER BY id DESC").fetchone()):
        raise SettingError("there is no change to undo")
    try:
        people, faces, rejections = json.loads(entry[2])
        for person, row in people:
            execute("DELETE FROM people WHERE id = ?", [person])
            if row is None:  # clustering may have added faces to the person since
                execute("UPDATE faces SET person = NULL, confirmed = 0 WHERE person = ?", [person])
        for person, (name, edited) in (item for item in people if item[1]):
            execute(
                "INSERT INTO people VALUES (?, ?, ?, ?)", [person, name, name and name.casefold(), edited]
            )
        for face, (person, confirmed) in faces:
            execute("UPDATE faces SET person = ?, confirmed = ? WHERE id = ?", [person, confirmed, face])
        for (face, person), is_rejected in rejections:
            _write_rejection(connection, face, person, is_rejected)
    except (ValueError, TypeError, AttributeError) as error:
        raise DataError("is corrupt: invalid value in table history", source=PEOPLE_FILE) from error
    execute("DELETE FROM history WHERE id = ?", [entry[0]])
    increment_revision(connection)
    return str(entry[1])


def _write_rejection(connection: sqlite3.Connection, face: int, person: int, is_rejected: bool) -> None:
    connection.execute("DELETE FROM rejections WHERE face = ? AND person = ?", [face, person])
    if is_rejected:
        connection.execute("INSERT INTO rejections SELECT id, ? FROM faces WHERE id = ?", [person, face])
