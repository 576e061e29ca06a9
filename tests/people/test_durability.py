import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pyarrow.parquet as pq
import pytest

import traitface
from tests.people.conftest import find_person_id, read_state
from traitface import DataError
from traitface.people.store import PEOPLE_FILE
from traitface.search.forgotten import FORGOTTEN_FILE, FaceLocation, LocationMatcher


@pytest.fixture
def corrected(people):
    people.assign("Ann", [people.find_face("b/0.pgm").id])
    people.unassign("Ann", [people.find_face("a/0.pgm").id])
    people.cluster()
    return read_state(people.path)


def run_until_killed(index, target, *statements):
    """Run `statements` in a process that kills itself when the last one calls the function `target`."""
    script = "\n".join(
        [
            "import os, signal, sys, traitface",
            "people = traitface.open_people(sys.argv[1])",
            *statements[:-1],
            f"{target} = lambda *_: os.kill(os.getpid(), getattr(signal, 'SIGKILL', signal.SIGTERM))",
            statements[-1],
        ]
    )
    result = subprocess.run([sys.executable, "-c", script, index], capture_output=True)
    assert result.returncode and not result.stderr


def list_indexed_paths(index):
    return set(pq.read_table(index, columns=["path"])["path"].to_pylist())


def test_kill_keeps_finished_changes_and_discards_unfinished_one(people):
    other = find_person_id(people, "b/0.pgm")
    expected = read_state(people.path)
    expected[other] = "Bob", expected[other][1]
    statements = f"people.set_name({other}, 'Bob')", "people.merge('Ann', 'Bob')"
    run_until_killed(people.path, "traitface.people.store.Change.save", *statements)
    assert read_state(people.path) == expected


def test_corrections_survive_moves_metadata_edits_and_temporary_removal(corrected, archive_directory):
    photos, index = archive_directory / "photos", archive_directory / "index"
    (photos / "a").rename(photos / "renamed")
    edited = photos / "b/0.pgm"
    edited.write_bytes(edited.read_bytes().replace(b"P5\n", b"P5\n# a comment\n", 1))
    assert traitface.build_index(photos, index).described == 1
    assert read_state(index) == corrected
    (photos / "renamed").rename(archive_directory / "outside")
    traitface.build_index(photos, index)
    assert traitface.open_people(index).get_person("Ann").face_count == 1
    (archive_directory / "outside").rename(photos / "back")
    traitface.build_index(photos, index)
    assert read_state(index) == corrected


def test_replaced_photograph_does_not_inherit_name(people, archive_directory, images_by_identity):
    people.assign("Ann", [people.find_face("a/0.pgm").id])
    shutil.copy(list(images_by_identity.values())[5][0], archive_directory / "photos/a/0.pgm")
    traitface.build_index(archive_directory / "photos", people.path)
    assert find_person_id(traitface.open_people(people.path), "a/0.pgm") != people.get_person("Ann").id


def test_corrections_survive_change_of_model(corrected, archive_directory):
    for model in ("paper", "default"):
        assert (
            traitface.build_index(
                archive_directory / "photos", archive_directory / "index", model=model
            ).described
            == 18
        )
        assert read_state(archive_directory / "index") == corrected


def test_location_matcher_accepts_shifted_box_only_in_same_image():
    matcher = LocationMatcher([FaceLocation("a", 0, left, 0, 100, 100, 1.5) for left in (0, 100)])
    assert matcher.find_index(FaceLocation("a", 0, 92, 5, 110, 105, 2.5)) == 1
    assert matcher.find_index(FaceLocation("a", 0, 300, 0, 100, 100, 1.5)) is None
    assert matcher.find_index(FaceLocation("a", 2, 0, 0, 100, 100, 1.5)) is None
    assert matcher.find_index(FaceLocation("b", 0, 0, 0, 100, 100, 2.5)) is None


def test_forget_erases_rows_and_name_and_keeps_faces_out(people, archive_directory):
    photos, index = archive_directory / "photos", archive_directory / "index"
    people.set_name("Ann", "Zebulon Quux")
    forgotten = {face.path.relative_to(photos).as_posix() for face in people.list_faces("Zebulon Quux")}
    expected_paths = list_indexed_paths(index) - forgotten
    (index / "_migration").mkdir()
    shutil.copy(next(index.glob("*.parquet")), index / "_migration")
    people.forget("Zebulon Quux")
    assert not (index / "_migration").exists()
    assert not any(b"zebulon" in path.read_bytes().lower() for path in index.iterdir() if path.is_file())
    assert list_indexed_paths(index) == expected_paths
    assert len(traitface.open_index(index)) == len(people.table) == len(expected_paths)
    shutil.copy(photos / "a/0.pgm", photos / "copy.pgm")
    for model in (None, "paper"):
        traitface.build_index(photos, index, model=model)
        assert list_indexed_paths(index) == expected_paths
    (index / FORGOTTEN_FILE).write_text("{")
    with pytest.raises(DataError, match=FORGOTTEN_FILE):
        traitface.build_index(photos, index)


@pytest.mark.parametrize("target", ["IndexShard.write", "IndexManifest.finalize"])
def test_killed_forget_can_be_completed(people, archive_directory, target):
    run_until_killed(people.path, f"traitface.search.storage.{target}", "people.forget('Ann')")
    traitface.build_index(archive_directory / "photos", people.path)
    assert "a/0.pgm" not in list_indexed_paths(people.path)
    assert traitface.open_people(people.path).forget("Ann").name == "Ann"
    assert all(name is None for name, _ in read_state(people.path).values())


def test_newer_or_truncated_database_is_refused_unchanged(people):
    path = people.path / PEOPLE_FILE
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    for content, message in (
        (path.read_bytes(), "upgrade traitface"),
        (path.read_bytes()[:-100], PEOPLE_FILE),
    ):
        path.write_bytes(content)
        with pytest.raises(DataError, match=message):
            traitface.open_people(people.path)
        assert path.read_bytes() == content
