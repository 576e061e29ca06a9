"""Storing a face's similes in few bytes."""

from collections.abc import Sequence

import numpy as np

from traitface.traits.references import RegionReferences
from traitface.utils.arrays import FloatArray, Int8Array, IntArray

SIMILE_STEPS = 127
EMBEDDING_STEPS = 300
"""Codes for each unit of an embedding's component. Components stay well below 127 / 300."""


class SimileCodec:
    """Converts a model's S similes, in the model's order, to and from C signed bytes.

    Similes of reference means are linear in a much shorter embedding, which is stored in their place and
    comes first in the codes. Any other simile takes one byte.

    Args:
        simile_count: S.
        blocks: For each region with reference means, the index of its first simile, and those means.
    """

    def __init__(self, simile_count: int, blocks: Sequence[tuple[int, RegionReferences]] = ()) -> None:
        self.simile_count = simile_count
        self._blocks: list[tuple[slice, slice, RegionReferences]] = []
        self.embedding_length = 0
        is_plain = np.ones(simile_count, bool)
        for start, references in blocks:
            similes = slice(start, start + len(references.means))
            codes = slice(self.embedding_length, self.embedding_length + references.dimension)
            self._blocks.append((similes, codes, references))
            self.embedding_length, is_plain[similes] = codes.stop, False
        self._plain_columns = np.flatnonzero(is_plain)
        self.code_count = self.embedding_length + len(self._plain_columns)

    def encode(self, similes: FloatArray) -> Int8Array:
        """Convert similes of shape (N, S) to codes of shape (N, C)."""
        parts = [
            similes[:, columns] @ references.inverse_basis * EMBEDDING_STEPS
            for columns, _, references in self._blocks
        ]
        values = np.hstack([*parts, similes[:, self._plain_columns] * SIMILE_STEPS])
        return np.rint(values).clip(-127, 127).astype(np.int8)

    def decode(self, codes: Int8Array, columns: Sequence[int] | IntArray | None = None) -> FloatArray:
        """Convert codes of shape (N, C) to all S similes, or to those with the indexes `columns`."""
        selected = np.arange(self.simile_count) if columns is None else np.asarray(columns, int)
        similes = np.empty((len(codes), len(selected)), np.float32)
        is_plain = np.isin(selected, self._plain_columns)
        positions = self.embedding_length + np.searchsorted(self._plain_columns, selected[is_plain])
        similes[:, is_plain] = codes[:, positions] / np.float32(SIMILE_STEPS)
        for block_columns, block_codes, references in self._blocks:
            in_block = (block_columns.start <= selected) & (selected < block_columns.stop)
            if in_block.any():
                basis = references.basis[selected[in_block] - block_columns.start] / EMBEDDING_STEPS
                similes[:, in_block] = (codes[:, block_codes].astype(np.float32) @ basis.T).clip(-1, 1)
        return similes
