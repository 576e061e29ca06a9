"""The indexed faces as in-memory arrays."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from traitface.alignment.quality import FaceQualityMetadata
from traitface.errors import DataError
from traitface.model.model import Model
from traitface.search.schema import (
    FACE_DETAILS_SCHEMA,
    FILE_SCHEMA,
    POSE_SCHEMA,
    QUALITY_SCHEMA,
    unpack_simile_codes,
)
from traitface.search.storage import MANIFEST_FILE, IndexManifest
from traitface.traits.types import TraitVector
from traitface.utils.arrays import FloatArray, Int8Array, IntArray
from traitface.verification.quality_flags import UNUSABLE

_DETAILS_SCHEMA = pa.schema([*FACE_DETAILS_SCHEMA, *FILE_SCHEMA])
_CHUNK_SIZE = 256  # rows that fit in the processor's cache as float32


class Gallery:
    """The N faces of an index.

    Attributes:
        attributes: Scores, shape (N, A), in the order of `manifest.attributes`.
        simile_codes: Encoded simile scores, shape (N, C).
        usable_mask: False for faces that are too degraded to compare, shape (N,).
    """

    def __init__(self, index: Path, manifest: IndexManifest) -> None:
        self.manifest = manifest
        face_counts = {shard: shard.count_faces() for shard in manifest.list_finalized_shards(index)}
        total_count = sum(face_counts.values())
        self.attributes = np.empty((total_count, len(manifest.attributes)), np.float32, order="F")
        self.simile_codes = np.empty((total_count, manifest.code_count), np.int8)
        details, start = [_DETAILS_SCHEMA.empty_table()], 0
        for shard, count in face_counts.items():
            faces, rows = shard.read_faces(), slice(start, start + count)
            codes = unpack_simile_codes(faces["similes"])
            if len(faces) != count or len(codes) != self.simile_codes[rows].size:
                raise DataError(f"{shard.path}: changed while it was read, or does not match {MANIFEST_FILE}")
            self.simile_codes[rows] = codes.reshape(self.simile_codes[rows].shape)
            for column, name in enumerate(manifest.attributes):
                self.attributes[rows, column] = faces[name].to_numpy()
            details.append(faces.select(_DETAILS_SCHEMA.names).cast(_DETAILS_SCHEMA))
            start += count
        self._details = pa.concat_tables(details).combine_chunks()
        self.usable_mask = pc.binary_join(self._details["weaknesses"], "").to_numpy() != UNUSABLE

    def __len__(self) -> int:
        return len(self.attributes)

    def get_details(self, rows: IntArray) -> list[dict[str, Any]]:
        """Return the given rows' columns other than the scores."""
        return list(self._details.take(rows).to_pylist())

    def map_simile_codes(
        self, function: Callable[[Int8Array], FloatArray], chunk_size: int = _CHUNK_SIZE
    ) -> FloatArray:
        """Apply `function` to the codes in chunks of rows, and concatenate the results."""
        starts = range(0, max(len(self), 1), chunk_size)
        return np.concatenate([function(self.simile_codes[start : start + chunk_size]) for start in starts])

    def get_trait_vectors(self, rows: IntArray, model: Model) -> list[TraitVector]:
        """Return the given rows' trait vectors, with 0 for sensitive attributes that are not stored."""
        scores = np.zeros((len(rows), len(model.traits)), np.float32)
        scores[:, self._get_stored_columns(model)] = np.hstack(
            [self.attributes[rows], model.simile_codec.decode(self.simile_codes[rows])]
        )
        metadata = (
            FaceQualityMetadata(POSE_SCHEMA.from_dict(row["pose"]), QUALITY_SCHEMA.from_dict(row["quality"]))
            for row in self._details.select(["pose", "quality"]).take(rows).to_pylist()
        )
        return [
            TraitVector(face_scores, model.fingerprint, face_metadata)
            for face_scores, face_metadata in zip(scores, metadata, strict=True)
        ]

    def zero_unstored_traits(self, probe: TraitVector, model: Model) -> TraitVector:
        """Zero the traits that the gallery lacks, so that they do not affect the ranking."""
        scores, columns = np.zeros_like(probe.scores), self._get_stored_columns(model)
        scores[columns] = probe.scores[columns]
        return replace(probe, scores=scores)

    def _get_stored_columns(self, model: Model) -> list[int]:
        return [model.trait_indices[name] for name in (*self.manifest.attributes, *self.manifest.similes)]
