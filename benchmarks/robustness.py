"""Count false matches and true matches when both photographs of every pair are altered alike."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from alterations import HELD_OUT_KINDS, TRAINED_KINDS

import traitface
from traitface.alignment.crops import detect_and_align
from traitface.alignment.transforms import estimate_similarity_transform
from traitface.datasets.directories import list_images_by_identity
from traitface.detection.selection import select_central_face
from traitface.imaging.io import read_image
from traitface.utils.hashing import hash_text
from traitface.utils.parallel import map_in_threads
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE, VERDICTS


def describe_altered(model, alter, original):
    pixels, to_image = original
    face = detect_and_align(read_image(np.ascontiguousarray(alter(pixels, to_image))), model.detector)
    return face and next(model.compute_trait_vectors([face]))


def measure_kind(model, originals, alter):
    """Return a table row. Images 2i and 2i + 1 show one person; a pair without a face gets no verdict."""
    vectors = list(map_in_threads(partial(describe_altered, model, alter), originals))
    people = np.flatnonzero([vector is not None for vector in vectors]) // 2
    vectors = [vector for vector in vectors if vector is not None]
    if len(vectors) < 2:
        return f"{len(vectors)} | | | |"
    pairs = np.column_stack(np.triu_indices(len(vectors), 1))
    scores = model.score_all(vectors, vectors)[*pairs.T]
    conditions = model.get_pair_conditions(vectors, pairs)
    verdicts, log10_lrs = model.calibration.decide_batch(scores, conditions, DEFAULT_FALSE_MATCH_RATE)
    is_mated, is_same = people[pairs[:, 0]] == people[pairs[:, 1]], verdicts == VERDICTS.index("same")
    is_different, mated_count = verdicts == VERDICTS.index("different"), len(originals) // 2
    false_rates = 1000 * is_same[~is_mated].mean(), 100 * (log10_lrs[~is_mated] >= 2).mean()
    true_rates = (100 * mask[is_mated].sum() / mated_count for mask in (is_same, is_different))
    return "{} | {:.2f} | {:.2f} | {:.0f} | {:.0f}".format(len(vectors), *false_rates, *true_rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=Path, help="a directory with a subdirectory for each person")
    parser.add_argument("--model", default="default")
    parser.add_argument("--count", type=int, default=100, help="people, with two photographs each")
    arguments = parser.parse_args()
    model, identities, originals = (
        traitface.load_model(arguments.model),
        list_images_by_identity(arguments.people),
        [],
    )
    for name in sorted(identities, key=hash_text):
        if len(identities[name]) > 1 and len(originals) < 2 * arguments.count:
            images = [read_image(path) for path in identities[name][:2]]
            faces = [select_central_face(image, model.detector) for image in images]
            if all(faces):
                transforms = [estimate_similarity_transform(face.landmarks) for face in faces]
                originals += zip([image.pixels for image in images], transforms, strict=True)
    print('| alteration | faces | false "same" in 1,000 | false 100:1, % | true "same", % | "different", % |')
    for name, alter in (TRAINED_KINDS | HELD_OUT_KINDS).items():
        print(f"| {name} | {measure_kind(model, originals, alter)} |", flush=True)


if __name__ == "__main__":
    main()
