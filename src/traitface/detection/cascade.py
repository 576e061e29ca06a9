"""The built-in face detector: a proposal network, a refinement network and non-maximum suppression."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from traitface.detection.landmarks import estimate_roll
from traitface.detection.types import Box, FaceDetection, FaceProposal
from traitface.imaging.pyramid import MAX_WORKING_PIXELS, PADDING_COLOR, ImagePyramid, select_working_level
from traitface.utils.arrays import RgbImage
from traitface.utils.hashing import compute_checksum, compute_fingerprint, read_weights, verify_checksum
from traitface.utils.onnx_model import OnnxModel

PROPOSAL_MODEL_FILE = "proposer.onnx"
REFINEMENT_MODEL_FILE = "refiner.onnx"

CELL_SIZE = 8
ANCHOR_HEIGHT = 36
"""The face height, in pixels of a pyramid level, that the proposal network's outputs are relative to."""
MAX_PROPOSALS = 2000
_MIN_UPRIGHT_LOGIT, _MIN_CANDIDATE_LOGIT, _MIN_ROTATED_LOGIT = -1.8, -3.0, 2.0
_PATCH_SIZE = 64
_MIN_LEVEL_SIDE = 20
_MIN_FACE_HEIGHT = 21
_BLOCK_SIZE = 2 * CELL_SIZE
_STRIP_MARGIN = 64  # covers the receptive field
_INVERSE_ROTATIONS = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)

REFINEMENT_CROP_SIZE = 64
REFINEMENT_FACE_HEIGHT = 46
REFINEMENT_OFFSET_SCALE = 16
"""Crop pixels per unit of the refinement network's offsets."""
_REFINEMENT_BATCH_SIZE = 64
_MIN_FIRST_PASS_CONFIDENCE = 0.1

CONFIDENCE_THRESHOLD = 0.97
_SMALL_FACE_ERROR_SCALE = 0.08  # thresholds of 0.995 at level 2 and 0.99875 at level 3
_STRICT_CONFIDENCE_THRESHOLD = 0.999  # for rotated faces, which triple the chances of a false positive
_CLOSE_CROP_LEVELS, _MIN_CLOSE_CROP_LOGIT = 2, -4


class ProposalStage:
    """A fully convolutional network that predicts a logit, center offset, log height and roll per cell."""

    def __init__(self, network: OnnxModel) -> None:
        self._network = network

    def propose(self, pyramid: ImagePyramid, levels: Iterable[int], min_logit: float) -> list[FaceProposal]:
        """Return the proposals of `score_proposals` without their logits."""
        return [proposal for _, proposal in self.score_proposals(pyramid, levels, min_logit)]

    def score_proposals(
        self, pyramid: ImagePyramid, levels: Iterable[int], min_logit: float
    ) -> list[tuple[float, FaceProposal]]:
        """Scan `levels`, and return (logit, proposal) by descending logit, after non-maximum suppression."""
        cells = [
            (logit, x * 2**level, y * 2**level, height * 2**level, roll)
            for level in levels
            for logit, x, y, height, roll in self._scan(pyramid.get_level(level), min_logit)
        ]
        if not cells:
            return []
        rows = np.array(sorted(cells, reverse=True))
        centers, log_heights = rows[:, 1] + 1j * rows[:, 2], np.log(rows[:, 3])
        is_suppressed = np.zeros(len(rows), bool)
        proposals: list[tuple[float, FaceProposal]] = []
        for index, (logit, x, y, height, roll) in enumerate(rows.tolist()):
            if not is_suppressed[index] and len(proposals) < MAX_PROPOSALS:
                proposals.append((logit, FaceProposal(x, y, height, roll)))
                is_near = abs(centers - centers[index]) < 0.3 * height
                is_suppressed |= is_near & (abs(log_heights - log_heights[index]) < 0.55)
        return proposals

    def propose_rotated(
        self, pyramid: ImagePyramid, candidates: Sequence[FaceProposal]
    ) -> list[FaceProposal]:
        """Rescan a patch around each candidate in the three other orientations, and return its best proposal.

        The network responds weakly to a sideways or inverted face, so this replaces three scans of the image.
        """
        if not candidates:
            return []
        side, patches = _PATCH_SIZE, []
        for candidate in candidates:
            transform = candidate._replace(roll=0).compute_crop_transform(side, ANCHOR_HEIGHT)
            patch = pyramid.warp(transform, (side, side), padding=None)
            patches += [cv2.rotate(patch, code) for code in _INVERSE_ROTATIONS]
        proposals: dict[int, FaceProposal] = {}
        for _, x, y, height, roll in sorted(self._scan(np.concatenate(patches), _MIN_ROTATED_LOGIT)):
            index, rotation_index = divmod(int(y // side), len(_INVERSE_ROTATIONS))
            offset = complex(x - side / 2, y % side - side / 2)
            if abs(offset) < side / 4 and 0 <= index < len(candidates):
                scale, angle = candidates[index].height / ANCHOR_HEIGHT, (rotation_index + 1) * math.pi / 2
                center = complex(*candidates[index][:2]) + offset * cmath.rect(scale, angle)
                proposals[index] = FaceProposal(center.real, center.imag, height * scale, roll + angle)
        return list(proposals.values())

    def _scan(self, pixels: RgbImage, min_logit: float) -> Iterator[tuple[float, ...]]:
        """Yield (logit, x, y, height, roll) of each cell above `min_logit`."""
        for row, column, (logit, dx, dy, log_height, cos, sin) in self._iter_cells(pixels, min_logit):
            x, y = (column + 0.5 + dx) * CELL_SIZE, (row + 0.5 + dy) * CELL_SIZE
            yield logit, x, y, math.exp(log_height) * ANCHOR_HEIGHT, math.atan2(sin, cos)

    def _iter_cells(self, pixels: RgbImage, min_logit: float) -> Iterator[tuple[int, int, list[float]]]:
        """Yield (row, column, outputs) of the cells above `min_logit`. Strips bound the network's memory."""
        height, width = pixels.shape[:2]
        if min(height, width) < _BLOCK_SIZE:
            return
        strip_height = _BLOCK_SIZE * math.ceil(MAX_WORKING_PIXELS / width / _BLOCK_SIZE)
        for top in range(0, height, strip_height):
            margin = min(top, _STRIP_MARGIN)
            strip = pixels[top - margin : top + strip_height + _STRIP_MARGIN]
            if width % CELL_SIZE:  # the first layer reads whole cells
                strip = cv2.copyMakeBorder(
                    strip, 0, 0, 0, -width % CELL_SIZE, cv2.BORDER_CONSTANT, value=PADDING_COLOR
                )
            # Each output position holds a block of 2 by 2 cells in its channels.
            block_rows = slice(margin // _BLOCK_SIZE, (margin + strip_height) // _BLOCK_SIZE)
            blocks = self._network(strip[None])[0, :, block_rows]
            cells = blocks.reshape(len(blocks) // 4, -1)
            indices = np.flatnonzero(cells[0] > min_logit)
            if indices.size:
                cell_y, cell_x, block_y, block_x = np.unravel_index(indices, (2, 2, *blocks.shape[1:]))
                rows, columns = top // CELL_SIZE + 2 * block_y + cell_y, 2 * block_x + cell_x
                yield from zip(rows.tolist(), columns.tolist(), cells[:, indices].T.tolist(), strict=True)


def count_pyramid_levels(pyramid: ImagePyramid) -> int:
    """Return the number of levels that brings a frame-filling face into the proposal network's range."""
    return max(1, math.floor(math.log2(min(pyramid.width, pyramid.height) / _MIN_LEVEL_SIDE)) + 1)


class RefinementStage:
    """A network that predicts a logit, log width and height, and center and landmark offsets for a crop."""

    def __init__(self, network: OnnxModel) -> None:
        self._network = network

    def refine(
        self, pyramid: ImagePyramid, proposals: Sequence[FaceProposal]
    ) -> list[tuple[FaceDetection, FaceProposal]]:
        """Return the detection and the refined proposal for each proposal."""
        results: list[tuple[FaceDetection, FaceProposal]] = []
        side = REFINEMENT_CROP_SIZE
        for batch in batched(proposals, _REFINEMENT_BATCH_SIZE, strict=False):
            transforms = (proposal.compute_crop_transform(side, REFINEMENT_FACE_HEIGHT) for proposal in batch)
            crops = np.array([pyramid.warp(transform, (side, side)) for transform in transforms])
            results += map(_decode_refinement, batch, self._network(crops).tolist(), strict=True)
        return results


def _decode_refinement(proposal: FaceProposal, outputs: list[float]) -> tuple[FaceDetection, FaceProposal]:
    logit, log_width, log_height, *offsets = outputs
    origin = complex(proposal.x, proposal.y)  # for six points, complex numbers are faster than arrays
    unit = cmath.rect(REFINEMENT_OFFSET_SCALE * proposal.height / REFINEMENT_FACE_HEIGHT, proposal.roll)
    center, *points = (
        origin + unit * offset for offset in map(complex, offsets[::2], offsets[1::2], strict=True)
    )
    landmarks = np.array([(point.real, point.imag) for point in points])
    refined = FaceProposal(
        center.real, center.imag, proposal.height * math.exp(log_height), estimate_roll(landmarks)
    )
    box = refined.compute_bounding_box(proposal.height * math.exp(log_width))
    return FaceDetection(box, 0.5 + 0.5 * math.tanh(logit / 2), landmarks), refined


class CascadeDetector:
    """The two stages, loaded from a directory with their ONNX files and checksums."""

    def __init__(self, directory: Path) -> None:
        self._networks = [
            _load_network(directory / name) for name in (PROPOSAL_MODEL_FILE, REFINEMENT_MODEL_FILE)
        ]
        self._proposer, self._refiner = ProposalStage(self._networks[0]), RefinementStage(self._networks[1])

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(network.model_bytes for network in self._networks)

    def detect_faces(self, pyramid: ImagePyramid) -> list[FaceDetection]:
        """Scan the pyramid once, refine the proposals upright, and retry the rest in other orientations."""
        start = select_working_level(pyramid.width, pyramid.height)
        levels = range(start, max(count_pyramid_levels(pyramid), start + 1))
        pyramid = pyramid.limit_to_decoded_levels()
        scored = self._proposer.score_proposals(pyramid, levels, _MIN_CANDIDATE_LOGIT)
        faces = self._confirm_proposals(
            pyramid, [item for logit, item in scored if logit > _MIN_UPRIGHT_LOGIT]
        )
        if not faces:  # a close crop of a profile gives the proposal network too little context
            proposals = self._proposer.propose(pyramid, levels[-_CLOSE_CROP_LEVELS:], _MIN_CLOSE_CROP_LOGIT)
            faces = self._confirm_proposals(pyramid, proposals)
        certain_boxes = [face.box for face in faces if face.confidence >= _STRICT_CONFIDENCE_THRESHOLD]
        candidates = [
            proposal
            for _, proposal in scored
            if not any(
                box.contains(*proposal[:2]) and proposal.height < 2 * box.height for box in certain_boxes
            )
        ]
        proposals = self._proposer.propose_rotated(pyramid, candidates)
        if not certain_boxes:  # a rotated close crop may have no candidate
            frame = pyramid.width / 2, pyramid.height / 2, 0.9 * min(pyramid.width, pyramid.height)
            proposals += [FaceProposal(*frame, turns * math.pi / 2) for turns in (1, 2, 3)]
        rotated = self._confirm_proposals(pyramid, proposals)
        rotated = [face for face in rotated if face.confidence >= _STRICT_CONFIDENCE_THRESHOLD]
        return _suppress_overlaps(faces + rotated) if rotated else faces

    def _confirm_proposals(
        self, pyramid: ImagePyramid, proposals: Sequence[FaceProposal]
    ) -> list[FaceDetection]:
        """Run the refinement network twice, and return the faces above the confidence threshold."""
        first_pass = self._refiner.refine(pyramid, proposals)
        refined = {
            face: proposal for face, proposal in first_pass if face.confidence > _MIN_FIRST_PASS_CONFIDENCE
        }
        second_pass = self._refiner.refine(pyramid, [refined[face] for face in _suppress_overlaps(refined)])
        return _suppress_overlaps(
            face for face, _ in second_pass if face.confidence >= _select_threshold(pyramid, face.box.height)
        )


def _select_threshold(pyramid: ImagePyramid, face_height: float) -> float:
    """Raise the threshold for small faces in very large images, whose many positions add false positives."""
    level = math.ceil(math.log(pyramid.width * pyramid.height / MAX_WORKING_PIXELS, 4))
    is_small = level > 1 and face_height < _MIN_FACE_HEIGHT * 2**level
    return 1 - _SMALL_FACE_ERROR_SCALE / 4**level if is_small else CONFIDENCE_THRESHOLD


def write_checksums(directory: Path) -> None:
    for path in (directory / PROPOSAL_MODEL_FILE, directory / REFINEMENT_MODEL_FILE):
        path.with_suffix(".sha256").write_text(compute_checksum(path.read_bytes()))


def _load_network(path: Path) -> OnnxModel:
    """Verify the checksum first, because a corrupt network may run and silently find no face."""
    checksum = read_weights(path.with_suffix(".sha256")).decode(errors="replace").strip()
    return OnnxModel(verify_checksum(read_weights(path), checksum, path), str(path))


def _suppress_overlaps(faces: Iterable[FaceDetection]) -> list[FaceDetection]:
    """Apply non-maximum suppression, measuring the overlap relative to the smaller box."""
    kept: dict[Box, FaceDetection] = {}
    for face in sorted(faces, key=lambda face: -face.confidence):
        left, _, width, _ = box = face.box
        # In a crowd, this test of the x ranges avoids most of the area computations.
        neighbors = [other for other in kept if -width < left - other.x < other.width]
        if all(box.compute_intersection_area(other) < 0.6 * min(box.area, other.area) for other in neighbors):
            kept[box] = face
    return list(kept.values())
