import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing, suppress
from itertools import product
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import DATA_DIRECTORY
from traitface import DataError, SettingError
from traitface.annotation.database import Revision, build_sqlite_uri, validate_name
from traitface.annotation.labeling import LabelingTask
from traitface.annotation.study import MASK_CONDITIONS, Study
from traitface.datasets.pairs import Pair

FORMAT_VERSION = 2
KINDS = ("labels", "study")
FROZEN_DATABASES = list(product(KINDS, range(1, FORMAT_VERSION + 1)))


def read_frozen_database(kind, version):
    return (DATA_DIRECTORY / f"stored-{version}/{kind}.sqlite").read_bytes()


def execute_sql(path, statement, parameters=()):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def open_database(kind, path, directory, **options):
    if kind == "labels":
        return LabelingTask(path, directory, **options)
    return Study(path, [Pair(directory / "a.jpg", directory / "b.png", False)], **options)


@pytest.fixture(scope="module")
def frozen_image_directory(hopper_image, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored") / "photos"
    directory.mkdir()
    for name in ("a.jpg", "b.png"):
        shutil.copy(hopper_image, directory / name)
    return directory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.sqlite"


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(("kind", "version"), FROZEN_DATABASES)
def test_database_returns_all_answers_when_file_is_frozen(
    kind, version, read_only, path, frozen_image_directory
):
    path.write_bytes(read_frozen_database(kind, version))
    opened = open_database(kind, path, frozen_image_directory, read_only=read_only)
    if kind == "labels":
        assert opened.get_progress() == [("Smiling", 1, 1, 0, 0)]
    else:
        assert opened.required_judgments == 4
        assert [(row.participant, row.is_same, row.confidence) for row in opened.list_judgments()] == [
            ("ann", False, 3)
        ]
    if read_only:
        assert path.read_bytes() == read_frozen_database(kind, version)
    else:
        assert execute_sql(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]


@pytest.mark.parametrize(("kind", "table"), [("labels", "answers"), ("study", "trials")])
def test_migration_keeps_every_stored_value(kind, table, path, frozen_image_directory):
    path.write_bytes(read_frozen_database(kind, 1))
    expected = execute_sql(path, f"SELECT * FROM {table}")
    open_database(kind, path, frozen_image_directory)
    assert [row[: len(expected[0])] for row in execute_sql(path, f"SELECT * FROM {table}")] == expected != []


def test_migration_groups_answers_into_correctable_screens(path, frozen_image_directory):
    path.write_bytes(read_frozen_database("labels", 1))
    image_ids = list(range(120, 100, -1))
    for image_id in image_ids:
        execute_sql(path, "INSERT INTO photos VALUES (?, ?, 0)", (image_id, f"{image_id}.jpg"))
        execute_sql(path, "INSERT INTO answers VALUES (1, ?1, 'x', 0), (1, ?1, 'y', 1)", (image_id,))
    execute_sql(path, "UPDATE settings SET folder = ?", (str(frozen_image_directory.resolve()),))
    task = LabelingTask(path, frozen_image_directory)
    answers = task.get_answers("x", "Smiling")
    assert list(answers) == image_ids
    assert [answer.screen for answer in answers.values()] == [1] * 18 + [2] * 2
    task.record_answers("x", "Smiling", {120: True}, Revision(replaces=[answers[120].revision]))
    assert task.get_answers("x", "Smiling")[120][:2] == (True, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_migration_rolls_back_when_database_belongs_to_other_images(kind, path, hopper_image, tmp_path):
    path.write_bytes(read_frozen_database(kind, 1))
    shutil.copy(hopper_image, tmp_path / "other.jpg")
    with pytest.raises(DataError, match=r"belongs to|other pairs"):
        open_database(kind, path, tmp_path)
    assert path.read_bytes() == read_frozen_database(kind, 1)


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_database_is_owner_only_when_opened_for_writing(kind, is_copied, path, frozen_image_directory):
    if is_copied:
        path.write_bytes(read_frozen_database(kind, 1))
        path.chmod(0o644)
    open_database(kind, path, frozen_image_directory)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "file_path",
    [
        PureWindowsPath(r"\\server\share\labels #1.sqlite"),
        PureWindowsPath(r"\\?\UNC\server\share\labels.sqlite"),
        PureWindowsPath(r"D:\Zoë\100%25?.sqlite"),
        PurePosixPath("a?mode=ro&b#c.sqlite"),
    ],
    ids=str,
)
def test_build_sqlite_uri_passes_the_native_path_to_the_system(file_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # On POSIX, a Windows path is a relative file name.
    execute_sql(str(file_path), "PRAGMA user_version = 7")
    with closing(sqlite3.connect(build_sqlite_uri(file_path), uri=True)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (7,)


@pytest.mark.parametrize("kind", KINDS)
def test_database_opens_when_file_uri_has_a_host(kind, path, frozen_image_directory, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda self: f"file://server{self}")  # As for a Windows share.
    open_database(kind, path, frozen_image_directory).database.check_access()
    assert execute_sql(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]


def test_check_access_raises_without_creating_a_file_when_database_is_deleted(path, frozen_image_directory):
    database = LabelingTask(path, frozen_image_directory).database
    path.unlink()
    with pytest.raises(DataError, match="cannot be used"):
        database.check_access()
    assert not path.exists()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_database_rolls_back_a_hot_journal_when_read_only(version, path, frozen_image_directory, tmp_path):
    path.write_bytes(read_frozen_database("labels", version))
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA cache_size = 1")  # Spills the uncommitted write to the file.
        connection.execute("UPDATE attributes SET name = zeroblob(100000)")
        for suffix in ("", "-journal"):
            shutil.copy(f"{path}{suffix}", tmp_path / f"killed.sqlite{suffix}")
    task = LabelingTask(tmp_path / "killed.sqlite", frozen_image_directory, read_only=True)
    assert task.get_progress() == [("Smiling", 1, 1, 0, 0)]


@pytest.mark.parametrize(
    ("modify_file", "cause"),
    [
        (lambda path: execute_sql(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}"), "upgrade"),
        (lambda path: path.write_bytes(read_frozen_database("study", 1)), "not hold labels"),
        (lambda path: path.write_bytes(b"\xff\xd8" * 4096), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "malformed"),
        (lambda path: execute_sql(path, "UPDATE answers SET present = 7"), "corrupt"),
    ],
)
def test_database_raises_and_keeps_file_when_unusable(modify_file, cause, path, frozen_image_directory):
    path.write_bytes(read_frozen_database("labels", 1))
    modify_file(path)
    expected = path.read_bytes()
    with pytest.raises(DataError, match=f"{path.name}: .*{cause}"):
        LabelingTask(path, frozen_image_directory)
    assert path.read_bytes() == expected


def exercise_labels(task, path):
    attribute = task.add_attribute("Smiling")
    task.record_answers("Di", attribute, dict.fromkeys(task.get_pending_images("Di", attribute)))
    assert task.required_agreement > 0
    assert all(isinstance(progress.name, str) for progress in task.get_progress())
    task.export_labels(path.with_name("labels.csv"), by_person=True)


def exercise_study(study, _):
    for participant in ("Ann", "Bo"):
        if trial := study.get_next_trial(participant):
            study.record_answer(trial.token, True, 1)
    for judgment in study.list_judgments():
        assert judgment[1:] in product([0], MASK_CONDITIONS, (False, True), range(1, 6))
    assert study.required_judgments > 0


@pytest.fixture(scope="module")
def is_usable(frozen_image_directory):
    """Return a function that uses a database. Any error must be one line that names the file."""

    def use_database(kind, content, statement="", parameters=()):
        with tempfile.TemporaryDirectory(dir=frozen_image_directory.parent) as directory:
            path = Path(directory, "answers.sqlite")
            path.write_bytes(content)
            if statement:
                with suppress(sqlite3.IntegrityError):
                    execute_sql(path, statement, parameters)
            try:
                exercise = exercise_labels if kind == "labels" else exercise_study
                exercise(open_database(kind, path, frozen_image_directory), path)
            except DataError as error:
                assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
                return False
            return True

    return use_database


@pytest.mark.parametrize(("kind", "version"), FROZEN_DATABASES)
def test_database_is_refused_when_truncated(is_usable, kind, version):
    content = read_frozen_database(kind, version)
    assert is_usable(kind, content)
    assert [size for size in (0, 1, 2, 100, 4096, -4096, -1) if is_usable(kind, content[:size])] == []


@pytest.mark.parametrize(("kind", "version"), FROZEN_DATABASES)
@given(data=st.data(), noise=st.binary(min_size=1, max_size=4))
def test_database_is_usable_or_refused_when_bytes_are_corrupt(is_usable, kind, version, data, noise):
    content = bytearray(read_frozen_database(kind, version))
    offset = data.draw(st.sampled_from([index for index, byte in enumerate(content) if byte]))
    content[offset : offset + len(noise)] = noise
    is_usable(kind, content)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=100)
@given(data=st.data(), value=st.sampled_from([None, -1, 7, 0.5, "", "x\n", b"\xff"]))
def test_database_is_usable_or_refused_when_a_value_is_invalid(is_usable, kind, data, value):
    content = read_frozen_database(kind, FORMAT_VERSION)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(content)
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        table, column = data.draw(st.sampled_from(connection.execute(query).fetchall()))
    is_usable(kind, content, f"UPDATE {table} SET {column} = ?", [value])


@pytest.mark.parametrize(
    ("text", "expected"),
    [(" Zoe\u0308\u00a0 B ", "Zoë B"), ("علی\u200cپور", "علی\u200cپور"), ("क्\u200dष", "क्\u200dष")],
)
def test_validate_name_returns_normalized_name(text, expected):
    assert validate_name(text, "the name") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [("  ", "letter or a digit"), ("x" * 61, "61 characters"), ("a\u202eb", "U.202E"), ("a\ud800", "U.D800")],
)
def test_validate_name_raises_with_the_cause_when_invalid(text, cause):
    with pytest.raises(SettingError, match=f"the name .*{cause}"):
        validate_name(text, "the name")
