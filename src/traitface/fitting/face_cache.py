"""The aligned faces of training images, memory-mapped from a cache or from a temporary file."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import IO, Any

import numpy as np

from traitface.alignment.crops import CONTEXT_CROP, AlignedFace, detect_and_align
from traitface.alignment.quality import FaceQualityMetadata, Pose, Quality
from traitface.detection.types import Detector
from traitface.imaging.io import read_image
from traitface.utils.filesystem import replace_file_atomically
from traitface.utils.hashing import compute_fingerprint
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress

_SHARD_SIZE = 5000


class FaceCache:
    """Aligned faces, memory-mapped from shards in `directory`. An interrupted run keeps finished shards."""

    def __init__(self, detector: Detector, directory: Path) -> None:
        self._detector = detector
        self.directory = directory / f"aligned-{detector.fingerprint}"
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        self._faces: dict[str, AlignedFace | None] = {}
        for index_path in self.directory.glob("*.json"):
            self._open_shard(index_path)

    def get_faces(self, image_paths: Iterable[Path]) -> dict[Path, AlignedFace]:
        """Return the dominant face of each image, omitting images in which none is detected."""
        keys = {path: _make_cache_key(path) for path in image_paths}
        missing = [path for path, key in keys.items() if key not in self._faces]
        for start in range(0, len(missing), _SHARD_SIZE):
            paths = missing[start : start + _SHARD_SIZE]
            description = f"Detecting faces, {start + 1} to {start + len(paths)} of {len(missing)}"
            self._write_shard(paths, [keys[path] for path in paths], description)
        return {path: face for path, key in keys.items() if (face := self._faces[key])}

    def get_faces_by_identity(self, identities: Mapping[str, Sequence[Path]]) -> dict[str, list[AlignedFace]]:
        """Apply `get_faces` to the images of each identity."""
        return group_faces(
            identities, self.get_faces(path for paths in identities.values() for path in paths)
        )

    def _write_shard(self, paths: Sequence[Path], keys: Sequence[str], description: str) -> None:
        index_path = self.directory / f"{compute_fingerprint([json.dumps(keys).encode()])}.json"
        with index_path.with_suffix(".pixels").open("wb") as file:
            records = _write_faces(file, paths, self._detector, description)
        replace_file_atomically(index_path, json.dumps(list(zip(keys, records, strict=True))).encode())
        self._open_shard(index_path)

    def _open_shard(self, index_path: Path) -> None:
        records = dict(json.loads(index_path.read_text()))
        with index_path.with_suffix(".pixels").open("rb") as file:
            self._faces |= dict.fromkeys(records) | _map_faces(file, records)


def load_faces(image_paths: Iterable[Path], detector: Detector) -> dict[Path, AlignedFace]:
    """Return the same faces as `FaceCache.get_faces`, without leaving biometric data on disk.

    The pixels are mapped from a file that the operating system deletes when the faces are released or the
    process ends. An ordinary file could not be deleted on Windows while any face still maps it.
    """
    paths = list(dict.fromkeys(image_paths))
    with tempfile.TemporaryFile(prefix="traitface-") as file:
        records = _write_faces(file, paths, detector, "Detecting faces")
        return _map_faces(file, dict(zip(paths, records, strict=True)))


def group_faces(
    identities: Mapping[str, Sequence[Path]], faces: Mapping[Path, AlignedFace]
) -> dict[str, list[AlignedFace]]:
    return {name: [faces[path] for path in paths if path in faces] for name, paths in identities.items()}


def _write_faces(file: IO[bytes], paths: Sequence[Path], detector: Detector, description: str) -> list[Any]:
    """Write each face's pixels, and return its other fields as JSON data, or None if there is no face."""
    faces = map_in_threads(lambda path: detect_and_align(read_image(path), detector), paths)
    records = []
    for face in track_progress(faces, description, len(paths)):
        records.append(
            face and [face.landmarks.tolist(), *astuple(face.metadata), np.asarray(face.to_image).tolist()]
        )
        if face:
            file.write(face.pixels.data)
    file.flush()
    return records


def _map_faces[Key](file: IO[bytes], records: Mapping[Key, Any]) -> dict[Key, AlignedFace]:
    if not (detected := {key: record for key, record in records.items() if record}):
        return {}
    shape = (len(detected), CONTEXT_CROP.height, CONTEXT_CROP.width, 3)
    crops = np.asarray(np.memmap(file, np.uint8, "r", shape=shape))
    return {
        key: AlignedFace(
            pixels,
            np.array(landmarks),
            FaceQualityMetadata(Pose(*pose), Quality(*quality)),
            np.reshape(to_image, (2, 3)),
        )
        for pixels, (key, (landmarks, pose, quality, to_image)) in zip(crops, detected.items(), strict=True)
    }


def _make_cache_key(path: Path) -> str:
    status = path.stat()
    return f"{path.absolute()}:{status.st_size}:{status.st_mtime_ns}"
