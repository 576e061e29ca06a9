"""Checksums, fingerprints and deterministic hashes for shuffling."""

import hashlib
import zlib
from collections.abc import Iterable
from pathlib import Path

from traitface.errors import ModelError


def read_weights(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError.from_read_error(path, error) from error


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def verify_checksum(content: bytes, checksum: str, path: Path) -> bytes:
    if compute_checksum(content) != checksum:
        raise ModelError("corrupt: its checksum does not match", source=str(path))
    return content


def compute_fingerprint(contents: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()[:16]


def hash_text(text: str) -> int:
    """Return a pseudorandom sort key that is the same on every machine."""
    return zlib.crc32(text.encode(errors="surrogateescape"))


def hash_image_path(path: Path) -> int:
    return hash_text(f"{path.parent.name}/{path.name}")
