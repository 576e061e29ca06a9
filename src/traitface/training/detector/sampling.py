"""Random training crops and their targets, for both stages of the detector."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from random import Random

import cv2
import numpy as np

from traitface.detection.cascade import (
    ANCHOR_HEIGHT,
    CELL_SIZE,
    REFINEMENT_CROP_SIZE,
    REFINEMENT_FACE_HEIGHT,
    REFINEMENT_OFFSET_SCALE,
)
from traitface.detection.landmarks import FLIPPED_LANDMARK_INDICES, transform_points
from traitface.detection.types import Box, FaceProposal
from traitface.imaging.pyramid import PADDING_COLOR, ImagePyramid
from traitface.training.detector.annotations import AnnotatedImage, FaceAnnotation
from traitface.training.transforms import augment_photometric, sample_tight_crop
from traitface.utils.arrays import FloatArray, RgbImage

TILE_SIZE = 80
IGNORE_LABEL = -1

_POSITIVE_HEIGHTS = (21, 56)
_IGNORED_HEIGHTS = (12, 84)
_TEACHER_SAMPLE_WEIGHT = 0.4
_TIGHT_CROP_PROBABILITY = 0.25
_CHROMA_KEY = (97, 103, 91)
_CELL_Y, _CELL_X = (np.mgrid[: TILE_SIZE // CELL_SIZE, : TILE_SIZE // CELL_SIZE] + 0.5) * CELL_SIZE


class CropSampler:
    """Samples augmented crops. `hard_negatives` are false positives of the proposal network."""

    def __init__(
        self,
        images: Sequence[AnnotatedImage],
        hard_negatives: Sequence[tuple[AnnotatedImage, FaceProposal]] = (),
    ):
        self.random = Random(0)
        self._hard_negatives = hard_negatives
        self._negative_images = [image for image in images if image.category != "portrait"]
        self._backgrounds = [
            image for image in images if image.category == "background" and not image.annotations
        ]
        self._faces = [
            (image, annotation)
            for image in images
            for annotation in image.annotations
            if annotation.is_confident
        ]
        self._cumulative_weights = list(accumulate(_compute_sampling_weight(*face) for face in self._faces))

    def sample_proposal_tile(self) -> tuple[RgbImage, FloatArray]:
        """Return a tile and its targets, which have shape (6, rows, columns).

        The channels are a cell's label (1, 0 or `IGNORE_LABEL`), the face's x and y offset in cells, its
        log height relative to the anchor, and the cosine and sine of its roll.
        """
        random = self.random
        if random.random() < 0.65:
            image, annotation = self._sample_face()
            low, high = _POSITIVE_HEIGHTS if random.random() < 0.9 else (80, 130)
            height = math.exp(random.uniform(math.log(low), math.log(high)))
            roll = random.uniform(-1.05, 1.05) if random.random() < 0.35 else random.gauss(0, 0.15)
            window = annotation.proposal._replace(roll=roll + annotation.proposal.roll * random.random())
            to_image = window.compute_crop_transform(TILE_SIZE, height)
            to_image[:, 2] += to_image[:, :2] @ [random.uniform(-28, 28), random.uniform(-28, 28)]
        else:
            image = random.choice(self._negative_images)
            x, y = random.uniform(0, image.pyramid.width), random.uniform(0, image.pyramid.height)
            window = FaceProposal(x, y, 2 ** random.uniform(-0.3, 2.3), random.gauss(0, 0.2))
            to_image = window.compute_crop_transform(TILE_SIZE, 1)
        pixels, to_crop = self._warp_crop(image, to_image, TILE_SIZE)
        return augment_photometric(pixels, random, 0.6), _build_cell_targets(image.annotations, to_crop)

    def sample_refinement_crop(self) -> tuple[RgbImage, FloatArray]:
        """Return a crop and its 15 targets.

        These are the sample weight (0 for a negative), the box's log width and log height, and the
        x and y offsets of its center and five landmarks.
        """
        random = self.random
        target = np.zeros(15, np.float32)
        annotation = None
        if random.random() < 0.68:
            image, annotation = self._sample_face()
            window = self._jitter_proposal(annotation.proposal, random.choice((0.4, 1, 1)))
        elif random.random() < 0.88:
            image, window = random.choice(self._hard_negatives)
            window = self._jitter_proposal(window, 0.8)
        else:
            image, window = self._sample_face_part()
        pixels, to_crop = self._warp_crop(
            image,
            window.compute_crop_transform(REFINEMENT_CROP_SIZE, REFINEMENT_FACE_HEIGHT),
            REFINEMENT_CROP_SIZE,
        )
        if annotation:
            landmarks = (
                annotation.landmarks[FLIPPED_LANDMARK_INDICES]
                if _is_mirrored(to_crop)
                else annotation.landmarks
            )
            crop_points = transform_points(np.vstack([annotation.proposal[:2], landmarks]), to_crop)
            target[0] = 1 if annotation.is_ground_truth else _TEACHER_SAMPLE_WEIGHT
            target[1:3] = (
                math.log(annotation.width / window.height),
                math.log(annotation.proposal.height / window.height),
            )
            target[3:] = (crop_points.ravel() - REFINEMENT_CROP_SIZE / 2) / REFINEMENT_OFFSET_SCALE
        return augment_photometric(pixels, random, 0.4), target

    def _sample_face(self) -> tuple[AnnotatedImage, FaceAnnotation]:
        image, annotation = self.random.choices(self._faces, cum_weights=self._cumulative_weights)[0]
        if len(image.annotations) == 1 and self.random.random() < _TIGHT_CROP_PROBABILITY:
            return _crop_tightly(image, annotation, self.random)
        return image, annotation

    def _jitter_proposal(self, proposal: FaceProposal, strength: float) -> FaceProposal:
        x, y, height, roll = proposal
        dx, dy, log_scale, rotation = (
            self.random.gauss(0, strength * std) for std in (0.07, 0.07, 0.12, 0.2)
        )
        return FaceProposal(x + dx * height, y + dy * height, height * math.exp(log_scale), roll + rotation)

    def _sample_face_part(self) -> tuple[AnnotatedImage, FaceProposal]:
        image, annotation = self._sample_face()
        part = self._jitter_proposal(annotation.proposal, 3.5)
        return image, part._replace(height=annotation.proposal.height * self.random.uniform(0.2, 0.42))

    def _warp_crop(
        self, image: AnnotatedImage, to_image: FloatArray, size: int
    ) -> tuple[RgbImage, FloatArray]:
        """Return a randomly flipped crop and the transform from the image to it."""
        random = self.random
        (a, b, x), (c, d, y) = to_image.tolist()
        if random.random() < 0.5:
            a, c, x, y = -a, -c, x + size * a, y + size * c
        pixels = self._warp_with_random_padding(image, np.array([[a, b, x], [c, d, y]]), size)
        return pixels, np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)

    def _warp_with_random_padding(self, image: AnnotatedImage, to_image: FloatArray, size: int) -> RgbImage:
        """Vary the padding, so that the network cannot associate an image border with a face."""
        random = self.random
        if random.random() < 0.7 or not self._backgrounds:
            padding = random.choice(
                (PADDING_COLOR, PADDING_COLOR, None, None, (random.choice((0, 255)),) * 3)
            )
            return image.pyramid.warp(to_image, (size, size), padding)
        pixels = image.pyramid.warp(to_image, (size, size), _CHROMA_KEY)
        background = random.choice(self._backgrounds).pyramid
        window = FaceProposal(
            background.width / 2, background.height / 2, random.uniform(0.7, 3), random.uniform(-3, 3)
        )
        background_pixels = background.warp(window.compute_crop_transform(size, 1), (size, size), None)
        key = np.array(_CHROMA_KEY, np.uint8)
        return cv2.copyTo(background_pixels, cv2.inRange(pixels, key, key), pixels)


def _compute_sampling_weight(image: AnnotatedImage, annotation: FaceAnnotation) -> float:
    """Oversample faces in scenes and faces with large yaw, which are rare in the data."""
    eye_distance = math.dist(*annotation.landmarks[:2]) / annotation.proposal.height
    return (1 if image.category == "portrait" else 4.5) * float(np.interp(eye_distance, (0.12, 0.26), (9, 1)))


def _crop_tightly(
    image: AnnotatedImage, annotation: FaceAnnotation, random: Random
) -> tuple[AnnotatedImage, FaceAnnotation]:
    x, y, height, roll = annotation.proposal
    rows, columns = sample_tight_crop(
        Box(x - annotation.width / 2, y - height / 2, annotation.width, height), random
    )
    pixels, left, top = image.pyramid.get_level(0)[rows, columns], columns.start, rows.start
    if not pixels.size:
        return image, annotation
    shifted = replace(
        annotation,
        proposal=FaceProposal(x - left, y - top, height, roll),
        landmarks=annotation.landmarks - (left, top),
    )
    return AnnotatedImage(image.category, ImagePyramid(pixels), [shifted]), shifted


def _is_mirrored(transform: FloatArray) -> bool:
    return bool(transform[0, 0] * transform[1, 1] < transform[0, 1] * transform[1, 0])


def _build_cell_targets(annotations: Sequence[FaceAnnotation], to_tile: FloatArray) -> FloatArray:
    targets = np.zeros((6, *_CELL_X.shape), np.float32)
    (a, b, left), (c, d, top) = to_tile.tolist()
    for annotation in annotations:
        center_x, center_y, height, roll = annotation.proposal
        x, y = a * center_x + b * center_y + left, c * center_x + d * center_y + top
        height *= math.hypot(a, b)
        if not _IGNORED_HEIGHTS[0] < height < _IGNORED_HEIGHTS[1] or max(abs(x), abs(y)) > 2 * TILE_SIZE:
            continue
        dx, dy = x - _CELL_X, y - _CELL_Y
        distance = np.hypot(dx, dy)
        targets[0][(distance < max(0.42 * height, 10)) & (targets[0] == 0)] = IGNORE_LABEL
        if annotation.is_confident and _POSITIVE_HEIGHTS[0] - 1 < height < _POSITIVE_HEIGHTS[1] + 1:
            down_x, down_y = b * math.cos(roll) - a * math.sin(roll), d * math.cos(roll) - c * math.sin(roll)
            tile_roll = math.atan2(-down_x, down_y)
            is_positive = distance < max(0.18 * height, 6)
            values = 1, dx / CELL_SIZE, dy / CELL_SIZE, math.log(height / ANCHOR_HEIGHT)
            for plane, value in zip(
                targets, (*values, math.cos(tile_roll), math.sin(tile_roll)), strict=True
            ):
                np.copyto(plane, value, where=is_positive, casting="same_kind")
    return targets
