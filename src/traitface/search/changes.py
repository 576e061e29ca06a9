"""Matching the records of an index with the files that a scan found."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from traitface.search.files import FileRecord, compute_content_hash
from traitface.search.scan import DirectoryScan
from traitface.search.storage import IndexShard
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress

type RecordsByShard = Mapping[IndexShard, Mapping[str, FileRecord]]


class _Entry(NamedTuple):
    shard: IndexShard
    name: str
    record: FileRecord


@dataclass
class ChangeSet:
    """How an index differs from its directory.

    Attributes:
        retained: For each shard, the new name and record of each image that stays, by its stored name.
        new_names: The files to describe: new, replaced, or unreadable in an earlier run.
        moved_names: The new names of moved files.
        removed_names: The stored names that have no file to index. Their rows are dropped.
        unreachable_names: The stored names whose files cannot be checked. Their rows stay.
    """

    retained: dict[IndexShard, dict[str, tuple[str, FileRecord]]]
    new_names: list[str] = field(default_factory=list)
    moved_names: set[str] = field(default_factory=set)
    removed_names: set[str] = field(default_factory=set)
    unreachable_names: set[str] = field(default_factory=set)


def compute_changes(records_by_shard: RecordsByShard, scan: DirectoryScan) -> ChangeSet:
    """Match records with files by signature, and then by content.

    Each file matches at most one record, so the duplicate records that a restored shard or an interrupted
    update leaves are dropped. Files that cannot be hashed are marked as unreachable in `scan`.
    """
    changes = ChangeSet({shard: {} for shard in records_by_shard})
    unmatched_files, unmatched_entries = dict(scan.signatures), []
    for shard, records in records_by_shard.items():
        for name, record in records.items():
            if unmatched_files.get(name) == record.signature:
                del unmatched_files[name]
                changes.retained[shard][name] = name, record
            else:
                unmatched_entries.append(_Entry(shard, name, record))

    sizes = {entry.record.signature.size for entry in unmatched_entries}
    files = _hash_files(
        scan, [name for name, signature in unmatched_files.items() if signature.size in sizes]
    )
    for name, entry in _match_by_content(unmatched_entries, files).items():
        del unmatched_files[name]
        changes.retained[entry.shard][entry.name] = name, files[name]
        if name != entry.name:
            changes.moved_names.add(name)
    changes.new_names = [name for name in unmatched_files if name in scan.signatures]

    missing_entries = {
        entry.name: entry
        for entry in unmatched_entries
        if entry.name not in scan.signatures and entry.name not in changes.retained[entry.shard]
    }
    scan.mark_emptied_directories(
        name for name in missing_entries if not (scan.is_unreachable(name) or scan.is_omitted(name))
    )
    for shard, name, record in missing_entries.values():
        if scan.is_unreachable(name):
            changes.retained[shard][name] = name, record
            changes.unreachable_names.add(name)
        else:
            changes.removed_names.add(name)
    return changes


def _hash_files(scan: DirectoryScan, names: list[str]) -> dict[str, FileRecord]:
    def hash_file(name: str) -> str | OSError:
        try:
            return compute_content_hash(scan.root / name)
        except OSError as error:
            return error

    records = {}
    results = track_progress(map_in_threads(hash_file, names), "Comparing file contents", len(names))
    for name, result in zip(names, results, strict=True):
        if isinstance(result, OSError):
            scan.mark_unreachable(name, result)
        else:
            records[name] = FileRecord(scan.signatures[name], result)
    return records


def _match_by_content(entries: list[_Entry], files: Mapping[str, FileRecord]) -> dict[str, _Entry]:
    """Return an entry with the same content for each file that has one, preferring the same name."""
    candidates: dict[Hashable, dict[str, _Entry]] = defaultdict(dict)
    for entry in entries:
        candidates[entry.record.content_hash or _get_format_1_key(entry.name, entry.record)][entry.name] = (
            entry
        )
    signature_counts = Counter(entry.record.signature[:2] for entry in entries)

    def may_be_swapped(name: str, entry: _Entry) -> bool:
        # Without a hash, files of equal size and mtime cannot be told apart once they have been renamed.
        return (
            entry.record.content_hash is None
            and signature_counts[entry.record.signature[:2]] > 1
            and files[name].signature.ctime_ns > entry.shard.path.stat().st_mtime_ns
        )

    matches: dict[str, _Entry] = {}
    for allow_move in (False, True):
        for name, record in files.items():
            for key in (record.content_hash, _get_format_1_key(name, record)):
                if name not in matches and (group := candidates.get(key)) and (allow_move or name in group):
                    entry = group.popitem()[1] if allow_move else group.pop(name)
                    if not may_be_swapped(name, entry):
                        matches[name] = entry
    return matches


def _get_format_1_key(name: str, record: FileRecord) -> Hashable:
    return name.rpartition("/")[2], record.signature[:2]
