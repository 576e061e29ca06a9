"""The landmark template of the canonical frame, and similarity and affine transforms estimated from it."""

import cv2
import numpy as np

from traitface.utils.arrays import FloatArray

LANDMARK_TEMPLATE = np.array([(38.3, 51.6), (73.7, 51.6), (56.0, 71.7), (41.4, 92.3), (70.6, 92.3)])
"""The landmarks of the standard 112-pixel face crop. They define the canonical frame, which is unbounded."""

_TEMPLATE_CENTER = LANDMARK_TEMPLATE.mean(axis=0)
_CENTERED_TEMPLATE = LANDMARK_TEMPLATE - _TEMPLATE_CENTER
_COMPLEX_TEMPLATE = _CENTERED_TEMPLATE @ [1, 1j]
_PSEUDO_INVERSE = np.linalg.pinv(_CENTERED_TEMPLATE)


def estimate_similarity_transform(landmarks: FloatArray) -> FloatArray:
    """Return the (2, 3) similarity transform that maps the template onto `landmarks`, shape (5, 2)."""
    points = [complex(x, y) for x, y in landmarks.tolist()]
    center = sum(points) / len(points)
    source = np.array([point - center for point in points])
    # Fitted from the image to the template, as in face networks' training, and then inverted.
    ratio = complex(np.vdot(source, source) / np.vdot(source, _COMPLEX_TEMPLATE))
    translation = center - ratio * complex(*_TEMPLATE_CENTER)
    return np.array([[ratio.real, -ratio.imag, translation.real], [ratio.imag, ratio.real, translation.imag]])


def estimate_affine_transform(landmarks: FloatArray) -> FloatArray:
    """Return the (2, 3) least-squares affine transform, which also corrects some foreshortening."""
    center = landmarks.mean(axis=0)
    linear = (_PSEUDO_INVERSE @ (landmarks - center)).T
    return np.concatenate([linear, (center - linear @ _TEMPLATE_CENTER)[:, None]], axis=1)


def invert_transform(transform: FloatArray) -> FloatArray:
    """Return the inverse of an affine transform of shape (2, 3)."""
    return np.asarray(cv2.invertAffineTransform(transform.astype(float)), float)
