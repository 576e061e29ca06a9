"""Atomic, durable and owner-only writes; output path checks; directory scans."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from traitface.errors import DataError, TraitfaceError

RESERVED_PREFIX = ".traitface-"
"""The prefix of temporary and lock files, which keeps them apart from the user's files."""

_TEMPORARY_SUFFIX = ".part"


def check_output_path(path: Path, allow_empty_directory: bool = True) -> None:
    """Raise `DataError` if `path` already exists or its nearest existing parent is not writable."""
    if path.is_symlink() or (
        path.exists() and not (allow_empty_directory and path.is_dir() and not any(path.iterdir()))
    ):
        raise DataError("already exists; choose another name or remove it", source=str(path))
    ancestor = next(parent for parent in (*path.absolute().parents, path) if os.path.lexists(parent))
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise DataError(f"cannot be written: {ancestor} is not a writable directory", source=str(path))


def make_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents with owner-only access. An existing one is unchanged.

    On Windows, `mkdir` with mode 0o700 sets an inheritable ACL for the owner, SYSTEM and administrators.
    """
    if not directory.is_dir():
        if directory.parent != directory:
            make_private_directory(directory.parent)
        directory.mkdir(0o700, exist_ok=True)
        _sync_directory(directory.parent)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a new file or directory, and move it to `path` if the block succeeds.

    The result is owner-only and synced to disk.

    Raises:
        DataError: `path` exists and is not an empty directory, or writing fails.
    """
    check_output_path(path)
    target = path.absolute()
    with _create_temporary_path(path) as temporary_path:
        yield temporary_path
        _restrict_and_sync(temporary_path)
        check_output_path(path)
        if target.is_dir() and temporary_path.is_dir():
            # It may be a mount point or a working directory, so it is filled instead of replaced.
            _restrict_permissions(target)
            files = list(temporary_path.iterdir())
            with remove_on_failure([target / file.name for file in files]):
                for file in files:
                    shutil.move(file, target)
            _restrict_and_sync(target)  # a move across file systems copies the files
        else:
            temporary_path.rename(target)


def replace_file_atomically(path: Path, content: bytes | memoryview) -> None:
    """Write an owner-only file that holds all of its old content or all of `content`, even after a crash."""
    with _create_temporary_path(path) as temporary_path:
        temporary_path.write_bytes(content)
        _restrict_and_sync(temporary_path)
        temporary_path.replace(path)


def write_html(path: Path, html: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


@contextmanager
def remove_on_failure(files: Iterable[Path]) -> Iterator[None]:
    """Delete `files` if the block raises an exception or is interrupted."""
    try:
        yield
    except BaseException:
        for file in files:
            file.unlink(missing_ok=True)
        raise


def remove_temporary_files(directory: Path) -> None:
    """Delete what killed writers left in `directory`. No other writer may be running."""
    for path in directory.glob(f"{RESERVED_PREFIX}*{_TEMPORARY_SUFFIX}"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def _create_temporary_path(path: Path) -> Iterator[Path]:
    """Yield an unused path in a new owner-only directory beside `path`.

    On Windows, a file inherits that directory's ACL and keeps it when it is renamed within the volume.
    """
    parent = path.absolute().parent
    try:
        make_private_directory(parent)
        with tempfile.TemporaryDirectory(_TEMPORARY_SUFFIX, RESERVED_PREFIX, parent) as directory:
            yield Path(directory) / "output"
        _sync_directory(parent)
    except OSError as error:
        raise DataError.from_write_error(path, error) from error


def _restrict_permissions(path: Path) -> None:
    with suppress(OSError):  # FAT and some network file systems have no permissions
        path.chmod(0o700 if path.is_dir() else 0o600)


def _restrict_and_sync(path: Path) -> None:
    _restrict_permissions(path)
    if path.is_dir():
        for child in path.iterdir():
            _restrict_and_sync(child)
        _sync_directory(path)
    else:
        _sync_path(path, os.O_RDWR)  # Windows flushes only a handle with write access


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a directory
        _sync_path(directory, os.O_RDONLY)


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
            import fcntl

            with suppress(OSError):  # network file systems support only fsync
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_format_version(
    path: Path, version: object, supported_version: int, error: type[TraitfaceError] = DataError
) -> None:
    if version != supported_version:
        raise error(
            f"has format {version!r}, but this traitface reads format {supported_version}; upgrade traitface",
            source=str(path),
        )


def walk_files(directory: Path, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """Yield the sorted relative paths of non-hidden files. A symlinked directory counts as a file."""
    if not directory.is_dir():
        raise DataError(
            f"{'is a file, not a' if directory.exists() else 'no such'} directory", source=str(directory)
        )
    for parent, subdirectories, files in os.walk(directory, onerror=on_error):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        files += [name for name in subdirectories if Path(parent, name).is_symlink()]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(directory).parts)
        yield from (prefix + name for name in sorted(files) if not name.startswith("."))
