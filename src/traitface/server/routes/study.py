"""The study page and its endpoints. A trial consists of pixels and a random token, without file names."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from traitface.annotation.study import MAX_CONFIDENCE, Study
from traitface.detection.types import Box, Detector
from traitface.enums import Mask
from traitface.errors import PhotoError
from traitface.imaging.encoding import encode_data_uri, encode_jpeg, make_preview
from traitface.imaging.io import DecodedImage, read_image
from traitface.model.extraction import FaceSelection
from traitface.server.app import make_json_response, make_page_response
from traitface.server.routes.revisions import SaveRequest
from traitface.utils.arrays import RgbImage

_IMAGE_SIZE = 640
_SEARCH_WINDOW_SCALE = 1.5  # Relative to the face's box; the tight mask lies within it.
_CROP_MARGIN = 16
_OUTLINE_COLOR = (255, 210, 63)


class TrialRequest(BaseModel):
    participant: str


class AnswerRequest(SaveRequest):
    trial: str = Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")
    same: bool
    confidence: int = Field(ge=1, le=MAX_CONFIDENCE)


def create_study_router(
    study: Study, detector: Detector, boxes: Mapping[Path, Box] | None = None
) -> APIRouter:
    """Return the routes of `traitface study`. `boxes` locates each image's subject, if a data set does."""
    router = APIRouter()

    @router.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return make_page_response("study.html", max_confidence=MAX_CONFIDENCE)

    @router.post("/api/trial")
    def get_trial(request: TrialRequest) -> Response:
        """Return the participant's next pair. `trial` is null when none is left."""
        answered = study.count_answers(request.participant)
        while trial := study.get_next_trial(request.participant):
            selection = FaceSelection(trial.mask, boxes)
            images = [render_trial_image(path, selection, detector) for path in trial.image_paths]
            if all(images):
                return make_json_response({"trial": trial.token, "pictures": images, "answered": answered})
            study.withdraw_trial(trial.token)
        return make_json_response({"trial": None, "pictures": [], "answered": answered})

    @router.post("/api/answer", status_code=204)
    def save_answer(request: AnswerRequest) -> None:
        study.record_answer(request.trial, request.same, request.confidence, request.get_revision())

    return router


def render_trial_image(path: Path, selection: FaceSelection, detector: Detector) -> str | None:
    """Return the masked image as a data URI, or None if it is unreadable or has no face to mask."""
    try:
        image = read_image(path)
    except PhotoError:  # The message would reveal the file name to the participant.
        return None
    if selection.mask:
        image, face = selection.locate_face(image, detector)
        if face is None:
            return None
        if selection.mask == Mask.TIGHT:
            return encode_data_uri(encode_jpeg(_crop_face(image, face.box)))
    pixels = make_preview(image, _IMAGE_SIZE).copy()
    if selection.boxes and not selection.mask:  # The data set's subject need not be the central face.
        outline = Box(*(value * pixels.shape[1] / image.width for value in selection.boxes[path]))
        cv2.rectangle(pixels, outline.to_int_list(), _OUTLINE_COLOR)
    return encode_data_uri(encode_jpeg(pixels))


def _crop_face(image: DecodedImage, box: Box) -> RgbImage:
    """Return the unmasked region around `box`, enlarged, with a black margin."""
    side, (center_x, center_y) = _SEARCH_WINDOW_SCALE * max(box.width, box.height), box.center
    scale = side / _IMAGE_SIZE
    to_image = np.array([[scale, 0, center_x - side / 2], [0, scale, center_y - side / 2]])
    pixels = image.pyramid.warp(to_image, (_IMAGE_SIZE, _IMAGE_SIZE), padding=(0, 0, 0))
    x, y, width, height = cv2.boundingRect(pixels.max(axis=2))
    margins = ((_CROP_MARGIN, _CROP_MARGIN), (_CROP_MARGIN, _CROP_MARGIN), (0, 0))
    return image.convert_to_srgb(np.pad(pixels[y : y + height, x : x + width], margins))
