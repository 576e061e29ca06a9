"""The labeling page and its endpoints. No response reveals another labeler's answer for a face."""

from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from traitface.alignment.crops import detect_and_align
from traitface.annotation.database import normalize_annotator_name
from traitface.annotation.labeling import FACES_PER_SCREEN, TARGET_LABELS_PER_CLASS, LabelingTask
from traitface.detection.types import Detector
from traitface.errors import PhotoError
from traitface.imaging.encoding import encode_data_uri, encode_jpeg
from traitface.imaging.io import read_image
from traitface.reporting.serializers import serialize_label_progress
from traitface.server.app import make_json_response, make_page_response
from traitface.server.routes.revisions import SaveRequest
from traitface.traits.catalog import ATTRIBUTE_CATALOG, get_attribute_phrase
from traitface.utils.parallel import map_in_threads

type ImageId = Annotated[int, Field(ge=0, lt=2**31)]


class AttributeRequest(BaseModel):
    attribute: str
    instance: str | None = Field(None, description="The ID of the database that the page was loaded from.")


class GridRequest(AttributeRequest):
    labeller: str
    screen: int | None = Field(None, ge=1, description="A saved screen. By default, the next new faces.")
    photos: list[ImageId] | None = Field(
        None, max_length=FACES_PER_SCREEN, description="The faces of an unsaved screen, to restore it."
    )


class LabelsRequest(AttributeRequest, SaveRequest):
    labeller: str
    answers: dict[ImageId, bool | None]


def create_labeling_router(task: LabelingTask, detector: Detector) -> APIRouter:
    """Return the routes of `traitface label`."""
    router = APIRouter()

    @lru_cache(5000)
    def render_face(path: Path) -> str | None:
        """Return the crop that training uses as a data URI, or None without a readable face."""
        try:
            face = detect_and_align(read_image(path), detector)
        except PhotoError:
            return None
        return encode_data_uri(encode_jpeg(face.pixels)) if face else None

    @router.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return make_page_response("label.html", catalog=ATTRIBUTE_CATALOG)

    @router.get("/api/progress")
    def get_progress() -> Response:
        return make_json_response(
            {
                "instance": task.instance_id,
                "goal": TARGET_LABELS_PER_CLASS,
                "agree": task.required_agreement,
                "attributes": [serialize_label_progress(progress) for progress in task.get_progress()],
            }
        )

    @router.post("/api/grid")
    def get_grid(request: GridRequest) -> Response:
        """Return a screen of faces with the labeler's saved answers. A new attribute is added."""
        task.check_instance_id(request.instance)
        labeler = normalize_annotator_name(request.labeller)
        attribute = task.add_attribute(request.attribute)
        answers = task.get_answers(labeler, attribute)
        image_ids = request.photos or [
            key for key, saved in answers.items() if saved.screen == request.screen
        ]
        paths = task.get_image_paths(image_ids) if image_ids else task.get_pending_images(labeler, attribute)
        crops = zip(paths, map_in_threads(render_face, paths.values()), strict=True)
        visible_crops = ((image_id, crop) for image_id, crop in crops if crop)
        faces: list[dict[str, Any]] = []
        # Sorted by ID, so that a screen has the same layout whenever it is opened.
        for image_id, crop in sorted(islice(visible_crops, len(image_ids) or FACES_PER_SCREEN)):
            faces.append({"id": image_id, "picture": crop})
            if saved := answers.get(image_id):
                faces[-1] |= {"present": saved.is_present, "revision": saved.revision}
        return make_json_response(
            {
                "attribute": attribute,
                "words": get_attribute_phrase(attribute),
                "faces": faces,
                "screens": max((saved.screen for saved in answers.values()), default=0),
                "answered": len(answers),
            }
        )

    @router.post("/api/labels", status_code=204)
    def save_labels(request: LabelsRequest) -> None:
        task.check_instance_id(request.instance)
        task.record_answers(request.labeller, request.attribute, request.answers, request.get_revision())

    @router.post("/api/remove", status_code=204)
    def remove_attribute(request: AttributeRequest) -> None:
        task.check_instance_id(request.instance)
        task.remove_attribute(request.attribute)

    return router
