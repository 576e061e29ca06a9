"""OpenCV's published YuNet network as a detector, and as the teacher of ours."""

import threading
from pathlib import Path

import cv2
import numpy as np

from traitface.detection.types import Box, FaceDetection
from traitface.errors import ModelError
from traitface.imaging.pyramid import PADDING_COLOR, ImagePyramid
from traitface.utils.arrays import RgbImage
from traitface.utils.hashing import compute_fingerprint, read_weights

_INPUT_SIDES = (1600, 400)
_PORTRAIT_SIDE, _PORTRAIT_MARGIN = 112, 24
_MIN_COARSE_FACE_HEIGHT, _MAX_FACE_HEIGHT = 32, 300
_MAX_IOU = 0.3


class YuNetDetector:
    """Runs `face_detection_yunet_2023mar.onnx`."""

    def __init__(self, path: Path, threshold: float = 0.8) -> None:
        self._settings = path.absolute(), threshold
        self._lock = threading.Lock()  # the input size is state of OpenCV's detector
        log_level = cv2.utils.logging.getLogLevel()  # OpenCV 5 logs a spurious warning for this network
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            content = np.frombuffer(read_weights(path), np.uint8)
            self.fingerprint = compute_fingerprint([content.tobytes()])
            self._network = cv2.FaceDetectorYN.create("onnx", content, content[:0], (32, 32), threshold)
            self.detect_unscaled(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise ModelError("corrupt, or not a YuNet network", source=str(path)) from error
        finally:
            cv2.utils.logging.setLogLevel(log_level)

    def __reduce__(self) -> tuple[type[YuNetDetector], tuple[Path, float]]:
        return YuNetDetector, self._settings

    def detect_faces(self, pyramid: ImagePyramid) -> list[FaceDetection]:
        """Scan at up to three scales, because YuNet misses faces of more than about 300 pixels."""
        longest_side = max(pyramid.width, pyramid.height)
        candidates: list[tuple[bool, FaceDetection]] = []
        for side in dict.fromkeys((*(min(longest_side, side) for side in _INPUT_SIDES), _PORTRAIT_SIDE)):
            scale, is_finest = side / longest_side, side == min(longest_side, _INPUT_SIDES[0])
            for face in self.detect_scaled(pyramid, scale, _PORTRAIT_MARGIN * (side == _PORTRAIT_SIDE)):
                if is_finest or face.box.height * scale >= _MIN_COARSE_FACE_HEIGHT:
                    candidates.append((face.box.height * scale > _MAX_FACE_HEIGHT, face))
        faces: list[FaceDetection] = []
        # Of duplicates, the finest one within the network's range has the best landmarks.
        for _, face in sorted(candidates, key=lambda candidate: candidate[0]):
            if all(face.box.compute_iou(other.box) < _MAX_IOU for other in faces):
                faces.append(face)
        return faces

    def detect_frame_filling_faces(self, pyramid: ImagePyramid) -> list[FaceDetection]:
        """Detect faces that fill much of the image, which YuNet finds only when downscaled and padded."""
        return self.detect_scaled(
            pyramid, _PORTRAIT_SIDE / max(pyramid.width, pyramid.height), _PORTRAIT_MARGIN
        )

    def detect_scaled(self, pyramid: ImagePyramid, scale: float, margin: int) -> list[FaceDetection]:
        size = (
            max(round(pyramid.width * scale), 1) + 2 * margin,
            max(round(pyramid.height * scale), 1) + 2 * margin,
        )
        pixels = pyramid.warp(np.array([[1, 0, -margin], [0, 1, -margin]]) / scale, size, PADDING_COLOR)
        offset = -margin / scale
        return [face.transform(1 / scale, offset, offset) for face in self.detect_unscaled(pixels)]

    def detect_unscaled(self, pixels: RgbImage) -> list[FaceDetection]:
        with self._lock:
            self._network.setInputSize((pixels.shape[1], pixels.shape[0]))
            _, rows = self._network.detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        return [
            FaceDetection(Box(*row[:4].tolist()), float(row[14]), row[4:14].reshape(5, 2).astype(float))
            for row in ([] if rows is None else rows)
            if row[2] > 1 and row[3] > 1
        ]
