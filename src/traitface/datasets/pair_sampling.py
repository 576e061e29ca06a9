"""Sampling balanced, identity-disjoint folds of pairs, following PubFig's procedure."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from random import Random

from traitface.datasets.pairs import Pair
from traitface.errors import DataError, SettingError


def sample_balanced_pairs(
    images_by_identity: Mapping[str, Sequence[Path]], count: int, folds: int | None, seed: int
) -> list[Pair]:
    """Sample equal-sized folds with equally many mated and non-mated pairs, and no shared identity.

    Args:
        images_by_identity: The images of each identity.
        count: The maximum number of pairs.
        folds: The number of folds, or None for as many as the identities allow, up to ten.
        seed: The random seed.

    Raises:
        SettingError: `count` is too small for `folds`.
        DataError: There are too few identities for `folds`.
    """
    random = Random(seed)
    identities = [
        list(images_by_identity[name]) for name in sorted(images_by_identity) if images_by_identity[name]
    ]
    random.shuffle(identities)
    identities.sort(key=len, reverse=True)  # Round-robin assignment then balances the folds.
    max_fold_count = min(len(identities) // 2, sum(len(images) > 1 for images in identities))
    if folds is None:
        folds = max(1, min(10, max_fold_count))
    if folds < 1 or count < 2 * folds:
        raise SettingError(
            f"cannot split {count} pairs into {folds} folds; each needs a mated and a non-mated pair"
        )
    if folds > max_fold_count:
        raise DataError(
            f"each fold needs two people, one with two different photographs; these are enough for "
            f"{max_fold_count}, not {folds}"
        )
    groups = [identities[fold::folds] for fold in range(folds)]
    size = min(count // (2 * folds), *map(_count_available_pairs, groups))
    return [
        Pair(a, b, is_mated, str(fold))
        for fold, group in enumerate(groups, 1)
        for is_mated, sample_pairs in ((True, _sample_mated_pairs), (False, _sample_non_mated_pairs))
        for a, b in sample_pairs(group, size, random)
    ]


def _count_available_pairs(identities: Sequence[Sequence[Path]]) -> int:
    image_count, mated_count = (
        sum(map(len, identities)),
        sum(len(images) * (len(images) - 1) // 2 for images in identities),
    )
    return min(mated_count, image_count * (image_count - 1) // 2 - mated_count)


def _sample_mated_pairs(
    identities: Sequence[Sequence[Path]], size: int, random: Random
) -> list[tuple[Path, Path]]:
    """Take pairs from identities in round-robin order, so that those with many images do not dominate."""
    ranked_pairs: list[tuple[int, tuple[Path, Path]]] = []
    for images in identities:
        subset = random.sample(images, min(len(images), 20 + 2 * math.isqrt(size)))
        pairs = list(combinations(subset, 2))
        ranked_pairs += enumerate(random.sample(pairs, min(len(pairs), size)))
    random.shuffle(ranked_pairs)
    return [pair for _, pair in sorted(ranked_pairs, key=lambda item: item[0])[:size]]


def _sample_non_mated_pairs(
    identities: Sequence[Sequence[Path]], size: int, random: Random
) -> list[tuple[Path, Path]]:
    pairs: dict[frozenset[Path], tuple[Path, Path]] = {}
    while len(pairs) < size:
        a, b = map(random.choice, random.sample(identities, 2))
        pairs.setdefault(frozenset((a, b)), (a, b))
    return list(pairs.values())
