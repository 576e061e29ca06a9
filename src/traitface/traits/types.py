"""Traits, trait vectors and the `Scorer` protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from traitface.alignment.crops import AlignedFace
from traitface.alignment.quality import FaceQualityMetadata
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.utils.arrays import FloatArray

type TraitKind = Literal["attribute", "simile", "condition"]

OCCLUSION_TRAIT = "Covered"
"""The quality trait that detects occlusion, for example by a mask or sunglasses."""
CORRUPTION_TRAIT = "Garbled"
"""The quality trait that estimates the identity information lost to noise, blocking, blur or dither."""
RECOGNIZABILITY_TRAIT = "Recognizability"
"""The quality trait that predicts a face's cosine with its person's other photographs."""
TYPICALITY_TRAIT = "Typicality"
"""The quality trait that predicts the score of the most similar strangers, photographed alike."""
QUALITY_TRAITS = (RECOGNIZABILITY_TRAIT, TYPICALITY_TRAIT, CORRUPTION_TRAIT, OCCLUSION_TRAIT)
"""The learned measures of a face's quality, in the order in which a calibration reads them."""


@dataclass(frozen=True)
class Trait:
    """An attribute, simile or quality trait (kind "condition").

    Attributes:
        report_threshold: The score above which a summary lists the attribute, or None for never.
        person: The reference person of a simile.
    """

    name: str
    kind: TraitKind
    region: str
    sensitive: bool = False
    report_threshold: float | None = None
    person: str | None = None


def make_attribute_trait(name: str, region: str, report_threshold: float | None) -> Trait:
    """Create an attribute trait. The catalog's region overrides `region` for the paper's attributes."""
    if attribute := ATTRIBUTE_CATALOG.get(name):
        return Trait(name, "attribute", attribute.region, attribute.sensitive, report_threshold)
    return Trait(name, "attribute", region, report_threshold=report_threshold)


def make_simile_trait(person: str, region: str) -> Trait:
    return Trait(f"{format_region(region)} like {person}", "simile", region, person=person)


def get_visibility_trait_name(region: str) -> str:
    """Return the name of the quality trait that runs from -1 for a hidden region to 1 for a visible one."""
    return f"{region.title()} Visibility"


def format_region(region: str) -> str:
    return f"whole {region}" if region in ("face", "photo") else region


@dataclass(frozen=True, eq=False)
class TraitVector:
    """A biometric template: one score in [-1, 1] for each trait of the model with `fingerprint`."""

    scores: FloatArray = field(repr=False)
    fingerprint: str
    metadata: FaceQualityMetadata = field(repr=False)


class Scorer(Protocol):
    @property
    def traits(self) -> tuple[Trait, ...]: ...

    def score(self, faces: Sequence[AlignedFace]) -> FloatArray:
        """Return scores in [-1, 1], shape (faces, traits)."""


def select_confident_attributes(traits: Sequence[Trait], scores: Mapping[str, float]) -> tuple[str, ...]:
    """Return the attributes whose score exceeds their report threshold, highest score first."""
    names = [
        trait.name
        for trait in traits
        if trait.report_threshold is not None and scores.get(trait.name, -1) > trait.report_threshold
    ]
    return tuple(sorted(names, key=lambda name: -scores[name]))
