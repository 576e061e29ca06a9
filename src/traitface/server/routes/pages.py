"""The web page and the routes of its compare view. Results are rendered with the report templates."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from traitface.alignment.crops import align_face
from traitface.detection.selection import require_faces, select_face_index
from traitface.errors import SeveralFacesError
from traitface.imaging.encoding import encode_data_uri, encode_jpeg, make_preview
from traitface.imaging.io import IMAGE_SUFFIXES, DecodedImage
from traitface.model.model import Model
from traitface.reporting.html import comparison_page, render_comparison_section
from traitface.reporting.text import format_description_rows, format_posterior
from traitface.reporting.thumbnails import encode_face_thumbnail
from traitface.search.index import ReloadingIndex
from traitface.server.app import make_json_response, make_page_response, render_server_template
from traitface.server.middleware import MAX_REQUEST_BYTES
from traitface.server.routes.people_page import create_people_page_router
from traitface.server.routes.search_page import HitRegistry, create_search_page_router
from traitface.server.schemas import DescribeRequest, VerifyRequest, open_upload

_PORTRAIT_PREVIEW_SIZE = 1200
_GROUP_PREVIEW_SIZE = 2400
_THUMBNAIL_SIZE = 112


def create_page_router(model: Model, index: ReloadingIndex | None) -> APIRouter:
    """Create the routes of the web page. With an `index`, it also has the search, people and photo views."""
    router = APIRouter(include_in_schema=False)

    async def get_page() -> Response:
        return make_page_response(
            "main.html",
            has_index=index is not None,
            max_upload_bytes=MAX_REQUEST_BYTES,
            image_suffixes=sorted(IMAGE_SUFFIXES),
        )

    router.add_api_route("/", get_page)
    if index is not None:
        router.add_api_route("/search", get_page)
        router.add_api_route("/photo", get_page)
        router.add_api_route("/people", get_page)
        registry = HitRegistry()
        router.include_router(create_search_page_router(index, registry))
        router.include_router(create_people_page_router(index, registry))

    @router.post("/page/faces")
    def detect_faces(form: DescribeRequest) -> Response:
        with open_upload(form.photo, "photo", model) as image:
            return make_json_response(_describe_image(image, model))

    @router.post("/page/comparison")
    def compare_faces(form: VerifyRequest) -> Response:
        result = form.verify(model)
        section = render_comparison_section(result, model, form.get_filenames())
        return make_json_response({"html": str(section), "log10_lr": result.log10_lr})

    @router.get("/page/probability")
    async def get_probability(log10_lr: Annotated[float, Query(ge=-99, le=99)], prior: float) -> Response:
        return make_json_response(format_posterior(log10_lr, prior))

    @router.post("/page/report")
    def create_report(form: VerifyRequest) -> Response:
        return HTMLResponse(comparison_page(form.verify(model), model, form.get_filenames()))

    return router


def _describe_image(image: DecodedImage, model: Model) -> dict[str, Any]:
    """Return the state of a photo slot. It has a preview because browsers cannot decode every format."""
    faces = require_faces(image, model.detector)
    vectors = model.compute_trait_vectors(align_face(image, face) for face in faces)
    descriptions = model.build_descriptions(None, faces, vectors, sensitive=False)
    try:
        dominant_number = select_face_index(image, faces, None, "face") + 1
    except SeveralFacesError:
        dominant_number = None
    preview_page = image.get_page(faces[0].page)
    preview = make_preview(preview_page, _GROUP_PREVIEW_SIZE if len(faces) > 1 else _PORTRAIT_PREVIEW_SIZE)
    return {
        "preview": encode_data_uri(encode_jpeg(preview)),
        "size": (preview_page.width, preview_page.height),
        "dominant_number": dominant_number,
        "faces": [
            {
                "box": face.box.to_int_list(),
                "page": face.page,
                "thumbnail": encode_face_thumbnail(image.get_page(face.page), face.box, _THUMBNAIL_SIZE),
                "description": render_server_template(
                    "description.html", rows=format_description_rows(description, model)
                ),
            }
            for face, description in zip(faces, descriptions, strict=True)
        ],
    }
