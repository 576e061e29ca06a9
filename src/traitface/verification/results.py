"""The result of a comparison, and its evidence for each trait."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import numpy as np

from traitface.detection.types import Box, FaceDetection
from traitface.imaging.io import DecodedImage
from traitface.imaging.source import SourceFile
from traitface.traits.types import Trait, TraitKind, TraitVector
from traitface.utils.arrays import FloatArray, RgbImage, factorize
from traitface.verification.calibration import Verdict
from traitface.verification.regions import RegionEvidence


# The fields of these TypedDicts are the public JSON keys, and generate the OpenAPI schema.
class EvidenceData(TypedDict):
    trait: str
    kind: TraitKind
    region: str
    a: float | None
    b: float | None
    contribution: float


class FaceData(TypedDict):
    box: list[int]
    number: int
    faces_found: int


class RegionData(TypedDict):
    region: str
    contribution: float
    log10_lr: float | None
    visible: list[bool]
    closer_than: int | None
    reference_count: int | None


class ComparisonData(TypedDict):
    verdict: Verdict
    score: float
    log10_lr: float
    strength: str
    prior: float
    probability: float
    false_match_rate: float
    weaknesses: list[list[str]]
    baseline: float
    evidence: list[EvidenceData]
    faces: list[FaceData | None]
    regions: list[RegionData]
    relative_log10_lr: float | None
    quality_scores: list[float | None]
    template_sizes: NotRequired[list[int | None]]


@dataclass(frozen=True)
class Evidence:
    """A trait's scores in faces `a` and `b` (None if withheld as sensitive), and its contribution."""

    trait: str
    kind: TraitKind
    region: str
    a: float | None
    b: float | None
    contribution: float


@dataclass(frozen=True)
class SelectedFace:
    """The face that was compared.

    Attributes:
        number: Its position from the left among `faces_found` faces, counted from 1.
        pixels: The aligned crop that the model read.
        page: The page number, from 1, or None in a single-page file.
        landmarks: The five landmarks in pixels of the photograph, shape (5, 2).
        source: The file that reports crop from, or None if the image was not encoded.
    """

    box: Box
    number: int
    faces_found: int
    pixels: RgbImage = field(repr=False, compare=False)
    page: int | None = None
    landmarks: FloatArray | None = field(default=None, repr=False, compare=False)
    source: SourceFile | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_detection(
        cls, image: DecodedImage, face: FaceDetection, pixels: RgbImage, number: int = 1, faces_found: int = 1
    ) -> SelectedFace:
        return cls(
            face.box, number, faces_found, pixels, face.page, face.landmarks, SourceFile.from_image(image)
        )


@dataclass(frozen=True)
class Comparison:
    """The result of comparing two faces. It has no truth value: test `verdict`.

    Attributes:
        verdict: "same", "different" or "inconclusive".
        score: The sum of `baseline` and the contributions in `evidence`.
        log10_lr: The log10 likelihood ratio of one person against two people.
        strength: The likelihood ratio on a verbal scale.
        probability: The posterior probability of one person, given `prior`.
        false_match_rate: The target rate that set the threshold for "same".
        weaknesses: The quality flags of each face.
        evidence: One item for each verifier input, largest absolute contribution first.
        faces: The compared faces, with None for a template; empty if neither side is a photograph.
        regions: The similes' evidence by region, largest absolute contribution first.
        relative_log10_lr: The log10 likelihood ratio of one person against a parent, child or sibling, or
            None for a model that was not calibrated on relatives.
        quality_scores: Each face's quality from 0 to 100, or None for a model that does not predict it.
        template_sizes: The number of photographs in each side's template, or None if it is not a template.
        traits: The two trait vectors that were compared.
    """

    verdict: Verdict
    score: float
    log10_lr: float
    strength: str
    prior: float
    probability: float
    false_match_rate: float
    weaknesses: tuple[tuple[str, ...], tuple[str, ...]]
    baseline: float
    evidence: tuple[Evidence, ...] = field(repr=False)
    faces: tuple[SelectedFace | None, ...] = ()
    regions: tuple[RegionEvidence, ...] = field(default=(), repr=False)
    relative_log10_lr: float | None = None
    quality_scores: tuple[float | None, float | None] = (None, None)
    template_sizes: tuple[int | None, int | None] = (None, None)
    traits: tuple[TraitVector, ...] = field(default=(), repr=False, compare=False)

    def __bool__(self) -> bool:
        raise TypeError(
            'a Comparison has no truth value; test `.verdict`, which is "same", "different" or "inconclusive"'
        )

    def to_dict(self) -> ComparisonData:
        """Return the JSON object that `traitface verify --json` prints."""
        data: ComparisonData = {
            "verdict": self.verdict,
            "score": self.score,
            "log10_lr": self.log10_lr,
            "strength": self.strength,
            "prior": self.prior,
            "probability": self.probability,
            "false_match_rate": self.false_match_rate,
            "weaknesses": [list(flags) for flags in self.weaknesses],
            "baseline": self.baseline,
            "evidence": [
                {
                    "trait": item.trait,
                    "kind": item.kind,
                    "region": item.region,
                    "a": item.a,
                    "b": item.b,
                    "contribution": item.contribution,
                }
                for item in self.evidence
            ],
            "faces": [
                {"box": face.box.to_int_list(), "number": face.number, "faces_found": face.faces_found}
                if face
                else None
                for face in self.faces
            ],
            "regions": [
                {
                    "region": item.region,
                    "contribution": item.contribution,
                    "log10_lr": item.log10_lr,
                    "visible": list(item.visible),
                    "closer_than": item.closer_than,
                    "reference_count": item.reference_count,
                }
                for item in self.regions
            ],
            "relative_log10_lr": self.relative_log10_lr,
            "quality_scores": list(self.quality_scores),
        }
        if any(self.template_sizes):
            data["template_sizes"] = list(self.template_sizes)
        return data


class EvidenceBuilder:
    def __init__(self, inputs: Sequence[Trait]) -> None:
        self._labels = np.array([(trait.name, trait.kind, trait.region) for trait in inputs], object).T
        self._sensitive = np.array([trait.sensitive for trait in inputs])
        regions = [trait.region if trait.kind == "simile" else None for trait in inputs]
        self._region_codes, self._regions = factorize(regions)

    def sum_by_region(self, contributions: FloatArray) -> dict[str, float]:
        """Return the total contribution of each region's similes."""
        totals = np.bincount(self._region_codes, contributions).tolist()
        return {region: total for region, total in zip(self._regions, totals, strict=True) if region}

    def build(
        self, a: FloatArray, b: FloatArray, contributions: FloatArray, sensitive: bool
    ) -> tuple[Evidence, ...]:
        """Return the evidence for one pair of input rows, largest absolute contribution first."""
        withheld = self._sensitive & (not sensitive)
        if withheld.any():  # A contribution reveals the score, so withheld traits report their mean.
            contributions = np.where(withheld, contributions[withheld].mean(), contributions)
            a, b = (np.where(withheld, np.array(None), scores) for scores in (a, b))
        order = np.argsort(-np.abs(contributions), kind="stable")
        return tuple(
            map(
                Evidence,
                *(column[order].tolist() for column in (*self._labels, a, b, contributions)),
                strict=True,
            )
        )
