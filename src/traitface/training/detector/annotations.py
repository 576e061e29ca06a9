"""The detector's training images, annotated by the YuNet teacher and by Caltech's ground-truth landmarks."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from traitface.datasets.caltech import LANDMARKS_FILE, read_landmarks
from traitface.datasets.directories import list_images
from traitface.detection.landmarks import FLIPPED_LANDMARK_INDICES, estimate_roll, transform_points
from traitface.detection.types import FaceDetection, FaceProposal
from traitface.detection.yunet import YuNetDetector
from traitface.imaging.io import read_image
from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import FloatArray, RgbImage
from traitface.utils.filesystem import replace_file_atomically
from traitface.utils.progress import track_progress

type ImageCategory = Literal["scene", "portrait", "background"]

TEACHER_THRESHOLD = 0.4
_CONFIDENT_THRESHOLDS = {"scene": 0.85, "portrait": 0.6, "background": 0.92}
_IGNORE_THRESHOLDS = {"scene": TEACHER_THRESHOLD, "portrait": TEACHER_THRESHOLD, "background": 0.6}
_MAX_SIDES = {"scene": 800, "portrait": 144, "background": 512}
_REFINEMENT_CROP_SIZE, _REFINEMENT_FACE_HEIGHT = 128, 80


@dataclass(frozen=True)
class FaceAnnotation:
    """A face in a training image. The loss ignores it unless `is_confident`."""

    proposal: FaceProposal
    width: float
    landmarks: FloatArray
    is_confident: bool
    is_ground_truth: bool = False
    """Whether the landmarks come from the data set, which is more precise than the teacher."""


@dataclass(frozen=True)
class AnnotatedImage:
    category: ImageCategory
    pyramid: ImagePyramid
    annotations: list[FaceAnnotation]


def is_held_out_image(pixels: RgbImage) -> bool:
    """Select one image in ten, by a perceptual hash so that duplicates fall in the same split."""
    thumbnail = cv2.resize(pixels[..., 1], (6, 6), interpolation=cv2.INTER_AREA)
    return zlib.crc32((thumbnail > thumbnail.mean()).tobytes()) % 10 == 0


def load_annotated_images(
    directory: Path, category: ImageCategory, teacher: YuNetDetector, cache_directory: Path
) -> list[AnnotatedImage]:
    """Load the training split of `directory`, caching the teacher's annotations in `cache_directory`."""
    cache_path = cache_directory / f"labels-{category}-{zlib.crc32(bytes(directory.resolve())):08x}.json"
    cached = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    ground_truth = read_landmarks(directory) if (directory / LANDMARKS_FILE).exists() else {}
    images = []
    for path in track_progress(list_images(directory), f"Annotating {directory.name}"):
        pixels = read_image(path).pixels
        if is_held_out_image(pixels):
            continue
        scale = min(1, _MAX_SIDES[category] / max(pixels.shape))
        pyramid = ImagePyramid(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        scaled_ground_truth = [true_landmarks * scale for true_landmarks in ground_truth.get(path, [])]
        if str(path) not in cached:
            annotations = _annotate_image(pyramid, category, teacher, scaled_ground_truth)
            cached[str(path)] = [
                [
                    annotation.proposal,
                    annotation.width,
                    annotation.landmarks.tolist(),
                    annotation.is_confident,
                ]
                for annotation in annotations
            ]
        annotations = [
            _apply_ground_truth(
                FaceAnnotation(FaceProposal(*proposal), width, np.array(landmarks), is_confident),
                scaled_ground_truth,
            )
            for proposal, width, landmarks, is_confident in cached[str(path)]
        ]
        if category != "portrait" or any(annotation.is_confident for annotation in annotations):
            images.append(AnnotatedImage(category, pyramid, annotations))
    replace_file_atomically(cache_path, json.dumps(cached).encode())
    return images


def _annotate_image(
    pyramid: ImagePyramid, category: ImageCategory, teacher: YuNetDetector, ground_truth: list[FloatArray]
) -> list[FaceAnnotation]:
    faces = (
        teacher.detect_frame_filling_faces(pyramid)
        if category == "portrait"
        else teacher.detect_faces(pyramid)
    )
    annotations = []
    for face in faces:
        if face.confidence < _IGNORE_THRESHOLDS[category]:
            continue
        initial = _make_annotation(face, is_confident=False)
        refined = (
            _refine_annotation(pyramid, initial, teacher)
            if face.confidence >= _CONFIDENT_THRESHOLDS[category]
            else None
        )
        annotations.append(refined or initial)
    for true_landmarks in ground_truth:
        _add_ground_truth_face(annotations, true_landmarks, pyramid, teacher)
    return annotations


def _add_ground_truth_face(
    annotations: list[FaceAnnotation],
    true_landmarks: FloatArray,
    pyramid: ImagePyramid,
    teacher: YuNetDetector,
) -> None:
    """Add a face from its four ground-truth landmarks, unless the teacher is already confident of it."""
    eye_line, center = true_landmarks[1] - true_landmarks[0], true_landmarks[:3].mean(axis=0)
    landmarks = np.vstack(
        [true_landmarks[:3], true_landmarks[3] - 0.4 * eye_line, true_landmarks[3] + 0.4 * eye_line]
    )
    height = 2.9 * float(np.linalg.norm(true_landmarks[3] - true_landmarks[:2].mean(axis=0))) + 1
    nearby = [
        annotation
        for annotation in annotations
        if np.hypot(*(center - annotation.proposal[:2])) < 0.35 * annotation.proposal.height
    ]
    if not any(annotation.is_confident for annotation in nearby):
        estimate = FaceAnnotation(
            FaceProposal(center[0], center[1], height, estimate_roll(landmarks)),
            0.75 * height,
            landmarks,
            False,
        )
        annotations[:] = [
            annotation for annotation in annotations if not any(annotation is other for other in nearby)
        ]
        annotations.append(_refine_annotation(pyramid, estimate, teacher) or estimate)


def _apply_ground_truth(annotation: FaceAnnotation, ground_truth: list[FloatArray]) -> FaceAnnotation:
    """Replace the teacher's landmarks with the ground truth of the same face, if there is any."""
    for left_eye, right_eye, nostrils, mouth in ground_truth:
        eye_line = right_eye - left_eye
        # Caltech marks the base of the nose and the center of the mouth, not the tip and the corners.
        tip = nostrils + 0.19 * (np.mean([left_eye, right_eye], axis=0) - mouth)
        corners = annotation.landmarks[3:] + mouth - annotation.landmarks[3:].mean(axis=0)
        landmarks = np.vstack([left_eye, right_eye, tip, corners])
        if (
            np.linalg.norm(eye_line) > 10
            and np.abs(landmarks - annotation.landmarks).max() < 0.14 * annotation.proposal.height
        ):
            proposal = annotation.proposal._replace(roll=estimate_roll(landmarks))
            return FaceAnnotation(
                proposal, annotation.width, landmarks, annotation.is_confident, is_ground_truth=True
            )
    return annotation


def _make_annotation(face: FaceDetection, is_confident: bool) -> FaceAnnotation:
    proposal = FaceProposal(*face.box.center, face.box.height, estimate_roll(face.landmarks))
    return FaceAnnotation(proposal, face.box.width, face.landmarks, is_confident)


def _refine_annotation(
    pyramid: ImagePyramid, annotation: FaceAnnotation, teacher: YuNetDetector
) -> FaceAnnotation | None:
    """Run the teacher on an upright crop and its flip, and average: this gives more stable landmarks."""
    size = _REFINEMENT_CROP_SIZE
    to_image = annotation.proposal.compute_crop_transform(size, _REFINEMENT_FACE_HEIGHT)
    crop = pyramid.warp(to_image, (size, size))
    original, flipped = (
        _select_central_detection(teacher.detect_unscaled(view)) for view in (crop, cv2.flip(crop, 1))
    )
    if original is None or flipped is None:
        return None
    unflip = np.array([[-1, 0, size], [0, 1, 0]], float)
    flipped_landmarks = transform_points(flipped.landmarks, unflip)[FLIPPED_LANDMARK_INDICES]
    if np.abs(original.landmarks - flipped_landmarks).mean() > 0.08 * _REFINEMENT_FACE_HEIGHT:
        return None
    landmarks = transform_points((original.landmarks + flipped_landmarks) / 2, to_image)
    center = (original.box.center + transform_points(np.array(flipped.box.center), unflip)) / 2
    x, y = transform_points(center, to_image).tolist()
    scale = annotation.proposal.height / _REFINEMENT_FACE_HEIGHT / 2
    proposal = FaceProposal(
        x, y, (original.box.height + flipped.box.height) * scale, estimate_roll(landmarks)
    )
    return FaceAnnotation(proposal, (original.box.width + flipped.box.width) * scale, landmarks, True)


def _select_central_detection(faces: Sequence[FaceDetection]) -> FaceDetection | None:
    crop_center = _REFINEMENT_CROP_SIZE / 2
    central = [
        face for face in faces if np.hypot(*np.subtract(face.box.center, crop_center)) < crop_center / 3
    ]
    return max(central, key=lambda face: face.confidence, default=None)
