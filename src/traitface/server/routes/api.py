"""The HTTP API, which returns the same JSON as the command."""

from fastapi import APIRouter, Depends, Response

from traitface.errors import NoFaceError
from traitface.model.description import DescriptionData
from traitface.model.model import Model
from traitface.reporting.serializers import HitData, serialize_hit
from traitface.search.index import ReloadingIndex
from traitface.server.app import make_json_response
from traitface.server.errors import ERROR_RESPONSES
from traitface.server.schemas import (
    DescribeRequest,
    EnrollRequest,
    SearchRequest,
    VerifyRequest,
    check_field_names,
    get_upload_filename,
    open_upload,
)
from traitface.verification.results import ComparisonData

_TEMPLATE_MEDIA_TYPE = "application/octet-stream"


def create_api_router(model: Model, index: ReloadingIndex | None) -> APIRouter:
    """Create the `/api` routes. `/api/search` exists only with an `index`."""
    router = APIRouter(prefix="/api", responses=ERROR_RESPONSES, dependencies=[Depends(check_field_names)])

    @router.post("/verify", response_model=ComparisonData)
    def verify(form: VerifyRequest) -> Response:
        """Tell whether two photographs or templates show the same person, and why."""
        return make_json_response(form.verify(model).to_dict())

    @router.post("/enroll", response_class=Response, responses={200: {"content": {_TEMPLATE_MEDIA_TYPE: {}}}})
    def enroll(form: EnrollRequest) -> Response:
        """Make one template from photographs of one person, and return the content of its `.tft` file."""
        return Response(form.enroll(model).to_bytes(), media_type=_TEMPLATE_MEDIA_TYPE)

    @router.post("/describe", response_model=list[DescriptionData])
    def describe(form: DescribeRequest) -> Response:
        """Describe each face, from left to right."""
        with open_upload(form.photo, "photo", model) as image:
            faces = model.describe(image, sensitive=form.sensitive)
            if not faces:
                raise NoFaceError.for_image(image.name)
        filename = get_upload_filename(form.photo, "photo")
        return make_json_response([face.to_dict() | {"path": filename} for face in faces])

    if index is not None:

        @router.post("/search", response_model=list[HitData])
        def search(form: SearchRequest) -> Response:
            """Find the indexed faces that match a query or resemble a photograph, the best first."""
            return make_json_response([serialize_hit(hit) for hit in form.search(index.get_current())])

    return router
