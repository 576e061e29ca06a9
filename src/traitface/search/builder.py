"""Creating an index, updating it, and migrating it to another model."""

import os
import shutil
import time
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.compute as pc

from traitface.datasets.directories import check_same_directory
from traitface.errors import DataError
from traitface.model.extraction import batch_images
from traitface.model.model import Model
from traitface.model.serialization import load_detector, resolve_model
from traitface.search.changes import RecordsByShard, compute_changes
from traitface.search.files import FileRecord
from traitface.search.forgotten import ForgottenFaces
from traitface.search.model_copy import load_index_model, remove_unused_model_copies, save_model_copy
from traitface.search.rows import check_column_names, extract_image_rows
from traitface.search.scan import DirectoryScan, normalize_exclude_pattern
from traitface.search.storage import (
    MANIFEST_FILE,
    MIGRATION_DIRECTORY,
    IndexManifest,
    IndexShard,
    check_no_conflict_copies,
    list_shard_files,
)
from traitface.utils.filesystem import RESERVED_PREFIX, remove_temporary_files
from traitface.utils.formatting import format_count
from traitface.utils.parallel import map_in_processes
from traitface.utils.progress import track_progress

# Larger shards are faster to read, and smaller ones lose less work when a run is killed.
_MAX_SHARD_BYTES = 16_000_000
_MAX_SHARD_SECONDS = 5
_LOCK_FILE = f"{RESERVED_PREFIX}lock"


@dataclass
class IndexReport:
    """The result of `build_index`. `photos` and `faces` are totals; the other fields describe this run.

    Attributes:
        photos: Photographs in the index, with or without faces.
        faces: Faces in the index.
        described: Photographs that were new or replaced.
        unchanged: Photographs found with the same path and content.
        removed: Photographs that were dropped from the index.
        other_files: Files that were skipped: other types, and RAW files beside a JPEG of the same shot.
        bad: The error message for each file or directory that could not be read, by path.
        moved: Photographs found with the same content at another path.
        skipped: `other_files` by lowercase extension, such as ".mov".
        excluded: Directories and files that are generated or that match an exclude pattern.
        imported_names: Faces that were assigned to a person by an XMP face region.
    """

    photos: int = 0
    faces: int = 0
    described: int = 0
    unchanged: int = 0
    removed: int = 0
    other_files: int = 0
    bad: dict[str, str] = field(default_factory=dict)
    moved: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    excluded: int = 0
    imported_names: int = 0


def build_index(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: Model | str | os.PathLike[str] | None = None,
    detector: str | os.PathLike[str] | None = None,
    sensitive: bool = False,
    exclude: str | Iterable[str] = (),
    clear_exclude: bool = False,
    ray: str | None = None,
) -> IndexReport:
    """Create an index of the faces below a directory, or bring an existing index up to date.

    Args:
        folder: The directory of photographs.
        out: The index directory: new, empty, or an existing index.
        model: A model, its name or its directory. By default, the index's model, or "default" for a new
            index. Another model than the index's migrates the index.
        detector: A YuNet file or a detector's directory, to use in place of the model's detector.
        sensitive: Also store the sensitive attributes. An index that has them keeps them.
        exclude: Glob patterns of paths to leave out. They are added to those that the index remembers.
        clear_exclude: Discard the remembered patterns first.
        ray: The address of a Ray cluster to run on, or "local" to start one.

    Returns:
        The counts of this run, and the files that could not be read.

    Raises:
        DataError: `folder` holds no photographs, `out` cannot be used, or a migration would lose photographs.
        ModelError: The model cannot be loaded.
    """
    root, index = Path(folder).resolve(), Path(out)
    patterns = [exclude] if isinstance(exclude, str) else exclude
    patterns = [normalize_exclude_pattern(pattern, Path(folder)) for pattern in patterns]
    scan = initial_model = None
    if not (index / MANIFEST_FILE).exists():  # fail before the index directory is created
        scan = DirectoryScan(root, patterns, index)
        _require_images(scan)
        initial_model = resolve_model(model or "default")
    with lock_index(index):
        previous = IndexManifest.read_if_present(index)
        if previous and not model:
            loaded_model = load_index_model(index)
        else:
            loaded_model = initial_model or resolve_model(model or "default")
        if detector:
            loaded_model = replace(loaded_model, detector=load_detector(detector))
        if previous and not clear_exclude:
            patterns = [*previous.exclude_patterns, *patterns]
        manifest = IndexManifest.create(
            root, loaded_model, sensitive or bool(previous and previous.sensitive)
        )
        manifest = replace(manifest, exclude_patterns=list(dict.fromkeys(patterns)))
        check_column_names(manifest)
        scan = scan or DirectoryScan(root, patterns, index)
        if previous is None:
            return _update_index(index, manifest, {}, scan, loaded_model, ray)
        return _update_or_migrate(index, previous, manifest, scan, loaded_model, ray, keep_copy=not model)


def _update_or_migrate(
    index: Path,
    previous: IndexManifest,
    manifest: IndexManifest,
    scan: DirectoryScan,
    model: Model,
    ray: str | None,
    keep_copy: bool,
) -> IndexReport:
    check_no_conflict_copies(index)
    for path in previous.list_migration_leftovers(index):
        path.unlink()
    records = _read_records(index, previous)
    indexed_names = {name for shard_records in records.values() for name in shard_records}
    scan.follow_indexed_links(indexed_names)
    is_migration = previous.fingerprint != manifest.fingerprint
    if is_migration and not scan.signatures:
        _check_nothing_lost(index, indexed_names)
    _require_images(scan)
    check_same_directory(index, Path(previous.root_directory), scan.root, indexed_names)
    if is_migration:
        return _migrate_index(index, previous, manifest, records, scan, model, ray)
    previous.check_model(model, index)
    if manifest.sensitive and not previous.sensitive:
        raise DataError(f"{index}: was made without --sensitive; index into a new directory to store those")
    manifest = replace(manifest, shard_sizes=previous.shard_sizes, revision=previous.revision)
    if keep_copy and previous.model_directory and (index / previous.model_directory).is_dir():
        manifest = replace(manifest, model_directory=previous.model_directory)
    report = _update_index(index, manifest, records, scan, model, ray)
    shutil.rmtree(index / MIGRATION_DIRECTORY, ignore_errors=True)  # an abandoned migration
    return report


def _require_images(scan: DirectoryScan) -> None:
    if not scan.root.is_dir():
        raise DataError(f"{scan.root}: {'is a file, not a' if scan.root.exists() else 'no such'} directory")
    if not scan.signatures:
        raise DataError(
            f"{scan.root}: {scan.unreachable.get('.', 'holds no photographs')}; nothing was changed"
        )


@contextmanager
def lock_index(index: Path) -> Iterator[None]:
    try:
        index.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in index.iterdir() if not path.name.startswith(RESERVED_PREFIX)}
        if names and MANIFEST_FILE not in names:
            raise DataError(f"{index}: already exists and is not an index; choose another name")
        if not names:
            index.chmod(0o700)
        with filelock.FileLock(index / _LOCK_FILE, timeout=0):
            remove_temporary_files(index)
            yield
    except filelock.Timeout as error:
        raise DataError(f"{index}: another `traitface index` is writing to it") from error
    except OSError as error:
        raise DataError.from_write_error(index, error) from error


def _read_records(index: Path, manifest: IndexManifest) -> RecordsByShard:
    shards = (IndexShard(path, manifest) for path in list_shard_files(index))
    return {shard: shard.read_records() for shard in shards}


def _update_index(
    index: Path,
    manifest: IndexManifest,
    records: RecordsByShard,
    scan: DirectoryScan,
    model: Model,
    ray: str | None,
    forgotten: ForgottenFaces | None = None,
) -> IndexReport:
    """Drop outdated rows before adding new ones, so that an interrupted run leaves no duplicates."""
    forgotten = forgotten or ForgottenFaces.read(index)
    changes = compute_changes(records, scan)
    if not (index / MANIFEST_FILE).exists():
        manifest.write(index)  # marks the directory as an index before anything else is in it
    manifest = replace(manifest, model_directory=manifest.model_directory or save_model_copy(model, index))
    manifest.write(index)
    remove_unused_model_copies(index, manifest)
    for shard, retained in changes.retained.items():
        if retained != {name: (name, record) for name, record in records[shard].items()}:
            shard.rewrite(retained)
    forgotten.erase_rows(index, manifest)  # completes an interrupted `forget`, and covers restored shards

    batches = list(batch_images(changes.new_names, lambda name: scan.signatures[name].size))
    title = f"Indexing {format_count(len(changes.new_names), 'photograph')}"
    with closing(_extract_batches(model, manifest, batches, ray)) as tables:
        errors = _write_shards(track_progress(tables, title, len(batches)), index, manifest, scan, forgotten)
    manifest.finalize(index)

    retained_count = sum(map(len, changes.retained.values()))
    described_count = len(changes.new_names) - len(errors)
    return IndexReport(
        photos=retained_count + described_count,
        faces=sum(IndexShard(path, manifest).count_faces() for path in list_shard_files(index)),
        described=described_count,
        unchanged=retained_count - len(changes.moved_names) - len(changes.unreachable_names),
        removed=len(changes.removed_names),
        other_files=len(scan.skipped),
        bad={str(scan.root / name): reason for name, reason in (scan.unreachable | errors).items()},
        moved=len(changes.moved_names),
        skipped=scan.count_skipped_by_extension(),
        excluded=len(scan.excluded),
    )


def _migrate_index(
    index: Path,
    previous: IndexManifest,
    manifest: IndexManifest,
    records: RecordsByShard,
    scan: DirectoryScan,
    model: Model,
    ray: str | None,
) -> IndexReport:
    """Build a complete index in a subdirectory, then commit it with one atomic write of the manifest."""
    changes = compute_changes(records, scan)
    missing_names = {name for name in changes.removed_names if not scan.is_omitted(name)}
    _check_nothing_lost(index, changes.unreachable_names | missing_names)

    staging = index / MIGRATION_DIRECTORY
    staged = IndexManifest.read_if_present(staging)
    if staged is None or (staged.fingerprint, staged.attributes) != (
        manifest.fingerprint,
        manifest.attributes,
    ):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
    report = _update_index(
        staging, manifest, _read_records(staging, manifest), scan, model, ray, ForgottenFaces.read(index)
    )
    indexed_names = changes.moved_names.union(*records.values())
    _check_nothing_lost(index, [name for name in indexed_names if str(scan.root / name) in report.bad])

    staged = IndexManifest.read(staging)
    previous.write(index)  # a format 1 manifest may not list its shards
    for path in (*list_shard_files(staging), staging / str(staged.model_directory)):
        path.rename(index / path.name)
    staged.write(index)
    for shard in records:
        shard.path.unlink()
    remove_unused_model_copies(index, staged)
    shutil.rmtree(staging)
    return replace(report, removed=len(changes.removed_names))


def _check_nothing_lost(index: Path, lost_names: Collection[str]) -> None:
    if lost_names:
        raise DataError(
            f"{index}: not migrated, because {format_count(len(lost_names), 'photograph')} of it cannot be "
            f"found or read, such as {min(lost_names)}; restore the files, or drop them with --exclude or "
            "with a run without --model"
        )


def _extract_batches(
    model: Model, manifest: IndexManifest, batches: Sequence[list[str]], ray: str | None
) -> Generator[pa.Table]:
    extract_batch = partial(extract_image_rows, model, manifest)
    if ray and batches:
        from traitface.search.ray_backend import map_on_ray

        yield from map_on_ray(ray, extract_batch, batches)
    else:
        yield from map_in_processes(extract_batch, batches)


def _write_shards(
    batches: Iterable[pa.Table],
    index: Path,
    manifest: IndexManifest,
    scan: DirectoryScan,
    forgotten: ForgottenFaces,
) -> dict[str, str]:
    """Return the error message of each unreadable image. The next run retries those."""
    errors = {}
    for images in _merge_batches(batches):
        records = {}
        for row in images.drop_columns("faces").to_pylist():
            if row["error"]:
                errors[row["path"]] = row["error"]
            else:
                records[row["path"]] = FileRecord(scan.signatures[row["path"]], row["content_hash"])
        if records:
            faces = pc.list_flatten(images["faces"].filter(images["error"].is_null())).combine_chunks()
            faces = forgotten.filter_new_faces(pa.Table.from_struct_array(faces), records)
            IndexShard.create(index, manifest).write(faces, records)
    return errors


def _merge_batches(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    pending, byte_count, start_time = [], 0, time.monotonic()
    for batch in batches:
        pending.append(batch)
        byte_count += batch.nbytes
        if byte_count > _MAX_SHARD_BYTES or time.monotonic() - start_time > _MAX_SHARD_SECONDS:
            yield pa.concat_tables(pending)
            pending, byte_count, start_time = [], 0, time.monotonic()
    if pending:
        yield pa.concat_tables(pending)
