"""Choosing the verifier's weights, and calibrating it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traitface.fitting.quality_calibration import ScoredPairs, fit_quality_calibration, fit_ratio_curve
from traitface.training.data import Corpus
from traitface.training.recipes.default.held_out import HeldOutFaces
from traitface.training.recipes.default.pairs import PairGroups
from traitface.traits.region_scorer import RegionScorer
from traitface.utils.arrays import FloatArray, IntArray, l2_normalize
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE
from traitface.verification.quality_calibration import QualityCalibration
from traitface.verification.regions import MIN_VISIBILITY
from traitface.verification.simile_verifier import SimileVerifier

# Attributes that describe the person rather than the occasion. None of them is sensitive.
_IDENTITY_ATTRIBUTES = (
    "Bags Under Eyes",
    "Bald",
    "Chubby",
    "Double Chin",
    "Eye Width",
    "Eyebrow Shape",
    "Eyebrow Thickness",
    "High Cheekbones",
    "Male",
    "Nose Shape",
    "Nose Size",
    "Receding Hairline",
)
_ATTRIBUTE_WEIGHT = 0.02
_REGION_FRACTIONS = (0.35, 0.45, 0.55, 0.6, 0.65)
_COMMON_GROUPS, _COMMON_USAGE = ("celeba", "vggface2", "families"), 0.85
_MAX_ACCEPT_RATE_LOSS = 0.003


def fit_verifier_and_calibration(
    scorer: RegionScorer, held_out: HeldOutFaces, corpus: Corpus, min_recognizability: float
) -> tuple[SimileVerifier, QualityCalibration]:
    """Fit both on the calibration half of the held-out people, without the faces that get no verdict."""
    is_usable = held_out.outputs.conditions[:, 0] >= min_recognizability
    builder = PairGroups(held_out, held_out.calibration_mask & is_usable)
    groups = {name: pairs for name, pairs in builder.generate_groups() if len(pairs)}
    candidates = [_build_verifier(scorer, held_out, fraction) for fraction in (0, *_REGION_FRACTIONS)]

    def score_groups(vectors: Projection, pair_groups: Sequence[IntArray]) -> ScoredPairs:
        pairs = np.vstack(pair_groups)
        indices = np.repeat(np.arange(len(pair_groups)), [len(group) for group in pair_groups])
        qualities = held_out.outputs.conditions[pairs]
        return ScoredPairs(score_pairs(vectors, pairs), builder.are_mated(pairs), qualities, indices)

    # Regions make better reasons than the whole face, so they get the largest share that costs little.
    rates = [
        compute_accept_rate(score_groups(project_held_out(verifier, scorer, held_out), [groups["vggface2"]]))
        for verifier in candidates
    ]
    affordable = [index for index, rate in enumerate(rates) if rate >= max(rates) - _MAX_ACCEPT_RATE_LOSS]
    verifier = candidates[max(1, *affordable)]

    region_curves = {}
    visibility = np.column_stack([held_out.outputs.visibility, np.ones(len(held_out.samples))])
    for references, embeddings, fractions in zip(
        scorer.references, held_out.outputs.embeddings, visibility.T, strict=True
    ):
        visible = [pairs[fractions[pairs].min(axis=1) >= MIN_VISIBILITY] for pairs in groups.values()]
        scored = score_groups(
            project_region(embeddings), [pairs[:: len(pairs) // 2000 + 1] for pairs in visible]
        )
        region_curves[references.region] = fit_ratio_curve(scored)
    vectors = project_held_out(verifier, scorer, held_out)
    # Only the level of this curve is fitted, and the families are few, so all of them take part.
    all_families = PairGroups(held_out, held_out.get_column("dataset") == "fiw")
    relatives = score_groups(
        vectors, [all_families.sample_relatives(corpus.root / "fiw" / "train_relationships.csv")]
    )
    is_common = np.isin(list(groups), _COMMON_GROUPS)
    usage = np.where(is_common, _COMMON_USAGE / len(_COMMON_GROUPS), (1 - _COMMON_USAGE) / len(groups))
    calibration = fit_quality_calibration(
        score_groups(vectors, list(groups.values())), region_curves, relatives, usage
    )
    return verifier, calibration


class Projection(NamedTuple):
    """Faces whose score is the dot product of their vectors plus both offsets."""

    vectors: FloatArray
    offsets: FloatArray


def project_held_out(verifier: SimileVerifier, scorer: RegionScorer, held_out: HeldOutFaces) -> Projection:
    embeddings = np.hstack(held_out.outputs.embeddings)
    vectors = verifier.project_embeddings(embeddings, _get_attribute_scores(scorer, held_out))
    return Projection(vectors, verifier.compute_offsets(embeddings))


def project_region(embeddings: FloatArray) -> Projection:
    """Return faces whose score is the cosine of one region."""
    return Projection(l2_normalize(embeddings), np.zeros(len(embeddings), np.float32))


def score_pairs(faces: Projection, pairs: IntArray) -> FloatArray:
    chunks = np.array_split(pairs, len(pairs) // 512 + 1)
    products = [np.vecdot(faces.vectors[chunk[:, 0]], faces.vectors[chunk[:, 1]]) for chunk in chunks]
    scores: FloatArray = np.concatenate(products) + faces.offsets[pairs].sum(axis=1)
    return scores


def compute_accept_rate(pairs: ScoredPairs) -> float:
    """Return the fraction of mated pairs that are accepted at the default false match rate."""
    threshold = np.quantile(pairs.scores[~pairs.is_mated], 1 - DEFAULT_FALSE_MATCH_RATE)
    return float((pairs.scores[pairs.is_mated] > threshold).mean())


def _get_attribute_scores(scorer: RegionScorer, held_out: HeldOutFaces) -> FloatArray:
    columns = [[trait.name for trait in scorer.attributes].index(name) for name in _IDENTITY_ATTRIBUTES]
    scores: FloatArray = np.tanh(held_out.outputs.attribute_logits + scorer.attribute_bias)[:, columns]
    return scores


def _build_verifier(scorer: RegionScorer, held_out: HeldOutFaces, region_fraction: float) -> SimileVerifier:
    attributes = _get_attribute_scores(scorer, held_out)[held_out.get_column("dataset") == "celeba"]
    scale = np.sqrt(_ATTRIBUTE_WEIGHT / (attributes.var(axis=0).sum() + 1e-3))
    return SimileVerifier(
        (*_IDENTITY_ATTRIBUTES, *(trait.name for trait in scorer.traits if trait.kind == "simile")),
        scorer.references,
        region_weight=region_fraction * (1 - _ATTRIBUTE_WEIGHT),
        face_weight=(1 - region_fraction) * (1 - _ATTRIBUTE_WEIGHT),
        attribute_center=attributes.mean(axis=0),
        attribute_scale=np.full(attributes.shape[1], scale, np.float32),
    )
