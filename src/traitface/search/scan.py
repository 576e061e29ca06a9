"""Listing the image files below a directory."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from traitface.errors import SettingError, format_error
from traitface.imaging.io import IMAGE_SUFFIXES, RAW_SUFFIXES
from traitface.search.files import FileSignature

# Directories of deleted files, snapshots, thumbnails and previews.
GENERATED_DIRECTORY_PATTERNS = (
    *("@eaDir", "#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "~snapshot"),  # NAS systems
    *("$RECYCLE.BIN", "RECYCLER", "System Volume Information", "lost+found"),  # operating systems
    *("__MACOSX", "Network Trash Folder"),
    *("*.lrdata", "CaptureOne/Cache", "*.cocatalog/Cache"),  # Lightroom and Capture One
    *(f"*.photoslibrary/{name}" for name in ("resources", "private")),  # Apple Photos, iPhoto and Aperture
    *(
        f"*.{suffix}/{name}"
        for suffix in ("photolibrary", "aplibrary")
        for name in ("Thumbnails", "Previews")
    ),
)
_CACHE_MARKER_FILES = frozenset(("CACHEDIR.TAG", ".ppstorage"))  # the latter is PhotoPrism's
_CAMERA_OUTPUT_SUFFIXES = frozenset((".jpg", ".jpeg", ".heic", ".hif"))
_MIN_UNMOUNTED_IMAGE_COUNT = 20


def normalize_exclude_pattern(pattern: str, root: Path) -> str:
    """Rewrite a pattern that starts with `./` or with `root` so that it starts with `/`."""
    normalized = pattern.replace(os.sep, "/")
    for prefix in (root.absolute().as_posix(), root.resolve().as_posix(), "."):
        if normalized.startswith(f"{prefix}/"):
            normalized = normalized.removeprefix(prefix)
            break
    if not (normalized := normalized.rstrip("/")):
        raise SettingError(f"exclude: expected a pattern for paths below {root}, got {pattern!r}")
    return normalized


def _compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """Match relative paths at any depth, or only from the root if the pattern starts with a slash."""
    expressions = [
        glob.translate(text[1:] if text[0] == "/" else f"**/{text}", recursive=True, seps="/")
        for pattern in patterns
        for text in {pattern, glob.escape(pattern)}  # "[2020] Rome" is also taken literally
    ]
    return re.compile("|".join(expressions) or "(?!)", re.IGNORECASE)


_GENERATED_DIRECTORIES = _compile_patterns(GENERATED_DIRECTORY_PATTERNS)


def _list_parents(name: str) -> list[str]:
    return [name[:index] for index, character in enumerate(name) if character == "/"]


class DirectoryScan:
    """The image files below `root`, by name: the path relative to `root`, with forward slashes.

    Hidden entries and `index_directory` are ignored.

    Attributes:
        signatures: The signature of each image to index.
        unreachable: The error message for each file or directory that cannot be read. The root is ".".
        excluded: The files and directories that are generated or that match an exclude pattern.
        skipped: The other files that are not indexed, and symbolic links to directories.
    """

    def __init__(self, root: Path, exclude_patterns: Sequence[str], index_directory: Path) -> None:
        self.root = root
        self.signatures: dict[str, FileSignature] = {}
        self.unreachable: dict[str, str] = {}
        self.excluded: set[str] = set()
        self.skipped: set[str] = set()
        self._exclude_regex = _compile_patterns(exclude_patterns)
        self._index_directory = index_directory.resolve()
        self._links: list[str] = []
        self._scan_tree(".")

    def follow_indexed_links(self, indexed_names: Collection[str]) -> None:
        """Also scan each indexed subdirectory that a link to a directory outside the root has replaced."""
        if not self._links:
            return
        indexed_directories = {parent for name in indexed_names for parent in _list_parents(name)}
        for name in self._links:  # grows while it is iterated
            target = (self.root / name).resolve()
            if name in indexed_directories and not target.is_relative_to(self.root):
                self.skipped.discard(name)
                self._scan_tree(name)

    def mark_unreachable(self, name: str, error: OSError) -> None:
        self.signatures.pop(name, None)
        self.unreachable[name] = f"cannot be read: {format_error(error)}"

    def mark_emptied_directories(self, missing_names: Iterable[str]) -> None:
        """Treat an empty directory that held many images as the mount point of an unmounted volume."""
        counts = Counter(parent for name in missing_names for parent in _list_parents(name))
        for name, count in counts.items():
            path = self.root / name
            if count >= _MIN_UNMOUNTED_IMAGE_COUNT and path.is_dir() and not any(path.iterdir()):
                self.unreachable[name] = f"is empty, but held {count:,} photographs; remove it to drop them"

    def is_unreachable(self, name: str) -> bool:
        return any(path in self.unreachable for path in (name, ".", *_list_parents(name)))

    def is_omitted(self, name: str) -> bool:
        """Return whether the scan left the file out on purpose."""
        return name in self.skipped or any(path in self.excluded for path in (name, *_list_parents(name)))

    def count_skipped_by_extension(self) -> dict[str, int]:
        """Return the counts in descending order. A file without an extension counts under ""."""
        return dict(Counter(sorted(_split_extension(name)[1] for name in self.skipped)).most_common())

    def _scan_tree(self, top_directory: str) -> None:
        pending = [top_directory]
        while pending:
            directory = pending.pop()
            try:
                with os.scandir(self.root / directory) as iterator:
                    entries = {entry.name: entry for entry in iterator}
            except OSError as error:
                self.mark_unreachable(directory, error)
                continue
            is_immich_cache = ".immich" in entries and Path(directory).name == "thumbs"
            if directory != "." and (is_immich_cache or not _CACHE_MARKER_FILES.isdisjoint(entries)):
                self.excluded.add(directory)
            else:
                pending += reversed(self._scan_entries("" if directory == "." else f"{directory}/", entries))

    def _scan_entries(self, prefix: str, entries: dict[str, os.DirEntry[str]]) -> list[str]:
        """Record the files of one directory, and return its subdirectories."""
        subdirectories, raw_stems, camera_output_stems = [], {}, set()
        for filename, entry in sorted(entries.items()):
            name, (stem, extension) = prefix + filename, _split_extension(filename)
            if filename.startswith("."):
                continue
            try:
                if self._exclude_regex.match(name):
                    self.excluded.add(name)
                elif entry.is_dir(follow_symlinks=False):
                    if _GENERATED_DIRECTORIES.match(name):
                        self.excluded.add(name)
                    elif Path(entry.path) != self._index_directory:
                        subdirectories.append(name)
                elif extension not in IMAGE_SUFFIXES or entry.is_dir():
                    self.skipped.add(name)
                    if entry.is_symlink():
                        self._links.append(name)
                else:
                    name.encode()
                    status = os.stat(entry.path)  # noqa: PTH116 (`entry.stat` has no inode on Windows)
                    if entry.is_file():
                        self.signatures[name] = FileSignature.from_stat(status)
                        if extension in RAW_SUFFIXES:
                            raw_stems[name] = stem
                        elif extension in _CAMERA_OUTPUT_SUFFIXES and status.st_size:
                            camera_output_stems.add(stem)
            except UnicodeEncodeError:
                self.unreachable[name] = "its name is not valid UTF-8; rename it"
            except OSError as error:
                self.mark_unreachable(name, error)
        for name, stem in raw_stems.items():
            if stem in camera_output_stems:
                del self.signatures[name]
                self.skipped.add(name)
        return subdirectories


def _split_extension(name: str) -> tuple[str, str]:
    return os.path.splitext(name.lower())  # noqa: PTH122 (pathlib is several times slower)
