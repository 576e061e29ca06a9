"""The `train` commands that rebuild the shipped weights from public data sets."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from traitface.cli.options import JsonOption, OutputDirectoryOption
from traitface.cli.output import print_message
from traitface.cli.train import save_trained_model

DataArgument = Annotated[Path, Argument(help="The directory that holds the data sets.")]
WorkOption = Annotated[
    Path,
    Option(help="A directory for caches and checkpoints; run again to resume. It will contain face images."),
]
IdentityTeacherOption = Annotated[
    Path, Option("--teacher", help="An ONNX network that embeds aligned faces.")
]
DeviceOption = Annotated[str, Option(help="The PyTorch device for the networks: cpu, cuda or cuda:N.")]


def paper(
    data: DataArgument,
    out: OutputDirectoryOption,
    work: WorkOption,
    teacher: IdentityTeacherOption,
    reduce: Annotated[bool, Option(help="Share and reduce the traits' support vectors.")] = True,
    device: DeviceOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Rebuild the model `paper`. Needs the extra `train`."""
    from traitface.training.data import TrainingContext
    from traitface.training.recipes.paper import build_paper_model

    save_trained_model(build_paper_model(TrainingContext(data, teacher, work, device), reduce), out, as_json)


def default(
    data: DataArgument,
    out: OutputDirectoryOption,
    work: WorkOption,
    teacher: IdentityTeacherOption,
    leave_out: Annotated[
        list[Path],
        Option(help="A test set with a subdirectory for each person, to keep out of training; repeatable."),
    ],
    steps: Annotated[
        int | None, Option(min=1, help="Training steps, in place of the configuration's.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(min=16, help="Faces in a step, in place of the configuration's.")
    ] = None,
    network: Annotated[
        Literal["finetune", "regions"],
        Option(help="Fine-tune default-v1 on a CPU, or train the region network from scratch."),
    ] = "finetune",
    device: DeviceOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Rebuild the model `default`. Needs the extra `train`."""
    from traitface.training.data import TrainingContext
    from traitface.training.face.config import FaceNetworkConfig
    from traitface.training.finetune.config import FineTuningConfig
    from traitface.training.recipes.default.recipe import build_default_model

    config = FineTuningConfig() if network == "finetune" else FaceNetworkConfig()
    config = replace(config, steps=steps or config.steps, batch_size=batch_size or config.batch_size)
    context = TrainingContext(data, teacher, work, device)
    save_trained_model(build_default_model(context, teacher, leave_out, config), out, as_json)


def detector(
    out: OutputDirectoryOption,
    work: WorkOption,
    teacher: Annotated[Path, Option(help="OpenCV's YuNet file.")],
    scenes: Annotated[
        list[Path], Option(help="A directory of whole photographs with people; may be repeated.")
    ],
    backgrounds: Annotated[
        list[Path], Option(help="A directory of photographs without people; may be repeated.")
    ],
    portraits: Annotated[
        list[Path] | None, Option(help="A directory of cropped faces; may be repeated.")
    ] = None,
    steps: Annotated[int, Option(min=4, help="Training steps of both networks together.")] = 86_000,
    device: DeviceOption = "cpu",
) -> None:
    """Train a face detector. Needs the extra `train`."""
    from traitface.training.detector.train import train_detector

    train_detector(
        {"portrait": portraits or [], "scene": scenes, "background": backgrounds},
        teacher,
        steps,
        work,
        out,
        device,
    )
    print_message(f"Saved a detector to {out}; use it with --detector.")
