"""The comparison of two subjects: the best pair of candidates, its calibration and its evidence."""

import math
from typing import TYPE_CHECKING

import numpy as np

from traitface.model.subjects import Subject
from traitface.utils.arrays import FloatArray, IntArray
from traitface.verification.calibration import (
    CALIBRATED_FALSE_MATCH_RATES,
    DEFAULT_FALSE_MATCH_RATE,
    VERDICTS,
    Verdict,
    check_false_match_rate,
    compute_posterior_probability,
    format_evidence_strength,
)
from traitface.verification.quality_calibration import QualityCalibration
from traitface.verification.quality_flags import UNUSABLE
from traitface.verification.regions import build_region_evidence, measure_regions
from traitface.verification.results import Comparison
from traitface.verification.simile_verifier import SimileVerifier

if TYPE_CHECKING:
    from traitface.model.model import Model

COHERENCE_EXPONENT = 0.25
"""Averaging raises non-mated scores too, so a score is calibrated after multiplying it by each template's
coherence to this power. At 1, that gives the mean of the photographs' own scores. `benchmarks/templates.py`
selects the smallest value that gives held-out people no more false matches than single photographs."""


def compute_score_scale(subject: Subject) -> float:
    """Return the factor that this side applies to a score before it is calibrated."""
    return math.pow(subject.template.coherence, COHERENCE_EXPONENT) if subject.template else 1


def compare_subjects(
    model: Model,
    a: Subject,
    b: Subject,
    *,
    prior: float = 0.5,
    false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    sensitive: bool = False,
) -> Comparison:
    """Compare the best-matching candidates of `a` and `b`. `Model.verify` documents the options."""
    verifier, calibration = model.require_verifier()
    score_scale = compute_score_scale(a) * compute_score_scale(b)
    pair_count = len(a.vectors) * len(b.vectors)
    indices, decision = (0, 0), None
    if pair_count > 1:
        indices, decision = _decide_best_match(model, a, b, score_scale, false_match_rate)
    first, second = vectors = a.vectors[indices[0]], b.vectors[indices[1]]
    row_a, row_b = rows = model.build_input_matrix(vectors, verifier.input_names)
    baseline, contributions = verifier.explain(row_a, row_b)
    score = baseline + float(contributions.sum())
    verdict, log10_lr = decision or model.decide(score * score_scale, first, second, false_match_rate)
    weaknesses = model.get_quality_flags(first), model.get_quality_flags(second)
    measures, relative_log10_lr = {}, None
    if isinstance(calibration, QualityCalibration) and all(UNUSABLE not in flags for flags in weaknesses):
        qualities = model.get_qualities(vectors)[None]
        if isinstance(verifier, SimileVerifier):
            measures = measure_regions(verifier, rows, calibration.region_curves, qualities, score_scale)
        if curve := calibration.relative_curve:
            relative_log10_lr = float(curve.compute_log10_lr(np.array([score * score_scale]), qualities)[0])
    region_totals = model.evidence_builder.sum_by_region(contributions)
    visibility = {
        region: [model.get_visibility(face, region) for face in vectors] for region in region_totals
    }
    faces = tuple(
        side.faces[index] if side.faces else None for side, index in zip((a, b), indices, strict=True)
    )
    size_a, size_b = (side.template.photo_count if side.template else None for side in (a, b))
    return Comparison(
        verdict=verdict,
        score=score,
        log10_lr=log10_lr,
        strength=format_evidence_strength(log10_lr),
        prior=prior,
        probability=compute_posterior_probability(log10_lr, prior),
        false_match_rate=false_match_rate,
        weaknesses=weaknesses,
        baseline=baseline,
        evidence=model.evidence_builder.build(row_a, row_b, contributions, sensitive),
        faces=faces if any(faces) else (),
        regions=build_region_evidence(region_totals, visibility, measures),
        relative_log10_lr=relative_log10_lr,
        quality_scores=(model.get_quality_score(first), model.get_quality_score(second)),
        template_sizes=(size_a, size_b),
        traits=vectors,
    )


def decide_all(
    model: Model, a: Subject, b: Subject, scores: FloatArray, false_match_rate: float
) -> tuple[IntArray, FloatArray]:
    """Return indices into `VERDICTS` and log10 likelihood ratios for `scores` of shape (len(a), len(b))."""
    pairs = np.indices(scores.shape).reshape(2, -1).T + np.array([0, len(a.vectors)])
    conditions = model.get_pair_conditions([*a.vectors, *b.vectors], pairs)
    verdicts, ratios = model.require_verifier()[1].decide_batch(scores.ravel(), conditions, false_match_rate)
    return verdicts.reshape(scores.shape), ratios.reshape(scores.shape)


def _decide_best_match(
    model: Model, a: Subject, b: Subject, score_scale: float, false_match_rate: float
) -> tuple[tuple[int, int], tuple[Verdict, float]]:
    """Return the best pair's indices, and the decision on whether any pair is mated.

    Each pair is a chance of a false match, so the pairs share `false_match_rate` (Bonferroni's correction),
    and the likelihood ratio is their mean.
    """
    check_false_match_rate(false_match_rate)
    scores = model.score_all(a.vectors, b.vectors) * score_scale
    pair_rate, min_rate = false_match_rate / scores.size, CALIBRATED_FALSE_MATCH_RATES[0]
    verdicts, ratios = decide_all(model, a, b, scores, max(pair_rate, min_rate))
    best = np.lexsort((-scores.ravel(), -ratios.ravel(), verdicts.ravel()))[0]
    verdict, log10_lr = VERDICTS[verdicts.flat[best]], float(np.log10(np.mean(10.0**ratios)))
    # Below the calibrated rates, Markov's inequality applies: at most 1/k of non-mated ratios reach k.
    min_log10_lr = -math.log10(false_match_rate) if pair_rate < min_rate else 0
    if verdict == "same" and log10_lr <= min_log10_lr:
        verdict = "inconclusive"
    return divmod(int(best), len(b.vectors)), (verdict, log10_lr)
