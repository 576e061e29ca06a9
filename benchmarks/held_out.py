"""Measure a model with reference means on the held-out people who took no part in its calibration."""

import argparse
from pathlib import Path

import numpy as np

import traitface
from traitface.fitting.quality_calibration import ScoredPairs
from traitface.training.data import TrainingContext
from traitface.training.recipes.default.held_out import describe_held_out_faces, load_held_out_samples
from traitface.training.recipes.default.pairs import PairGroups
from traitface.training.recipes.default.verifier import (
    compute_accept_rate,
    project_held_out,
    project_region,
    score_pairs,
)
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE, VERDICTS, PairConditions
from traitface.verification.metrics import compute_cllr
from traitface.verification.regions import MIN_VISIBILITY

SAME, DIFFERENT = VERDICTS.index("same"), VERDICTS.index("different")
AGE_BANDS = ("Youth", "Middle-Aged", "Senior")
ANCESTRIES = ("Asian", "Black", "Indian", "White")


def print_error_rates(model, held_out, builder, groups):
    vectors = project_held_out(model.verifier, model.region_scorer, held_out)
    print('| pairs | mated | accepted, % | "same", % | "different", % | non-mated | "same" in 1,000 |')
    for name, pairs in groups.items():
        scores, is_mated = score_pairs(vectors, pairs), builder.are_mated(pairs)
        conditions = PairConditions([frozenset()] * len(pairs), held_out.outputs.conditions[pairs])
        verdicts, _ = model.calibration.decide_batch(scores, conditions, DEFAULT_FALSE_MATCH_RATE)
        mated = "| |"
        if is_mated.any():
            accepted = compute_accept_rate(ScoredPairs(scores, is_mated, conditions.qualities, is_mated))
            rates = accepted, (verdicts[is_mated] == SAME).mean(), (verdicts[is_mated] == DIFFERENT).mean()
            mated = " | ".join(f"{100 * rate:.1f}" for rate in rates)
        false_matches = 1000 * (verdicts[~is_mated] == SAME).mean()
        print(f"| {name} | {is_mated.sum():,} | {mated} | {(~is_mated).sum():,} | {false_matches:.2f} |")

    pairs = builder.sample_relatives(held_out.samples[0].path.parents[2] / "fiw" / "train_relationships.csv")
    pairs = pairs[~builder.are_mated(pairs)]
    conditions = PairConditions([frozenset()] * len(pairs), held_out.outputs.conditions[pairs])
    verdicts, _ = model.calibration.decide_batch(
        score_pairs(vectors, pairs), conditions, DEFAULT_FALSE_MATCH_RATE
    )
    print(f'relatives: {100 * (verdicts == SAME).mean():.2f}% of {len(pairs):,} pairs get "same"')


def print_regions(model, held_out, builder, pairs):
    """Print each region's Cllr, and how often its closest reference picture looks like the face."""
    scorer, outputs = model.region_scorer, held_out.outputs
    names, logits = list(ATTRIBUTE_CATALOG), outputs.attribute_logits + scorer.attribute_bias
    pictures = [
        traitface.describe(scorer.people.get_picture(name), sensitive=True) for name in scorer.people.names
    ]
    picture_scores = np.array([faces[0].traits.scores[: len(names)] for faces in pictures])

    def classify(scores):
        sex = scores[:, names.index("Male")] > 0
        return [
            sex,
            *(
                scores[:, [names.index(name) for name in group]].argmax(axis=1)
                for group in (AGE_BANDS, ANCESTRIES)
            ),
        ]

    is_measured = ~held_out.calibration_mask & np.isin(held_out.get_column("dataset"), ("celeba", "vggface2"))
    visibility = np.column_stack([outputs.visibility, np.ones(len(logits))]) >= MIN_VISIBILITY
    print("| region | Cllr | same sex, % | same age band, % | same ancestry, % |")
    for references, embeddings, is_visible in zip(
        scorer.references, outputs.embeddings, visibility.T, strict=True
    ):
        visible = pairs[is_visible[pairs].all(axis=1)]
        curve = model.calibration.region_curves[references.region]
        ratios = curve.compute_log10_lr(
            score_pairs(project_region(embeddings), visible), outputs.conditions[visible]
        )
        rows = is_measured & is_visible
        closest = (embeddings[rows] @ references.basis.T).argmax(axis=1)
        classes = zip(classify(logits[rows]), classify(picture_scores[closest]), strict=True)
        agreement = " | ".join(f"{100 * (face == person).mean():.0f}" for face, person in classes)
        print(
            f"| {references.region} | {compute_cllr(ratios, builder.are_mated(visible)):.2f} | {agreement} |"
        )


def print_deletion_curves(model, held_out, builder, pairs):
    """Remove or keep the regions of mated pairs, the strongest first or in random order, and score again."""
    pairs, verifier = pairs[builder.are_mated(pairs)][:2000], model.verifier
    sides = [
        [embeddings[pairs[:, side]] for embeddings in held_out.outputs.embeddings[:-1]] for side in (0, 1)
    ]
    face = held_out.outputs.embeddings[-1][pairs].transpose(1, 0, 2)
    contributions = np.column_stack([np.vecdot(a, b) for a, b in zip(*sides, strict=True)])
    orders = {
        "strongest first": -contributions,
        "random order": np.random.default_rng(0).random(contributions.shape),
    }

    def score_regions(is_kept):
        # The second face's region is replaced by another person's, which keeps the embedding's length.
        second = [
            np.where(is_kept[:, [index]], part, np.roll(part, len(part) // 2, 0))
            for index, part in enumerate(sides[1])
        ]
        a, b = (
            verifier.project_embeddings(np.hstack([*parts, whole]))
            for parts, whole in zip((sides[0], second), face, strict=True)
        )
        return np.vecdot(a, b).mean()

    for name, keys in orders.items():
        ranks = keys.argsort(axis=1).argsort(axis=1)
        for action, select in (("deleting", np.greater_equal), ("inserting", np.less)):
            scores = [score_regions(select(ranks, count)) for count in range(ranks.shape[1] + 1)]
            print(f"| {action}, {name} | {' | '.join(f'{score:.2f}' for score in scores)} |")


def print_measurements(model, held_out):
    is_usable = held_out.outputs.conditions[:, 0] >= model.flag_thresholds.unusable_recognizability
    builder = PairGroups(held_out, ~held_out.calibration_mask & is_usable)
    groups = {name: pairs for name, pairs in builder.generate_groups() if len(pairs) >= 500}
    print_error_rates(model, held_out, builder, groups)
    print_regions(model, held_out, builder, groups["celeba"])
    print_deletion_curves(model, held_out, builder, groups["celeba"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the corpus of `traitface train default`")
    parser.add_argument("--teacher", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="a directory for the aligned faces")
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    model, context = (
        traitface.load_model(arguments.model),
        TrainingContext(arguments.data, arguments.teacher, arguments.work),
    )
    print_measurements(
        model, describe_held_out_faces(model.region_scorer.network, load_held_out_samples(context), context)
    )


if __name__ == "__main__":
    main()
