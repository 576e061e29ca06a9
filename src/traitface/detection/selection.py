"""Numbering the faces of an image, and selecting the dominant, central or numbered face."""

import math
from dataclasses import replace
from typing import Literal, cast, get_args

from traitface.detection.types import Box, Detector, FaceDetection
from traitface.errors import NoFaceError, PhotoError, SettingError, SeveralFacesError
from traitface.imaging.io import DecodedImage
from traitface.utils.formatting import format_count

FaceRule = Literal["largest", "central", "best_match"]

MAX_FACES = 1000
DOMINANCE_RATIO = 2.0
"""A face is dominant if it is at least this many times as prominent as every other face."""

_MIN_ANNOTATION_IOU = 0.15
_MAX_LISTED_FACES = 12


def detect_sorted_faces(image: DecodedImage, detector: Detector) -> list[FaceDetection]:
    """Detect the faces of every page, in the order of their numbers: by page, and then from the left."""
    faces: list[FaceDetection] = []
    for page in range(1, image.page_count + 1):
        detections = sorted(
            detector.detect_faces(image.get_page(page).pyramid), key=lambda face: face.box.center
        )
        faces += [replace(face, page=page) for face in detections] if image.page_count > 1 else detections
        if len(faces) > MAX_FACES:
            raise PhotoError(f"the photograph is over the limit of {MAX_FACES:,} faces", source=image.name)
    return faces


def require_faces(image: DecodedImage, detector: Detector) -> list[FaceDetection]:
    """Like `detect_sorted_faces`, but raise `NoFaceError` if there is no face."""
    faces = detect_sorted_faces(image, detector)
    if not faces:
        raise NoFaceError.for_image(image.name)
    return faces


def parse_face_option(text: str | None, option: str) -> int | FaceRule | None:
    """Parse a face's number or a rule. The error message names the parameter `option`."""
    if text is None:
        return None
    if (rule := text.replace("-", "_")) in get_args(FaceRule):
        return cast("FaceRule", rule)
    try:
        return int(text)
    except ValueError:
        rules = ", ".join(get_args(FaceRule))
        raise SettingError(f"{option} must be a face's number or one of {rules}, got {text!r}") from None


def select_face_index(
    image: DecodedImage, faces: list[FaceDetection], number: int | FaceRule | None, option: str
) -> int:
    """Return the index in `faces` of the requested face.

    Args:
        image: The image that shows the faces.
        faces: The result of `require_faces`.
        number: The face's number, from 1, the rule "largest" or "central", or None for the dominant face.
        option: The parameter that the error message tells the user to set, such as `face_a`.

    Raises:
        NoFaceError: No face has this number.
        SeveralFacesError: `number` is None and no face is dominant.
    """
    if number == "central":
        return min(range(len(faces)), key=lambda index: _compute_center_distance(image, faces[index]))
    if number == "largest":
        return max(range(len(faces)), key=lambda index: _compute_prominence(image, faces[index]))
    if isinstance(number, str):
        raise SettingError(f"{option} must be a face's number (an int) or a known rule, got {number!r}")
    if number is not None:
        if number not in range(1, len(faces) + 1):
            raise NoFaceError(
                f"there is no face {number!r}; it shows {_format_faces(faces)}", source=image.name
            )
        return int(number) - 1
    index = _find_dominant_index([_compute_prominence(image, face) for face in faces])
    if index is None:
        flag = f"--{option.replace('_', '-')} ({option} in a program)"
        raise SeveralFacesError(
            f"no face dominates; choose with {flag} from {_format_faces(faces)}", source=image.name
        )
    return index


def select_central_face(
    image: DecodedImage, detector: Detector, annotated_box: Box | None = None
) -> FaceDetection | None:
    """Return the face that best overlaps `annotated_box`, or without one the most central (LFW's rule)."""
    faces = detect_sorted_faces(image, detector)
    if annotated_box is None:
        return find_nearest_to_center(image, faces)
    candidates = [face for face in faces if face.box.compute_iou(annotated_box) > _MIN_ANNOTATION_IOU]
    return max(candidates, key=lambda face: face.box.compute_iou(annotated_box), default=None)


def find_nearest_to_center(image: DecodedImage, faces: list[FaceDetection]) -> FaceDetection | None:
    return min(faces, key=lambda face: _compute_center_distance(image, face), default=None)


def _compute_center_distance(image: DecodedImage, face: FaceDetection) -> float:
    page = image.get_page(face.page)
    return math.dist(face.box.center, (page.width / 2, page.height / 2))


def _find_dominant_index(prominences: list[float]) -> int | None:
    highest, *others = sorted(prominences, reverse=True)
    return None if others and highest < DOMINANCE_RATIO * others[0] else prominences.index(highest)


def _compute_prominence(image: DecodedImage, face: FaceDetection) -> float:
    """Return the box's area inside the image, with a penalty if the image border cuts it."""
    page, box = image.get_page(face.page), face.box
    visible_area = box.compute_intersection_area(Box(0, 0, page.width, page.height))
    return visible_area * (visible_area / box.area) ** 2


def _format_faces(faces: list[FaceDetection]) -> str:
    entries = [
        "{} at x={:.0f} y={:.0f} ({:.0f}x{:.0f})".format(number, *face.box)
        + (f" on page {face.page}" if face.page else "")
        for number, face in enumerate(faces[:_MAX_LISTED_FACES], 1)
    ]
    suffix = ", and more that `describe` lists" if len(faces) > _MAX_LISTED_FACES else ""
    return f"{format_count(len(faces), 'face')}: {', '.join(entries)}{suffix}"
