"""Measure templates: select their calibration on held-out people, or report their error rates on LFW."""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import numpy as np

import traitface
from traitface.datasets.directories import list_images_by_identity
from traitface.model.comparison import COHERENCE_EXPONENT, decide_all
from traitface.model.enrollment import fuse_vectors
from traitface.model.extraction import extract_subject_templates
from traitface.model.subjects import Subject, make_subject
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE, VERDICTS
from traitface.verification.quality_flags import UNUSABLE

TEMPLATE_SIZE = 5
MIN_HELD_OUT_PEOPLE, MAX_HELD_OUT_PEOPLE, MAX_HELD_OUT_PHOTOS = 20, 150, 12
EXPONENTS = (0, 0.25, 0.5, 0.75, 1)


def compare_all(model, gallery, probes, exponent):
    """Compare two lists of (identity, template or vector), where None is a failure to acquire.

    Returns:
        For the acquired pairs, whether the verdict is "same", the log10 ratio and whether they are mated;
        and the number of mated pairs, acquired or not.
    """
    is_mated = np.array([name for name, _ in gallery])[:, None] == np.array([name for name, _ in probes])
    masks = [np.array([item is not None for _, item in side]) for side in (gallery, probes)]
    a, b = ([make_subject(model, item) for _, item in side if item is not None] for side in (gallery, probes))
    coherences = [[item.template.coherence if item.template else 1 for item in side] for side in (a, b)]
    a, b = (Subject([item.vectors[0] for item in side]) for side in (a, b))
    scores = model.score_all(a.vectors, b.vectors) * np.outer(*coherences) ** exponent
    verdicts, log10_lrs = decide_all(model, a, b, scores, DEFAULT_FALSE_MATCH_RATE)
    return verdicts == VERDICTS.index("same"), log10_lrs, is_mated[np.ix_(*masks)], is_mated.sum()


def find_ratio_threshold(comparisons):
    """Return the log10 ratio that 1 in 1,000 of these non-mated pairs exceed: a point on their ROC curve."""
    _, log10_lrs, is_mated, _ = comparisons
    return np.quantile(log10_lrs[~is_mated], 1 - DEFAULT_FALSE_MATCH_RATE)


def print_error_rates(label, comparisons, threshold=None):
    """Print the verdicts' rates, and those of a `threshold` on the log10 ratio."""
    is_same, log10_lrs, is_mated, mated_count = comparisons
    decisions = {"verdict": is_same} | ({} if threshold is None else {"threshold": log10_lrs > threshold})
    rates = (
        f"{name}: {mask[is_mated].sum() / mated_count:.2%} true, "
        f"{1000 * mask[~is_mated].mean():.3f}/1,000 false"
        for name, mask in decisions.items()
    )
    print(f"  {label} ({mated_count:,} mated, {(~is_mated).sum():,} non-mated)", *rates, sep="; ")


def try_enroll(model, vectors):
    """Return the template, or None if enrollment is refused."""
    try:
        return None if None in vectors else model.enroll(vectors)
    except traitface.TraitfaceError:
        return None


def load_held_out_people(model, corpus, teacher, cache):
    """Return trait vectors by population and identity, from the calibration half of the held-out people."""
    from traitface.training.data import TrainingContext
    from traitface.training.recipes.default.held_out import load_held_out_samples

    faces = defaultdict(lambda: defaultdict(list))
    for sample in load_held_out_samples(TrainingContext(corpus, teacher, cache)):
        if sample.is_for_calibration and sample.dataset in ("celeba", "vggface2"):
            faces[sample.dataset][sample.identity].append(sample.face)
    populations = {}
    for population, people in faces.items():
        names = [name for name in people if len(people[name]) > TEMPLATE_SIZE][:MAX_HELD_OUT_PEOPLE]
        vectors = {name: model.compute_trait_vectors(people[name][:MAX_HELD_OUT_PHOTOS]) for name in names}
        populations[population] = {
            name: [vector for vector in person if UNUSABLE not in model.get_quality_flags(vector)]
            for name, person in vectors.items()
        }
    return populations


def report_held_out(model, populations):
    """Print the rates for each exponent. A good one gives templates the false matches of one photograph.

    The verdicts allow for the hardest population, so false matches are too rare to compare. They are also
    counted at the likelihood ratio that gives single photographs of this population 1 in 1,000.
    """
    for population, people in populations.items():
        people = {name: vectors for name, vectors in people.items() if len(vectors) > TEMPLATE_SIZE}
        if len(people) < MIN_HELD_OUT_PEOPLE:
            continue
        print(f"{population}: {len(people)} people")
        probes = [(name, vector) for name, vectors in people.items() for vector in vectors[TEMPLATE_SIZE:]]
        singles = [(name, vector) for name, vectors in people.items() for vector in vectors[:TEMPLATE_SIZE]]
        comparisons = compare_all(model, singles, probes, 0)
        threshold = find_ratio_threshold(comparisons)
        print_error_rates("1 against 1", comparisons, threshold)
        pairs, gallery, others = (
            [(name, fuse_vectors(model, vectors[part])) for name, vectors in people.items()]
            for part in (slice(2), slice(TEMPLATE_SIZE), slice(TEMPLATE_SIZE, None))
        )
        cases = {
            "2 against 1": (pairs, probes),
            "5 against 1": (gallery, probes),
            "5 against many": (gallery, others),
        }
        for label, sides in cases.items():
            for exponent in EXPONENTS:
                print_error_rates(
                    f"{label}, exponent {exponent}", compare_all(model, *sides, exponent), threshold
                )
        sets = [vectors[:TEMPLATE_SIZE] for vectors in people.values()]
        mixed = [[*vectors[1:], sets[index - 1][0]] for index, vectors in enumerate(sets)]
        for label, enrollments in (("of one person", sets), ("with one stranger", mixed)):
            refused_count = sum(try_enroll(model, vectors) is None for vectors in enrollments)
            print(f"  enrollments {label}: {refused_count} of {len(enrollments)} refused")


def report_lfw(model, directory):
    """Enroll five random photographs of everyone who has more, and probe with at most ten of the others."""
    generator = random.Random(0)
    people = {
        name: generator.sample(sorted(paths), min(len(paths), TEMPLATE_SIZE + 10))
        for name, paths in sorted(list_images_by_identity(directory).items())
        if len(paths) > TEMPLATE_SIZE
    }
    vectors = extract_subject_templates(model, [path for paths in people.values() for path in paths])
    people = {name: [vectors.get(path) for path in paths] for name, paths in people.items()}
    probes = [(name, vector) for name, person in people.items() for vector in person[TEMPLATE_SIZE:]]
    gallery = [(name, try_enroll(model, person[:TEMPLATE_SIZE])) for name, person in people.items()]
    enrolled = [(name, template) for name, template in gallery if template]
    print(f"{len(people)} people, {len(gallery) - len(enrolled)} enrollments refused, {len(probes)} probes")
    for label, side in (
        ("one photograph", [(name, person[0]) for name, person in people.items()]),
        ("templates, with refused enrollments as failures", gallery),
        ("templates that were enrolled", enrolled),
    ):
        comparisons = compare_all(model, side, probes, COHERENCE_EXPONENT)
        print_error_rates(label, comparisons, find_ratio_threshold(comparisons))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--held-out", nargs=3, type=Path, metavar=("CORPUS", "TEACHER", "CACHE"))
    source.add_argument("--lfw", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    loaded_model = traitface.load_model(arguments.model)
    if arguments.lfw:
        report_lfw(loaded_model, arguments.lfw)
    else:
        report_held_out(loaded_model, load_held_out_people(loaded_model, *arguments.held_out))
