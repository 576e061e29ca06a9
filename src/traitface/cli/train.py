"""The `train` commands that take a user's own data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from traitface.cli.options import (
    DetectorOption,
    JsonOption,
    ModelOption,
    OutputDirectoryOption,
    PoseAndQualityOption,
)
from traitface.cli.output import print_json, print_message
from traitface.enums import TraitSet, VerifierKind

if TYPE_CHECKING:
    from traitface.model.model import Model
    from traitface.traits.neural import Embedder


app = Typer(
    help="Build a model, or add to one. The result always goes to a new directory.", no_args_is_help=True
)

_NEXT_STEP = (
    "`describe` with this model shows the new traits; `verify` reads them after `traitface train verifier`."
)

BaseModelOption = Annotated[
    str | None,
    Option("--model", metavar="NAME_OR_DIRECTORY", help="Add to this model instead of starting a new one."),
]
NetworkOption = Annotated[
    str | None,
    Option(help="Build on this aligned-face network: an ONNX file, its directory, or hf:OWNER/NAME[/FILE]."),
]
PixelRangeOption = Annotated[
    tuple[float, float], Option(help="The values that --network takes for black and white.")
]


@app.command()
def attributes(
    labels: Annotated[Path, Argument(help="A table with the column photo and a column for each attribute.")],
    out: OutputDirectoryOption,
    model: BaseModelOption = None,
    network: NetworkOption = None,
    pixel_range: PixelRangeOption = (0, 255),
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier for each attribute in a labels table."""
    from traitface.fitting.custom import add_attributes

    base = _load_base_model(model, detector)
    trained = add_attributes(base, labels, _load_embedder(network, pixel_range), print_message)
    for entry in trained.card["attributes"][len(base.card.get("attributes", [])) :]:
        print_message(
            f"{entry['name']}: {entry['held_out']:.1%} balanced accuracy "
            f"on {entry['held_out_faces']} held-out faces, "
            f"from {entry['positives']} samples per class (the paper used 500 or more)"
        )
    save_trained_model(trained, out, as_json)
    print_message(_NEXT_STEP)


@app.command()
def similes(
    people: Annotated[Path, Argument(help="A directory with a subdirectory of photographs for each person.")],
    out: OutputDirectoryOption,
    person: Annotated[
        list[str] | None, Option(help="Only this subdirectory becomes a reference person; may be repeated.")
    ] = None,
    model: BaseModelOption = None,
    network: NetworkOption = None,
    pixel_range: PixelRangeOption = (0, 255),
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train similes for reference people."""
    from traitface.fitting.custom import add_similes

    save_trained_model(
        add_similes(
            _load_base_model(model, detector), people, person or (), _load_embedder(network, pixel_range)
        ),
        out,
        as_json,
    )
    print_message(_NEXT_STEP)


@app.command()
def verifier(
    pairs: Annotated[Path, Argument(help="A table with the columns a, b, same and optionally fold.")],
    out: OutputDirectoryOption,
    kind: Annotated[VerifierKind, Option(help="The paper's SVM, or a weighted cosine.")] = VerifierKind.SVM,
    traits: Annotated[TraitSet, Option(help="Which traits it reads.")] = TraitSet.HYBRID,
    pose_and_quality: PoseAndQualityOption = False,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit and calibrate a verifier on a model's traits."""
    from traitface.fitting.custom import refit_verifier

    trained = refit_verifier(_load_base_model(model, detector), pairs, kind, traits, pose_and_quality)
    report = trained.card["verifier"]
    print_message(f"Cross-validated accuracy: {report['accuracy']:.1%}")
    if not report["own_folds"]:
        print_message(
            "Without a `fold` column that keeps people apart, the accuracy and calibration may be optimistic."
        )
    if report["uncalibrated"]:
        print_message(
            f"Too few pairs to calibrate, so always inconclusive: {', '.join(report['uncalibrated'])} faces."
        )
    save_trained_model(trained, out, as_json)


@app.command()
def calibration(
    pairs: Annotated[Path, Argument(help="A table with the columns a, b and same.")],
    out: OutputDirectoryOption,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refit a model's likelihood ratios and thresholds on your own pairs. Its scores do not change."""
    from traitface.fitting.custom import recalibrate_model

    trained = recalibrate_model(_load_base_model(model, detector), pairs)
    if kept := trained.card["calibration"]["kept"]:
        print_message(f"Too few pairs to recalibrate, so unchanged: {', '.join(kept)} faces.")
    save_trained_model(trained, out, as_json)


def save_trained_model(model: Model, out: Path, as_json: bool) -> None:
    """Save `model` to the new directory `out`, and print a summary."""
    from traitface.model.serialization import save_model

    save_model(model, out)
    if as_json:
        print_json({"out": str(out), "traits": len(model.traits), "card": model.card})
    else:
        print_message(f"Saved a model with {len(model.traits)} traits to {out}.")


def _load_base_model(model: str | None, detector: Path | None) -> Model:
    from traitface.model.model import Model
    from traitface.model.serialization import load_detector, load_model

    return load_model(model, detector) if model else Model("the new model", load_detector(detector), ())


def _load_embedder(network: str | None, pixel_range: tuple[float, float]) -> Embedder | None:
    if not network:
        return None
    from traitface.fitting.network_loading import load_embedder

    return load_embedder(network, *pixel_range)
