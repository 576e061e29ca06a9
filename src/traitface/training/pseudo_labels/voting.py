"""Pseudo-labels by voting: as in the paper, a label requires three separate answers that agree."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from traitface.training.pseudo_labels.prompts import (
    ATTRIBUTE_PROMPTS,
    CONFOUNDED_ATTRIBUTES,
    CONFOUNDER_PROMPTS,
    OPEN_EYES_PROMPTS,
    PREVALENCES,
    PromptSet,
)
from traitface.utils.arrays import BoolArray, FloatArray, Int8Array

# Prompts for an intermediate degree also rank the extreme degree high, so those images become negatives.
_EXTREME_ATTRIBUTES = {
    "Mouth Partially Open": "Mouth Wide Open",
    "Semi-Obscured Forehead": "Obstructed Forehead",
}


class PseudoLabels(NamedTuple):
    """Each image's unanimous label (1, -1, or 0 for none) and, if a prevalence is known, its weak label."""

    unanimous_labels: Int8Array
    weak_labels: BoolArray | None


def compute_pseudo_labels(
    image_embeddings: FloatArray, embed_texts: Callable[[Sequence[str]], FloatArray]
) -> dict[str, PseudoLabels]:
    """Label each prompted attribute from `image_embeddings` (N, D) and a text encoder for the same space."""

    def compute_scores(prompt_pairs: Sequence[tuple[str, str]]) -> FloatArray:
        text_embeddings = embed_texts([f"a photo of {text}." for pair in prompt_pairs for text in pair])
        scores: FloatArray = image_embeddings @ (text_embeddings[0::2] - text_embeddings[1::2]).T
        return scores

    confounders = np.column_stack([compute_scores(CONFOUNDER_PROMPTS), np.ones(len(image_embeddings))])
    labels = {}
    for name, prompts in {**ATTRIBUTE_PROMPTS, "Eyes Open": OPEN_EYES_PROMPTS}.items():
        scores = compute_scores(prompts.prompt_pairs)
        if name in CONFOUNDED_ATTRIBUTES:
            scores -= confounders @ np.linalg.lstsq(confounders, scores)[0]
        ranks = rankdata(scores, axis=0) / len(scores)
        labels[name] = PseudoLabels(
            _compute_unanimous_labels(ranks, prompts), _compute_weak_labels(ranks, PREVALENCES.get(name))
        )
    for intermediate, extreme in _EXTREME_ATTRIBUTES.items():
        labels[intermediate].unanimous_labels[labels[extreme].unanimous_labels == 1] = -1
    return labels


def _compute_weak_labels(ranks: FloatArray, prevalence: float | None) -> BoolArray | None:
    mean = ranks.mean(axis=1)
    return None if prevalence is None else mean > np.quantile(mean, 1 - prevalence)


def _compute_unanimous_labels(ranks: FloatArray, prompts: PromptSet) -> Int8Array:
    lowest, highest = ranks.min(axis=1), ranks.max(axis=1)
    is_positive = lowest > np.quantile(lowest, 1 - prompts.positive_fraction)
    is_negative = highest < np.quantile(highest, prompts.negative_fraction)
    labels: Int8Array = is_positive.astype(np.int8) - (is_negative & ~is_positive)
    return labels
