"""Boxes, face detections, face proposals and the Detector protocol."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import FloatArray


class Box(NamedTuple):
    """A rectangle in the pixels of the upright, full-size photograph."""

    x: float
    y: float
    width: float
    height: float

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    def contains(self, x: float, y: float) -> bool:
        return 0 <= x - self.x <= self.width and 0 <= y - self.y <= self.height

    def to_int_list(self) -> list[int]:
        return [round(value) for value in self]

    def compute_intersection_area(self, other: Box) -> float:
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)

    def compute_iou(self, other: Box) -> float:
        intersection = self.compute_intersection_area(other)
        return intersection / (self.area + other.area - intersection)


@dataclass(frozen=True, eq=False)
class FaceDetection:
    """A detected face.

    Attributes:
        landmarks: The eyes, nose tip and mouth corners, each pair from the viewer's left; shape (5, 2).
        page: The page number, from 1, or None in a single-page file.
    """

    box: Box
    confidence: float
    landmarks: FloatArray = field(repr=False)
    page: int | None = None

    def transform(self, scale: float, left: float, top: float) -> FaceDetection:
        """Map a detection in a crop to the image, given the crop's pixel size and top left corner there."""
        x, y, width, height = (value * scale for value in self.box)
        landmarks = self.landmarks * scale + np.array([left, top])
        return FaceDetection(Box(x + left, y + top, width, height), self.confidence, landmarks)


class Detector(Protocol):
    @property
    def fingerprint(self) -> str: ...

    def detect_faces(self, pyramid: ImagePyramid) -> list[FaceDetection]:
        """Return every face in the image, in any order."""


class FaceProposal(NamedTuple):
    """A face's center and height in pixels, and its clockwise roll in radians."""

    x: float
    y: float
    height: float
    roll: float

    def compute_crop_transform(self, side: int, face_height: float) -> FloatArray:
        """Return the (2, 3) transform from a square crop of the upright face to the image."""
        scale = self.height / face_height
        cos, sin = scale * math.cos(self.roll), scale * math.sin(self.roll)
        half = side / 2
        return np.array([[cos, -sin, self.x - half * (cos - sin)], [sin, cos, self.y - half * (sin + cos)]])

    def compute_bounding_box(self, face_width: float) -> Box:
        """Return the axis-aligned box around the face's rotated ellipse."""
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        width = math.hypot(face_width * cos, self.height * sin)
        height = math.hypot(face_width * sin, self.height * cos)
        return Box(self.x - width / 2, self.y - height / 2, width, height)
