"""Converting images to index rows: the work that is distributed over cores or machines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from traitface.errors import ModelError, PhotoError
from traitface.imaging.validation import MAX_FILE_BYTES
from traitface.model.extraction import ExtractionResult, extract_templates, select_all_faces
from traitface.model.model import Model
from traitface.search.files import compute_content_hash
from traitface.search.schema import (
    FACE_DETAILS_SCHEMA,
    FILE_SCHEMA,
    POSE_SCHEMA,
    QUALITY_SCHEMA,
    pack_simile_codes,
)
from traitface.search.storage import IndexManifest


def check_column_names(manifest: IndexManifest) -> None:
    """Raise `ModelError` if an attribute has the name of a fixed column."""
    for name in manifest.attributes:
        if name.casefold() in (*FACE_DETAILS_SCHEMA.names, *FILE_SCHEMA.names, "similes"):
            raise ModelError(f"{manifest.model}: the attribute name {name} is reserved for an index column")


def extract_image_rows(model: Model, manifest: IndexManifest, names: Sequence[str]) -> pa.Table:
    """Describe a batch of images.

    Args:
        model: The model of the index.
        manifest: Gives the root directory and the traits to store.
        names: Image paths relative to the root directory.

    Returns:
        One row for each image: its `path`, its `content_hash`, the `error` message or null, and its `faces`,
        a list of shard rows.
    """
    paths = [Path(manifest.root_directory, name) for name in names]
    # Hashing first lets the next run notice a file that changes while it is described.
    hashes = [_try_compute_hash(path) for path in paths]
    results = extract_templates(model, select_all_faces, paths)
    errors = [
        result.error or (value if isinstance(value, PhotoError) else None)
        for result, value in zip(results, hashes, strict=True)
    ]
    offsets = np.cumsum([0, *(len(result.faces) for result in results)], dtype=np.int32)
    return pa.table(
        {
            "path": pa.array(names, pa.string()),
            "content_hash": pa.array(
                [value if isinstance(value, str) else None for value in hashes], pa.string()
            ),
            "error": pa.array([error.reason if error else None for error in errors], pa.string()),
            "faces": pa.ListArray.from_arrays(offsets, _build_face_rows(model, manifest, names, results)),
        }
    )


def _try_compute_hash(path: Path) -> str | PhotoError:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return PhotoError("the file is too large")
        return compute_content_hash(path)
    except OSError as error:
        return PhotoError.from_read_error(path, error)


def _build_face_rows(
    model: Model, manifest: IndexManifest, names: Sequence[str], results: Sequence[ExtractionResult]
) -> pa.Array:
    details = [
        {
            "path": name,
            "number": number,
            "box": face.box.to_int_list(),
            "confidence": face.confidence,
            "pose": POSE_SCHEMA.to_dict(vector.metadata.pose),
            "quality": QUALITY_SCHEMA.to_dict(vector.metadata.quality),
            "weaknesses": model.get_quality_flags(vector),
            "page": face.page,
        }
        for name, result in zip(names, results, strict=True)
        for number, (face, vector) in enumerate(zip(result.faces, result.vectors, strict=True), 1)
    ]
    scores = np.array([vector.scores for result in results for vector in result.vectors], np.float32)
    scores = scores.reshape(len(details), len(model.traits))
    detail_columns = pa.array(details, pa.struct(FACE_DETAILS_SCHEMA)).flatten()
    columns = dict(zip(FACE_DETAILS_SCHEMA.names, detail_columns, strict=True))
    columns |= {name: pa.array(scores[:, model.trait_indices[name]]) for name in manifest.attributes}
    similes = scores[:, [model.trait_indices[name] for name in manifest.similes]]
    codes = model.simile_codec.encode(similes)
    columns["similes"] = pack_simile_codes(codes, as_binary=model.simile_codec.embedding_length > 0)
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))
