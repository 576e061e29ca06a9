"""Measure a face detector on held-out scenes, demographic groups, altered images and LFW."""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from traitface.alignment.crops import align_face
from traitface.datasets.directories import list_images
from traitface.datasets.fairface import read_fairface
from traitface.datasets.lfw import read_lfw_pairs
from traitface.datasets.pairs import assign_folds
from traitface.detection.selection import find_nearest_to_center
from traitface.fitting.network_loading import load_embedder
from traitface.imaging.io import read_image
from traitface.model.serialization import load_detector
from traitface.training.detector.annotations import is_held_out_image
from traitface.training.transforms import SEPIA_MATRIX
from traitface.verification.metrics import cross_validate_threshold


def print_rate(name, outcomes):
    print(f"{name}: {100 * np.mean(outcomes):.2f}% ({sum(outcomes)} of {len(outcomes)})", flush=True)


def detect_subject(detector, image, center=None):
    """Return the face nearest the center, if its box holds that point."""
    height, width = image.pixels.shape[:2]
    x, y = center or (width / 2, height / 2)
    faces = detector.detect_faces(image.pyramid)
    return find_nearest_to_center(
        image,
        [
            face
            for face in faces
            if 0 < x - face.box.x < face.box.width and 0 < y - face.box.y < face.box.height
        ],
    )


def is_detected(detector, pixels, center=None):
    return detect_subject(detector, read_image(pixels), center) is not None


def read_held_out_images(directory):
    images = map(read_image, list_images(directory))
    return [image for image in images if is_held_out_image(image.pixels)]


def measure_scenes(detector, data_directory, yunet_file):
    yunet, matched = load_detector(yunet_file), []
    for image in read_held_out_images(data_directory / "caltech"):
        detections = detector.detect_faces(image.pyramid)
        reference_faces = [face for face in yunet.detect_faces(image.pyramid) if face.box.height >= 32]
        matched += [
            any(face.box.compute_iou(other.box) > 0.4 for other in detections) for face in reference_faces
        ]
    print_rate("YuNet's faces of 32 pixels and more, in held-out scenes", matched)
    backgrounds = read_held_out_images(data_directory / "no-faces")
    false_positives = [image.name for image in backgrounds if detector.detect_faces(image.pyramid)]
    print_rate(
        "held-out backgrounds with a face reported (some do show people)",
        [image.name in false_positives for image in backgrounds],
    )
    print("  look at:", *false_positives)


def measure_groups(detector, data_directory, cmu):
    fairface, groups = read_fairface(data_directory / "fairface", "val"), defaultdict(list)
    for image, age, race in zip(fairface.image_paths, fairface.age, fairface.race, strict=True):
        is_found = detect_subject(detector, read_image(image)) is not None
        for group in ("all (the face fills the frame)", f"age {age}", race):
            groups[group].append(is_found)
    for group in sorted(groups):
        print_rate(f"FairFace val, {group}", groups[group])
    for name, poses in (("in profile", ("left", "right")), ("pitched up", ("up",))):
        images = [
            path
            for path in list_images(cmu)
            if path.stem.split("_")[1] in poses and path.stem.count("_") == 3
        ]
        print_rate(
            f"CMU Faces, head {name}",
            [bool(detector.detect_faces(read_image(path).pyramid)) for path in images],
        )


def measure_altered_images(detector, data_directory, lfw):
    images = [read_image(image).pixels for image in list_images(lfw)[::26]]
    rotations = [cv2.getRotationMatrix2D((125, 125), angle, 1) for angle in (45, -45)]
    print_rate(
        "tilted 45 degrees",
        [
            is_detected(detector, cv2.warpAffine(pixels, rotations[i % 2], (250, 250)))
            for i, pixels in enumerate(images)
        ],
    )
    print_rate(
        "gray", [is_detected(detector, cv2.transform(pixels, np.full((3, 3), 1 / 3))) for pixels in images]
    )
    print_rate("sepia", [is_detected(detector, cv2.transform(pixels, SEPIA_MATRIX)) for pixels in images])
    print_rate(
        "cropped inside the face's outline",
        [is_detected(detector, pixels[80:175, 85:165]) for pixels in images],
    )
    backgrounds, outcomes = list_images(data_directory / "no-faces"), []
    for index, pixels in enumerate(images[:100]):
        canvas = cv2.resize(read_image(backgrounds[index * 37 % len(backgrounds)]).pixels, (4000, 3000))
        x, y = 300 + 33 * index, 2500 - 21 * index
        canvas[y : y + 84, x : x + 84] = cv2.resize(pixels, (84, 84), interpolation=cv2.INTER_AREA)
        outcomes.append(is_detected(detector, canvas, (x + 42, y + 42)))
    print_rate("a 40-pixel face in 12 megapixels", outcomes)


def measure_lfw(detector, lfw, pairs_file, identity_file):
    pairs, teacher = read_lfw_pairs(lfw, pairs_file), load_embedder(str(identity_file))
    paired_paths, embeddings, outcomes = {image for pair in pairs for image in pair[:2]}, {}, []
    for path in list_images(lfw):
        image = read_image(path)
        face = detect_subject(detector, image)
        outcomes.append(face is not None)
        if face and path in paired_paths:
            embeddings[path] = teacher.embed(align_face(image, face))
    print_rate("LFW subjects", outcomes)
    scores = np.array(
        [embeddings[a] @ embeddings[b] if {a, b} <= embeddings.keys() else np.nan for a, b, *_ in pairs]
    )
    accuracy = np.mean(
        cross_validate_threshold(scores, np.array([pair.is_mated for pair in pairs]), assign_folds(pairs))
    )
    print(f"the identity teacher on these points: {100 * accuracy:.2f}%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds caltech, no-faces and fairface")
    for name in ("--lfw", "--lfw-pairs", "--cmu-faces", "--yunet", "--identity-teacher"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--detector", help="default: the built-in detector")
    arguments = parser.parse_args()
    detector = load_detector(arguments.detector)
    measure_scenes(detector, arguments.data, arguments.yunet)
    measure_groups(detector, arguments.data, arguments.cmu_faces)
    measure_altered_images(detector, arguments.data, arguments.lfw)
    measure_lfw(detector, arguments.lfw, arguments.lfw_pairs, arguments.identity_teacher)


if __name__ == "__main__":
    main()
