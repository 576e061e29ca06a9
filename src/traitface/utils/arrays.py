"""Array type aliases and small array operations."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating[Any]]
type Float32Array = NDArray[np.float32]
type IntArray = NDArray[np.integer[Any]]
type Int8Array = NDArray[np.int8]
type UInt8Array = NDArray[np.uint8]
type BoolArray = NDArray[np.bool_]
type StrArray = NDArray[np.str_]
type RgbImage = NDArray[Any]
"""RGB pixels with dtype uint8 and shape (height, width, 3). OpenCV's stubs do not preserve the dtype."""


def factorize[Value: Hashable](values: Iterable[Value]) -> tuple[IntArray, list[Value]]:
    """Return each value's index among the unique values, and those values in order of first occurrence."""
    indices: dict[Value, int] = {}
    return np.array([indices.setdefault(value, len(indices)) for value in values], int), list(indices)


def l2_normalize(vectors: FloatArray) -> NDArray[Any]:
    """Scale the vectors along the last axis to unit length, keeping the dtype. Zero vectors stay zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def split_into_chunks(indices: IntArray, chunk_size: int = 4096) -> Iterator[IntArray]:
    """Yield consecutive slices of at most `chunk_size` rows. An empty array yields none."""
    return (indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size))
