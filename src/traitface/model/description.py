"""The result of `describe` for one face."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import numpy as np

from traitface.alignment.quality import Pose, Quality
from traitface.detection.types import Box, FaceDetection
from traitface.traits.catalog import resolve_exclusions
from traitface.traits.types import Trait, TraitKind, TraitVector, select_confident_attributes
from traitface.verification.quality_flags import UNUSABLE


# The fields of these TypedDicts are the public JSON keys, and generate the OpenAPI schema.
class PoseData(TypedDict):
    yaw: float
    pitch: float
    roll: float
    confidence: float


class QualityData(TypedDict):
    face_height: float
    bits_per_pixel: float | None
    sharpness: float
    contrast: float
    score: float | None
    components: dict[str, int]
    acceptable: bool
    retake_reason: str | None


class DescriptionData(TypedDict):
    path: str | None
    number: int
    page: NotRequired[int]
    box: list[int]
    confidence: float
    points: list[list[float]]
    summary: list[str]
    attributes: dict[str, float]
    similes: dict[str, float]
    pose: PoseData
    quality: QualityData
    weaknesses: list[str]


@dataclass(frozen=True, eq=False)
class Description:
    """One detected face and its traits.

    Attributes:
        path: The image's path, or None if the image was not given as a path.
        number: The face's position, by page and then from the left, counted from 1.
        confidence: The detector's confidence.
        points: The five landmarks as (x, y), in pixels.
        summary: The attributes that exceed their report threshold, highest score first.
        attributes: Score in [-1, 1] by attribute name.
        similes: Score in [-1, 1] by simile name.
        weaknesses: The face's quality flags.
        traits: The trait vector that `Model.compare` takes.
        page: The page number, from 1, or None in a single-page file.
    """

    path: str | None
    number: int
    box: Box
    confidence: float
    points: tuple[tuple[float, float], ...] = field(repr=False)
    summary: tuple[str, ...] = field(repr=False)
    attributes: dict[str, float] = field(repr=False)
    similes: dict[str, float] = field(repr=False)
    pose: Pose
    quality: Quality
    weaknesses: tuple[str, ...]
    traits: TraitVector = field(repr=False)
    page: int | None = None

    def to_dict(self) -> DescriptionData:
        """Return the JSON object that `traitface describe --json` prints for this face."""
        data: DescriptionData = {
            "path": self.path,
            "number": self.number,
            "box": self.box.to_int_list(),
            "confidence": self.confidence,
            "points": [[round(x, 1), round(y, 1)] for x, y in self.points],
            "summary": list(self.summary),
            "attributes": dict(self.attributes),
            "similes": dict(self.similes),
            "pose": {
                "yaw": self.pose.yaw,
                "pitch": self.pose.pitch,
                "roll": self.pose.roll,
                "confidence": self.pose.confidence,
            },
            "quality": {
                "face_height": self.quality.face_height,
                "bits_per_pixel": self.quality.bits_per_pixel,
                "sharpness": self.quality.sharpness,
                "contrast": self.quality.contrast,
                "score": self.quality.score,
                "components": dict(self.quality.components),
                "acceptable": self.quality.acceptable,
                "retake_reason": self.quality.retake_reason,
            },
            "weaknesses": list(self.weaknesses),
        }
        if self.page is not None:
            data["page"] = self.page
        return data


class DescriptionBuilder:
    """Groups a model's traits once; grouping them for each face would add 5% to its time."""

    def __init__(self, traits: Sequence[Trait], sensitive: bool) -> None:
        self._attributes = _TraitSelection(traits, "attribute", sensitive)
        self._similes = _TraitSelection(traits, "simile", sensitive)
        self._reportable_traits = [trait for trait in traits if trait.report_threshold is not None]

    def build(
        self,
        path: str | None,
        number: int,
        face: FaceDetection,
        vector: TraitVector,
        flags: tuple[str, ...],
        quality: Quality,
    ) -> Description:
        attributes = resolve_exclusions(self._attributes.get_scores(vector))
        return Description(
            path=path,
            number=number,
            box=face.box,
            confidence=face.confidence,
            points=tuple((x, y) for x, y in face.landmarks.tolist()),
            summary=()
            if UNUSABLE in flags
            else select_confident_attributes(self._reportable_traits, attributes),
            attributes=attributes,
            similes=self._similes.get_scores(vector),
            pose=vector.metadata.pose,
            quality=quality,
            weaknesses=flags,
            traits=vector,
            page=face.page,
        )


class _TraitSelection:
    def __init__(self, traits: Sequence[Trait], kind: TraitKind, sensitive: bool) -> None:
        self._indices = np.flatnonzero(
            [trait.kind == kind and (sensitive or not trait.sensitive) for trait in traits]
        )
        self._names = [traits[index].name for index in self._indices.tolist()]

    def get_scores(self, vector: TraitVector) -> dict[str, float]:
        return dict(zip(self._names, vector.scores[self._indices].tolist(), strict=True))
