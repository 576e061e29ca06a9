"""One side of a comparison: a template, a trait vector, or the candidate faces of a photograph."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from traitface.alignment.crops import align_face
from traitface.detection.selection import FaceRule, require_faces, select_face_index
from traitface.errors import SettingError, TemplateError
from traitface.imaging.io import ChannelOrder, DecodedImage, ImageSource, read_image
from traitface.traits.types import TraitVector
from traitface.verification.results import SelectedFace
from traitface.verification.template import MAX_TEMPLATE_BYTES, TEMPLATE_SIGNATURE, TEMPLATE_SUFFIX, Template

if TYPE_CHECKING:
    from traitface.model.model import Model

type SubjectSource = ImageSource | DecodedImage | Template


class Subject(NamedTuple):
    """The candidates of one side. Only the rule "best_match" gives more than one.

    Attributes:
        faces: The face of each of `vectors`; empty unless they come from a photograph.
        template: The template that `vectors` was decoded from, if any.
    """

    vectors: Sequence[TraitVector]
    faces: Sequence[SelectedFace] = ()
    template: Template | None = None


def make_subject(model: Model, source: TraitVector | Template, name: str = "the template") -> Subject:
    if isinstance(source, Template):
        return Subject([model.template_codec.decode(source, name)], template=source)
    return Subject([source])


def load_subject(
    model: Model,
    source: SubjectSource,
    face: int | FaceRule | None,
    option: str,
    name: str,
    channel_order: ChannelOrder = "rgb",
) -> Subject:
    """Read a template or a photograph.

    Args:
        model: The model that will compare the result.
        source: A photograph, a `Template`, or a template's path, bytes or seekable file.
        face: A face's number, a rule, or None for the dominant face.
        option: The name of the `face` parameter in error messages.
        name: The name of `source` in error messages, unless it is a path.
        channel_order: The channel order of an array.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else name
    source = read_template(source, name) or source
    if isinstance(source, Template):
        if isinstance(face, int):
            raise SettingError(f"is a template, which has no face {face}; leave out {option}", source=name)
        return make_subject(model, source, name)
    image = read_image(source, name, channel_order)
    detections = require_faces(image, model.detector)
    is_best_match = face == "best_match"
    indices = (
        range(len(detections)) if is_best_match else [select_face_index(image, detections, face, option)]
    )
    vectors: list[TraitVector] = []
    faces = []
    for index in indices:
        aligned = align_face(image, detections[index])
        # Scored one at a time, so that the other faces cannot change the rounding.
        vectors += model.compute_trait_vectors([aligned])
        faces.append(
            SelectedFace.from_detection(image, detections[index], aligned.pixels, index + 1, len(detections))
        )
    return Subject(vectors, faces)


def read_template(source: object, name: str) -> Template | None:
    """Parse `source` if it has a template's signature or `name` ends in `.tft`. Otherwise return None."""
    has_suffix, data = name.lower().endswith(TEMPLATE_SUFFIX), None
    if isinstance(source, bytes | bytearray):
        data = source
    elif isinstance(source, str | os.PathLike):
        try:
            if has_suffix or Path(source).is_file():  # a pipe can be read only once
                with Path(source).open("rb") as file:
                    data = file.read(MAX_TEMPLATE_BYTES + 1)
        except (OSError, ValueError) as error:
            if has_suffix:
                raise TemplateError.from_read_error(name, error) from None
    elif isinstance(source, io.IOBase):
        with suppress(OSError, ValueError):  # `read_image` reads an unseekable file, or reports the cause
            position = source.tell()
            source.seek(position)
            data = source.read(MAX_TEMPLATE_BYTES + 1)
            source.seek(position)
    if isinstance(data, bytes | bytearray) and (has_suffix or data.startswith(TEMPLATE_SIGNATURE)):
        return Template.from_bytes(data, name)
    return None
