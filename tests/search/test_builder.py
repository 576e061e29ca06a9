import errno
import json
import os
import shutil
import subprocess
import sys
import time

import duckdb
import filelock
import numpy as np
import psutil
import pytest

from tests.helpers import read_index_faces
from traitface import DataError, build_index, open_index
from traitface.search import builder


def test_build_index_stores_the_values_of_describe(index_directory, default_model, two_face_image):
    rows = duckdb.execute(
        "SELECT box, \"Smiling\", similes FROM read_parquet(?) WHERE path = 'two.png' ORDER BY number",
        [str(index_directory / "*.parquet")],
    ).fetchall()
    for (box, smiling, codes), face in zip(rows, default_model.describe(two_face_image), strict=True):
        assert list(box) == face.box.to_int_list()
        assert smiling == pytest.approx(face.traits.scores[default_model.trait_indices["Smiling"]], abs=1e-5)
        assert default_model.simile_codec.decode(np.array([list(codes)]).astype(np.int8))[0] == pytest.approx(
            list(face.similes.values()), abs=0.005
        )
    assert len(read_index_faces(index_directory)) == 34


def test_index_stores_sensitive_attributes_only_on_request(
    run_cli, small_directory, index_directory, tmp_path
):
    assert run_cli("index", small_directory, "--out", tmp_path / "index", "--sensitive").exit_code == 0
    assert len(open_index(tmp_path / "index").search("asian", top=2)) == 2
    assert "Asian" not in read_index_faces(index_directory).column_names
    assert "only with --sensitive" in run_cli("search", index_directory, "asian").stderr


def test_index_describes_only_new_and_changed_files_on_update(
    run_cli, small_directory, hopper_image, tmp_path
):
    index = tmp_path / "index"
    build_index(small_directory, index)
    (small_directory / "a.pgm").unlink()
    shutil.copy(hopper_image, small_directory / "b.pgm")
    shutil.copy(hopper_image, small_directory / "new.jpeg")
    (small_directory / "cut.jpg").write_bytes(hopper_image.read_bytes()[:9000])
    (small_directory / "notes.txt").touch()
    result = run_cli("index", small_directory, "--out", index, "--json")
    report = json.loads(result.stdout)
    assert list(report["bad"]) == [str(small_directory / "cut.jpg")]
    assert result.exit_code == 0 and "cut.jpg: " in result.stderr and "truncated" in result.stderr
    expected = {"photos": 3, "faces": 3, "described": 2, "unchanged": 1, "removed": 1, "other_files": 1}
    assert {key: report[key] for key in expected} == expected
    build_index(small_directory, tmp_path / "fresh")
    assert read_index_faces(index) == read_index_faces(tmp_path / "fresh")


def test_build_index_keeps_rows_when_subdirectory_is_unreadable(image_directory, index_copy, monkeypatch):
    scandir = os.scandir

    def deny_person_2(path):
        if str(path).endswith("Person 2"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_person_2)
    report = build_index(image_directory, index_copy)
    assert report.bad == {str(image_directory / "Person 2"): "cannot be read: permission denied"}
    assert report.faces == 34


def test_build_index_follows_root_only_when_it_has_moved(small_directory, image_directory, tmp_path):
    index = tmp_path / "index"
    build_index(small_directory, index)
    expected = read_index_faces(index)
    with pytest.raises(DataError, match="belongs to the"):
        build_index(image_directory / "Person 1", index)
    moved_directory = small_directory.rename(tmp_path / "moved")
    with pytest.raises(DataError, match="no such"):
        build_index(small_directory, index)
    small_directory.mkdir()
    with pytest.raises(DataError, match="holds no photographs"):
        build_index(small_directory, index)
    assert build_index(moved_directory, index).described == 0
    assert read_index_faces(index) == expected and open_index(index).search("smiling")[0].path.exists()


def test_build_index_keeps_rows_of_emptied_subdirectory_until_it_is_removed(
    small_directory, image_directory, tmp_path
):
    mount_point, index = shutil.copytree(image_directory, small_directory / "drive"), tmp_path / "index"
    assert build_index(small_directory, index).faces == 37
    shutil.rmtree(mount_point)
    mount_point.mkdir()
    report = build_index(small_directory, index)
    assert (report.faces, list(report.bad)) == (37, [str(mount_point)])
    mount_point.rmdir()
    assert build_index(small_directory, index).faces == 3


def test_build_index_makes_empty_output_directory_private(small_directory, tmp_path):
    (tmp_path / "index").mkdir(0o755)
    build_index(small_directory, tmp_path / "index")
    assert not (tmp_path / "index").stat().st_mode & 0o077


def test_build_index_resumes_without_duplicates_when_disk_was_full(
    image_directory, index_directory, tmp_path, monkeypatch
):
    index = tmp_path / "index"

    def fail_on_second_shard(_):
        if any(index.glob("*.parquet")) and any(index.glob("*.part")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(builder, "_MAX_SHARD_BYTES", 0)
    with monkeypatch.context() as patch, pytest.raises(DataError, match="no space left"):
        patch.setattr(os, "fsync", fail_on_second_shard)
        build_index(image_directory, index)
    with pytest.raises(DataError, match="is unfinished"):
        open_index(index)
    assert build_index(image_directory, index).unchanged == 32
    assert read_index_faces(index) == read_index_faces(index_directory)


def test_build_index_resumes_and_leaves_no_worker_when_killed(images_by_identity, tmp_path):
    directory, index = tmp_path / "photos", tmp_path / "index"
    for copy_number in range(52):  # enough images for worker processes
        shutil.copytree(images_by_identity["Person 1"][0].parent, directory / str(copy_number))
    script = "import sys, traitface.search.builder as b; b._MAX_SHARD_BYTES = 0; b.build_index(*sys.argv[1:])"
    with psutil.Popen([sys.executable, "-c", script, directory, index], stderr=subprocess.DEVNULL) as process:
        while not any(index.glob("*.parquet")):
            assert process.poll() is None
            time.sleep(0.01)
        workers = process.children()
        process.kill()
    (index / ".traitface-faces-0.parquet.part").touch()
    report = build_index(directory, index)
    assert report.unchanged and report.described and not any(index.glob("*.part"))
    assert len(set(read_index_faces(index)["path"].to_pylist())) == report.faces == 520
    _, remaining_workers = psutil.wait_procs(workers, timeout=2)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining_workers)


def test_build_index_raises_when_index_is_locked(image_directory, index_copy):
    with (
        filelock.FileLock(index_copy / ".traitface-lock"),
        pytest.raises(DataError, match="another `traitface index`"),
    ):
        build_index(image_directory, index_copy)


@pytest.mark.parametrize("name", ["notes.txt", ".draft", ".lock"])
def test_build_index_raises_when_output_directory_has_other_files(image_directory, tmp_path, name):
    (tmp_path / name).write_text("user data")
    with pytest.raises(DataError, match="is not an index"):
        build_index(image_directory, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user data"]


def test_open_index_raises_only_when_interrupted_update_changed_a_shard(
    small_directory, hopper_image, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    index = tmp_path / "index"
    build_index(small_directory, index)
    monkeypatch.setattr(builder, "_write_shards", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build_index(small_directory, index)
    assert len(open_index(index)) == 3
    shutil.copy(hopper_image, small_directory / "a.pgm")
    with pytest.raises(KeyboardInterrupt):
        build_index(small_directory, index)
    with pytest.raises(DataError, match="run `traitface index` again"):
        open_index(index)
