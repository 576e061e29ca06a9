"""Parallel template extraction for many images."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from traitface.alignment.crops import AlignedFace, align_face
from traitface.alignment.regions import apply_mask
from traitface.detection.selection import detect_sorted_faces, select_central_face
from traitface.detection.types import Box, Detector, FaceDetection
from traitface.enums import Mask
from traitface.errors import PhotoError
from traitface.imaging.io import DecodedImage, read_image
from traitface.model.description import Description
from traitface.model.model import INFERENCE_BATCH_SIZE, Model
from traitface.traits.types import TraitVector
from traitface.utils.parallel import map_in_processes
from traitface.utils.progress import track_progress

type ImagePath = str | os.PathLike[str]
type FaceSelector = Callable[[DecodedImage, Detector], list[tuple[FaceDetection, AlignedFace]]]

_MAX_BATCH_BYTES = 8_000_000


class ExtractionResult(NamedTuple):
    faces: list[FaceDetection]
    vectors: list[TraitVector]
    error: PhotoError | None


@dataclass(frozen=True)
class DescribedPhoto:
    """The faces of one image. `faces` is empty if none was detected or if `error` is set."""

    path: Path
    faces: list[Description]
    error: PhotoError | None


@dataclass(frozen=True)
class FaceSelection:
    """Selects the subject of a dataset image, by `boxes` or else centrality, and applies `mask`."""

    mask: Mask | None = None
    boxes: Mapping[Path, Box] | None = None

    def locate_face(
        self, photo: DecodedImage, detector: Detector
    ) -> tuple[DecodedImage, FaceDetection | None]:
        """Return the masked image and its subject. Detection runs before masking."""
        face = select_central_face(photo, detector, self.boxes[Path(photo.name)] if self.boxes else None)
        return apply_mask(photo, face, self.mask) if face and self.mask else photo, face

    def select_faces(
        self, photo: DecodedImage, detector: Detector
    ) -> list[tuple[FaceDetection, AlignedFace]]:
        masked, face = self.locate_face(photo, detector)
        return [(face, align_face(masked, face))] if face else []


DEFAULT_FACE_SELECTION = FaceSelection()


def select_all_faces(photo: DecodedImage, detector: Detector) -> list[tuple[FaceDetection, AlignedFace]]:
    return [(face, align_face(photo, face)) for face in detect_sorted_faces(photo, detector)]


def batch_images[Item](images: Iterable[Item], get_file_size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Yield batches limited by image count and by bytes, which balances the load across workers."""
    batch, byte_count = [], 0
    for image in images:
        batch.append(image)
        byte_count += get_file_size(image)
        if len(batch) == INFERENCE_BATCH_SIZE or byte_count > _MAX_BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def extract_templates(
    model: Model, selector: FaceSelector, paths: Sequence[ImagePath]
) -> list[ExtractionResult]:
    """Return one result for each path. Faces from different images share inference batches."""
    results: list[ExtractionResult] = []

    def iter_aligned_faces() -> Iterator[AlignedFace]:
        for path in paths:
            try:
                selected = selector(read_image(path), model.detector)
            except PhotoError as error:
                # The copy has no traceback, which would keep the pixels in memory.
                results.append(ExtractionResult([], [], copy(error)))
                continue
            results.append(ExtractionResult([face for face, _ in selected], [], None))
            yield from (aligned for _, aligned in selected)

    vectors = iter(list(model.compute_trait_vectors(iter_aligned_faces())))
    return [result._replace(vectors=[next(vectors) for _ in result.faces]) for result in results]


def describe_images(model: Model, paths: Iterable[ImagePath], sensitive: bool) -> Iterator[DescribedPhoto]:
    for path, (faces, vectors, error) in _extract_in_parallel(model, select_all_faces, paths):
        yield DescribedPhoto(path, model.build_descriptions(str(path), faces, vectors, sensitive), error)


def extract_subject_templates(
    model: Model, paths: Iterable[Path], face_selection: FaceSelection = DEFAULT_FACE_SELECTION
) -> dict[Path, TraitVector]:
    """Extract the subject's template from each distinct image.

    Returns:
        Template by path. Images without a detected face are omitted.

    Raises:
        PhotoError: Some images cannot be read; the message lists them all.
    """
    unique_paths, templates, errors = list(dict.fromkeys(paths)), {}, []
    for path, result in track_progress(
        _extract_in_parallel(model, face_selection.select_faces, unique_paths),
        "Describing photographs",
        len(unique_paths),
    ):
        if result.error:
            errors.append(str(result.error))
        if result.vectors:
            templates[path] = result.vectors[0]
    if errors:
        raise PhotoError("; ".join(errors))
    return templates


def _extract_in_parallel(
    model: Model, selector: FaceSelector, paths: Iterable[ImagePath]
) -> Iterator[tuple[Path, ExtractionResult]]:
    for batch in map_in_processes(
        partial(_extract_batch, model, selector), batch_images(map(_to_path, paths), _get_file_size)
    ):
        yield from batch


def _to_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise PhotoError(f"expected the path of a photograph, got {type(path).__name__}")
    return Path(path)


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError, ValueError:  # `read_image` reports the cause.
        return 0


def _extract_batch(
    model: Model, selector: FaceSelector, paths: list[Path]
) -> list[tuple[Path, ExtractionResult]]:
    return list(zip(paths, extract_templates(model, selector, paths), strict=True))
