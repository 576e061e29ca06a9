"""Reading and writing the manifest and the Parquet shards of an index."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from traitface.errors import DataError, ModelError, format_error
from traitface.model.model import Model
from traitface.model.serialization import BUILTIN_MODELS
from traitface.search.files import FileRecord, FileSignature
from traitface.search.schema import (
    FACE_DETAILS_SCHEMA,
    FILE_SCHEMA,
    FORMAT_VERSION,
    MANIFEST_ATTRIBUTE_BY_KEY,
)
from traitface.traits.catalog import MISNAMED_ATTRIBUTES
from traitface.utils.filesystem import check_format_version, replace_file_atomically
from traitface.utils.hashing import compute_checksum, compute_fingerprint
from traitface.utils.record_schema import RecordSchema

# Readers of Parquet directories ignore names that start with an underscore or a dot.
MANIFEST_FILE = "_index.json"
MIGRATION_DIRECTORY = "_migration"

_SHARD_STEM = "faces-" + "[0-9a-f]" * 16
_METADATA_KEY = b"traitface"


@dataclass(frozen=True)
class IndexManifest:
    """The content of `_index.json`.

    Attributes:
        root_directory: The absolute path of the indexed directory.
        model: The name or path that the model was given by.
        fingerprint: The model's fingerprint.
        sensitive: Whether the sensitive attributes are stored.
        attributes: The traits that have a column each: attributes and quality traits.
        similes: The traits that the column "similes" encodes, in order.
        shard_sizes: Each shard's size in bytes after the last finished run, or None if no run has finished.
        model_directory: The subdirectory with the copy of the model. Format 1 has none.
        code_count: The number of codes in each row of the column "similes".
        revision: Changes whenever a finished run has changed a shard or the root directory.
        exclude_patterns: Glob patterns of the paths that are not indexed.
        misnamed_attributes: The attributes that queries must not use.
    """

    root_directory: str
    model: str
    fingerprint: str
    sensitive: bool
    attributes: list[str]
    similes: list[str]
    shard_sizes: dict[str, int] | None = None
    model_directory: str | None = None
    code_count: int = 0
    revision: str | None = None
    exclude_patterns: list[str] = field(default_factory=list)
    misnamed_attributes: list[str] = field(default_factory=list)

    @classmethod
    def create(cls, root_directory: Path, model: Model, sensitive: bool) -> IndexManifest:
        traits = [trait for trait in model.traits if sensitive or not trait.sensitive]
        is_builtin = model.name in BUILTIN_MODELS
        pseudo_labeled = [
            entry.get("name")
            for entry in model.card.get("attributes", ())
            if isinstance(entry, dict) and entry.get("model_labelled")
        ]
        return cls(
            str(root_directory),
            model.name if is_builtin else str(Path(model.name).absolute()),
            model.fingerprint,
            sensitive,
            attributes=[trait.name for trait in traits if trait.kind != "simile"],
            similes=[trait.name for trait in traits if trait.kind == "simile"],
            code_count=model.simile_codec.code_count,
            misnamed_attributes=[
                name for name in MISNAMED_ATTRIBUTES if is_builtin or name in pseudo_labeled
            ],
        )

    @classmethod
    def read(cls, index: Path) -> IndexManifest:
        """Read a manifest of any supported format. Raises `DataError` if it is missing or corrupt."""
        path = index / MANIFEST_FILE
        if not path.is_file():
            raise DataError(f"{index}: not an index; create one with `traitface index DIRECTORY --out INDEX`")
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) != 1:
                check_format_version(path, version, FORMAT_VERSION)
            if fields.keys().isdisjoint(("parts", "checksum")):  # the format allows that
                fields["parts"] = _read_shard_sizes(index)
            elif fields.pop("checksum", None) != _compute_manifest_checksum(fields):
                raise ValueError("its checksum does not match")
            if version == 1:
                fields["code_count"] = len(fields["similes"])
                fields["misnamed_attributes"] = list(MISNAMED_ATTRIBUTES) * (
                    fields["model"] in BUILTIN_MODELS
                )
            manifest = _MANIFEST_SCHEMA.from_dict(fields)
            names = manifest.root_directory, manifest.model, *manifest.attributes, *manifest.similes
            if not all(isinstance(name, str) for name in (*names, *manifest.exclude_patterns)):
                raise TypeError("a name is not a string")
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise _make_corrupt_manifest_error(index, format_error(error)) from error
        return manifest

    @classmethod
    def read_if_present(cls, index: Path) -> IndexManifest | None:
        return cls.read(index) if (index / MANIFEST_FILE).exists() else None

    def write(self, index: Path) -> None:
        fields = _MANIFEST_SCHEMA.to_dict(self)
        content = {"format": FORMAT_VERSION, **fields, "checksum": _compute_manifest_checksum(fields)}
        replace_file_atomically(index / MANIFEST_FILE, json.dumps(content).encode())

    def finalize(self, index: Path) -> None:
        """Write the manifest with the sizes of the shards now present, which makes them searchable."""
        mtimes = {path.name: path.stat().st_mtime_ns for path in list_shard_files(index)}
        revision = compute_fingerprint([json.dumps([self.root_directory, mtimes]).encode()])
        replace(self, shard_sizes=_read_shard_sizes(index), revision=revision).write(index)

    def list_finalized_shards(self, index: Path) -> list[IndexShard]:
        """Return the shards to search. Raises `DataError` if they differ from the last finished run's."""
        sizes = _read_shard_sizes(index)
        for path in self.list_migration_leftovers(index):
            sizes.pop(path.name, None)
        if missing_names := set(self.shard_sizes or ()) - sizes.keys():
            raise DataError(
                f"{index / min(missing_names)}: is missing; restore it, or run `traitface index` again"
            )
        if sizes != self.shard_sizes:
            raise DataError(
                f"{index}: is unfinished or partly copied; wait if it is being written, or run "
                "`traitface index` again"
            )
        return [IndexShard(index / name, self) for name in sizes]

    def list_migration_leftovers(self, index: Path) -> list[Path]:
        """Return the other model's shards, which are present while a migration commits."""
        if not (index / MIGRATION_DIRECTORY).exists():
            return []
        return [
            path
            for path in list_shard_files(index)
            if path.name not in (self.shard_sizes or ())
            and IndexShard(path, self).read_fingerprint() != self.fingerprint
        ]

    def check_model(self, model: Model, index: Path) -> None:
        """Raise `ModelError` unless `model` has the fingerprint of the index's model."""
        if model.fingerprint != self.fingerprint:
            raise ModelError(
                f"{index}: was made by another model ({self.model}, fingerprint {self.fingerprint}) than "
                f"{model.name} ({model.fingerprint}); omit --model, or migrate the index with "
                "`traitface index --model`"
            )
        expected = self.create(index, model, self.sensitive)
        if (self.attributes, self.similes, self.code_count) != (
            expected.attributes,
            expected.similes,
            expected.code_count,
        ):
            raise _make_corrupt_manifest_error(index, "its traits differ from its model's")


_MANIFEST_SCHEMA = RecordSchema(IndexManifest, MANIFEST_ATTRIBUTE_BY_KEY)


def list_shard_files(index: Path) -> list[Path]:
    return sorted(index.glob(f"{_SHARD_STEM}.parquet"))


def check_no_conflict_copies(index: Path) -> None:
    """Refuse a sync tool's copy of a shard, which duplicates rows for other Parquet readers."""
    if path := min(index.glob(f"{_SHARD_STEM}?*.parquet"), default=None):
        raise DataError(f"{path}: is a copy of one of the index's files; move it out or delete it")


def _read_shard_sizes(index: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in list_shard_files(index)}


def _compute_manifest_checksum(fields: dict[str, Any]) -> str:
    return compute_checksum(json.dumps(fields, sort_keys=True).encode())


def _make_corrupt_manifest_error(index: Path, reason: str) -> DataError:
    return DataError(
        f"{index / MANIFEST_FILE}: corrupt ({reason}); restore it, or index into a new directory"
    )


class IndexShard:
    """One Parquet file, with a row for each face. Its metadata lists its images, with or without faces."""

    def __init__(self, path: Path, manifest: IndexManifest) -> None:
        self.path, self._manifest = path, manifest

    @classmethod
    def create(cls, index: Path, manifest: IndexManifest) -> IndexShard:
        return cls(index / f"faces-{uuid.uuid4().hex[:16]}.parquet", manifest)

    def count_faces(self) -> int:
        with self._open() as file:
            return int(file.metadata.num_rows)

    def read_fingerprint(self) -> str:
        with self._open() as file:
            return str(json.loads(file.metadata.metadata[_METADATA_KEY])["fingerprint"])

    def read_records(self) -> dict[str, FileRecord]:
        with self._open() as file:
            return _parse_records(self._read_metadata(file))

    def read_columns(self, names: Sequence[str]) -> pa.Table:
        with self._open() as file:
            if set(names) <= set(file.schema_arrow.names):
                return file.read(list(names)).replace_schema_metadata()
        return self.read_faces().select(names)  # format 1

    def read_faces(self) -> pa.Table:
        """Return the rows with the columns of the current format, whichever format they are stored in."""
        with self._open() as file:
            metadata, faces = self._read_metadata(file), file.read().replace_schema_metadata()
            if metadata["format"] > 1:
                return faces
            page = FACE_DETAILS_SCHEMA.field("page")
            faces = faces.add_column(
                FACE_DETAILS_SCHEMA.names.index("page"), page, pa.nulls(len(faces), page.type)
            )
            return _append_file_columns(faces, _parse_records(metadata))

    def write(self, faces: pa.Table, records: Mapping[str, FileRecord]) -> None:
        """Replace the shard atomically. `faces` lacks the columns of `FILE_SCHEMA`, which `records` fills."""
        faces = _append_file_columns(faces, records)
        metadata = {
            "format": FORMAT_VERSION,
            "fingerprint": self._manifest.fingerprint,
            "photos": {name: [*record.signature, record.content_hash] for name, record in records.items()},
        }
        content = pa.BufferOutputStream()
        with pq.ParquetWriter(
            content, faces.schema, use_dictionary=["similes.list.element"], write_page_checksum=True
        ) as writer:
            writer.write_table(faces)
            writer.add_key_value_metadata({_METADATA_KEY: json.dumps(metadata)})
        replace_file_atomically(self.path, memoryview(content.getvalue()))

    def rewrite(self, retained: Mapping[str, tuple[str, FileRecord]]) -> None:
        """Keep only the images that are keys of `retained`, each under its new name and record."""
        if not retained:
            return self.path.unlink()
        faces = (
            self.read_faces().drop_columns(FILE_SCHEMA.names).filter(pc.field("path").isin(list(retained)))
        )
        names = pa.array([retained[name][0] for name in faces["path"].to_pylist()], faces["path"].type)
        faces = faces.set_column(faces.column_names.index("path"), "path", names)
        self.write(faces, dict(retained.values()))

    def _read_metadata(self, file: pq.ParquetFile) -> Any:
        metadata = json.loads(file.metadata.metadata[_METADATA_KEY])
        if (
            metadata["format"] not in (1, FORMAT_VERSION)
            or metadata["fingerprint"] != self._manifest.fingerprint
        ):
            raise ValueError(f"its format or model differs from that of {MANIFEST_FILE}")
        new_columns = () if metadata["format"] == 1 else ("page", *FILE_SCHEMA.names)
        if not {*self._manifest.attributes, "similes", *new_columns} <= set(file.schema_arrow.names):
            raise ValueError(f"it lacks a column that {MANIFEST_FILE} requires")
        return metadata

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with (
                self.path.open("rb") as source,
                pq.ParquetFile(source, page_checksum_verification=True) as file,
            ):
                yield file
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            raise DataError(
                f"{self.path}: cannot be read ({format_error(error)}); if it is corrupt, remove it and run "
                "`traitface index` again"
            ) from error


def _parse_records(metadata: Mapping[str, Any]) -> dict[str, FileRecord]:
    return {
        name: FileRecord(FileSignature(*values[:4]), None if metadata["format"] == 1 else values[4])
        for name, values in metadata["photos"].items()
    }


def _append_file_columns(faces: pa.Table, records: Mapping[str, FileRecord]) -> pa.Table:
    face_records = [records[name] for name in faces["path"].to_pylist()]
    columns = [record.content_hash for record in face_records], [record.signature for record in face_records]
    for column_field, values in zip(FILE_SCHEMA, columns, strict=True):
        faces = faces.append_column(column_field, pa.array(values, column_field.type))
    return faces
