"""The reference people of similes: their mean embeddings and their pictures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traitface.utils.arrays import FloatArray, Int8Array, IntArray, UInt8Array, l2_normalize


@dataclass(frozen=True, eq=False)
class RegionReferences:
    """The linear map between one region's embedding of length D and its K similes.

    With more reference people than dimensions, the similes determine the embedding. A verifier
    therefore loses nothing by reading similes alone.

    Attributes:
        region: The region's name, or "face" for the whole face.
        means: The direction of each reference person's mean embedding, shape (K, D).
        scale: A simile is the embedding's dot product with a mean, times this. It makes a person's similes
            vary equally in every region, and keeps them within [-1, 1].
    """

    region: str
    means: Int8Array
    scale: float

    def __post_init__(self) -> None:
        if self.means.ndim != 2 or not self.scale > 0:
            raise ValueError(f"{self.region}: expected a matrix of means and a positive scale")

    @property
    def dimension(self) -> int:
        return int(self.means.shape[1])

    @cached_property
    def unit_means(self) -> FloatArray:
        return l2_normalize(self.means.astype(np.float32))

    @cached_property
    def basis(self) -> FloatArray:
        """Shape (K, D), such that `similes = embeddings @ basis.T`."""
        return self.unit_means * self.scale

    @cached_property
    def inverse_basis(self) -> FloatArray:
        """Shape (K, D), such that `embeddings = similes @ inverse_basis`."""
        basis = self.basis.astype(np.float64)
        gram = basis.T @ basis
        # The ridge matters only where there are fewer reference people than dimensions.
        inverse = np.linalg.inv(gram + np.eye(len(gram)) * (1e-9 * gram.trace() / len(gram)))
        return np.asarray(basis @ inverse, np.float32)


@dataclass(frozen=True, eq=False)
class ReferencePeople:
    """Names and pictures of the reference people. A picture is the mean of many aligned photographs.

    Attributes:
        names: K distinct names.
        picture_bytes: The WebP files of all pictures, one after another. Each shows `CONTEXT_CROP`.
        picture_sizes: The length of each file, shape (K,).
    """

    names: tuple[str, ...]
    picture_bytes: UInt8Array
    picture_sizes: IntArray

    def get_picture(self, name: str) -> bytes:
        """Return the WebP file of the person's picture."""
        index = self.names.index(name)
        start = int(self.picture_sizes[:index].sum())
        return self.picture_bytes[start : start + int(self.picture_sizes[index])].tobytes()
