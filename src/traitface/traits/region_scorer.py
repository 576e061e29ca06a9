"""The traits of the model `default`: attributes, quality, visibility, and similes of reference means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np

from traitface.alignment.crops import CANONICAL_TO_CONTEXT, AlignedFace
from traitface.traits.references import ReferencePeople, RegionReferences
from traitface.traits.types import (
    QUALITY_TRAITS,
    Trait,
    get_visibility_trait_name,
    make_simile_trait,
)
from traitface.utils.arrays import FloatArray, UInt8Array
from traitface.utils.onnx_model import OnnxModel

CENTRAL_REGIONS = ("eyes", "nose", "mouth")
_FADE_START, _FADE_END = 0.1, 0.45  # between these visibilities, a region's similes fade in from 0
_POINTS_PER_SIDE = 6
_CELL_CHANNELS = 12


class FaceEmbeddings(NamedTuple):
    """The face network's results for N faces with R regions.

    Attributes:
        embeddings: For each region and then the whole face, an array of shape (N, D). A region's length
            says how informative it is, and is 0 where the region is hidden.
        visibility: The visible fraction of each region, shape (N, R).
        attribute_logits: Shape (N, attribute_count).
        conditions: The scores of `QUALITY_TRAITS`, shape (N, 4).
    """

    embeddings: list[FloatArray]
    visibility: FloatArray
    attribute_logits: FloatArray
    conditions: FloatArray


@dataclass(frozen=True, eq=False)
class RegionNetwork:
    """A network that gives an embedding for each region and for the whole face.

    Attributes:
        network: Takes cells of 2x2 RGB pixels, and returns the fields of the training code's `FaceOutputs`.
        sampling_map: The position (x, y) in the aligned crop of each input pixel, as OpenCV counts them.
        rectangles: For each region, its rectangles (left, top, right, bottom) in the canonical frame.
        dimensions: The length of each region's embedding, and then the whole face's.
    """

    network: OnnxModel
    sampling_map: FloatArray
    rectangles: dict[str, FloatArray]
    dimensions: tuple[int, ...]

    def sample_cells(self, faces: Sequence[AlignedFace]) -> UInt8Array:
        """Return the network's input, shape (N, cell_count, 12)."""
        cells = [
            cv2.remap(face.pixels, self.sampling_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for face in faces
        ]
        return np.array(cells, np.uint8).reshape(len(faces), -1, _CELL_CHANNELS)

    def embed(self, faces: Sequence[AlignedFace]) -> FaceEmbeddings:
        outputs = self.network(self.sample_cells(faces))
        region_count = len(self.rectangles)
        ends = list(accumulate((*self.dimensions, region_count, region_count)))
        *embeddings, _, visibility_logits, attribute_logits, quality = np.split(outputs, [*ends, -4], axis=1)
        visibility = np.minimum(
            0.5 + 0.5 * np.tanh(visibility_logits / 2), [self._measure_framing(face) for face in faces]
        ).astype(np.float32)
        weights = ((visibility - _FADE_START) / (_FADE_END - _FADE_START)).clip(0, 1)
        for embedding, weight in zip(embeddings, weights.T, strict=False):
            embedding *= weight[:, None]
        occlusion = 1 - 2 * visibility[:, [name in CENTRAL_REGIONS for name in self.rectangles]].min(axis=1)
        conditions = np.column_stack([quality[:, 1:3].clip(-1, 1), np.tanh(quality[:, 3] / 2), occlusion])
        return FaceEmbeddings(embeddings, visibility, attribute_logits, conditions)

    def _measure_framing(self, face: AlignedFace) -> FloatArray:
        """Return the fraction of each region that lies inside the photograph."""
        points, weights = self._region_points
        if face.to_image is None:
            return np.ones(weights.shape[1])
        is_inside = (np.abs(points @ face.to_image.T - 0.5) <= 0.5).all(axis=1)
        fractions: FloatArray = is_inside @ weights
        return fractions

    @cached_property
    def _region_points(self) -> tuple[FloatArray, FloatArray]:
        """Homogeneous crop coordinates of points spread over all regions, and their weight in each region."""
        steps = (np.arange(_POINTS_PER_SIDE) + 0.5) / _POINTS_PER_SIDE
        rows = [
            (left + (right - left) * x, top + (bottom - top) * y, 1, index)
            for index, rectangles in enumerate(self.rectangles.values())
            for left, top, right, bottom in rectangles.tolist()
            for y in steps
            for x in steps
        ]
        points, indexes = np.split(np.array(rows), [3], axis=1)
        points[:, :2] = points @ CANONICAL_TO_CONTEXT.T
        is_member = indexes == np.arange(len(self.rectangles))
        return points, is_member / is_member.sum(axis=0)


@dataclass(frozen=True, eq=False)
class RegionScorer:
    """Scores the attributes, then the conditions, then each region's similes of all reference people."""

    network: RegionNetwork
    attributes: tuple[Trait, ...]
    attribute_bias: FloatArray
    people: ReferencePeople
    references: tuple[RegionReferences, ...]

    def __post_init__(self) -> None:
        expected = [(len(self.people.names), dimension) for dimension in self.network.dimensions]
        if [references.means.shape for references in self.references] != expected:
            raise ValueError(f"expected reference means of the shapes {expected}")

    @cached_property
    def traits(self) -> tuple[Trait, ...]:
        return (
            *self.attributes,
            *(Trait(name, "condition", "face") for name in QUALITY_TRAITS),
            *(Trait(get_visibility_trait_name(name), "condition", name) for name in self.network.rectangles),
            *(
                make_simile_trait(person, references.region)
                for references in self.references
                for person in self.people.names
            ),
        )

    def score(self, faces: Sequence[AlignedFace]) -> FloatArray:
        return self.score_embeddings(self.network.embed(faces))

    def score_embeddings(self, faces: FaceEmbeddings) -> FloatArray:
        columns = [
            np.tanh(faces.attribute_logits + self.attribute_bias),
            faces.conditions,
            2 * faces.visibility - 1,
            *(
                embedding @ references.basis.T
                for embedding, references in zip(faces.embeddings, self.references, strict=True)
            ),
        ]
        return np.hstack(columns, dtype=np.float32).clip(-1, 1)
