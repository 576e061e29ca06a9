"""A comparison's evidence by region, as rows that the terminal and the HTML pages share."""

from collections import defaultdict
from heapq import nlargest
from typing import NamedTuple

from traitface.model.model import Model
from traitface.traits.types import TraitVector, format_region
from traitface.verification.quality_flags import UNUSABLE
from traitface.verification.regions import MIN_VISIBILITY, RegionEvidence
from traitface.verification.results import Comparison

CORRELATION_NOTE = "Regions are correlated, so their ratios do not multiply."
STRONG_SIMILE_THRESHOLD = 0.4

_TOP_SIMILE_COUNT = 3
_MIN_FULL_BAR_LOG10_LR = 3
_MIN_INFORMATIVE_RATIO = 2
_PLURAL_REGIONS = ("eyes", "eyebrows", "cheeks")


class RegionRow(NamedTuple):
    """One region's evidence in words. A text is empty where it does not apply.

    Attributes:
        bar_fraction: The signed length of the bar, in [-1, 1]. It shows the region's log10 likelihood
            ratio, or its contribution for a model without ratios by region.
        summary: The ratio, such as "12x for one person", or why the region gives no evidence.
        rarity: Such as "499 of 512 reference noses", which the faces resemble less than each other.
        resemblance: Names a reference person whom both faces resemble strongly.
        closest_people: Pairs of a caption and a reference person: that one, or else each face's closest.
    """

    region: str
    contribution: float
    bar_fraction: float = 0
    summary: str = ""
    rarity: str = ""
    resemblance: str = ""
    closest_people: tuple[tuple[str, str], ...] = ()

    @property
    def label(self) -> str:
        return format_region(self.region)


def has_region_ratios(result: Comparison) -> bool:
    return any(item.log10_lr is not None for item in result.regions)


def build_region_rows(result: Comparison, model: Model) -> list[RegionRow]:
    """Return a row for each region, strongest first, or none if a face is unusable."""
    if any(UNUSABLE in flags for flags in result.weaknesses):
        return []
    if has_region_ratios(result):
        weights, min_scale = [item.log10_lr or 0 for item in result.regions], float(_MIN_FULL_BAR_LOG10_LR)
    else:  # A full bar is worth at least 1 in `log10_lr`, so weak evidence is short.
        weights = [item.contribution for item in result.regions]
        min_scale = 1 / (model.require_verifier()[1].slope or 1)
    scale = max([min_scale, *map(abs, weights)])
    similes = [select_top_similes(vector, model) for vector in result.traits]
    rows = [
        _build_row(item, weight / scale, [by_region.get(item.region, {}) for by_region in similes])
        for item, weight in zip(result.regions, weights, strict=True)
    ]
    return sorted(rows, key=lambda row: -abs(row.bar_fraction))


def _build_row(item: RegionEvidence, bar_fraction: float, similes: list[dict[str, float]]) -> RegionRow:
    if hidden_sides := [side for side, visible in zip("AB", item.visible, strict=True) if not visible]:
        return RegionRow(item.region, item.contribution, 0, f"not visible in {' or '.join(hidden_sides)}")
    is_plural = item.region in _PLURAL_REGIONS
    summary = rarity = resemblance = ""
    if item.log10_lr is not None:
        summary = "no support either way"
        if 10 ** abs(item.log10_lr) >= _MIN_INFORMATIVE_RATIO:
            summary = (
                f"{format_ratio(item.log10_lr)}x for {'one person' if item.log10_lr > 0 else 'two people'}"
            )
        rarity = (
            f"{item.closer_than:,} of {item.reference_count:,} reference {item.region}{'s' * (not is_plural)}"
        )
    closest_people = tuple(
        (f"closest to {side}", next(iter(scores)))
        for side, scores in zip("AB", similes, strict=False)
        if scores
    )
    if similes and bar_fraction > 0:
        shared = {person: min(scores.get(person, -1) for scores in similes) for person in similes[0]}
        if shared and shared[person := max(shared, key=shared.__getitem__)] > STRONG_SIMILE_THRESHOLD:
            resemblance = f"both show {'a ' * (not is_plural)}{format_region(item.region)} like {person}'s"
            closest_people = (("close to both", person),)
    return RegionRow(
        item.region, item.contribution, bar_fraction, summary, rarity, resemblance, closest_people
    )


def select_top_similes(vector: TraitVector, model: Model) -> dict[str, dict[str, float]]:
    """Return each visible region's highest similes, as score by reference person in descending order."""
    similes: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for trait, score in zip(model.traits, vector.scores.tolist(), strict=True):
        if trait.person:
            similes[trait.region].append((score, trait.person))
    return {
        region: {person: score for score, person in nlargest(_TOP_SIMILE_COUNT, entries)}
        for region, entries in similes.items()
        if model.get_visibility(vector, region) >= MIN_VISIBILITY
    }


def format_ratio(log10_lr: float) -> str:
    """Return the ratio in favor of the supported hypothesis, to two significant digits."""
    return f"{float(f'{10 ** abs(log10_lr):.2g}'):,.10g}"
