"""The command `enroll`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from traitface.cli.options import (
    DetectorOption,
    JsonOption,
    ModelOption,
    PhotosArgument,
    validate_output_file,
)
from traitface.cli.output import print_json, print_message
from traitface.utils.filesystem import write_atomically
from traitface.utils.formatting import format_count


def enroll(
    photos: PhotosArgument,
    out: Annotated[Path, Option(metavar="FILE.tft", callback=validate_output_file, help="A new file.")],
    face: Annotated[
        str | None,
        Option(metavar="N|RULE", help="The face to enroll: a number, largest or central."),
    ] = None,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make one template from photographs of one person. `verify` takes it in place of a photograph."""
    from traitface.detection.selection import parse_face_option
    from traitface.model.serialization import load_model

    template = load_model(model, detector).enroll(photos, face=parse_face_option(face, "--face"))
    content = template.to_bytes()
    with write_atomically(out) as temporary_path:
        temporary_path.write_bytes(content)
    if as_json:
        summary = {"photo_count": template.photo_count, "fingerprint": template.fingerprint}
        print_json({"path": str(out), "size": len(content), **summary})
    else:
        photo_count = format_count(template.photo_count, "photograph")
        print_message(f"{out} holds a template of {photo_count} in {len(content):,} bytes.")
