import json
import os
import shutil

import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import DATA_DIRECTORY, read_index_faces
from traitface import build_index, open_index
from traitface.search import changes
from traitface.search.index import ReloadingIndex
from traitface.search.storage import IndexShard


def read_boxes_by_hash(index):
    return {(row["content_hash"], *row["box"]) for row in read_index_faces(index).to_pylist()}


def assert_hashes_match_files(index, directory):
    expected = {
        path.relative_to(directory).as_posix(): xxhash.xxh3_128_hexdigest(path.read_bytes())
        for path in directory.rglob("*.pgm")
    }
    rows = read_index_faces(index).select(["path", "content_hash"]).to_pylist()
    assert [(row["path"], row["content_hash"]) for row in rows] == sorted(expected.items())


def swap_files(first, second):
    temporary = first.rename(first.with_name("temporary"))
    second.rename(first)
    temporary.rename(second)


@pytest.fixture
def small_index(small_directory, default_model, tmp_path):
    """An index of `small_directory`, whose files are given equal modification times."""
    for path in small_directory.iterdir():
        os.utime(path, (1e9, 1e9))
    build_index(small_directory, tmp_path / "index", model=default_model)
    return tmp_path / "index"


def test_build_index_moves_rows_when_subdirectory_is_emptied_into_another(image_copy, tmp_path):
    source, target = image_copy / "source", image_copy / "target"
    source.mkdir(), target.mkdir()
    for path in image_copy.glob("Person */*.pgm"):
        path.rename(source / f"{path.parent.name}-{path.name}")
    build_index(image_copy, tmp_path / "index")
    for path in source.iterdir():
        path.rename(target / f"renamed {path.name}")
    report = build_index(image_copy, tmp_path / "index")
    assert (report.moved, report.described, report.removed, report.faces, report.bad) == (30, 0, 0, 34, {})
    assert {hit.status for hit in open_index(tmp_path / "index").search("smiling", top=None)} == {"current"}


def test_build_index_follows_files_of_equal_size_and_mtime_when_swapped(
    small_directory, small_index, default_model
):
    reloading_index = ReloadingIndex(small_index, default_model)
    swap_files(small_directory / "a.pgm", small_directory / "b.pgm")
    report = build_index(small_directory, small_index)
    assert (report.moved, report.unchanged, report.described) == (2, 1, 0)
    (hit,) = reloading_index.get_current().search(like=small_directory / "a.pgm", top=1)
    assert (hit.path.name, hit.status) == ("a.pgm", "current")
    assert hit.content_hash == xxhash.xxh3_128_hexdigest(hit.path.read_bytes())


def test_build_index_hashes_touched_file_once_and_does_not_describe_it(
    small_directory, small_index, monkeypatch
):
    (small_directory / "a.pgm").touch()
    assert build_index(small_directory, small_index).unchanged == 3
    monkeypatch.delattr(changes, "compute_content_hash")
    assert build_index(small_directory, small_index).unchanged == 3


def test_build_index_keeps_rows_when_changed_file_cannot_be_hashed(small_directory, small_index, monkeypatch):
    def deny_access(_):
        raise PermissionError(13, "Permission denied")

    (small_directory / "a.pgm").touch()
    monkeypatch.setattr(changes, "compute_content_hash", deny_access)
    report = build_index(small_directory, small_index)
    assert (report.faces, list(report.bad)) == (3, [str(small_directory / "a.pgm")])


def test_search_reports_changed_file_when_replaced_with_equal_size_and_mtime(
    run_cli, small_directory, small_index, tmp_path
):
    probe = shutil.copy(small_directory / "a.pgm", tmp_path)
    shutil.copy2(small_directory / "b.pgm", small_directory / "a.pgm")
    (small_directory / "b.pgm").touch()
    (small_directory / "c.pgm").unlink()
    command = ("search", small_index, "--like", probe)
    hits = [json.loads(line) for line in run_cli(*command, "--json").stdout.splitlines()]
    assert {hit["path"][-5]: hit["status"] for hit in hits} == {
        "a": "changed",
        "b": "current",
        "c": "missing",
    }
    assert (hits[0]["status"], hits[0]["verdict"]) == ("changed", "inconclusive")
    assert run_cli(*command, "--matches", "--json").stdout == ""
    output = run_cli(*command, "--sheet", tmp_path / "sheet.html").stdout
    assert "changed since indexing" in " ".join(output.split())
    sheet = (tmp_path / "sheet.html").read_text(encoding="utf-8")
    assert sheet.count("<img") == 1 and "changed since indexing" in sheet
    report = build_index(small_directory, small_index)
    assert (report.described, report.unchanged, report.removed) == (1, 1, 1)


def test_build_index_accepts_root_when_replaced_by_link_to_it(small_directory, small_index, tmp_path):
    small_directory.symlink_to(small_directory.rename(tmp_path / "moved"))
    assert build_index(small_directory, small_index).unchanged == 3


@pytest.mark.parametrize(
    ("target", "expected_path"), [("outside", "sub/a.pgm"), ("small/inside", "inside/a.pgm")]
)
def test_build_index_keeps_rows_once_when_subdirectory_is_replaced_by_link(
    small_directory, small_index, tmp_path, target, expected_path
):
    subdirectory = small_directory / "sub"
    subdirectory.mkdir()
    (small_directory / "a.pgm").rename(subdirectory / "a.pgm")
    build_index(small_directory, small_index)
    subdirectory.symlink_to(subdirectory.rename(tmp_path / target))
    assert build_index(small_directory, small_index).described == 0
    assert read_index_faces(small_index)["path"].to_pylist() == ["b.pgm", "c.pgm", expected_path]


@settings(max_examples=6)
@given(st.permutations(["a.pgm", "b.pgm", "c.pgm", "d.pgm"]), st.integers(0, 2))
def test_build_index_recovers_any_renaming_when_interrupted_between_shards(
    images_by_identity, tmp_path_factory, new_names, rewrite_count
):
    directory, index = tmp_path_factory.mktemp("photos"), tmp_path_factory.mktemp("index")
    for name, path in zip("abc", images_by_identity["Person 1"], strict=False):
        os.utime(shutil.copy(path, directory / f"{name}.pgm"), (1e9, 1e9))
        build_index(directory, index, model=DATA_DIRECTORY / "format-1")  # one shard for each image
    expected = read_boxes_by_hash(index)
    paths = [path.rename(path.with_suffix(".old")) for path in sorted(directory.iterdir())]
    for path, name in zip(paths, new_names, strict=False):
        path.rename(directory / name)
    rewrite, calls = IndexShard.rewrite, []

    def rewrite_or_interrupt(*arguments):
        if len(calls) == rewrite_count:
            raise KeyboardInterrupt
        calls.append(rewrite(*arguments))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(IndexShard, "rewrite", rewrite_or_interrupt)
        build_index(directory, index)
    assert build_index(directory, index).described == 0
    assert_hashes_match_files(index, directory)
    assert read_boxes_by_hash(index) == expected
