"""Locating a face from the caller's landmarks or box instead of scanning the whole image."""

import math

import numpy as np
from numpy.typing import ArrayLike

from traitface.detection.landmarks import estimate_roll
from traitface.detection.types import Box, Detector, FaceDetection, FaceProposal
from traitface.errors import SettingError
from traitface.imaging.io import DecodedImage
from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import FloatArray

# The detector's median box, in units of the distance from between the eyes to the mouth's center.
_FACE_WIDTH, _FACE_HEIGHT = 2.1, 2.7
_MIN_BOX_SIDE, _MAX_BOX_SIDE = 96, 1024  # the box is resampled into this range


def make_face_from_landmarks(image: DecodedImage, points: ArrayLike) -> FaceDetection:
    """Return a face with the landmarks `points`, a confidence of 1 and an estimated box.

    Raises:
        SettingError: `points` does not have shape (5, 2), or cannot be a face in `image`.
    """
    landmarks = _parse_coordinates(points, (5, 2), "points must be five (x, y) pairs")
    eyes, mouth = landmarks[:2].mean(axis=0), landmarks[3:].mean(axis=0)
    distance, (x, y) = math.dist(eyes, mouth), (0.7 * eyes + 0.3 * mouth).tolist()
    if not (
        2 <= distance <= max(image.width, image.height) and 0 <= x < image.width and 0 <= y < image.height
    ):
        raise SettingError(
            f"points must be the eyes, nose tip and mouth corners of a face, in pixels of the "
            f"{image.width} by {image.height} image",
            source=image.name,
        )
    proposal = FaceProposal(x, y, _FACE_HEIGHT * distance, estimate_roll(landmarks))
    return FaceDetection(proposal.compute_bounding_box(_FACE_WIDTH * distance), 1.0, landmarks)


def detect_face_in_box(image: DecodedImage, detector: Detector, box: ArrayLike) -> list[FaceDetection]:
    """Return the face centered in `box` that overlaps it best, as a list that is empty if there is none.

    Raises:
        SettingError: `box` is not (x, y, width, height), or does not overlap `image`.
    """
    region = Box(*_parse_coordinates(box, (4,), "box must be (x, y, width, height)").tolist())
    visible_area = region.compute_intersection_area(Box(0, 0, image.width, image.height))
    if min(region.width, region.height) < 2 or not visible_area:
        raise SettingError(
            f"box must be (x, y, width, height) in pixels of the {image.width} by {image.height} image",
            source=image.name,
        )
    side = max(region.width, region.height)
    scale, margin = side / min(max(side, _MIN_BOX_SIDE), _MAX_BOX_SIDE), side / 2
    left, top = region.x - margin, region.y - margin
    crop_to_image = np.array([[scale, 0, left], [0, scale, top]])
    size = round((region.width + side) / scale), round((region.height + side) / scale)
    faces = [
        face.transform(scale, left, top)
        for face in detector.detect_faces(ImagePyramid(image.pyramid.warp(crop_to_image, size)))
    ]
    candidates = [face for face in faces if region.contains(*face.box.center)]
    return sorted(candidates, key=lambda face: face.box.compute_iou(region))[-1:]


def _parse_coordinates(values: ArrayLike, shape: tuple[int, ...], requirement: str) -> FloatArray:
    try:
        coordinates = np.array(values, float)
    except TypeError, ValueError:
        raise SettingError(requirement) from None
    if coordinates.shape != shape or not (abs(coordinates) < 1e9).all():
        raise SettingError(f"{requirement} with finite values, got shape {coordinates.shape}")
    return coordinates
