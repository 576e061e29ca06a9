"""The request forms that the API and the pages share."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

from fastapi import Form, Request, UploadFile
from pydantic import BaseModel, BeforeValidator, Field

from traitface.detection.selection import FaceRule, detect_sorted_faces, parse_face_option
from traitface.errors import DifferentPeopleError, NoFaceError, PhotoError, SeveralFacesError, TemplateError
from traitface.imaging.io import DecodedImage, read_image
from traitface.model.comparison import compare_subjects
from traitface.model.enrollment import MAX_ENROLLED_PHOTOS, enroll_vectors, extract_member
from traitface.model.model import Model
from traitface.model.subjects import Subject, load_subject, read_template
from traitface.search.index import Hit, Index
from traitface.server.errors import FaceChoice, RequestError, convert_error, make_field_error, shorten_text
from traitface.verification.calibration import CALIBRATED_FALSE_MATCH_RATES, DEFAULT_FALSE_MATCH_RATE
from traitface.verification.results import Comparison
from traitface.verification.template import Template

MAX_HITS = 200

_FILE_FIELDS = ("a", "b", "photo", "photos", "like")
_REPEATED_FIELD = "photos"


def _parse_face_field(value: object) -> int | FaceRule:
    face = parse_face_option(str(value), "it")
    if face is None or (isinstance(face, int) and face < 1):
        raise ValueError("faces are numbered from 1")
    return face


FaceField = Annotated[
    Annotated[int | FaceRule, BeforeValidator(_parse_face_field)] | None,
    Field(description="The face's position from the left, counted from 1, or a rule."),
]


async def check_field_names(request: Request) -> None:
    """Reject fields that would be ignored, because that could give a verdict on the wrong face."""
    if request.query_params:
        raise make_field_error(next(iter(request.query_params)), "belongs in the form, not in the URL")
    form = await request.form()
    for name, count in Counter(name for name, _ in form.multi_items()).items():
        if count > 1 and name != _REPEATED_FIELD:
            raise make_field_error(name, f"given {count} times, but takes one value")
        if name in _FILE_FIELDS and form[name] and isinstance(form[name], str):
            raise make_field_error(name, f"expected a file, got text; with curl, write -F {name}=@FILE")


class VerifyForm(BaseModel, extra="forbid"):
    a: UploadFile
    b: UploadFile
    face_a: FaceField = None
    face_b: FaceField = None
    prior: float = Field(0.5, gt=0, lt=1)
    false_match_rate: float = Field(
        DEFAULT_FALSE_MATCH_RATE, ge=CALIBRATED_FALSE_MATCH_RATES[0], le=CALIBRATED_FALSE_MATCH_RATES[-1]
    )
    sensitive: bool = False

    def get_filenames(self) -> tuple[str, str]:
        return get_upload_filename(self.a, "a"), get_upload_filename(self.b, "b")

    def verify(self, model: Model) -> Comparison:
        a, b = _load_upload(model, self.a, "a", self.face_a), _load_upload(model, self.b, "b", self.face_b)
        return compare_subjects(model, a, b, **self.model_dump(exclude={"a", "b", "face_a", "face_b"}))


class EnrollForm(BaseModel, extra="forbid"):
    photos: list[UploadFile] = Field(min_length=1, max_length=MAX_ENROLLED_PHOTOS)
    face: FaceField = None

    def enroll(self, model: Model) -> Template:
        names, vectors = [], []
        for index, upload in enumerate(self.photos):
            try:
                with open_upload(upload, "photos", model, self.face) as image:
                    names.append(image.name)
                    vectors.append(extract_member(model, image, self.face, image.name))
            except RequestError as error:
                error.body.indices = [index]
                raise
        try:
            return enroll_vectors(model, vectors, names)
        except DifferentPeopleError as error:
            request_error = convert_error(error, "photos")
            request_error.body.indices = list(error.indices)
            raise request_error from error


class DescribeForm(BaseModel, extra="forbid"):
    photo: UploadFile
    sensitive: bool = False


class SearchForm(BaseModel, extra="forbid"):
    query: str = ""
    like: UploadFile | None = None
    face: int | None = Field(None, ge=1, description="The face's position from the left in `like`.")
    top: int = Field(20, ge=1, le=MAX_HITS)
    offset: int = Field(0, ge=0, le=10**9, description="How many of the best results to skip.")
    matches: bool = Field(False, description='Only faces that fit `query` and, with `like`, get "same".')
    prior: float = Field(0.5, gt=0, lt=1)

    def search(self, index: Index) -> list[Hit]:
        upload = open_upload(self.like, "like", index.model, self.face) if self.like else nullcontext()
        with upload as image:
            return index.search(self.query, like=image, **self.model_dump(exclude={"query", "like"}))


VerifyRequest = Annotated[VerifyForm, Form(media_type="multipart/form-data")]
EnrollRequest = Annotated[EnrollForm, Form(media_type="multipart/form-data")]
DescribeRequest = Annotated[DescribeForm, Form(media_type="multipart/form-data")]
SearchRequest = Annotated[SearchForm, Form(media_type="multipart/form-data")]


def get_upload_filename(upload: UploadFile, field: str) -> str:
    return (upload.filename or field).encode(errors="replace").decode()


def _load_upload(model: Model, upload: UploadFile, field: str, face: int | FaceRule | None) -> Subject:
    name, option = shorten_text(get_upload_filename(upload, field)), f"face_{field}"
    try:
        if template := read_template(upload.file, name):
            return load_subject(model, template, face, option, name)
    except TemplateError as error:
        raise convert_error(error, field) from error
    with open_upload(upload, field, model, face) as image:
        return load_subject(model, image, face, option, name)


@contextmanager
def open_upload(
    upload: UploadFile, field: str, model: Model, face_number: int | FaceRule | None = None
) -> Iterator[DecodedImage]:
    """Decode an upload, and attribute the image and face errors of the `with` block to its form field.

    Raises:
        RequestError: If the client must choose a face, or `face_number` does not exist, it lists the faces.
    """
    try:
        image = read_image(upload.file, shorten_text(get_upload_filename(upload, field)))
        yield image
    except (PhotoError, NoFaceError, SeveralFacesError) as error:
        request_error = convert_error(error, field)
        is_wrong_number = isinstance(error, NoFaceError) and isinstance(face_number, int)
        if is_wrong_number or isinstance(error, SeveralFacesError):
            faces = enumerate(detect_sorted_faces(image, model.detector), 1)
            if choices := [FaceChoice(number=number, box=face.box.to_int_list()) for number, face in faces]:
                request_error.body.faces = choices
                request_error.body.code = "face_not_found" if is_wrong_number else "several_faces"
        raise request_error from error
