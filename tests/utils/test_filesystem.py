import os
import stat
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from traitface import DataError
from traitface.utils import filesystem
from traitface.utils.filesystem import replace_file_atomically, write_atomically, write_html

pytestmark = pytest.mark.skipif(os.name == "nt", reason="checks POSIX modes")


def write_directory(path):
    with write_atomically(path) as temporary_path:
        (temporary_path / "nested").mkdir(parents=True)
        (temporary_path / "nested" / "file").write_text("data")


def fill_directory(path):
    filesystem.make_private_directory(path.parent)
    path.mkdir()
    write_directory(path)


@pytest.fixture(
    params=[
        lambda path: write_html(path, "data"),
        lambda path: replace_file_atomically(path, b"data"),
        write_directory,
        fill_directory,
    ],
    ids=["new file", "replaced file", "new directory", "empty directory"],
)
def write(request):
    umask = os.umask(0)
    yield request.param
    os.umask(umask)


def test_writers_create_owner_only_paths_and_sync_them(write, tmp_path, monkeypatch):
    synced_inodes = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.add(os.fstat(descriptor).st_ino))
    write(tmp_path / "parent" / "output")
    assert (tmp_path / "parent" / "output").exists() and tmp_path.stat().st_ino in synced_inodes
    for path in tmp_path.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert path.stat().st_ino in synced_inodes


def test_writers_request_full_sync_on_macos(write, tmp_path, monkeypatch):
    calls = []
    fcntl = SimpleNamespace(
        F_FULLFSYNC=51, fcntl=lambda file, code: calls.append((os.fstat(file).st_ino, code))
    )
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    monkeypatch.setattr(filesystem, "sys", SimpleNamespace(platform="darwin"))
    write(tmp_path / "output")
    assert {(path.stat().st_ino, 51) for path in (tmp_path, *tmp_path.rglob("*"))} <= set(calls)


def test_writers_create_files_under_private_directory_when_chmod_has_no_effect(write, tmp_path, monkeypatch):
    """On Windows, only a directory made with mode 0o700 passes an owner-only ACL to its new files."""
    shared_directory, ancestor_modes, real_open = tmp_path / "shared", [], os.open
    shared_directory.mkdir(0o777)

    def open_like_windows(path, flags, *arguments, **options):
        if flags == os.O_RDONLY and Path(path).is_dir():
            raise PermissionError
        if flags == os.O_RDWR:
            top_name = Path(path).relative_to(shared_directory).parts[0]
            ancestor_modes.append(stat.S_IMODE((shared_directory / top_name).stat().st_mode))
        return real_open(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", open_like_windows)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)
    write(shared_directory / "output")
    assert ancestor_modes[0] == 0o700


def test_replace_file_atomically_keeps_old_content_when_sync_fails(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    replace_file_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(DataError, match="file: cannot be written: no space"):
        replace_file_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
