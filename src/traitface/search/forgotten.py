"""Identifying a face across indexing runs, and keeping forgotten faces out of an index."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from traitface.detection.types import Box
from traitface.errors import DataError, format_error
from traitface.search.files import FileRecord
from traitface.search.schema import FILE_SCHEMA
from traitface.search.storage import IndexManifest, IndexShard, list_shard_files
from traitface.utils.filesystem import check_format_version, replace_file_atomically

FORGOTTEN_FILE = "_forgotten.json"
LOCATION_COLUMNS = ("content_hash", "page", "box", "pose")

_FORMAT_VERSION = 1
_MIN_IOU = 0.4


class FaceLocation(NamedTuple):
    """A face's position, independent of the path and the model. `page` is 0 in a single-page file."""

    content_hash: str
    page: int
    x: int
    y: int
    width: int
    height: int
    yaw: float

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.width, self.height)


def iter_face_locations(faces: pa.Table) -> Iterator[FaceLocation]:
    """Yield the location of each row of a table that has `LOCATION_COLUMNS`."""
    for batch in faces.select(LOCATION_COLUMNS).to_batches(8192):
        boxes = batch["box"].flatten().to_numpy().reshape(-1, 4).T.tolist()
        pages, yaws = (
            batch["page"].fill_null(0).to_numpy().tolist(),
            batch["pose"].field("yaw").to_numpy().tolist(),
        )
        yield from map(FaceLocation, batch["content_hash"].to_pylist(), pages, *boxes, yaws, strict=True)


class LocationMatcher:
    """Finds a face among known locations, also after another detector or a metadata edit has changed it."""

    def __init__(self, locations: Sequence[FaceLocation]) -> None:
        self._locations = locations
        self._by_image: dict[tuple[str, int], list[int]] = defaultdict(list)
        for index, location in enumerate(locations):
            self._by_image[location[:2]].append(index)
        # Equal boxes with bitwise equal yaw estimates mean equal pixels, whatever the file's hash is.
        self._by_geometry = {location[1:]: index for index, location in enumerate(locations) if location.yaw}

    def find_index(self, location: FaceLocation) -> int | None:
        """Return the index of the known location of the same face, if there is one."""
        candidates = self._by_image.get(location[:2], ())
        iou, index = max(
            ((self._locations[i].box.compute_iou(location.box), i) for i in candidates), default=(0, 0)
        )
        return index if iou >= _MIN_IOU else self._by_geometry.get(location[1:])


class ForgottenFaces:
    """The locations of the faces that an index must not store."""

    def __init__(self, locations: Iterable[FaceLocation]) -> None:
        self.locations = list(dict.fromkeys(locations))
        self._matcher = LocationMatcher(self.locations)

    @classmethod
    def read(cls, index: Path) -> ForgottenFaces:
        """Raises `DataError` if the list is corrupt, since indexing would then restore the faces."""
        if not (path := index / FORGOTTEN_FILE).exists():
            return cls(())
        try:
            content = json.loads(path.read_bytes())
            check_format_version(path, content["format"], _FORMAT_VERSION)
            return cls(
                FaceLocation._make([str(content_hash), *map(int, integers), float(yaw)])
                for content_hash, *integers, yaw in content["faces"]
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"corrupt ({format_error(error)}); restore it", source=str(path)) from error

    def write(self, index: Path) -> None:
        content = {"format": _FORMAT_VERSION, "faces": sorted(self.locations)}
        replace_file_atomically(index / FORGOTTEN_FILE, json.dumps(content).encode())

    def filter_faces(self, faces: pa.Table) -> pa.Table:
        """Return the rows that are not forgotten, from a table that has `LOCATION_COLUMNS`."""
        matches = [self._matcher.find_index(location) is not None for location in iter_face_locations(faces)]
        return faces.filter(pc.invert(pa.array(matches, pa.bool_())))

    def filter_new_faces(self, faces: pa.Table, records: Mapping[str, FileRecord]) -> pa.Table:
        """Like `filter_faces`, for rows that have no column "content_hash" yet."""
        if not self.locations:
            return faces
        hashes = pa.array([records[path].content_hash for path in faces["path"].to_pylist()], pa.string())
        return self.filter_faces(faces.append_column("content_hash", hashes)).drop_columns("content_hash")

    def erase_rows(self, index: Path, manifest: IndexManifest) -> None:
        """Rewrite the shards that hold a forgotten face. The caller locks and finalizes the index."""
        for path in list_shard_files(index) if self.locations else ():
            shard = IndexShard(path, manifest)
            if len(self.filter_faces(shard.read_columns(LOCATION_COLUMNS))) < shard.count_faces():
                faces = self.filter_faces(shard.read_faces()).drop_columns(FILE_SCHEMA.names)
                shard.write(faces, shard.read_records())
