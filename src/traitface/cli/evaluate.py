"""The `evaluate` commands, and `pairs`, which builds a table for them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from traitface.cli.options import (
    DetectorOption,
    JsonOption,
    ModelOption,
    PoseAndQualityOption,
    ReportOption,
    RocOption,
    validate_output_table,
)
from traitface.cli.output import print_json, print_message
from traitface.enums import Mask, TraitSet
from traitface.errors import SettingError
from traitface.utils.filesystem import remove_on_failure, write_html
from traitface.utils.formatting import format_count

if TYPE_CHECKING:
    from traitface.evaluation.verification import VerificationEvaluation
    from traitface.verification.metrics import RocCurve


app = Typer(help="Measure a model on labeled photographs.", no_args_is_help=True)

TraitsOption = Annotated[TraitSet | None, Option(help="Refit the paper's verifier on these traits.")]
MaskOption = Annotated[
    Mask | None, Option(help="Black out all but the inner face (tight), or only that (inverse).")
]


@app.command()
def lfw(
    photos: Annotated[Path, Argument(help="LFW's directory, with a subdirectory for each person.")],
    pairs: Annotated[Path, Option(help="pairs.txt for View 2, or pairsDevTest.txt for View 1.")],
    train: Annotated[
        Path | None, Option(help="View 1's pairsDevTrain.txt; by default, the one beside --pairs.")
    ] = None,
    traits: TraitsOption = None,
    pose_and_quality: PoseAndQualityOption = False,
    mask: MaskOption = None,
    report: ReportOption = None,
    roc: RocOption = None,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """LFW, image-restricted.

    With --traits, or a model that uses the paper's verifier, that verifier is refitted on the other folds.
    Otherwise the model's own verifier is used, and only its threshold is chosen on them.
    """
    from traitface.evaluation.protocols import evaluate_lfw, read_roc_curves, select_refit_options
    from traitface.model.serialization import load_model

    loaded_model, curves = load_model(model, detector), read_roc_curves(roc)
    refit = select_refit_options(loaded_model, traits, pose_and_quality)
    evaluation = evaluate_lfw(loaded_model, photos, pairs, train, refit, mask)
    _write_report(report, evaluation, f"LFW, {pairs.name}", curves)
    _print_evaluation(evaluation, as_json)


@app.command()
def pubfig(
    photos: Annotated[Path, Argument(help="A directory with the PubFig photographs that you have.")],
    pairs: Annotated[Path, Option(help="The official pubfig_full.txt.")],
    labels: Annotated[
        Path | None, Option(help="pubfig_labels.txt, for the easy and difficult subsets.")
    ] = None,
    urls: Annotated[
        Path | None,
        Option(
            help="eval_urls.txt, for MD5s and rectangles; by default, the one beside --pairs or in PHOTOS."
        ),
    ] = None,
    traits: TraitsOption = None,
    pose_and_quality: PoseAndQualityOption = False,
    mask: MaskOption = None,
    report: ReportOption = None,
    roc: RocOption = None,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """PubFig's ten folds, on the pairs of which you have both photographs. The verifier is as for lfw."""
    from traitface.evaluation.protocols import evaluate_pubfig, read_roc_curves, select_refit_options
    from traitface.model.serialization import load_model

    loaded_model, curves = load_model(model, detector), read_roc_curves(roc)
    refit = select_refit_options(loaded_model, traits, pose_and_quality)
    evaluation = evaluate_pubfig(loaded_model, photos, pairs, urls, labels, refit, mask)
    _write_report(report, evaluation, "PubFig", curves)
    _print_evaluation(evaluation, as_json)


@app.command()
def pairs(
    table: Annotated[Path, Argument(help="A table with the columns a, b, same and optionally fold.")],
    scores: Annotated[
        Path | None,
        Option(metavar="OUT.csv", callback=validate_output_table, help="Write the rows with their results."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Group the metrics by this column; by default, by all with few values."
        ),
    ] = None,
    mask: MaskOption = None,
    report: ReportOption = None,
    roc: RocOption = None,
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Your own pairs, with the model's own verifier."""
    from traitface.datasets.pairs import get_subgroup_columns, read_pairs_table
    from traitface.evaluation.protocols import read_roc_curves
    from traitface.evaluation.verification import evaluate_pairs
    from traitface.model.extraction import FaceSelection
    from traitface.model.serialization import load_model
    from traitface.reporting.tables import write_scores

    if scores and report and scores.resolve() == report.resolve():
        raise SettingError(f"{report}: given to both --scores and --report; they need a file each")
    (test_pairs, parsed_table), curves = read_pairs_table(table), read_roc_curves(roc)
    groups = get_subgroup_columns(parsed_table, by or ())
    evaluation = evaluate_pairs(
        load_model(model, detector), test_pairs, face_selection=FaceSelection(mask), groups=groups
    )
    if scores:
        write_scores(parsed_table, evaluation.scored_pairs, scores)
    with remove_on_failure([scores] if scores else []):  # An existing scores file would block a retry.
        _write_report(report, evaluation, table.name, curves)
    _print_evaluation(evaluation, as_json)


@app.command()
def attributes(
    table: Annotated[Path, Argument(help="A table with the column photo and one column per attribute.")],
    model: ModelOption = "default",
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Each attribute's balanced accuracy on your labels, beside the paper's."""
    from traitface.cli.views import print_table
    from traitface.datasets.labels import read_labels_table
    from traitface.evaluation.attributes import evaluate_attributes
    from traitface.model.serialization import load_model
    from traitface.reporting.serializers import serialize_attribute_metrics
    from traitface.reporting.tables import ATTRIBUTE_HEADINGS, format_attribute_row

    results = evaluate_attributes(load_model(model, detector), read_labels_table(table))
    if as_json:
        return print_json({"attributes": [serialize_attribute_metrics(metrics) for metrics in results]})
    print_table(map(format_attribute_row, results), ATTRIBUTE_HEADINGS)


def build_pairs(
    people: Annotated[Path, Argument(help="A directory with a subdirectory of photographs for each person.")],
    out: Annotated[Path, Option(metavar="PAIRS.csv", callback=validate_output_table, help="The new table.")],
    count: Annotated[int, Option(min=2, help="The maximum number of pairs; half show one person.")] = 20_000,
    folds: Annotated[
        int | None, Option(min=1, help="By default ten, or as many as there are people for.")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same table.")] = 0,
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a pairs table as PubFig's was built: balanced, no near-duplicates, no person in two folds."""
    from traitface.evaluation.pair_builder import build_pairs_table
    from traitface.model.serialization import load_detector

    sampled_pairs, duplicates = build_pairs_table(people, out, load_detector(detector), count, folds, seed)
    count, folds = len(sampled_pairs), len({pair.fold for pair in sampled_pairs})
    if as_json:
        paths = list(map(str, duplicates))
        return print_json({"out": str(out), "pairs": count, "folds": folds, "near_duplicates": paths})
    print_message(
        f"Wrote {format_count(count, 'pair')} in {format_count(folds, 'fold')} to {out}, "
        f"leaving out {format_count(len(duplicates), 'near-duplicate')}."
    )


def _write_report(
    path: Path | None, evaluation: VerificationEvaluation, source: str, curves: dict[str, RocCurve]
) -> None:
    if path:
        from traitface.reporting.evaluation_html import render_evaluation_page

        write_html(path, render_evaluation_page(evaluation, source, curves))


def _print_evaluation(evaluation: VerificationEvaluation, as_json: bool) -> None:
    from traitface.cli.views import print_line, print_table
    from traitface.reporting import tables
    from traitface.reporting.serializers import serialize_evaluation

    if as_json:
        return print_json(serialize_evaluation(evaluation))
    print_table(tables.format_summary_rows(evaluation))
    if rows := tables.format_operating_point_rows(evaluation.overall):
        print_line()
        print_table(rows, tables.OPERATING_POINT_HEADINGS)
    if note := tables.format_missing_points(evaluation.overall):
        print_line()
        print_line(note)
    for name, groups in evaluation.groups.items():
        print_line()
        print_line(f"By {name}, at the shared threshold", "bold")
        print_table(tables.format_group_rows(groups), tables.GROUP_HEADINGS)
