"""The SQLite databases of labels, study answers and people: connections, migrations and integrity checks."""

import os
import secrets
import sqlite3
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote

from traitface.errors import DataError, SettingError, TraitfaceError, format_error
from traitface.utils.filesystem import check_format_version, write_atomically

MAX_NAME_LENGTH = 60

_JOINERS = "\u200c\u200d"  # Unprintable, but part of Persian and Indic spelling.
_PRAGMAS = ("synchronous = EXTRA", "fullfsync = ON", "trusted_schema = OFF", "secure_delete = ON")


class DatabaseSchema(NamedTuple):
    """The definition of one kind of database.

    Attributes:
        application_id: Four bytes for SQLite's `application_id`, which identify the kind.
        description: The content, as error messages name it.
        ddl: The script that creates format 1.
        migrations: For each format from 1, the statements that upgrade it to the next.
        check_constraints: For each table, an SQL condition that every row satisfies. SQLite stores no
            checksums and enforces no types, so these detect corruption.
    """

    application_id: bytes
    description: str
    ddl: str
    migrations: Sequence[Sequence[str]]
    check_constraints: Mapping[str, str]

    @property
    def version(self) -> int:
        return len(self.migrations) + 1


class ConflictError(TraitfaceError):
    """A save would overwrite an answer that its sender has not seen."""


@dataclass(frozen=True)
class Revision:
    """The identity of one save, for optimistic concurrency control.

    Attributes:
        id: A random string that is stored with each answer of the save.
        replaces: The revisions that the save may overwrite: those that the client loaded, and those of
            its earlier attempts, which may have been stored without a reply.
    """

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    replaces: Collection[str] = ()

    def check_overwrite(self, stored_id: str, is_changed: bool) -> bool:
        """Return whether to overwrite an answer of revision `stored_id`.

        Raises:
            ConflictError: The answer differs (`is_changed`), and this save does not replace its revision.
        """
        is_replaced = stored_id in self.replaces
        if is_changed and not is_replaced:
            raise ConflictError("a different answer was saved from another tab; nothing was overwritten")
        return is_replaced


class Database:
    """A verified SQLite file. Unless `read_only`, a missing file is created, and the file is owner-only.

    Raises:
        DataError: The file is corrupt, truncated, of another kind or of a newer format.
    """

    def __init__(self, path: Path, schema: DatabaseSchema, read_only: bool) -> None:
        self.path, self._schema, self._read_only = path, schema, read_only
        if not path.is_file():
            if read_only:
                raise DataError("no such file; name the database with --answers", source=str(path))
            self._create_file()
        self._check_file()
        self._check_rows()
        if not read_only:
            with suppress(OSError):  # A file system without permissions, or another user's file.
                path.chmod(path.stat().st_mode & 0o700)

    @contextmanager
    def transaction(self, read_only: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection to the current format. Changes are durable once the block succeeds.

        A migration commits or rolls back with the block. A read-only transaction migrates a copy in memory.
        """
        read_only |= self._read_only
        with self._connect(self.path) as connection, closing(sqlite3.connect(":memory:")) as snapshot:
            connection.execute("BEGIN" if read_only else "BEGIN IMMEDIATE")
            if (version := _read_pragma(connection, "user_version")) != self._schema.version:
                if read_only:
                    connection.backup(snapshot)
                    connection = snapshot
                self._migrate_schema(connection, version)
            connection.execute(f"PRAGMA query_only = {read_only}")
            yield connection
            connection.commit()

    def vacuum(self) -> None:
        """Rewrite the file, so that no fragment of a deleted row remains in it."""
        with self._connect(self.path) as connection:
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute("VACUUM")

    def check_access(self) -> None:
        """Raise `DataError` if the file can no longer be read."""
        with self.transaction(read_only=True) as connection:
            connection.execute("SELECT 1 FROM settings")

    @contextmanager
    def _connect(self, path: Path) -> Iterator[sqlite3.Connection]:
        uri = build_sqlite_uri(path.absolute())
        try:
            with closing(sqlite3.connect(uri, timeout=30, isolation_level=None, uri=True)) as connection:
                for pragma in _PRAGMAS:
                    connection.execute(f"PRAGMA {pragma}")
                yield connection
        except (sqlite3.Error, UnicodeError) as error:
            raise DataError(f"cannot be used: {format_error(error)}", source=str(self.path)) from error

    def _create_file(self) -> None:
        with write_atomically(self.path) as temporary_path:
            temporary_path.touch(0o600)
            with self._connect(temporary_path) as connection:
                application_id = int.from_bytes(self._schema.application_id)
                connection.executescript(
                    f"BEGIN; {self._schema.ddl}; PRAGMA application_id = {application_id}"
                )
                self._migrate_schema(connection, 1)
                connection.commit()

    def _migrate_schema(self, connection: sqlite3.Connection, version: int) -> None:
        if not 1 <= version <= self._schema.version:
            check_format_version(self.path, version, self._schema.version)
        for statements in self._schema.migrations[version - 1 :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {self._schema.version}")

    def _check_file(self) -> None:
        with self._connect(self.path) as connection:
            application_id = _read_pragma(connection, "application_id")
            page_size = _read_pragma(connection, "page_size")
            (integrity,) = connection.execute("PRAGMA integrity_check").fetchone()
        size, source = self.path.stat().st_size, str(self.path)
        if not size or size % page_size:  # SQLite would read the missing bytes as zeros.
            raise DataError("is empty or truncated; restore it, or remove it to start again", source=source)
        if application_id != int.from_bytes(self._schema.application_id):
            raise DataError(f"is a database, but does not hold {self._schema.description}", source=source)
        if integrity != "ok":
            raise DataError(f"is corrupt: {' '.join(integrity.split())}", source=source)

    def _check_rows(self) -> None:
        with self.transaction(read_only=True) as connection:
            connection.create_function(
                "casefold", 1, lambda value: value.casefold() if isinstance(value, str) else None
            )
            for table, constraint in self._schema.check_constraints.items():
                if (
                    connection.execute(f"SELECT 1 FROM {table} WHERE ({constraint}) IS NOT TRUE").fetchone()
                    or connection.execute(f"PRAGMA foreign_key_check({table})").fetchone()
                ):
                    raise DataError(f"is corrupt: invalid value in table {table}", source=str(self.path))


def build_sqlite_uri(path: PurePath) -> str:
    """Return the URI that opens the existing file at `path`.

    Separators are percent-encoded too, because SQLite rejects the host that `Path.as_uri` derives from a
    Windows share. Mode `rw` also opens a write-protected file and, unlike `ro`, rolls back a hot journal.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?mode=rw"


def validate_name(text: str, description: str) -> str:
    """Return `text` in NFC form with single spaces, or raise a `SettingError` that names `description`."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if len(name) > MAX_NAME_LENGTH:
        raise SettingError(f"{description} has {len(name):,} characters; the limit is {MAX_NAME_LENGTH}")
    for character in name:
        if not character.isprintable() and character not in _JOINERS:
            raise SettingError(f"{description} contains the unprintable character U+{ord(character):04X}")
    if not any(map(str.isalnum, name)):
        raise SettingError(f"{description} must contain a letter or a digit")
    return name


def normalize_annotator_name(name: str) -> str:
    """Return the case-folded name, so that one person has one vote in any letter case."""
    return validate_name(name, "the name").casefold()


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
