"""Telling whether a file is the one that was indexed."""

import hashlib
import os
from pathlib import Path
from typing import Literal, NamedTuple

import xxhash

type FileStatus = Literal["current", "changed", "missing"]


class FileSignature(NamedTuple):
    """Metadata that changes when a file is edited, replaced or renamed. Format 1 has only the first two."""

    size: int
    mtime_ns: int
    ctime_ns: int = 0
    inode: int = 0

    @classmethod
    def from_stat(cls, status: os.stat_result) -> FileSignature:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % 2**63)


class FileRecord(NamedTuple):
    """What an index stores about an image file. Format 1 has no content hash."""

    signature: FileSignature
    content_hash: str | None


def compute_content_hash(path: Path) -> str:
    """Return the file's XXH3-128 hash as 32 hexadecimal digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def get_file_status(path: Path, record: FileRecord) -> FileStatus:
    """Compare a file with its record. The file is read only if its signature does not decide."""
    try:
        signature = FileSignature.from_stat(path.stat())
        if record.content_hash is None:
            is_current = signature[:2] == record.signature[:2]
        else:
            is_current = signature == record.signature or (
                signature.size == record.signature.size and compute_content_hash(path) == record.content_hash
            )
    except OSError:
        return "missing"
    return "current" if is_current else "changed"
