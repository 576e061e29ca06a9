"""The evidence of a comparison, summed and calibrated by face region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from traitface.utils.arrays import FloatArray, l2_normalize
from traitface.verification.quality_calibration import LikelihoodRatioCurve
from traitface.verification.simile_verifier import SimileVerifier

MIN_VISIBILITY = 0.5


@dataclass(frozen=True)
class RegionEvidence:
    """What one region, or the whole face ("face"), says about a pair.

    Regions are correlated, so their likelihood ratios do not multiply.

    Attributes:
        contribution: The sum of the contributions of the region's similes.
        log10_lr: The log10 likelihood ratio from this region alone. It is None where either face does not
            show the region, and for a model without a calibration by region.
        visible: Whether each face shows at least half of the region.
        closer_than: How many of `reference_count` reference people resemble both faces' region less than
            the two resemble each other, or None where `log10_lr` is None.
    """

    region: str
    contribution: float
    log10_lr: float | None
    visible: tuple[bool, bool]
    closer_than: int | None = None
    reference_count: int | None = None


def measure_regions(
    verifier: SimileVerifier,
    rows: FloatArray,
    curves: Mapping[str, LikelihoodRatioCurve],
    qualities: FloatArray,
    score_scale: float = 1,
) -> dict[str, tuple[float, int, int]]:
    """Return each region's `log10_lr`, `closer_than` and `reference_count`, for one pair's two input rows."""
    measures = {}
    for references, pair in zip(verifier.references, verifier.whiten(rows), strict=True):
        a, b = unit = l2_normalize(pair)
        cosine = np.array([a @ b])
        closer_than = (unit @ references.unit_means.T < cosine).sum(axis=1).min()
        log10_lr = curves[references.region].compute_log10_lr(cosine * score_scale, qualities)[0]
        measures[references.region] = float(log10_lr), int(closer_than), len(references.means)
    return measures


def build_region_evidence(
    contributions: Mapping[str, float],
    visibility: Mapping[str, Sequence[float]],
    measures: Mapping[str, tuple[float, int, int]],
) -> tuple[RegionEvidence, ...]:
    """Return the regions, largest absolute contribution first. One without `visibility` counts as visible."""
    regions = []
    for region, contribution in contributions.items():
        visible_a, visible_b = (bool(value >= MIN_VISIBILITY) for value in visibility.get(region, (1, 1)))
        measure = measures.get(region) if visible_a and visible_b else None
        log10_lr, closer_than, reference_count = measure or (None, None, None)
        regions.append(
            RegionEvidence(
                region, contribution, log10_lr, (visible_a, visible_b), closer_than, reference_count
            )
        )
    return tuple(sorted(regions, key=lambda item: -abs(item.contribution)))
