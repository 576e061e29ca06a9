"""The commands `verify`, `describe` and `demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from traitface.cli.options import (
    DetectorOption,
    JsonOption,
    ModelOption,
    PhotosArgument,
    ReportOption,
    SensitiveOption,
)
from traitface.cli.output import print_json, print_message
from traitface.errors import NoFaceError
from traitface.utils.filesystem import write_html

_FACE_HELP = "The face to compare in {}; the leftmost is 1. Or a rule: largest, central or best_match."


def verify(
    a: Annotated[str, Argument(help="A photograph or a template.")],
    b: Annotated[str, Argument(help="Another photograph or template.")],
    face_a: Annotated[str | None, Option(metavar="N|RULE", help=_FACE_HELP.format("A"))] = None,
    face_b: Annotated[str | None, Option(metavar="N|RULE", help=_FACE_HELP.format("B"))] = None,
    prior: Annotated[float, Option(help="Prior probability that both show one person.")] = 0.5,
    false_match_rate: Annotated[float, Option(help='Target rate of "same" for different people.')] = 0.001,
    report: ReportOption = None,
    sensitive: SensitiveOption = False,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tell whether two photographs show one person, and why. Exits 0 for same, 1 if not, 2 on an error."""
    from traitface.detection.selection import parse_face_option
    from traitface.model.serialization import load_model

    loaded_model = load_model(model, detector)
    result = loaded_model.verify(
        a,
        b,
        face_a=parse_face_option(face_a, "--face-a"),
        face_b=parse_face_option(face_b, "--face-b"),
        prior=prior,
        false_match_rate=false_match_rate,
        sensitive=sensitive,
    )
    if report:
        from traitface.reporting.html import comparison_page

        write_html(report, comparison_page(result, loaded_model, (Path(a).name, Path(b).name)))
    if as_json:
        print_json(result.to_dict())
    else:
        from traitface.cli.views import print_comparison

        print_comparison(result, loaded_model)
    raise Exit(0 if result.verdict == "same" else 1)


def describe(
    photos: PhotosArgument,
    sensitive: SensitiveOption = False,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each face's quality, attributes and strong similes."""
    from traitface.model.extraction import describe_images
    from traitface.model.serialization import load_model

    loaded_model = load_model(model, detector)
    has_errors = False
    for photo, result in zip(photos, describe_images(loaded_model, photos, sensitive), strict=True):
        if not (faces := result.faces):
            print_message(f"traitface: {result.error or NoFaceError.for_image(photo)}")
            has_errors = True
        for face in faces:
            if as_json:
                print_json(face.to_dict() | {"path": photo})  # as typed; `Path` normalizes it
            else:
                from traitface.cli.views import print_description

                title = f"{photo}, face {face.number} of {len(faces)}" if len(faces) > 1 else photo
                print_description(title, face, loaded_model)
    raise Exit(2 if has_errors else 0)


def demo(
    model: ModelOption = "default", detector: DetectorOption = None, as_json: JsonOption = False
) -> None:
    """Describe and compare photographs that come with the installed packages."""
    from traitface.cli.views import print_comparison, print_description, print_line
    from traitface.datasets.samples import (
        COMPOSITE_PORTRAIT_PATH,
        get_hopper_portrait_path,
        simulate_old_print,
    )
    from traitface.imaging.io import ImageSource
    from traitface.model.serialization import load_model

    loaded_model = load_model(model, detector)
    reference = get_hopper_portrait_path()
    if not as_json:
        print_description("Grace Hopper", loaded_model.describe(reference)[0], loaded_model)
    probes: dict[str, ImageSource] = {
        "a small, tilted sepia copy of that photograph": simulate_old_print(reference),
        "a composite of other people's faces": COMPOSITE_PORTRAIT_PATH,
    }
    for name, probe in probes.items():
        result = loaded_model.verify(reference, probe)
        if as_json:
            print_json({"a": "Grace Hopper", "b": name, **result.to_dict()})
        else:
            print_line(f"A: Grace Hopper   B: {name}", "bold")
            print_comparison(result, loaded_model)
            print_line()
    print_message("Now try your own: traitface verify a.jpg b.jpg")
