"""Caltech 10,000 Web Faces: scenes with human-annotated eye, nose and mouth positions."""

from pathlib import Path

import numpy as np

from traitface.utils.arrays import FloatArray

LANDMARKS_FILE = "WebFaces_GroundThruth.txt"


def read_landmarks(directory: Path) -> dict[Path, list[FloatArray]]:
    """Return each image's faces as (4, 2) arrays: both eyes, the nose and the mouth center."""
    landmarks: dict[Path, list[FloatArray]] = {}
    for line in (directory / LANDMARKS_FILE).read_text(encoding="ascii").splitlines():
        if line.strip():
            name, *numbers = line.split()
            # The file counts pixel centers from 1.
            landmarks.setdefault(directory / name, []).append(np.array(numbers, float).reshape(4, 2) - 0.5)
    return landmarks
