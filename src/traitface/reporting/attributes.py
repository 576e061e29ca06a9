"""The rules for putting attributes into words, in reasons, conditions and descriptions."""

from collections.abc import Iterable
from typing import NamedTuple

from traitface.model.model import Model
from traitface.traits.catalog import ATTRIBUTE_CATALOG, MISNAMED_ATTRIBUTES, get_attribute_phrase
from traitface.traits.types import Trait, TraitVector
from traitface.verification.quality_flags import UNUSABLE
from traitface.verification.regions import MIN_VISIBILITY
from traitface.verification.results import Comparison, Evidence

CONDITION_ATTRIBUTES = frozenset(
    (
        *("Smiling", "Frowning", "Mouth Closed", "Mouth Partially Open", "Mouth Wide Open", "Teeth Visible"),
        *("Eye Width", "Eyeglasses", "Sunglasses", "Wearing Hat", "Wearing Lipstick", "Shiny Skin"),
        *("Obstructed Forehead", "Semi-Obscured Forehead"),
        *(name for name, attribute in ATTRIBUTE_CATALOG.items() if attribute.region == "photo"),
    )
)
"""Expression, things worn, and lighting: they describe the photograph, and are never reasons."""

_COMMON_ATTRIBUTES = frozenset(
    ("Color Photo", "No Eyewear", "Eyes Open", "No Beard", "Teeth Not Visible", "Visible Forehead")
)
_OMITTED_ATTRIBUTES = _COMMON_ATTRIBUTES.union(MISNAMED_ATTRIBUTES)
# CelebA's "High Cheekbones" label largely follows smiling, so it would word an expression as a reason.
_NON_REASON_ATTRIBUTES = CONDITION_ATTRIBUTES | _OMITTED_ATTRIBUTES | {"High Cheekbones"}
_ENCLOSING_REGIONS = {"eyebrows": "eyes", "upper lip": "mouth", "hair": "forehead"}
_MIN_PRESENT_SCORE, _MAX_ABSENT_SCORE = 0.8, -0.8  # probabilities of 90% and 10%
_MIN_LOG10_LR_CHANGE = 0.04  # a reason must change the likelihood ratio by 10%
_MAX_REASONS_PER_DIRECTION = 3


class Reason(NamedTuple):
    """One attribute's evidence as a phrase, such as "both show bushy eyebrows"."""

    text: str
    contribution: float
    region: str


def select_reasons(result: Comparison, model: Model, supports_match: bool) -> list[Reason]:
    """Select the attributes that are certain and visible in both faces, and that move the ratio.

    Args:
        result: The comparison to explain.
        model: The model that made `result`.
        supports_match: Whether to select positive contributions rather than negative ones.

    Returns:
        The reasons, strongest first. Empty if a face is unusable.
    """
    if any(UNUSABLE in flags for flags in result.weaknesses):
        return []
    hidden_regions = {item.region for item in result.regions if not all(item.visible)}
    signed_slope = model.require_verifier()[1].slope * (1 if supports_match else -1)
    reasons = [
        Reason(text, item.contribution, item.region)
        for item in result.evidence
        if item.kind == "attribute" and item.contribution * signed_slope >= _MIN_LOG10_LR_CHANGE
        if _ENCLOSING_REGIONS.get(item.region, item.region) not in hidden_regions
        if (text := _format_reason(model.available_inputs[model.trait_indices[item.trait]], item))
    ]
    return reasons[:_MAX_REASONS_PER_DIRECTION]


def _format_reason(trait: Trait, item: Evidence) -> str | None:
    if item.a is None or item.b is None or trait.report_threshold is None:
        return None
    if trait.name in _NON_REASON_ATTRIBUTES:
        return None
    threshold = max(trait.report_threshold, _MIN_PRESENT_SCORE)
    min_score, max_score = sorted((item.a, item.b))
    if item.contribution > 0 and min_score > threshold:
        return f"both show {get_attribute_phrase(trait.name)}"
    if item.contribution < 0 and min_score < _MAX_ABSENT_SCORE and max_score > threshold:
        return f"only {'A' if item.a > item.b else 'B'} shows {get_attribute_phrase(trait.name)}"
    return None


def format_appearance(summary: Iterable[str], vector: TraitVector, model: Model) -> str:
    """Join the phrases of the attributes in `summary` that are informative and in a visible region."""
    phrases = []
    for name in summary:
        region = model.traits[model.trait_indices[name]].region
        is_visible = model.get_visibility(vector, _ENCLOSING_REGIONS.get(region, region)) >= MIN_VISIBILITY
        if is_visible and name not in CONDITION_ATTRIBUTES and name not in _OMITTED_ATTRIBUTES:
            phrases.append(get_attribute_phrase(name))
    return ", ".join(phrases)


def format_conditions(summary: Iterable[str], vector: TraitVector, model: Model) -> str:
    """Join the phrases of the conditions in `summary`. A hidden mouth has no expression."""
    is_mouth_visible = model.get_visibility(vector, "mouth") >= MIN_VISIBILITY
    return ", ".join(
        get_attribute_phrase(name)
        for name in summary
        if name in CONDITION_ATTRIBUTES and name not in _OMITTED_ATTRIBUTES
        if is_mouth_visible or ATTRIBUTE_CATALOG[name].region != "mouth"
    )
