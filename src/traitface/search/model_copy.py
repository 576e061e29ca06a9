"""The copy of its model that an index carries, and finding the model of an index that has none."""

import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from traitface.errors import ModelError
from traitface.model.model import Model
from traitface.model.serialization import BUILTIN_MODELS, load_detector, load_model, read_model, save_model
from traitface.search.storage import IndexManifest
from traitface.utils.filesystem import RESERVED_PREFIX

_DIRECTORY_PREFIX = "_model-"


def load_index_model(index: Path, detector: str | os.PathLike[str] | None = None) -> Model:
    """Load the model that made an index.

    Args:
        index: The index directory.
        detector: As in `load_model`.

    Returns:
        The index's copy of the model. If it has no valid copy, the model that it names or any built-in
        model, whichever has the index's fingerprint.

    Raises:
        ModelError: No such model is found.
    """
    manifest = IndexManifest.read(index)
    face_detector, first_error = load_detector(detector), None
    for name, directory in _list_model_sources(index, manifest):
        try:
            model = read_model(directory, name, face_detector) if directory else load_model(name, detector)
        except ModelError as error:
            first_error = first_error or error
            continue
        if model.fingerprint == manifest.fingerprint:
            manifest.check_model(model, index)
            return model
    raise ModelError(
        f"{index}: its model ({manifest.model}, fingerprint {manifest.fingerprint}) is not available"
        f"{f' ({first_error})' if first_error else ''}; give it with --model, or migrate the index with "
        "`traitface index --model default`"
    )


def _list_model_sources(index: Path, manifest: IndexManifest) -> Iterator[tuple[str, Path | None]]:
    if manifest.model_directory:
        yield manifest.model, index / Path(manifest.model_directory).name
    yield from ((name, None) for name in dict.fromkeys((manifest.model, *BUILTIN_MODELS)))


def save_model_copy(model: Model, index: Path) -> str:
    """Save `model` in a new subdirectory of `index`, and return the subdirectory's name."""
    name = f"{_DIRECTORY_PREFIX}{uuid.uuid4().hex[:16]}"
    save_model(model, index / name)
    return name


def remove_unused_model_copies(index: Path, manifest: IndexManifest) -> None:
    """Remove replaced copies, and the temporary directories of interrupted ones."""
    for path in index.iterdir():
        is_copy = path.name.startswith((_DIRECTORY_PREFIX, RESERVED_PREFIX)) and path.is_dir()
        if is_copy and path.name != manifest.model_directory:
            shutil.rmtree(path)
