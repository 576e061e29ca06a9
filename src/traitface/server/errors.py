"""Error responses. Each has a message and a machine-readable code."""

from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from traitface.annotation.database import ConflictError
from traitface.errors import (
    DataError,
    DifferentPeopleError,
    ModelError,
    NoFaceError,
    PhotoError,
    SeveralFacesError,
    TemplateError,
    TraitfaceError,
)

_MAX_ECHO_LENGTH = 60
_MAX_DETAIL_LENGTH = 600
_MAX_VALIDATION_ERRORS = 5
_STATUS_AND_CODE_BY_TYPE: dict[type[Exception], tuple[int, str]] = {
    PhotoError: (422, "invalid_image"),
    NoFaceError: (422, "no_face"),
    SeveralFacesError: (422, "several_faces"),
    DifferentPeopleError: (422, "different_people"),
    TemplateError: (422, "invalid_template"),
    ConflictError: (409, "conflict"),
    DataError: (500, "data_error"),
    ModelError: (500, "model_error"),
    TraitfaceError: (422, "invalid_field"),
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class FaceChoice(BaseModel):
    number: int = Field(description="The face's position from the left, counted from 1.")
    box: list[int] = Field(description="x, y, width and height in pixels.")


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause, for people. Its wording may change.")
    code: str = Field(description="The cause, for programs.")
    field: str | None = Field(default=None, description="The form field that caused the error.")
    faces: list[FaceChoice] | None = Field(default=None, description="The faces to choose from.")
    indices: list[int] | None = Field(default=None, description="The refused photographs, counted from 0.")


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description}
    for status, description in {
        400: "The body is not a valid form.",
        401: "The token is missing or wrong.",
        403: "The Host or Origin header is not allowed.",
        408: "The upload stalled or was too slow.",
        413: "The request is too large.",
        422: "A field or a photograph is invalid.",
        503: "The queue is full, or the server is shutting down.",
    }.items()
}


class RequestError(Exception):
    """An error that is sent to the client as an `ErrorResponse` with the HTTP status `status`."""

    def __init__(self, status: int, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.body = ErrorResponse(detail=shorten_text(detail, _MAX_DETAIL_LENGTH), code=code, field=field)

    def to_response(self) -> JSONResponse:
        body = self.body.model_dump(exclude_none=True)
        return JSONResponse(body, self.status, _HEADERS_BY_STATUS.get(self.status))


def shorten_text(text: str, max_length: int = _MAX_ECHO_LENGTH) -> str:
    """Return at most `max_length` characters of `text`, with lone surrogates replaced."""
    if len(text) > max_length:  # the end is kept because a file's suffix identifies camera RAW
        text = f"{text[: max_length - 6]}…{text[-5:]}"
    return text.encode(errors="replace").decode()


def make_field_error(field: str, reason: str) -> RequestError:
    field = shorten_text(field)
    return RequestError(422, "invalid_field", f"{field}: {reason}", field)


def convert_error(error: Exception, field: str | None = None) -> RequestError:
    """Return the `RequestError` that reports `error`, attributed to the form field `field`."""
    if isinstance(error, RequestError):
        return error
    if isinstance(error, HTTPException):
        return RequestError(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
    if isinstance(error, RequestValidationError):  # FastAPI's default response echoes the whole input
        causes = [
            (shorten_text(".".join(map(str, cause["loc"][1:] or cause["loc"]))), cause["msg"])
            for cause in error.errors()[:_MAX_VALIDATION_ERRORS]
        ]
        detail = "; ".join(f"{name}: {message}" for name, message in causes)
        return RequestError(422, "invalid_field", detail, causes[0][0])
    for error_type, (status, code) in _STATUS_AND_CODE_BY_TYPE.items():
        if isinstance(error, error_type):
            return RequestError(status, code, str(error), field)
    return RequestError(500, "internal_error", "unexpected error; see the server's standard error")


async def handle_error(_: Request, error: Exception) -> JSONResponse:
    response = convert_error(error).to_response()
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


EXCEPTION_HANDLERS: dict[Any, Any] = dict.fromkeys(
    (RequestError, HTTPException, RequestValidationError, TraitfaceError, Exception), handle_error
)
