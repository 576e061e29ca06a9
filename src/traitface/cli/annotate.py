"""The `label` and `study` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from traitface.cli.options import (
    DetectorOption,
    JsonOption,
    ModelOption,
    ReportOption,
    RocOption,
    validate_output_table,
)
from traitface.cli.output import print_json, print_message
from traitface.cli.serve import AllowedHosts, Host, Port, RootPath, Token
from traitface.utils.filesystem import write_html
from traitface.utils.formatting import format_count, format_list

AnswersOption = Annotated[
    Path, Option("--answers", metavar="FILE", help="The SQLite database of answers; created if missing.")
]


def label(
    directory: Annotated[Path, Argument(help="A directory of photographs, including subdirectories.")],
    database_path: AnswersOption = Path("labels.sqlite"),
    required_agreement: Annotated[
        int | None,
        Option("--agree", min=1, max=1000, help="The unanimous votes for a label; 3 in a new database."),
    ] = None,
    export_path: Annotated[
        Path | None,
        Option(
            "--export",
            metavar="LABELS.csv",
            callback=validate_output_table,
            help="Write the agreed labels instead of starting a server.",
        ),
    ] = None,
    by_person: Annotated[
        bool, Option("--by-person", help="In the export, treat each subdirectory as one person.")
    ] = False,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    token: Token = None,
    allowed_hosts: AllowedHosts = None,
    root_path: RootPath = "",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Collect attribute labels for `train attributes`. --json prints the progress instead."""
    from traitface.annotation.labeling import LabelingTask

    if not (export_path or as_json):
        from traitface.model.serialization import load_detector
        from traitface.server.app import create_app, run_server
        from traitface.server.middleware import AccessPolicy
        from traitface.server.routes.labeling import create_labeling_router

        access = AccessPolicy(host, token, allowed_hosts, root_path)
        task = LabelingTask(database_path, directory, required_agreement)
        router = create_labeling_router(task, load_detector(detector))
        app = create_app(access, router, check_storage=task.database.check_access)
        return run_server(app, access, port, print_message)

    task = LabelingTask(database_path, directory, required_agreement, read_only=True)
    attributes, missing = (
        task.export_labels(export_path, by_person) if export_path else (task.get_progress(), [])
    )
    if missing:
        paths = format_list([str(path) for path in missing])
        print_message(f"Omitted the labels of {format_count(len(missing), 'missing photograph')}: {paths}")
    if as_json:
        from traitface.reporting.serializers import serialize_label_progress

        records = [serialize_label_progress(progress) for progress in attributes]
        return print_json({"agree": task.required_agreement, "attributes": records})
    for progress in attributes:
        print_message(f"{progress.name}: exported {progress.positives:,} yes and {progress.negatives:,} no")


def study(
    pairs_path: Annotated[
        Path, Argument(metavar="PAIRS", help="A pairs table or, with --photos, LFW's or PubFig's list.")
    ],
    image_directory: Annotated[
        Path | None, Option("--photos", help="The directory of LFW's or PubFig's photographs.")
    ] = None,
    database_path: AnswersOption = Path("study.sqlite"),
    required_judgments: Annotated[
        int | None,
        Option("--judgements", min=1, max=10**6, help="For each pair and condition; 10 in a new database."),
    ] = None,
    report: ReportOption = None,
    roc: RocOption = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    token: Token = None,
    allowed_hosts: AllowedHosts = None,
    root_path: RootPath = "",
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the paper's human verification study. --report or --json gives the results instead."""
    from traitface.annotation.study import Study
    from traitface.datasets.protocols import read_pairs
    from traitface.model.serialization import load_model

    loaded_model = load_model(model, detector)
    pairs, boxes = read_pairs(pairs_path, image_directory)
    root_directory = image_directory or pairs_path.parent
    if not (report or as_json):
        from traitface.server.app import create_app, run_server
        from traitface.server.middleware import AccessPolicy
        from traitface.server.routes.study import create_study_router

        access = AccessPolicy(host, token, allowed_hosts, root_path)
        opened_study = Study(database_path, pairs, required_judgments, root_directory=root_directory)
        router = create_study_router(opened_study, loaded_model.detector, boxes)
        app = create_app(access, router, check_storage=opened_study.database.check_access)
        return run_server(app, access, port, print_message)

    from traitface.annotation.study_results import compute_study_results
    from traitface.cli.views import print_table
    from traitface.evaluation.protocols import read_roc_curves
    from traitface.reporting.serializers import serialize_study_result
    from traitface.reporting.study import (
        STUDY_HEADINGS,
        format_study_notes,
        format_study_rows,
        render_study_page,
    )

    published_curves = read_roc_curves(roc)
    opened_study = Study(
        database_path, pairs, required_judgments, read_only=True, root_directory=root_directory
    )
    results = compute_study_results(opened_study, loaded_model, boxes)
    if report:
        write_html(report, render_study_page(results, loaded_model, published_curves))
    if as_json:
        return print_json({name: serialize_study_result(result) for name, result in results.items()})
    print_table(format_study_rows(results), STUDY_HEADINGS)
    for note in format_study_notes(results):
        print_message(note)
