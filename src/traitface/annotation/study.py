"""The paper's human verification study: the assignment of trials, and the participants' answers."""

import os
import secrets
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from traitface.annotation.database import Database, DatabaseSchema, Revision, normalize_annotator_name
from traitface.datasets.pairs import Pair
from traitface.enums import Mask
from traitface.errors import DataError, SettingError

MASK_CONDITIONS = {"whole": None, "tight": Mask.TIGHT, "inverse": Mask.INVERSE}
MAX_CONFIDENCE = 5
DEFAULT_REQUIRED_JUDGMENTS = 10
RESERVATION_SECONDS = 600
"""An open trial counts toward its pair and condition this long, so that parallel work does not overfill."""

_SCHEMA = DatabaseSchema(
    application_id=b"TFst",
    description="a study",
    ddl="""
CREATE TABLE settings (judgements INTEGER NOT NULL);
CREATE TABLE pairs (id INTEGER PRIMARY KEY, a TEXT NOT NULL, b TEXT NOT NULL, same INTEGER NOT NULL);
CREATE TABLE cells (pair INTEGER NOT NULL REFERENCES pairs, condition TEXT NOT NULL,
    showable INTEGER NOT NULL DEFAULT 1, PRIMARY KEY (pair, condition));
CREATE TABLE trials (
    token TEXT PRIMARY KEY, participant TEXT NOT NULL, pair INTEGER NOT NULL REFERENCES pairs,
    condition TEXT NOT NULL, swapped INTEGER NOT NULL, shown REAL NOT NULL, same INTEGER, confidence INTEGER,
    UNIQUE (participant, pair));
CREATE INDEX trials_of_cell ON trials (pair, condition)""",
    migrations=[("ALTER TABLE trials ADD COLUMN revision TEXT NOT NULL DEFAULT ''",)],
    check_constraints={
        "settings": "typeof(judgements) = 'integer' AND judgements > 0",
        "pairs": "typeof(a) = 'text' AND typeof(b) = 'text'",
        "cells": f"condition IN {tuple(MASK_CONDITIONS)}",
        "trials": f"""typeof(token) = 'text' AND condition IN {tuple(MASK_CONDITIONS)}
            AND (COALESCE(same, confidence) IS NULL
            OR same IN (0, 1) AND confidence IN {tuple(range(1, MAX_CONFIDENCE + 1))})""",
    },
)
_INSERT_RANDOM_TRIAL = """
INSERT INTO trials (token, participant, pair, condition, swapped, shown)
SELECT :token, :participant, pair, condition, random() & 1, :now FROM cells
WHERE showable AND pair NOT IN (SELECT pair FROM trials WHERE participant = :participant)
AND :required > (SELECT COUNT(*) FROM trials
    WHERE (trials.pair, trials.condition) = (cells.pair, cells.condition)
    AND (same NOT NULL OR shown > :now - :reservation))
ORDER BY random() LIMIT 1
"""


class Trial(NamedTuple):
    """One pair under one mask, for one participant. `token` is random, so it reveals nothing of the pair."""

    token: str
    image_paths: tuple[Path, Path]
    mask: Mask | None


class Judgment(NamedTuple):
    """The answer to a trial. `is_same` is the participant's decision, not the ground truth."""

    participant: str
    pair_index: int
    condition: str
    is_same: bool
    confidence: int


class Study:
    """A list of pairs and the participants' judgments of them.

    Args:
        path: The SQLite file.
        pairs: The stored pairs in their stored order, followed by any new ones. Duplicates count once.
        required_judgments: The target for each pair and condition. Defaults to the stored value.
        read_only: Store neither new pairs nor `required_judgments`, and require the file to exist.
        root_directory: The directory that the pair list is relative to. It may be moved or renamed.

    Raises:
        DataError: The database is unusable or holds other pairs.
    """

    def __init__(
        self,
        path: Path,
        pairs: Sequence[Pair],
        required_judgments: int | None = None,
        read_only: bool = False,
        root_directory: Path | None = None,
    ) -> None:
        distinct_pairs: dict[frozenset[Path], Pair] = {}
        for pair in pairs:
            distinct_pairs.setdefault(frozenset((pair.a, pair.b)), pair)
        self.pairs = list(distinct_pairs.values())
        self.database = Database(path, _SCHEMA, read_only)
        with self.database.transaction() as connection:
            rows = connection.execute("SELECT id, a, b, same FROM pairs ORDER BY id").fetchall()
            if len(rows) > len(self.pairs) or not all(
                (pair_id, is_mated) == (index, pair.is_mated)
                and _matches_stored_name(pair.a, name_a, root_directory)
                and _matches_stored_name(pair.b, name_b, root_directory)
                for index, ((pair_id, name_a, name_b, is_mated), pair) in enumerate(
                    zip(rows, self.pairs, strict=False)
                )
            ):
                raise DataError(
                    "holds a study of other pairs; new pairs may only be appended", source=str(path)
                )
            settings = connection.execute("SELECT judgements FROM settings").fetchone()
            (stored_target,) = settings or (DEFAULT_REQUIRED_JUDGMENTS,)
            self.required_judgments: int = required_judgments or stored_target
            if read_only:
                return
            for index, pair in enumerate(self.pairs[len(rows) :], len(rows)):
                row = index, _get_stored_name(pair.a), _get_stored_name(pair.b), int(pair.is_mated)
                connection.execute("INSERT INTO pairs VALUES (?, ?, ?, ?)", row)
            for condition in MASK_CONDITIONS:
                connection.execute("INSERT OR REPLACE INTO cells SELECT id, ?, 1 FROM pairs", (condition,))
            connection.execute("DELETE FROM settings")
            connection.execute("INSERT INTO settings VALUES (?)", (self.required_judgments,))

    def get_next_trial(self, participant: str) -> Trial | None:
        """Return the participant's open trial, else a random one of an unseen pair, else None."""
        parameters = {
            "participant": normalize_annotator_name(participant),
            "token": secrets.token_urlsafe(16),
            "now": time.time(),
            "required": self.required_judgments,
            "reservation": RESERVATION_SECONDS,
        }
        with self.database.transaction() as connection:
            if trial := self._reserve_open_trial(connection, parameters):
                return trial
            connection.execute(_INSERT_RANDOM_TRIAL, parameters)
            return self._reserve_open_trial(connection, parameters)

    def withdraw_trial(self, token: str) -> None:
        """Delete a trial that cannot be shown, and skip its pair and condition until the next start."""
        with self.database.transaction() as connection:
            connection.execute(
                """UPDATE cells SET showable = 0
                WHERE (pair, condition) IN (SELECT pair, condition FROM trials WHERE token = ?)""",
                (token,),
            )
            connection.execute("DELETE FROM trials WHERE token = ? AND same IS NULL", (token,))

    def record_answer(
        self, token: str, is_same: bool, confidence: int, revision: Revision | None = None
    ) -> None:
        """Save the answer to a trial. Repeating a saved answer has no effect.

        Args:
            token: The trial's token.
            is_same: Whether the participant sees one person.
            confidence: From 1 to `MAX_CONFIDENCE`.
            revision: The identity of this save. By default it replaces no saved answer.

        Raises:
            ConflictError: The answer differs from a saved one that `revision` does not replace.
            SettingError: The token is unknown.
        """
        revision = revision or Revision()
        with self.database.transaction() as connection:
            query = "SELECT revision, same, confidence FROM trials WHERE token = ?"
            if not (row := connection.execute(query, (token,)).fetchone()):
                raise SettingError("there is no such trial")
            if row[1] is None or revision.check_overwrite(row[0], row[1:] != (is_same, confidence)):
                connection.execute(
                    "UPDATE trials SET same = ?, confidence = ?, revision = ? WHERE token = ?",
                    (is_same, confidence, revision.id, token),
                )

    def count_answers(self, participant: str) -> int:
        """Return the number of trials that `participant` has answered."""
        with self.database.transaction(read_only=True) as connection:
            query = "SELECT COUNT(same) FROM trials WHERE participant = ?"
            return int(connection.execute(query, (normalize_annotator_name(participant),)).fetchone()[0])

    def list_judgments(self) -> list[Judgment]:
        """Return the answers of all participants."""
        with self.database.transaction(read_only=True) as connection:
            query = "SELECT participant, pair, condition, same, confidence FROM trials WHERE same NOT NULL"
            return [Judgment(*row) for row in connection.execute(query)]

    def _reserve_open_trial(
        self, connection: sqlite3.Connection, parameters: dict[str, object]
    ) -> Trial | None:
        rows = connection.execute(
            """UPDATE trials SET shown = :now WHERE participant = :participant AND same IS NULL
            RETURNING token, pair, condition, swapped""",
            parameters,
        ).fetchall()
        if not rows:
            return None
        token, pair_index, condition, is_swapped = rows[0]
        pair = self.pairs[pair_index]
        return Trial(token, (pair.b, pair.a) if is_swapped else (pair.a, pair.b), MASK_CONDITIONS[condition])


def _get_stored_name(image_path: Path) -> str:
    """Return the parent directory's name and the file's name, as valid Unicode."""
    return os.fsencode("/".join(image_path.resolve().parts[-2:])).decode(errors="backslashreplace")


def _matches_stored_name(image_path: Path, stored_name: str, root_directory: Path | None) -> bool:
    """Compare in NFC, since macOS decomposes accents. Only directories below `root_directory` must match."""
    stored, current = (Path(normalize("NFC", name)) for name in (stored_name, _get_stored_name(image_path)))
    return stored == current or (
        stored.name == current.name
        and root_directory is not None
        and root_directory.resolve().is_relative_to(image_path.resolve().parent)
    )
